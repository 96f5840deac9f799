//! A file's role and owner: from the lock where that is enough, else from the inventory, else from
//! the package managers.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use camino::Utf8PathBuf;

use crate::model::inventory::{self, Inventory, OwnerQuery, OwnerReply, PinnedFile};
use crate::model::package::{Manager, Package, is_system_prefix};
use crate::model::profile::{Profile, SHIM};
use crate::roles::Role;
use crate::sys::trace::Use;
use crate::sys::{file, identity, machine};

pub struct ProfileFiles<'a> {
    pub profile: &'a Profile,
    /// The real files and directories that appear in the profile.
    linked: HashMap<&'a Path, Vec<Role>>,
    inventory: OnceLock<io::Result<InventoryIndex>>,
}

impl<'a> ProfileFiles<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut linked: HashMap<_, Vec<_>> = HashMap::new();
        for (role, component) in &profile.lock.components {
            for target in component.links.values() {
                linked.entry(target.as_std_path()).or_default().push(*role);
            }
        }
        Self { profile, linked, inventory: OnceLock::new() }
    }

    pub fn linked(&self) -> impl Iterator<Item = &Path> {
        self.linked.keys().copied()
    }

    /// The components through which the file appears in the profile.
    pub fn roles(&self, real_path: &Path) -> Vec<Role> {
        let mut roles: Vec<_> =
            real_path.ancestors().filter_map(|path| self.linked.get(path)).flatten().copied().collect();
        roles.sort();
        roles.dedup();
        roles
    }

    /// Whether it is a GPU component's, or was reached through the profile.
    pub fn provides(&self, real_path: &Path, used: &Use) -> bool {
        is_within(real_path, used, self.profile.dir.as_std_path())
            || self.roles(real_path).iter().any(|role| !role.is_host())
    }

    pub fn declares(&self, package: &Package) -> bool {
        self.profile.lock.packages().any(|declared| declared.is(package))
    }

    /// Read on first use. A compile that uses only files seen before never gets here.
    pub fn inventory(&self) -> Result<&InventoryIndex, &io::Error> {
        let read = || {
            let bytes = file::read(self.inventory_path().as_std_path(), inventory::MAX_MIB)?;
            Ok(serde_json::from_slice::<Inventory>(&bytes)?.into())
        };
        self.inventory.get_or_init(read).as_ref()
    }

    /// A shim reads no manager's records, so it asks `gpushim owner`. The error says why that failed.
    pub fn ask_owners(&self, real_paths: &[&Path], tree_candidates: &[&Path]) -> Result<OwnerReply, String> {
        let inventory =
            self.inventory().map_err(|cause| format!("cannot read {}: {cause}", self.inventory_path()))?;
        // No manager's records can name a path that is not UTF-8, but one may own a directory above it.
        let as_text = |paths: &[&Path]| {
            paths.iter().map(|path| path.ancestors().find_map(Path::to_str).unwrap_or("/").into()).collect()
        };
        let query = OwnerQuery { files: as_text(real_paths), tree_candidates: as_text(tree_candidates) };
        let ask = |program: &Path| run_owner(program, &inventory.sources, &query);
        // The profile may be older than the gpushim that runs now, or that is on PATH.
        let own = machine::own_program().ok().filter(|program| !program.ends_with(SHIM));
        let first = own.as_deref().unwrap_or(inventory.gpushim.as_std_path());
        ask(first).or_else(|cause| {
            ask("gpushim".as_ref()).map_err(|_| format!("`{} owner` failed: {cause}", first.display()))
        })
    }

    pub fn inventory_path(&self) -> Utf8PathBuf {
        self.profile.dir.join(inventory::FILE_NAME)
    }
}

