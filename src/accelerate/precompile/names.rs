//! An entry stores each header by its plain absolute name, and its overlay has directories of its own.
//! This finds where either could change the name of a file that is read later.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::lead::File;
use super::pass::{self, Pass};
use super::text;

pub struct Names<'a> {
    pass: &'a Pass,
    /// The headers that were found by another name than the entry stores, each with both.
    pub renamed: Vec<(&'a str, String)>,
}

impl<'a> Names<'a> {
    pub fn new(pass: &'a Pass, precompiled: impl Iterator<Item = &'a File>) -> Self {
        let names = precompiled.map(|file| (&*file.name, pass.absolute(&file.name)));
        Self { pass, renamed: names.filter(|(name, stored)| name != stored).collect() }
    }

    /// Whether one of these files may include a precompiled header by the name that the entry stores.
    pub fn may_name_as_stored(&self, own: &[OsString]) -> bool {
        let is_stored = |path: &&Path| self.pass.is_stored_as_it_is(&path.to_string_lossy());
        let own_dirs = own.iter().map(Path::new).filter(is_stored).filter_map(Path::parent);
        let searched = self.pass.dirs.iter().map(PathBuf::as_path).filter(is_stored);
        let dirs = HashSet::<_>::from_iter(searched.chain(own_dirs));
        let mut spellings = HashSet::new();
        for (_, stored) in &self.renamed {
            let below = dirs.iter().filter_map(|dir| Path::new(stored).strip_prefix(dir).ok()?.to_str());
            spellings.extend(below.chain([&**stored]).map(String::from));
        }
        own.iter().any(|file| fs::read(file).map_or(true, |text| text::may_include(&text, &spellings)))
    }

    /// Older clangs go on to call a precompiled header's directory by its absolute name.
    pub fn may_be_renamed(&self, headers: &[OsString], profile: &Path) -> bool {
        let mut dirs = HashSet::<PathBuf>::from_iter(
            self.renamed.iter().filter_map(|(_, stored)| Some(Path::new(stored).parent()?.into())),
        );
        // The source's has its name by then.
        let source = Some(&self.pass.source).filter(|source| self.pass.is_stored_as_it_is(source));
        dirs.retain(|dir| source.is_none_or(|source| Path::new(source).parent() != Some(dir)));
        let stored = headers.iter().filter(|name| self.pass.is_stored_as_it_is(&name.to_string_lossy()));
        let mut users = stored.map(Path::new).filter(|name| !name.starts_with(profile));
        users.any(|name| name.ancestors().any(|dir| dirs.contains(dir)))
    }

    /// Older clangs call a directory by the first name that they met, unless an overlay hides that two are one.
    pub fn is_beside_the_overlay(&self, headers: &[OsString], trapped: &[String]) -> bool {
        let name = |file: &Path| pass::as_overlaid(&self.pass.cwd.join(file));
        let trapped = Vec::from_iter(trapped.iter().map(|file| name(file.as_ref())));
        let overlaid = HashSet::<_>::from_iter(trapped.iter().flat_map(|file| file.ancestors().skip(1)));
        let dirs =
            HashSet::<_>::from_iter(headers.iter().filter_map(|file| Some(name(Path::new(file).parent()?))));
        let inode = |dir: &Path| dir.metadata().ok().map(|found| (found.dev(), found.ino()));
        let inodes = HashSet::<_>::from_iter(overlaid.iter().filter_map(|dir| inode(dir)));
        dirs.iter().any(|dir| !overlaid.contains(&**dir) && inode(dir).is_some_and(|it| inodes.contains(&it)))
    }
}
