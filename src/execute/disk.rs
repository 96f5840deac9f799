//! The real file system and environment, for planning.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

use crate::plan::{Caller, Files};
use crate::sys::{dir, file};

/// For the sources and response files that planning reads.
const MAX_MIB: u64 = 1024;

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
}

impl Files for Disk {
    fn gpus(&self, tools: &Path) -> BTreeSet<String> {
        crate::sys::gpus::architectures(Some(tools))
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        fs::canonicalize(path).ok()
    }

    fn is_regular_file(&self, path: &Path) -> bool {
        path.is_file()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        file::read(path, MAX_MIB)
    }

    fn scratch_in_use(&self) -> Option<&Path> {
        self.scratch.get().map(TempDir::path)
    }

    fn write_scratch(&self, contents: &[u8]) -> io::Result<PathBuf> {
        let (mut file, path) = tempfile::NamedTempFile::new_in(self.scratch_dir()?)?.keep()?;
        file.write_all(contents).map(|()| path)
    }

    fn scratch_dir(&self) -> io::Result<PathBuf> {
        if let Some(dir) = self.scratch_in_use() {
            return Ok(dir.into());
        }
        let made = dir::scratch()?;
        Ok(self.scratch.get_or_init(|| made).path().into())
    }
}
