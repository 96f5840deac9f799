//! Private directories that are removed when they are dropped.

use std::path::Path;
use std::{env, io};

use tempfile::TempDir;

pub fn dir() -> io::Result<TempDir> {
    dir_in(&env::temp_dir())
}

pub fn dir_in(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("gpushim-").tempdir_in(parent)
}
