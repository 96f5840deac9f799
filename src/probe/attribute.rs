//! Gives each part its package, and relates it to the other candidates.

use std::collections::{BTreeSet, HashSet};

use super::catalog::{Catalog, EntryId, external_roles};
use super::part::Part;
use super::search::Scope;
use crate::formats::elf;
use crate::model::candidate::{Candidate, Provenance};
use crate::model::lock::PINNED_PATH_SOURCE;
use crate::model::package::{Manager, Package};
use crate::model::request::{Request, Selector};
use crate::model::version::Version;
use crate::roles::{Role, Vendor};
use crate::sources::{self, Release, SourceError};

pub fn candidates(
    parts: Vec<Part>,
    catalog: &mut Catalog,
    request: &Request,
) -> Result<Vec<Candidate>, SourceError> {
    let hints = parts.iter().flat_map(|clang| clang.host_hints.iter().map(|hint| (&clang.path, hint)));
    let hints: Vec<_> = hints.map(|(clang, hint)| (clang.clone(), hint.clone())).collect();
    let (mut candidates, mut entries) = (Vec::new(), Vec::new());
    for part in parts {
        let scopes: Vec<_> =
            part.hit.scopes.iter().filter(|scope| scope.roles.contains(&part.role)).collect();
        let owner = owner(&part, &scopes, catalog.owner(&part.key_file)?, catalog);
        let owner = owner.filter(|_| !request.unmanaged.contains(&part.role));
        let package = match owner {
            Some(id) => catalog.entry(id).package.clone(),
            None => sources::path::package(&part.content)?,
        };
        let holders = scopes.iter().filter_map(|scope| scope.holder);
        let holders: BTreeSet<_> = holders.filter(|id| is_alias(catalog, *id, part.role)).collect();
        let aliases = holders.iter().map(|id| &catalog.entry(*id).package);
        let is_at_pin = matches!(request.pins.get(&part.role), Some(Selector::Path(pin)) if *pin == part.path || *pin == part.content);
        let hinted = hints.iter().filter(|(_, hint)| {
            part.role.is_host()
                && part.hit.names.iter().chain([&part.path]).any(|path| path.starts_with(hint))
        });
        // Nix and Spack give each package a prefix, which may hold a version file without being a release.
        let has_own_prefix = matches!(package.manager, Manager::Nix | Manager::Spack);
        let release = if has_own_prefix { None } else { Release::around(&part.key_file)? };
        let provenance = Provenance {
            rocm_release: release.filter(|tree| tree.vendor == Vendor::Amd).map(|tree| tree.number()),
            sources: origins(&scopes, owner, catalog),
            aliases: aliases.filter(|alias| !alias.is(&package)).cloned().collect(),
            trees: scopes.iter().filter_map(|scope| scope.tree.clone()).collect(),
            distances: Default::default(),
            configured_for: hinted.map(|(clang, _)| clang.clone()).collect(),
            at_pinned_path: is_at_pin || scopes.iter().any(|scope| scope.pinned_for == Some(part.role)),
        };
        let Part { role, path, version, links, facts, defect, .. } = part;
        let version = if version.is_empty() { llvm_version_of(&package) } else { version };
        let defect = defect.or_else(|| undeclared_llvm(role, &version, &scopes, catalog));
        candidates.push(Candidate { role, package, path, version, links, facts, defect, provenance });
        entries.push(holders.into_iter().chain(owner).collect::<Vec<_>>());
    }

    let ids: HashSet<String> =
        candidates.iter().flat_map(Candidate::packages).map(|package| package.id.clone()).collect();
    for (candidate, roots) in candidates.iter_mut().zip(entries) {
        for (id, edges) in catalog.closure(roots) {
            if let Some(id) = ids.get(&catalog.entry(id).package.id) {
                let known = candidate.provenance.distances.entry(id.clone()).or_insert(edges);
                *known = edges.min(*known);
            }
        }
    }
    reject_scripts_around_real_clangs(&mut candidates);
    Ok(candidates)
}

