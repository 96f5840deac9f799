//! What the examination of one sighting may know of the others.

use camino::Utf8Path;

use super::catalog::Catalog;
use super::draft::Draft;
use super::landmark::Landmark;
use super::search::{Search, Sighting};
use super::tool::{self, Tool};
use crate::model::request::Request;

#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub catalog: &'a Catalog,
    pub search: &'a Search,
    pub request: &'a Request,
}

impl<'a> Surroundings<'a> {
    /// The sightings of `landmark`, nearest first, each with its distance from `sighting`: zero
    /// below `root`, else by dependency edges, else `None`.
    pub fn around(
        &self,
        sighting: &Sighting,
        root: &Utf8Path,
        landmark: Landmark,
    ) -> Vec<(&'a Sighting, Option<u32>)> {
        let reached = self.catalog.closure(sighting.holders());
        let distance = |other: &Sighting| {
            let by_edges =
                other.holders().filter_map(|holder| reached.get(&holder)).min().map(|edges| edges + 1);
            if other.place.starts_with(root) { Some(0) } else { by_edges }
        };
        let mut found: Vec<_> = self.search.of(landmark).map(|other| (other, distance(other))).collect();
        found.sort_by_key(|(other, distance)| {
            let package = other.holders().map(|holder| &self.catalog.entry(holder).package.id).min();
            (distance.unwrap_or(u32::MAX), package, other.place.components().count())
        });
        found
    }

    /// The nearest that is below `root` or in a package that `sighting`'s depends on.
    pub fn companion(
        &self,
        sighting: &Sighting,
        root: &Utf8Path,
        landmark: Landmark,
    ) -> Option<&'a Sighting> {
        self.around(sighting, root, landmark).first().and_then(|(other, distance)| distance.map(|_| *other))
    }

    /// Runs the sighted program, and notes in `draft` the library directories that it needed.
    pub fn start(
        &self,
        sighting: &Sighting,
        draft: &mut Draft,
        name: &'static str,
        args: &[&str],
    ) -> Result<(Tool, String), String> {
        let library_dirs = || {
            let mut needed: Vec<_> = self.catalog.closure(sighting.holders()).into_iter().collect();
            needed.sort_by_key(|(_, edges)| *edges);
            let prefixes =
                needed.iter().filter_map(|(id, _)| self.catalog.entry(*id).package.prefix.as_deref());
            tool::likely_library_dirs(&sighting.real, prefixes)
        };
        let started = Tool::start(&sighting.real, name, args, library_dirs)?;
        draft.facts.library_dirs = started.0.library_dirs.clone();
        Ok(started)
    }
}
