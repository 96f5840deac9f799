//! Listing directories that may be missing, or changing.

use std::fs;
use std::path::{Path, PathBuf};

/// The names in a directory, or none if it cannot be read.
pub fn names_in(dir: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

/// Real directories only, since a symlink could lead to anyone's files.
pub fn directories_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}
