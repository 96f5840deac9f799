//! One way to fill a role, with the facts that were read from its files.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::package::Package;
use super::version::Version;
use crate::roles::{Role, Vendor};

#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub role: Role,
    /// The owner of `path`.
    pub package: Package,
    pub path: Utf8PathBuf,
    pub version: Version,
    /// Place in the profile, to the real file or directory that appears there.
    pub links: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    pub facts: Facts,
    /// Why it cannot fill the role in any toolchain.
    pub defect: Option<String>,
    pub provenance: Provenance,
}

/// Where a candidate was found, and how that relates it to the others.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Provenance {
    /// The origins of the sources that hold it.
    pub sources: BTreeSet<String>,
    /// Packages that lead to it without owning it: by a symlink, or as a Spack external.
    pub aliases: BTreeSet<Package>,
    /// The installation trees that it lies in, where one tree has several owners or none.
    pub trees: BTreeSet<Utf8PathBuf>,
    /// The number of dependency edges to other candidates' packages, by package id.
    pub distances: BTreeMap<String, u32>,
    /// The clangs whose own configuration names it, by real path.
    pub configured_for: BTreeSet<Utf8PathBuf>,
    /// Whether it lies at the path that `--use` gave for its role.
    pub at_pinned_path: bool,
    /// The release of ROCm whose tree holds it.
    pub rocm_release: Option<Version>,
}

/// What a component's contents say. A fact that does not apply to its role is left empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The GPUs that it serves. For an OpenMP device runtime, empty means all of its vendor's.
    #[serde(skip_serializing_if = "is_default")]
    pub processors: BTreeSet<String>,
    /// For clang, those that it was seen to accept; for device libraries, those with an ABI library.
    #[serde(skip_serializing_if = "is_default")]
    pub code_object_versions: BTreeSet<u32>,
    /// Of the device libraries' files. The candidate's version is the newest.
    #[serde(skip_serializing_if = "is_default")]
    pub oldest_producer: Version,
    #[serde(skip_serializing_if = "is_default")]
    pub flags: Flags,
    /// For C++, the standard library's header directories.
    #[serde(skip_serializing_if = "is_default")]
    pub include_dirs: Vec<Utf8PathBuf>,
    /// Where a linked program finds this component's shared libraries.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime_dirs: BTreeSet<Utf8PathBuf>,
    /// Where its tools find their shared libraries without the user's `LD_LIBRARY_PATH`.
    #[serde(skip_serializing_if = "is_default")]
    pub library_dirs: Vec<Utf8PathBuf>,
    /// Real paths of what its tools read besides `links`: shared libraries and configuration files.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: BTreeSet<Utf8PathBuf>,
    /// What a linker must find beside its shared libraries in the profile's `lib`, by name.
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: BTreeMap<String, Utf8PathBuf>,
    #[serde(skip)]
    pub symbols: Symbols,
    #[serde(skip_serializing_if = "is_default")]
    pub clang: Option<ClangFacts>,
}

/// The newest version of each family of symbols, such as `GLIBCXX`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Symbols {
    /// By a runtime library and all that it loads.
    pub needed: BTreeMap<String, Version>,
    /// By `cxx_library`.
    pub defined: BTreeMap<String, Version>,
    /// A `cxx-stdlib`'s shared library, or the one that a runtime's own run path leads to.
    pub cxx_library: Option<Utf8PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClangFacts {
    pub triple: String,
    /// The `N` of `lib/clang/N`.
    pub resource_name: String,
    pub backends: BTreeSet<Vendor>,
    /// Of the options that gpushim would pass, those that it knows.
    pub options: BTreeSet<String>,
    /// What it emitted when it was not told.
    pub default_code_object_version: Option<u32>,
    /// Whether it links a CUDA program through `clang-linker-wrapper`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wraps_cuda_links: bool,
    /// The shared libLLVM that it loads, if it has one.
    pub libllvm: Option<Utf8PathBuf>,
    /// Whether it was built, configured or wrapped to use libc++.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uses_libcxx: bool,
}

/// Words for clang's command line when it targets the host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Flags {
    pub c: Vec<String>,
    pub cxx: Vec<String>,
    pub link: Vec<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Candidate {
    /// Its owner, then the packages that lead to it.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        [&self.package].into_iter().chain(&self.provenance.aliases)
    }
}

/// Among a C++ library's flags, what tells libc++ from GCC's.
pub const USE_LIBCXX: &str = "-stdlib=libc++";

impl Facts {
    pub fn is_libcxx(&self) -> bool {
        self.flags.cxx.iter().any(|flag| flag == USE_LIBCXX)
    }

    pub fn uses_libcxx(&self) -> bool {
        self.clang.as_ref().is_some_and(|clang| clang.uses_libcxx)
    }

    pub fn has_backend(&self, vendor: Vendor) -> bool {
        self.clang.as_ref().is_some_and(|clang| clang.backends.contains(&vendor))
    }

    /// Device libraries from before version 5 have no ABI libraries, and need none.
    pub fn has_abi_library(&self, version: u32) -> bool {
        let versions = &self.code_object_versions;
        versions.contains(&version) || version < 4 || (version == 4 && versions.is_empty())
    }

    /// An empty list stands for a part that serves every processor, or for one that cannot say.
    pub fn serves(&self, vendor: Vendor, processor: &str) -> bool {
        self.processors.contains(processor)
            || !self.processors.iter().any(|known| Vendor::of(known) == vendor)
    }
}
