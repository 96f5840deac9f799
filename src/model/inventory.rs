//! `inventory.json` in a profile: its packages' files, so that a shim never reads a manager's records.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::package::Package;

pub const FILE_NAME: &str = "inventory.json";
/// For each of a profile's JSON files. This is the largest, with about 3 MB for a Debian toolchain.
pub const MAX_MIB: u64 = 256;

/// Files, each with its inode, size and times, or `None` if it was absent.
pub type Stamps = BTreeMap<Utf8PathBuf, Option<String>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// Nanoseconds since the epoch. A file changed after this may have a new owner.
    pub assembled_at: i64,
    /// The program that assembled the profile, which can name the owner of any other file.
    pub gpushim: Utf8PathBuf,
    /// The sources that were read, as `--from` would name them.
    pub sources: Vec<String>,
    /// The databases that listed the packages' files. With any other, the owners are looked up again.
    /// `None` if they were changing.
    #[serde(default = "no_databases")]
    pub databases: Option<Stamps>,
    /// Every package of the lock.
    #[serde(rename = "holdings")]
    pub packages: Vec<PackageFiles>,
    /// The components' files and the shared libraries of their tools, sorted by path.
    pub pinned: Vec<PinnedFile>,
    /// The owners of the files that describe the machine, which every compile reads. Only where `databases` tell.
    #[serde(default)]
    pub ambient: BTreeMap<Utf8PathBuf, Option<Package>>,
    /// What was put at each place in the profile itself.
    pub placed: BTreeMap<Utf8PathBuf, Placed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placed {
    Directory,
    Link(Utf8PathBuf),
    /// With its SHA-256.
    File(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PackageFiles {
    pub package: Package,
    /// Real paths. `None` when the package owns everything under its prefix.
    pub files: Option<Vec<Utf8PathBuf>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PinnedFile {
    /// A real path.
    pub path: Utf8PathBuf,
    /// An index into `packages`.
    #[serde(rename = "holding")]
    pub package: usize,
    pub size: u64,
    /// Nanoseconds since the epoch.
    pub modified: i64,
    pub sha256: String,
}

fn no_databases() -> Option<Stamps> {
    Some(Stamps::new())
}

/// What a shim asks `gpushim owner --explain` about files that the inventory does not settle.
#[derive(Serialize, Deserialize)]
pub struct OwnerQuery {
    /// Real paths.
    pub files: Vec<Utf8PathBuf>,
    /// Those of them for which, if no package owns them, `unowned_trees` are wanted.
    pub tree_candidates: Vec<Utf8PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct OwnerReply {
    /// For each file, its owner or why that is not known.
    pub owners: Vec<Result<Option<Package>, String>>,
    /// Directories below which these databases list no file.
    pub unowned_trees: Vec<Utf8PathBuf>,
    /// `None` if one is changing, so that the reply must not be cached.
    pub databases: Option<Stamps>,
}
