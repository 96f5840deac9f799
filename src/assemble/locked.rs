//! `assemble --locked`: the request that leads to a lock's profile again, and the proof that it did.

use std::collections::BTreeSet;

use camino::Utf8Path;

use super::error::AssembleError;
use crate::model::candidate::Candidate;
use crate::model::lock::{Component, Lock, PINNED_PATH_SOURCE};
use crate::model::package::{Manager, Package};
use crate::model::request::{Request, Selector};
use crate::probe::Catalog;
use crate::roles::TOOLS;
use crate::roles::host::GCC;
use crate::sources::SYSTEM;

pub fn request(lock: &Lock) -> Request {
    let selector = |component: &Component| match is_by_path(component) {
        true => Selector::Path(component.path.clone()),
        false => Selector::Exact(component.package.clone()),
    };
    let unmanaged =
        lock.components.iter().filter(|(_, component)| component.package.manager == Manager::Path);
    Request {
        pins: lock.components.iter().map(|(role, component)| (*role, selector(component))).collect(),
        languages: lock.languages.clone(),
        offload_archs: lock.offload_archs.clone(),
        code_object_version: lock.settings.code_object_version,
        keep_env: lock.settings.keep_env.clone(),
        only_pins: true,
        unmanaged: unmanaged.map(|(role, _)| *role).collect(),
        ..Request::default()
    }
}

fn is_by_path(component: &Component) -> bool {
    component.source == PINNED_PATH_SOURCE || component.package.manager == Manager::Path
}

/// The sources that the lock's components came from.
pub fn sources(lock: &Lock) -> Vec<String> {
    let named = lock.components.iter().filter(|(role, part)| !(role.is_host() && part.source == SYSTEM));
    let named = named.filter(|(_, part)| !is_by_path(part)).map(|(_, part)| part.source.clone());
    Vec::from_iter(BTreeSet::from_iter(named))
}

/// A release may link tools and libraries that the one which wrote the lock did not know of.
pub fn leave_out_additions(lock: &Lock, candidates: &mut [Candidate]) {
    for candidate in candidates {
        let Some(locked) = lock.components.get(&candidate.role) else { continue };
        let is_addition = |place: &Utf8Path| {
            (place.starts_with(TOOLS) || place.extension() == Some("so") && !place.starts_with(GCC))
                && !locked.links.contains_key(place)
        };
        candidate.links.retain(|place, _| !is_addition(place));
    }
}

pub fn check_installed(lock: &Lock, catalog: &Catalog) -> Result<(), AssembleError> {
    let is_missing = |component: &&Component| match is_by_path(component) {
        true => !component.path.exists(),
        false => catalog.ids_of(&component.package).next().is_none(),
    };
    let describe =
        |component: &Component| format!("\n  {}: {}", component.package, way_to_install(component));
    let missing: BTreeSet<_> = lock.components.values().filter(is_missing).map(describe).collect();
    missing
        .is_empty()
        .then_some(())
        .ok_or(AssembleError::LockedPackagesMissing(missing.into_iter().collect()))
}

fn way_to_install(component: &Component) -> String {
    let Package { manager, name, version, id, .. } = &component.package;
    let command = |words: &[&str]| shlex::try_join(words.iter().copied()).unwrap_or_default();
    match manager {
        Manager::Spack => {
            let from_cache = command(&["spack", "install", &format!("/{id}")]);
            format!("`spack install` in the environment that has it, or `{from_cache}` from a build cache")
        }
        Manager::Nix => format!("`{}`", command(&["nix-store", "--realise", id])),
        Manager::Conda => {
            let build = id.rsplit('-').next().unwrap_or_default();
            format!("`{}`", command(&["conda", "install", &format!("{name}={version}={build}")]))
        }
        Manager::Dpkg => format!("`{}`", command(&["apt-get", "install", &format!("{name}={version}")])),
        Manager::Rpm => format!("`{}`", command(&["dnf", "install", &format!("{name}-{version}")])),
        Manager::Pypi => format!("`{}`", command(&["pip", "install", &format!("{name}=={version}")])),
        Manager::Vendor => "unpack that release, and name its directory with `--from`".into(),
        Manager::Path => format!("put its files back at {}", component.path),
    }
}

pub fn check_same(wanted: &Lock, made: &Lock) -> Result<(), AssembleError> {
    if wanted.id == made.id {
        return Ok(());
    }
    let difference = |(role, component): (_, &Component)| {
        let now = made.components.get(role)?;
        let how = if now.package.manager != Manager::Path && !now.package.is(&component.package) {
            format!("{} is now {}", component.package, now.package)
        } else if now.digest != component.digest {
            format!("the files of {} have changed", component.package)
        } else {
            return None;
        };
        Some(format!("\n  {role}: {how}"))
    };
    let differences: String = wanted.components.iter().filter_map(difference).collect();
    let otherwise = "\n  a package that the C library needs, or a flag that a package sets, has changed";
    Err(AssembleError::LockedFilesDiffer(if differences.is_empty() { otherwise.into() } else { differences }))
}