fn run_owner(program: &Path, sources: &[String], query: &OwnerQuery) -> io::Result<OwnerReply> {
    let text = serde_json::to_vec(query)?;
    let mut command = Command::new(program);
    command.args(["owner", "--explain", "--"]).args(sources);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // It reads all of its input before it writes, and its status shows whether this worked.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(&text));
    let output = child.wait_with_output()?;
    let reply = serde_json::from_slice::<OwnerReply>(&output.stdout).ok();
    let is_whole = |reply: &OwnerReply| output.status.success() && reply.owners.len() == query.files.len();
    reply.filter(is_whole).ok_or_else(|| io::Error::other(output.status.to_string()))
}

/// Whether a file is `place` or below it, either really or by a name that it was opened by.
pub fn is_within(real_path: &Path, used: &Use, place: &Path) -> bool {
    let stays_below = |name: &PathBuf| {
        name.strip_prefix(place).is_ok_and(|rest| rest.components().all(|part| part != Component::ParentDir))
    };
    real_path.starts_with(place) || used.names.iter().any(stays_below)
}

/// The prefix that a package has to itself. An external's may be one that all packages share.
pub fn own_prefix(package: &Package) -> Option<&Path> {
    let prefix = package.prefix.as_deref()?;
    (!is_system_prefix(prefix)).then_some(prefix.as_std_path())
}

/// The inventory, indexed by path.
pub struct InventoryIndex {
    pub assembled_at: i64,
    pub gpushim: Utf8PathBuf,
    pub sources: Vec<String>,
    pub pinned: HashMap<PathBuf, PinnedFile>,
    /// What `assemble` wrote, relative to the profile.
    pub placed: HashSet<PathBuf>,
    /// The owners of the files that describe the machine, if the databases must still say the same.
    pub ambient: HashMap<PathBuf, Option<Package>>,
    owners: Vec<Owner>,
    /// Files, and prefixes that are owned whole, to an index into `owners`.
    paths: HashMap<PathBuf, usize>,
}

pub struct Owner {
    pub package: Package,
    /// Spack did not install it, so its files may be a system package's.
    pub is_external: bool,
    /// Whether its manager must still say the same. Another machine may have other builds at these paths.
    pub is_current: bool,
}

impl From<Inventory> for InventoryIndex {
    fn from(inventory: Inventory) -> Self {
        let mut paths = HashMap::new();
        let mut owners = Vec::new();
        let has_same_databases = inventory.databases.as_ref().is_some_and(identity::are_unchanged);
        for (index, entry) in inventory.packages.into_iter().enumerate() {
            let (package, is_current) = (entry.package, entry.files.is_none() || has_same_databases);
            match entry.files {
                Some(files) => paths.extend(files.into_iter().map(|file| (file.into(), index))),
                None => paths.extend(own_prefix(&package).map(|prefix| (prefix.into(), index))),
            }
            let is_external = package.manager == Manager::Spack
                && package.prefix.as_ref().is_none_or(|prefix| !prefix.join(".spack").is_dir());
            owners.push(Owner { package, is_external, is_current });
        }
        let pinned = inventory.pinned.into_iter().map(|file| (file.path.clone().into(), file)).collect();
        let placed = inventory.placed.into_keys().map(PathBuf::from).collect();
        let ambient = inventory.ambient.into_iter().filter(|_| has_same_databases);
        let ambient = ambient.map(|(path, owner)| (path.into(), owner)).collect();
        let Inventory { assembled_at, gpushim, sources, .. } = inventory;
        Self { assembled_at, gpushim, sources, pinned, placed, ambient, owners, paths }
    }
}

impl InventoryIndex {
    /// Who owned the file when the profile was assembled.
    pub fn owner(&self, real_path: &Path) -> Option<&Owner> {
        let index = real_path.ancestors().find_map(|path| self.paths.get(path));
        self.owners.get(*index.or_else(|| Some(&self.pinned.get(real_path)?.package))?)
    }

    pub fn places(&self) -> impl Iterator<Item = &Path> {
        self.paths.keys().chain(self.pinned.keys()).map(PathBuf::as_path)
    }
}
