//! A vendor's tree as a source: the packages that own its files, or the tree itself if none does.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::owners::Owners;
use super::release::Release;
use super::source::{Entry, Found, Integrity, OwnedFiles, PackageSet, Source, found};
use crate::model::package::Manager;
use crate::sys::dir::{self, Links};

pub fn open(release: &Release) -> Found {
    let mut owners = Owners::default();
    let Some(id) = owners.find(&release.key_file)? else { return Ok(None) };
    let whole = owners.sources.swap_remove(id.source);
    if whole.entries()[id.index].package.manager == Manager::Vendor {
        return Ok(Some(whole));
    }

    let mut files = Vec::new();
    for file in dir::walk(release.root.as_std_path(), Links::NotFollowed, |_| true) {
        let file = file.map_err(|error| SourceError::Unreadable {
            path: error.path.to_string_lossy().as_ref().into(),
            cause: error.cause,
        })?;
        if let Some(path) = Utf8PathBuf::from_path_buf(file.path).ok().filter(|_| !file.kind.is_dir()) {
            files.extend(whole.owner(&path)?.map(|index| (index, path)));
        }
    }
    files.sort();
    let members = Vec::from_iter(files.iter().map(|(index, _)| *index).collect::<BTreeSet<_>>());
    let entry = |(own, &index): (usize, &usize)| {
        let Entry { package, dependencies, .. } = &whole.entries()[index];
        Entry::new(
            own,
            package.clone(),
            dependencies.iter().filter_map(|other| members.binary_search(other).ok()),
        )
    };
    let set = PackageSet {
        origin: release.root.to_string(),
        entries: members.iter().enumerate().map(entry).collect(),
        records: whole.records(),
        gaps: whole.set().gaps.clone(),
        ..PackageSet::default()
    };
    found(InstalledTree { set, whole, members, files })
}

/// The part of a manager's packages that has files in one tree.
struct InstalledTree {
    set: PackageSet,
    whole: Box<dyn Source>,
    /// Sorted: the index in `whole` of each entry.
    members: Vec<usize>,
    /// The tree's files, with indices into `whole`.
    files: OwnedFiles,
}

impl Source for InstalledTree {
    fn set(&self) -> &PackageSet {
        &self.set
    }

    fn owner(&self, real_path: &Utf8Path) -> Result<Option<usize>, SourceError> {
        let owner = if real_path.starts_with(self.origin()) { self.whole.owner(real_path)? } else { None };
        Ok(owner.and_then(|index| self.members.binary_search(&index).ok()))
    }

    fn files(&self, entry: usize) -> Result<Option<Vec<Utf8PathBuf>>, SourceError> {
        self.whole.files(self.members[entry])
    }

    fn find_files(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Option<OwnedFiles>, SourceError> {
        let files = self.files.iter().filter(|(_, path)| path.file_name().is_some_and(wanted));
        Ok(Some(
            files
                .filter_map(|(index, path)| Some((self.members.binary_search(index).ok()?, path.clone())))
                .collect(),
        ))
    }

    fn protect(&self, entries: &[usize], roots_dir: &Utf8Path) -> Result<(), SourceError> {
        self.whole.protect(&Vec::from_iter(entries.iter().map(|&entry| self.members[entry])), roots_dir)
    }

    fn check_integrity(&self, entry: usize) -> Integrity {
        self.whole.check_integrity(self.members[entry])
    }
}
