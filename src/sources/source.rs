//! What every package manager tells gpushim.

use camino::{Utf8Path, Utf8PathBuf};

use super::SourceError;
use crate::model::package::Package;

#[derive(Debug, Clone)]
pub struct Entry {
    pub package: Package,
    /// What it needs at link or run time, as indices into the same source's entries.
    pub dependencies: Vec<usize>,
    /// False for a package that a lock or spec only describes.
    pub installed: bool,
    /// Declared to the manager but installed by something else, so its prefix may be shared.
    pub external: bool,
}

/// One set of packages: a store, an environment, a closure or the system.
pub trait Source: Sync {
    /// The text that `--from` takes to open this source again, from any directory.
    fn origin(&self) -> &str;

    /// In an order that depends on the packages' identities alone.
    fn entries(&self) -> &[Entry];

    /// The entry that owns a file or directory, given by its real path.
    fn owner(&self, real_path: &Utf8Path) -> Option<usize>;

    /// Every file and symlink of an entry, with its directories resolved.
    /// `None` when the entry owns everything under its prefix.
    fn files(&self, _entry: usize) -> Option<Vec<Utf8PathBuf>> {
        None
    }

    /// Each file or symlink whose base name is wanted, with its entry, in one pass over the records.
    /// `None` when entries own whole prefixes, which the caller then searches itself.
    fn find_files(&self, _wanted: &dyn Fn(&str) -> bool) -> Option<Vec<(usize, Utf8PathBuf)>> {
        None
    }

    /// The metadata files that were read. While none changes, neither do the entries.
    fn records(&self) -> Vec<Utf8PathBuf>;

    /// What was odd about the metadata but did not stop it being read.
    fn warnings(&self) -> &[String] {
        &[]
    }

    /// Architectures that the packages were built for: defaults, when the user names none.
    fn offload_archs(&self) -> Vec<String> {
        Vec::new()
    }

    /// The settings of the compiler wrappers among the entries.
    fn compiler_wrappers(&self) -> Vec<CompilerWrapper> {
        Vec::new()
    }

    /// Stops the manager from collecting these entries while `roots_dir` exists where it is now.
    fn protect(&self, _entries: &[usize], _roots_dir: &Utf8Path) -> Result<(), SourceError> {
        Ok(())
    }

    /// Compares an entry with the hashes that its manager recorded.
    fn check_integrity(&self, _entry: usize) -> Integrity {
        Integrity::Unverified("its manager's hashes are not checked".into())
    }
}

/// What a wrapper such as nixpkgs' cc-wrapper would add to the compiler that it wraps.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CompilerWrapper {
    pub entry: usize,
    /// The prefix of the real compiler.
    pub compiler: Utf8PathBuf,
    /// The prefixes of the C library and of its headers.
    pub libc: Option<Utf8PathBuf>,
    pub libc_dev: Option<Utf8PathBuf>,
    /// The prefix of the real binutils.
    pub bintools: Option<Utf8PathBuf>,
    /// Its flags for every compile, which say where GCC is.
    pub cflags: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Integrity {
    Intact,
    /// There is nothing trustworthy to compare with, for this reason.
    Unverified(String),
    /// One line for each difference.
    Damaged(Vec<String>),
}
