//! Removing gpushim's own files, which are known by their places and the shapes of their names.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::digest::is_name;
use super::dir::{Links, directories_in, names_in, walk};
use super::file::TEMPORARY_PREFIX;

/// What a running compile has just written or touched is left alone for this long.
const GRACE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Limits {
    pub age: Duration,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Sweeper {
    pub is_dry_run: bool,
    pub files: usize,
    pub bytes: u64,
    pub failures: Vec<(PathBuf, io::Error)>,
}

impl Sweeper {
    pub fn new(is_dry_run: bool) -> Self {
        Self { is_dry_run, ..Self::default() }
    }

    /// Removes a file or a tree, and never follows a symlink.
    pub fn remove(&mut self, path: &Path) {
        let bytes = size_of(path);
        let result = match path.symlink_metadata() {
            Ok(_) if self.is_dry_run => Ok(()),
            Ok(found) if found.is_dir() => fs::remove_dir_all(path),
            _ => fs::remove_file(path),
        };
        match result {
            Ok(()) => (self.files, self.bytes) = (self.files + 1, self.bytes + bytes),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => self.failures.push((path.into(), cause)),
        }
    }

    /// Removes what killed processes left unfinished in `dir`.
    pub fn remove_abandoned(&mut self, dir: &Path) {
        let unfinished =
            names_in(dir).filter(|name| name.starts_with(TEMPORARY_PREFIX)).map(|name| dir.join(name));
        unfinished.filter(|path| is_idle(path)).for_each(|path| self.remove(&path));
    }

    pub fn remove_if_empty(&self, dir: &Path) {
        if !self.is_dry_run && is_idle(dir) {
            let _ = fs::remove_dir(dir);
        }
    }

    /// A cache's entries are `KIND/NAME`, each a file or a tree whose name starts with a hash.
    pub fn trim_cache(&mut self, root: &Path, limits: Limits) {
        self.trim(directories_in(root), limits);
    }

    pub fn trim(&mut self, kinds: impl IntoIterator<Item = PathBuf>, limits: Limits) {
        let mut entries = Vec::new();
        for kind in kinds {
            self.remove_abandoned(&kind);
            let own = names_in(&kind)
                .filter(|name| name.get(..32).is_some_and(is_name))
                .map(|name| kind.join(name));
            entries.extend(own.filter_map(|path| Some((age(&path.symlink_metadata().ok()?), path))));
        }
        entries.sort();
        let mut bytes = 0;
        for (age, path) in entries {
            bytes += size_of(&path);
            if age >= limits.age || bytes > limits.bytes {
                self.remove(&path);
            }
        }
    }
}

/// The time since it was last written or touched.
pub fn age(metadata: &Metadata) -> Duration {
    metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// Sets the time by the file server's clock, which any user who may write the file can do.
pub fn touch(path: &Path) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(utimensat(CWD, path, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty())?)
}

pub fn is_idle(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| age(&metadata) > GRACE)
}

fn size_of(path: &Path) -> u64 {
    let own_size = |path: &Path| path.symlink_metadata().map_or(0, |found| found.len());
    if path.is_symlink() || !path.is_dir() {
        return own_size(path);
    }
    let files = walk(path, Links::NotFollowed, |_| true).flatten().filter(|entry| !entry.kind.is_dir());
    files.map(|entry| own_size(&entry.path)).sum()
}
