//! `gpushim.lock`: everything that `assemble` decided.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::language::Language;
use super::package::Package;
use super::role::Role;
use super::target::TargetId;
use super::version::Version;

pub const FILE_NAME: &str = "gpushim.lock";
pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    pub format: u32,
    /// A SHA-256 over everything that can change output.
    pub id: String,
    pub languages: BTreeSet<Language>,
    /// The defaults, for a compile that names none.
    pub offload_archs: Vec<TargetId>,
    pub components: BTreeMap<Role, Component>,
    /// What the components depend on. A package that is in neither list is foreign.
    pub needed: BTreeSet<Package>,
    pub settings: Settings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Component {
    pub package: Package,
    /// The real path of the file or directory that fills the role.
    pub path: Utf8PathBuf,
    /// What the contents say, such as LLVM's version for a clang that is packaged as ROCm.
    pub version: Version,
    /// The source that holds the package, as `--from` would name it.
    pub source: String,
    /// A SHA-256 over the files behind `links`.
    pub digest: String,
    /// Place in the profile, to the real file or directory that appears there.
    pub links: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Passed to clang only when set.
    pub code_object_version: Option<u32>,
    /// What clang emitted when it was not told.
    pub default_code_object_version: Option<u32>,
    /// Where the tools find their shared libraries without the user's `LD_LIBRARY_PATH`.
    pub library_dirs: Vec<Utf8PathBuf>,
    /// The shared libLLVM that clang loads, if it has one.
    pub libllvm: Option<Utf8PathBuf>,
    /// Variables that `gpushim.toml` adds to the allow-list.
    pub keep_env: BTreeSet<String>,
}

impl Lock {
    /// The components' packages and all that they need.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.components.values().map(|component| &component.package).chain(&self.needed)
    }
}
