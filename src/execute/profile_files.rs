//! What a profile says about a file: from its lock where that is enough, else from its inventory.

use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use camino::Utf8PathBuf;

use crate::model::inventory::{self, Inventory, PinnedFile};
use crate::model::package::{Manager, Package, is_system_prefix};
use crate::model::profile::Profile;
use crate::model::role::Role;
use crate::sys::bounded;
use crate::sys::trace::Use;

pub struct ProfileFiles<'a> {
    pub profile: &'a Profile,
    /// The real files and directories that appear in the profile.
    linked: HashMap<&'a Path, Vec<Role>>,
    holdings: OnceLock<io::Result<Holdings>>,
}

impl<'a> ProfileFiles<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut linked: HashMap<_, Vec<_>> = HashMap::new();
        for (role, component) in &profile.lock.components {
            for target in component.links.values() {
                linked.entry(target.as_std_path()).or_default().push(*role);
            }
        }
        Self { profile, linked, holdings: OnceLock::new() }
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
    pub fn holdings(&self) -> Result<&Holdings, &io::Error> {
        let read = || {
            Ok(serde_json::from_slice::<Inventory>(&bounded::read(
                self.inventory_path().as_std_path(),
                inventory::MAX_MIB,
            )?)?
            .into())
        };
        self.holdings.get_or_init(read).as_ref()
    }

    pub fn inventory_path(&self) -> Utf8PathBuf {
        self.profile.dir.join(inventory::FILE_NAME)
    }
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
pub struct Holdings {
    pub assembled_at: i64,
    pub gpushim: Utf8PathBuf,
    pub sources: Vec<String>,
    pub pinned: HashMap<PathBuf, PinnedFile>,
    holders: Vec<Holder>,
    /// Files, and prefixes that are owned whole, to an index into `holders`.
    places: HashMap<PathBuf, usize>,
}

pub struct Holder {
    pub package: Package,
    /// Spack did not install it, so its files may be a system package's.
    pub is_external: bool,
}

impl From<Inventory> for Holdings {
    fn from(inventory: Inventory) -> Self {
        let mut places = HashMap::new();
        let mut holders = Vec::new();
        for (index, holding) in inventory.holdings.into_iter().enumerate() {
            let package = holding.package;
            match holding.files {
                Some(files) => places.extend(files.into_iter().map(|file| (file.into(), index))),
                None => places.extend(own_prefix(&package).map(|prefix| (prefix.into(), index))),
            }
            let is_external = package.manager == Manager::Spack
                && package.prefix.as_ref().is_none_or(|prefix| !prefix.join(".spack").is_dir());
            holders.push(Holder { package, is_external });
        }
        let pinned = inventory.pinned.into_iter().map(|file| (file.path.clone().into(), file)).collect();
        let Inventory { assembled_at, gpushim, sources, .. } = inventory;
        Self { assembled_at, gpushim, sources, pinned, holders, places }
    }
}

impl Holdings {
    /// Who held the file when the profile was assembled.
    pub fn holder(&self, real_path: &Path) -> Option<&Holder> {
        let index = real_path.ancestors().find_map(|path| self.places.get(path));
        self.holders.get(*index.or_else(|| Some(&self.pinned.get(real_path)?.holding))?)
    }

    pub fn places(&self) -> impl Iterator<Item = &Path> {
        self.places.keys().chain(self.pinned.keys()).map(PathBuf::as_path)
    }
}
