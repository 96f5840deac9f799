//! What the package managers say now of a profile's packages.

use std::collections::BTreeSet;

use camino::Utf8Path;

use super::Problem;
use crate::model::package::{Manager, Package};
use crate::sources::{self, Integrity, SYSTEM, Source};

/// Found from where the packages are, and not from the profile's sources: an environment may have
/// moved on to other packages, and opening `nix:INSTALLABLE` would build it.
pub struct Managers(Vec<Box<dyn Source>>);

impl Managers {
    /// Nix and Spack give each build a prefix of its own, so only a deep check needs their records.
    pub fn open<'a>(packages: impl Iterator<Item = &'a Package> + Clone, is_deep: bool) -> Self {
        let roots: BTreeSet<_> = packages.clone().filter_map(shared_root).collect();
        let mut managers = Self(roots.into_iter().filter_map(|root| sources::open(root).ok()).collect());
        for package in packages.filter(|package| matches!(package.manager, Manager::Nix | Manager::Spack)) {
            if is_deep && managers.find(package).is_none() {
                managers.0.extend(package.prefix.as_deref().and_then(sources::containing));
            }
        }
        managers
    }

    /// Why the package is no longer there.
    pub fn absence(&self, package: &Package) -> Option<Problem> {
        if package.prefix.as_ref().is_some_and(|prefix| prefix.try_exists().is_ok_and(|exists| !exists)) {
            return Some(Problem::Collected);
        }
        let root = shared_root(package)?;
        let entries = self.0.iter().find(|source| source.origin() == root)?.entries();
        let namesakes = entries.iter().map(|entry| &entry.package).filter(|other| other.name == package.name);
        if namesakes.clone().any(|other| other.is(package)) {
            return None;
        }
        Some(namesakes.max().map_or(Problem::Collected, |other| Problem::Replaced { by: other.clone() }))
    }

    pub fn check_integrity(&self, package: &Package) -> Integrity {
        match (self.find(package), package.manager, &package.prefix) {
            (Some((source, entry)), ..) => source.check_integrity(entry),
            (None, Manager::Path, Some(prefix)) => check_content(prefix, &package.id),
            _ => Integrity::Unverified(format!("{} has no record of installing it", package.manager)),
        }
    }

    fn find(&self, package: &Package) -> Option<(&dyn Source, usize)> {
        let is_it = |other: &Package| other.is(package) && other.prefix == package.prefix;
        self.0.iter().find_map(|source| {
            Some((source.as_ref(), source.entries().iter().position(|entry| is_it(&entry.package))?))
        })
    }
}

/// The source of a package whose manager installs all packages into one tree.
fn shared_root(package: &Package) -> Option<&str> {
    let is_shared = matches!(package.manager, Manager::Dpkg | Manager::Rpm | Manager::Conda);
    is_shared.then(|| package.prefix.as_ref().map_or(SYSTEM, |prefix| prefix.as_str()))
}

fn check_content(prefix: &Utf8Path, id: &str) -> Integrity {
    match sources::path::package(prefix) {
        Ok(now) if now.id == id => Integrity::Intact,
        Ok(_) => Integrity::Damaged(vec![format!("{prefix} no longer has the content that identifies it")]),
        Err(cause) => Integrity::Damaged(vec![cause.to_string()]),
    }
}