/// The owner of the real file, unless a symlink leads out of the named sources: then the package
/// that holds the link stands for it, since that is the one that the user named.
fn owner(part: &Part, scopes: &[&Scope], by_path: Option<EntryId>, catalog: &Catalog) -> Option<EntryId> {
    let installer = by_path.filter(|id| !catalog.entry(*id).external);
    if installer.is_some_and(|id| catalog.is_named(id.source)) {
        return installer;
    }
    let holders = scopes.iter().filter_map(|scope| Some((scope.holder?, scope)));
    let likeliest = holders.filter(|(id, _)| catalog.is_named(id.source)).min_by_key(|(id, _)| {
        // Of externals that share a tree, the one with the fewest roles is named for this one most narrowly.
        let (entry, roles) = (catalog.entry(*id), external_roles(&catalog.entry(*id).package));
        let breadth = if roles.contains(&part.role) { roles.len() } else { usize::MAX };
        (entry.external, breadth, &entry.package.id)
    });
    let Some((id, scope)) = likeliest else { return by_path };
    let is_inside = scope.tree.as_ref().is_none_or(|tree| part.key_file.starts_with(tree));
    installer.filter(|_| catalog.entry(id).external && is_inside).or(Some(id))
}

/// Externals that share a tree all lead to all of it, but only some are named for the role.
fn is_alias(catalog: &Catalog, id: EntryId, role: Role) -> bool {
    let entry = catalog.entry(id);
    !entry.external || external_roles(&entry.package).contains(&role)
}

fn origins(scopes: &[&Scope], owner: Option<EntryId>, catalog: &Catalog) -> BTreeSet<String> {
    let origin = |id: EntryId| catalog.source(id.source).origin().to_owned();
    let of_holders: BTreeSet<_> = scopes.iter().filter_map(|scope| scope.holder).map(origin).collect();
    if !of_holders.is_empty() {
        return of_holders;
    }
    let is_by_pin = scopes.iter().any(|scope| scope.pinned_for.is_some() || scope.tree.is_some());
    BTreeSet::from([owner.filter(|_| !is_by_pin).map_or(PINNED_PATH_SOURCE.into(), origin)])
}

/// For the parts whose files do not tell, where they are packaged alone and versioned as LLVM.
fn llvm_version_of(package: &Package) -> Version {
    let is_llvms = package.name.starts_with("compiler-rt") || package.name.ends_with("openmp");
    Version::find_in(if is_llvms { &package.version } else { "" })
}

/// An external `llvm@15` at /usr does not stand for the other releases that are installed there.
fn undeclared_llvm(role: Role, version: &Version, scopes: &[&Scope], catalog: &Catalog) -> Option<String> {
    let other_release = |scope: &&Scope| {
        let entry = catalog.entry(scope.holder?);
        let is_shared =
            role == Role::Clang && entry.external && scope.tree.is_none() && entry.package.name == "llvm";
        (is_shared && Version::find_in(&entry.package.version).major() != version.major())
            .then_some(&entry.package)
    };
    let declared: Vec<_> = scopes.iter().map(other_release).collect::<Option<_>>()?;
    Some(format!("it shares a prefix with the external {}, but is another release", declared.first()?))
}

/// A script may add flags of its own, so it only stands in for a clang that is not at hand itself.
fn reject_scripts_around_real_clangs(candidates: &mut [Candidate]) {
    let clangs = candidates.iter_mut().filter(|clang| clang.role == Role::Clang && clang.defect.is_none());
    let (real, scripts): (Vec<_>, Vec<_>) =
        clangs.partition(|clang| elf::dynamic(clang.path.as_std_path()).is_ok());
    for script in scripts.into_iter().filter(|script| !script.provenance.at_pinned_path) {
        let wrapped = real.iter().find(|clang| {
            clang.version == script.version
                && !clang.provenance.sources.is_disjoint(&script.provenance.sources)
        });
        script.defect =
            wrapped.map(|clang| format!("it is a script, and {} has the program itself", clang.package));
    }
}
