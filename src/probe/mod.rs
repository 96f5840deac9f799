//! Which roles each package can fill, and the facts about each, judged from the files' contents.

mod attribute;
mod catalog;
mod draft;
pub mod external;
mod landmark;
mod roles;
mod search;
mod surroundings;
mod tool;
mod walk;

use camino::Utf8PathBuf;

pub use self::catalog::{Catalog, EntryId};
use self::draft::{Draft, above};
use self::landmark::Landmark;
use self::search::{HOST_ROLES, Lead, Search, Sighting};
use self::surroundings::Surroundings;
pub use self::tool::loaded_libraries;
use crate::model::candidate::Candidate;
use crate::model::explanation::Searched;
use crate::model::request::{Request, Selector};
use crate::model::role::Role;
use crate::sources::SourceError;
use crate::sys::parallel;

pub struct Survey {
    pub candidates: Vec<Candidate>,
    pub searched: Vec<Searched>,
    /// The directories and files that were looked at. While none changes, neither do the candidates.
    pub looked_at: Vec<Utf8PathBuf>,
}

pub fn survey(catalog: &mut Catalog, request: &Request) -> Result<Survey, SourceError> {
    let mut search = Search::new(catalog, request);

    // Clangs come first, since they may lead to parts that lie in no source.
    let examined = examine(&search, catalog, request, |role| role == Role::Clang).into_iter();
    let clangs: Vec<_> = examined.map(|(_, draft)| draft).collect();
    for clang in clangs.iter().filter(|clang| clang.defect.is_none()) {
        follow_clang(&mut search, catalog, clang);
    }
    let mut drafts = examine(&search, catalog, request, |role| role != Role::Clang);
    // They are still in the same order, though others may have come between them.
    let mut sightings = search.of(Landmark::Clang).filter(|sighting| sighting.offers(Role::Clang));
    for clang in clangs {
        drafts.extend(
            sightings.find(|sighting| sighting.place == clang.path).map(|sighting| (sighting, clang)),
        );
    }

    let candidates = attribute::candidates(drafts, catalog, request)?;
    let sighted =
        search.sightings().flat_map(|sighting| [sighting.real.clone(), above(&sighting.real, 1).into()]);
    let looked_at = sighted.chain(search.directories.iter().cloned()).collect();
    Ok(Survey { candidates, searched: searched(catalog, request), looked_at })
}

fn examine<'a>(
    search: &'a Search,
    catalog: &Catalog,
    request: &Request,
    is_wanted: fn(Role) -> bool,
) -> Vec<(&'a Sighting, Draft)> {
    let offered = |sighting: &'a Sighting| {
        let roles = sighting.landmark.roles().iter().copied();
        roles.filter(move |role| is_wanted(*role) && sighting.offers(*role)).map(move |role| (sighting, role))
    };
    let offers: Vec<_> = search.sightings().flat_map(offered).collect();
    let around = Surroundings { catalog, search, request };
    let drafts =
        parallel::map(&offers, |&(sighting, role)| Some((sighting, roles::examine(role, sighting, around)?)));
    drafts.into_iter().flatten().collect()
}

/// Adds the host parts that a clang is set up with, and its own headers if no source has any that fit.
fn follow_clang(search: &mut Search, catalog: &Catalog, clang: &Draft) {
    for hint in &clang.host_hints {
        let is_known = search
            .sightings()
            .any(|sighting| sighting.place.starts_with(hint) && !sighting.landmark.roles().is_empty());
        if !is_known {
            search.below(catalog, hint, &Lead { roles: HOST_ROLES.into(), ..Lead::default() });
        }
    }
    let fits = |headers: &Sighting| {
        let version = roles::version_of_resource_dir(above(&headers.place, 1));
        headers.offers(Role::ResourceDir) && (version.is_empty() || version.major() == clang.version.major())
    };
    if !search.of(Landmark::ResourceHeaders).any(fits)
        && let Some(dir) = roles::reported_resource_dir(clang)
    {
        search.below(
            catalog,
            &dir,
            &Lead { roles: vec![Role::ResourceDir, Role::CompilerRt], ..Lead::default() },
        );
    }
}

fn searched(catalog: &Catalog, request: &Request) -> Vec<Searched> {
    let sources =
        catalog.sources().filter(|(index, _)| catalog.is_searched(*index)).map(|(index, source)| Searched {
            source: source.origin().into(),
            packages: Some(catalog.entries_of(index).count()),
            host_only: !catalog.is_named(index),
        });
    let paths = request.pins.values().filter_map(|selector| match selector {
        Selector::Path(path) => Some(Searched { source: path.to_string(), packages: None, host_only: false }),
        _ => None,
    });
    let mut searched: Vec<_> = sources.chain(paths).collect();
    searched.sort();
    searched.dedup();
    searched
}
