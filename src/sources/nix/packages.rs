//! A set of store paths as a source.

use std::collections::{HashMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};
use nix_archive::nar::{self, CaseHack};
use nix_derivation::NixHash;

use super::closure::Closure;
use super::path_info::{DrvName, PathInfo, StorePath};
use super::store::{self, Store};
use super::{commands, stdenv};
use crate::model::package::{Manager, Package};
use crate::sources::error::SourceError;
use crate::sources::read;
use crate::sources::source::{CompilerWrapper, Entry, Integrity, PackageSet, Source};

pub struct StorePaths {
    pub set: PackageSet,
    /// `None` for paths that a file describes, with no store's records at hand.
    store: Option<Store>,
    /// Those of the first entries. Any further entry is an output that has no path yet.
    infos: Vec<PathInfo>,
}

impl StorePaths {
    pub fn in_store(origin: String, store: Store, closure: Closure) -> Self {
        let invalid: HashSet<StorePath> = closure.invalid_roots.into_iter().collect();
        let prefix = |path: &StorePath| (!invalid.contains(path)).then(|| store.real_path(path));
        let mut paths = Self::new(origin, closure.infos, prefix);
        let database = store::database_in(&store.state_dir);
        paths.set.records = vec![database.clone(), read::sqlite_log(&database)];
        paths.set.warnings = closure.warnings;
        Self { store: Some(store), ..paths }
    }

    /// Paths that a file lists. They count as installed if they are there, as in a build's sandbox.
    pub fn described(origin: String, infos: Vec<PathInfo>) -> Self {
        let store = infos.iter().find_map(|info| Some(Store::locate(info.path.as_path())?.0));
        let packages = Self::new(origin, infos, |path| match &store {
            Some(store) if store.dir == path.dir() => Some(store.real_path(path)),
            _ => Some(Utf8Path::new(path.dir()).canonicalize_utf8().ok()?.join(path.base())),
        });
        Self { store, ..packages }
    }

    fn new(
        origin: String,
        mut infos: Vec<PathInfo>,
        prefix: impl Fn(&StorePath) -> Option<Utf8PathBuf>,
    ) -> Self {
        infos.sort_by(|a, b| a.path.cmp(&b.path));
        infos.dedup_by(|a, b| a.path == b.path);
        let index: HashMap<&StorePath, usize> = infos.iter().map(|info| &info.path).zip(0..).collect();
        let entry = |(own, info): (usize, &PathInfo)| {
            let needed = info.references.iter().chain(&info.siblings).filter_map(|path| index.get(path));
            let prefix = prefix(&info.path).filter(|prefix| prefix.symlink_metadata().is_ok());
            let package = package(info.drv_name(), info.path.to_string(), prefix);
            Entry { installed: package.prefix.is_some(), ..Entry::new(own, package, needed.copied()) }
        };
        let entries = infos.iter().enumerate().map(entry).collect();
        Self { set: PackageSet { origin, entries, ..PackageSet::default() }, store: None, infos }
    }

    pub fn add_unbuilt(&mut self, name: DrvName, id: String) {
        let entry = Entry::new(self.set.entries.len(), package(name, id, None), []);
        self.set.entries.push(Entry { installed: false, ..entry });
    }
}

fn package(DrvName { name, version }: DrvName, id: String, prefix: Option<Utf8PathBuf>) -> Package {
    Package { manager: Manager::Nix, name, version, id, prefix }
}

impl Source for StorePaths {
    fn set(&self) -> &PackageSet {
        &self.set
    }

    fn compiler_wrappers(&self) -> Result<Vec<CompilerWrapper>, SourceError> {
        let read = |(index, entry): (usize, &Entry)| {
            stdenv::compiler_wrapper(index, entry.package.prefix.as_ref()?, self.store.as_ref()).transpose()
        };
        self.set.entries.iter().enumerate().filter_map(read).collect()
    }

    fn protect(&self, entries: &[usize], roots_dir: &Utf8Path) -> Result<(), SourceError> {
        let installed = entries.iter().filter(|&&entry| self.set.entries[entry].installed);
        let infos: Vec<&PathInfo> = installed.map(|&entry| &self.infos[entry]).collect();
        commands::add_gc_roots(self.store.as_ref(), &infos, roots_dir)
    }

    fn check_integrity(&self, entry: usize) -> Integrity {
        let Some(prefix) = &self.set.entries[entry].package.prefix else {
            return Integrity::Damaged(vec!["it is not in the store".into()]);
        };
        let Some(recorded) = self.infos[entry].nar_sha256 else {
            return Integrity::Unverified("Nix recorded no NAR hash for it".into());
        };
        match nar::hash_path(prefix.as_std_path(), CaseHack::native()) {
            Ok(actual) if actual.sha256 == recorded => Integrity::Intact,
            Ok(actual) => {
                let [actual, recorded] =
                    [actual.sha256, recorded].map(|hash| NixHash::Sha256(hash).to_sri_string());
                Integrity::Damaged(vec![format!("its NAR hash is {actual}, but Nix recorded {recorded}")])
            }
            Err(cause) => Integrity::Damaged(vec![format!("cannot hash {prefix}: {cause}")]),
        }
    }
}
