//! What gpushim needs from a package manager: a `Reader` finds a `Source`, which lists its packages.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use crate::model::package::Package;

/// The `--from` name, and the origin, of the machine's own packages.
pub const SYSTEM: &str = "system";

/// `Ok(None)` means that the reader has no metadata there, so the next reader is tried.
pub type Found = Result<Option<Box<dyn Source>>, SourceError>;

/// Files, each with the index of its entry.
pub type OwnedFiles = Vec<(usize, Utf8PathBuf)>;

/// The ways in which one kind of source is found.
pub struct Reader {
    /// From a `--from` path that exists. Its links are not resolved: a view or a profile is known by them.
    pub at_path: fn(&Utf8Path) -> Found,
    /// From any other `--from` text.
    pub named: fn(&str) -> Found,
    /// From the variables that the user's shell has set.
    pub active: fn() -> Found,
    /// From a real path that is exactly the top of an installation. Called on each ancestor of a file
    /// whose owner is wanted, so it must be quick to say no.
    pub rooted_at: fn(&Utf8Path) -> Found,
}

impl Reader {
    pub const NONE: Self =
        Self { at_path: |_| Ok(None), named: |_| Ok(None), active: || Ok(None), rooted_at: |_| Ok(None) };
}

pub fn found(source: impl Source + 'static) -> Found {
    Ok(Some(Box::new(source)))
}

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

impl Entry {
    /// The installed entry at `index`, with its dependencies sorted and none on itself.
    pub fn new(index: usize, package: Package, dependencies: impl IntoIterator<Item = usize>) -> Self {
        let others: BTreeSet<_> = dependencies.into_iter().filter(|&other| other != index).collect();
        Self { package, dependencies: others.into_iter().collect(), installed: true, external: false }
    }
}

/// The data that every source has.
#[derive(Default)]
pub struct PackageSet {
    pub origin: String,
    pub entries: Vec<Entry>,
    pub records: Vec<Utf8PathBuf>,
    pub warnings: Vec<String>,
    /// Records that are known to be missing. While there are any, "no owner" cannot be trusted.
    pub gaps: Vec<String>,
    pub by_prefix: OnceLock<HashMap<Utf8PathBuf, usize>>,
}

impl PackageSet {
    /// Spack externals may share a prefix. The first owns it, unless a package that Spack built is there.
    fn index_prefixes(&self) -> HashMap<Utf8PathBuf, usize> {
        let last_first = self.entries.iter().enumerate().rev();
        let (externals, built): (Vec<_>, Vec<_>) = last_first.partition(|(_, entry)| entry.external);
        let weakest_first = externals.into_iter().chain(built);
        weakest_first.filter_map(|(index, entry)| Some((entry.package.prefix.clone()?, index))).collect()
    }
}

/// One set of packages: a store, an environment, a closure or the system.
pub trait Source: Sync {
    fn set(&self) -> &PackageSet;

    /// Compares an entry with the hashes that its manager recorded.
    fn check_integrity(&self, entry: usize) -> Integrity;

    /// The text that `--from` takes to open this source again, from any directory.
    fn origin(&self) -> &str {
        &self.set().origin
    }

    /// In an order that depends on the packages' identities alone.
    fn entries(&self) -> &[Entry] {
        &self.set().entries
    }

    /// The entry that owns a file or directory: by default, the one with the nearest prefix.
    fn owner(&self, real_path: &Utf8Path) -> Result<Option<usize>, SourceError> {
        let by_prefix = self.set().by_prefix.get_or_init(|| self.set().index_prefixes());
        Ok(real_path.ancestors().find_map(|dir| by_prefix.get(dir).copied()))
    }

    /// Every file and symlink of an entry, with its directories resolved.
    /// `None` when the entry owns everything under its prefix.
    fn files(&self, _entry: usize) -> Result<Option<Vec<Utf8PathBuf>>, SourceError> {
        Ok(None)
    }

    /// Each file or symlink whose base name is wanted, with its entry, in one pass over the records.
    /// `None` when entries own whole prefixes, which the caller then searches itself.
    fn find_files(&self, _wanted: &dyn Fn(&str) -> bool) -> Result<Option<OwnedFiles>, SourceError> {
        Ok(None)
    }

    /// The real directories that hold files of the entries: by default, their prefixes.
    fn directories(&self) -> Result<Vec<Utf8PathBuf>, SourceError> {
        Ok(self.entries().iter().filter_map(|entry| entry.package.prefix.clone()).collect())
    }

    /// The metadata files that were read. While none changes, neither do the entries.
    fn records(&self) -> Vec<Utf8PathBuf> {
        self.set().records.clone()
    }

    /// What was odd about the metadata but did not stop it being read.
    fn warnings(&self) -> Vec<String> {
        [&self.set().warnings[..], &self.set().gaps].concat()
    }

    /// Architectures that the packages were built for: defaults, when the user names none.
    fn offload_archs(&self) -> Vec<String> {
        Vec::new()
    }

    /// The settings of the compiler wrappers among the entries.
    fn compiler_wrappers(&self) -> Result<Vec<CompilerWrapper>, SourceError> {
        Ok(Vec::new())
    }

    /// Stops the manager from collecting these entries while `roots_dir` exists where it is now.
    fn protect(&self, _entries: &[usize], _roots_dir: &Utf8Path) -> Result<(), SourceError> {
        Ok(())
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
    /// The headers of libc++, if that is its C++ library.
    pub libcxx: Option<Utf8PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Integrity {
    Intact,
    /// There is nothing trustworthy to compare with, for this reason.
    Unverified(String),
    /// One line for each difference.
    Damaged(Vec<String>),
}
