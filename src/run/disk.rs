//! The real file system and environment, for the driver.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

use crate::driver::{Caller, Files};

/// For the sources and response files that the driver reads.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Disk {
    scratch: OnceCell<TempDir>,
}

impl Disk {
    /// This process's directory and environment.
    pub fn caller(&self) -> io::Result<Caller<'_>> {
        Ok(Caller {
            program: env::current_exe()?,
            cwd: env::current_dir()?,
            env: env::vars_os().collect(),
            files: self,
        })
    }

    /// The scratch directory, if the driver asked for one.
    pub fn scratch_in_use(&self) -> Option<&Path> {
        self.scratch.get().map(TempDir::path)
    }
}

impl Files for Disk {
    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        fs::canonicalize(path).ok()
    }

    fn is_regular_file(&self, path: &Path) -> bool {
        path.is_file()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let file = File::open(path)?;
        // A pipe's size shows only on reading.
        if file.metadata()?.len() > MAX_BYTES
            || file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES
        {
            return Err(io::Error::other("it is larger than the limit of 1 GiB"));
        }
        Ok(bytes)
    }

    fn scratch_dir(&self) -> io::Result<PathBuf> {
        if let Some(dir) = self.scratch_in_use() {
            return Ok(dir.into());
        }
        let made = tempfile::Builder::new().prefix("gpushim-").tempdir()?;
        Ok(self.scratch.get_or_init(|| made).path().into())
    }
}
