//! Gives each draft its package, and its place among the other candidates.

use std::collections::{BTreeSet, HashSet};

use super::catalog::{Catalog, EntryId};
use super::draft::Draft;
use super::external;
use super::search::{Lead, Sighting};
use crate::formats::elf;
use crate::model::candidate::{Candidate, Place};
use crate::model::lock::PINNED_PATH_SOURCE;
use crate::model::package::Package;
use crate::model::request::{Request, Selector};
use crate::model::role::Role;
use crate::model::version::Version;
use crate::sources::{self, SourceError};

pub fn candidates(
    drafts: Vec<(&Sighting, Draft)>,
    catalog: &mut Catalog,
    request: &Request,
) -> Result<Vec<Candidate>, SourceError> {
    let hints: Vec<_> =
        drafts.iter().map(|(_, draft)| (draft.path.clone(), draft.host_hints.clone())).collect();
    let (mut candidates, mut entries) = (Vec::new(), Vec::new());
    for (sighting, draft) in drafts {
        let leads: Vec<_> = sighting.leads.iter().filter(|lead| lead.roles.contains(&draft.role)).collect();
        let owner = owner(&draft, &leads, catalog);
        let package = match owner {
            Some(id) => catalog.entry(id).package.clone(),
            None => sources::path::package(&draft.content)?,
        };
        let holders: BTreeSet<_> = leads
            .iter()
            .filter_map(|lead| lead.holder)
            .filter(|id| is_alias(catalog, *id, draft.role))
            .collect();
        let is_at_pin = matches!(request.pins.get(&draft.role), Some(Selector::Path(pin)) if *pin == draft.path || *pin == draft.content);
        let is_hinted = |hints: &[camino::Utf8PathBuf]| {
            let mut paths = sighting.paths.iter().chain([&draft.path]);
            draft.role.is_host() && paths.any(|path| hints.iter().any(|hint| path.starts_with(hint)))
        };
        let place = Place {
            sources: origins(&leads, owner, catalog),
            aliases: holders
                .iter()
                .map(|id| catalog.entry(*id).package.clone())
                .filter(|alias| !alias.is(&package))
                .collect(),
            homes: leads.iter().filter_map(|lead| lead.home.clone()).collect(),
            distances: Default::default(),
            configured_for: hints
                .iter()
                .filter(|(_, hints)| is_hinted(hints))
                .map(|(clang, _)| clang.clone())
                .collect(),
            at_pinned_path: is_at_pin || leads.iter().any(|lead| lead.pinned_for == Some(draft.role)),
        };
        let Draft { role, path, version, links, facts, defect, .. } = draft;
        let version = if version.is_empty() { llvm_version_of(&package) } else { version };
        let defect = defect.or_else(|| undeclared_llvm(role, &version, &leads, catalog));
        candidates.push(Candidate { role, package, path, version, links, facts, defect, place });
        entries.push(holders.into_iter().chain(owner).collect::<Vec<_>>());
    }

    let ids: HashSet<String> =
        candidates.iter().flat_map(Candidate::packages).map(|package| package.id.clone()).collect();
    for (candidate, roots) in candidates.iter_mut().zip(entries) {
        for (id, edges) in catalog.closure(roots) {
            if let Some(id) = ids.get(&catalog.entry(id).package.id) {
                let known = candidate.place.distances.entry(id.clone()).or_insert(edges);
                *known = edges.min(*known);
            }
        }
    }
    reject_scripts_around_real_clangs(&mut candidates);
    Ok(candidates)
}

/// The owner of the real file, unless a symlink leads out of the named sources: then the package
/// that holds the link stands for it, since that is the one that the user named.
fn owner(draft: &Draft, leads: &[&Lead], catalog: &mut Catalog) -> Option<EntryId> {
    let by_path = catalog.owner(&draft.key_file);
    let installer = by_path.filter(|id| !catalog.entry(*id).external);
    if installer.is_some_and(|id| catalog.is_named(id.source)) {
        return installer;
    }
    let holders = leads
        .iter()
        .filter_map(|lead| Some((lead.holder?, lead)))
        .filter(|(id, _)| catalog.is_named(id.source));
    let likeliest = holders.min_by_key(|(id, _)| {
        let entry = catalog.entry(*id);
        (entry.external, external::remoteness(&entry.package, draft.role), &entry.package.id)
    });
    match likeliest {
        Some((id, lead))
            if catalog.entry(id).external
                && lead.home.as_ref().is_none_or(|home| draft.key_file.starts_with(home)) =>
        {
            installer.or(Some(id))
        }
        Some((id, _)) => Some(id),
        None => by_path,
    }
}

/// Externals that share a tree all lead to all of it, but only some are named for the role.
fn is_alias(catalog: &Catalog, id: EntryId, role: Role) -> bool {
    let entry = catalog.entry(id);
    !entry.external || external::roles(&entry.package).contains(&role)
}

fn origins(leads: &[&Lead], owner: Option<EntryId>, catalog: &Catalog) -> BTreeSet<String> {
    let origin = |id: EntryId| catalog.source(id.source).origin().to_owned();
    let of_holders: BTreeSet<_> = leads.iter().filter_map(|lead| lead.holder).map(origin).collect();
    if !of_holders.is_empty() {
        return of_holders;
    }
    let is_by_pin = leads.iter().any(|lead| lead.pinned_for.is_some() || lead.home.is_some());
    BTreeSet::from([owner.filter(|_| !is_by_pin).map_or(PINNED_PATH_SOURCE.into(), origin)])
}

/// For the parts whose files do not tell, where they are packaged alone and versioned as LLVM.
fn llvm_version_of(package: &Package) -> Version {
    let is_llvms = package.name.starts_with("compiler-rt") || package.name.ends_with("openmp");
    Version::find_in(if is_llvms { &package.version } else { "" })
}

/// An external `llvm@15` at /usr does not stand for the other releases that are installed there.
fn undeclared_llvm(role: Role, version: &Version, leads: &[&Lead], catalog: &Catalog) -> Option<String> {
    let other_release = |lead: &&Lead| {
        let entry = catalog.entry(lead.holder?);
        let is_shared =
            role == Role::Clang && entry.external && lead.home.is_none() && entry.package.name == "llvm";
        (is_shared && Version::find_in(&entry.package.version).major() != version.major())
            .then_some(&entry.package)
    };
    let declared: Vec<_> = leads.iter().map(other_release).collect::<Option<_>>()?;
    Some(format!("it shares a prefix with the external {}, but is another release", declared.first()?))
}

/// A script may add flags of its own, so it only stands in for a clang that is not at hand itself.
fn reject_scripts_around_real_clangs(candidates: &mut [Candidate]) {
    let clangs = candidates.iter_mut().filter(|clang| clang.role == Role::Clang && clang.defect.is_none());
    let (real, scripts): (Vec<_>, Vec<_>) =
        clangs.partition(|clang| elf::dynamic(clang.path.as_std_path()).is_ok());
    for script in scripts.into_iter().filter(|script| !script.place.at_pinned_path) {
        let wrapped = real.iter().find(|clang| {
            clang.version == script.version && !clang.place.sources.is_disjoint(&script.place.sources)
        });
        script.defect =
            wrapped.map(|clang| format!("it is a script, and {} has the program itself", clang.package));
    }
}
