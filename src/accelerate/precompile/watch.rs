//! Tells whether clang's preprocessor would still find the same files: those that it read are unchanged, and no
//! other has come or gone where it looked.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::lead::File;
use super::pass::Pass;
use crate::sys::identity::Identity;

/// Its methods take the `files` that it was made with.
#[derive(Default, Serialize, Deserialize)]
pub struct Watch {
    /// When clang was asked.
    started: i64,
    /// The names in `#include` and `__has_include`.
    sought: BTreeSet<String>,
    dirs: BTreeSet<PathBuf>,
    /// A digest of the stamps, of which names are in which directories, and of which files those are.
    state: String,
    /// One for each file, and then clang's.
    #[serde(skip)]
    pub stamps: Vec<String>,
    /// The files with a name in `sought`.
    #[serde(skip)]
    pub found: HashSet<PathBuf>,
}

impl Watch {
    /// `None` if a file has gone.
    pub fn new(pass: &Pass, files: &[File], sought: BTreeSet<String>, started: i64) -> Option<Self> {
        let names = files.iter().map(|file| &file.name).chain([&pass.source]);
        let beside = names.filter_map(|name| Path::new(name).parent()).filter(|dir| *dir != Path::new(""));
        let dirs = pass.dirs.iter().cloned().chain([".".into()]).chain(beside.map(Into::into)).collect();
        let mut watch = Self { started, sought, dirs, ..Self::default() };
        watch.state = watch.examine(pass, files)?;
        Some(watch)
    }

    /// For one that was stored. It has its `stamps` and `found` only afterwards.
    pub fn holds(&mut self, pass: &Pass, files: &[File]) -> bool {
        self.examine(pass, files).is_some_and(|state| state == self.state)
    }

    pub fn has_current_stamps(&self, pass: &Pass, files: &[File]) -> bool {
        stamps_of(pass, files).is_some_and(|stamps| stamps == self.stamps)
    }

    /// Whether `file` has not changed since clang was asked.
    pub fn is_unchanged(&self, file: &Path) -> bool {
        changed_before(file, self.started)
    }

    /// Whether clang saw the files that are there now. One may have appeared after it had looked.
    pub fn was_in_place(&self, files: &[File]) -> bool {
        // A new file in a directory sets both of its times, and a move only one.
        let is_unmoved = |found: Metadata| {
            let identity = Identity::from(&found);
            identity.changed_before(self.started) || found.is_dir() && identity.changed == identity.modified
        };
        let ways = HashSet::<_>::from_iter(self.found.iter().flat_map(|path| path.ancestors()));
        files.iter().all(|file| self.is_unchanged(file.name.as_ref()))
            && self.found.iter().all(|path| self.is_unchanged(path))
            && ways
                .iter()
                .all(|path| path.file_name().is_none() || path.symlink_metadata().is_ok_and(is_unmoved))
    }

    /// Looks at the files, and gives their `state`.
    fn examine(&mut self, pass: &Pass, files: &[File]) -> Option<String> {
        self.stamps = stamps_of(pass, files)?;
        let entered = HashSet::<_>::from_iter(&self.stamps);
        let mut hasher = Sha256::new_with_prefix(self.stamps.join(" "));
        for dir in &self.dirs {
            // A listing saves a lookup for most names. A directory can be closed to it, and still be searched.
            let children = match fs::read_dir(dir) {
                Ok(children) => Some(BTreeSet::from_iter(children.flatten().map(|child| child.file_name()))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(_) => None,
            };
            let may_be_there = |name: &&String| {
                let first = name.split('/').next().unwrap_or_default();
                matches!(first, "" | "." | "..")
                    || children.as_ref().is_none_or(|children| children.contains(OsStr::new(first)))
            };
            for path in self.sought.iter().filter(may_be_there).map(|name| dir.join(name)) {
                let Some(found) = path.metadata().ok().filter(Metadata::is_file) else { continue };
                hasher.update(path.as_os_str().as_encoded_bytes());
                // A header is skipped if it is another name of one that was entered.
                hasher.update(entered.get(&Identity::from(&found).stamp()).map_or("", |stamp| stamp));
                self.found.insert(path);
            }
        }
        Some(hex::encode(hasher.finalize()))
    }
}

fn stamps_of(pass: &Pass, files: &[File]) -> Option<Vec<String>> {
    let files = files.iter().map(|file| Path::new(&file.name)).chain([&*pass.job.program]);
    files.map(|file| Identity::of(file).ok().map(|identity| identity.stamp())).collect()
}

pub fn changed_before(file: &Path, time: i64) -> bool {
    Identity::of(file).is_ok_and(|identity| identity.changed_before(time))
}
