//! All the sources of one `assemble`, seen as one graph of packages.

use std::collections::{BTreeMap, VecDeque};

use camino::Utf8Path;

use crate::model::package::{Package, is_system_prefix};
use crate::roles::{Role, names};
pub use crate::sources::EntryId;
use crate::sources::{self, Entry, Owners, SYSTEM, Source, SourceError};

pub struct Catalog {
    /// The named ones, then the system unless it is named, then those found around single files.
    owners: Owners,
    named: usize,
    system: Option<usize>,
}

impl Catalog {
    pub fn new(mut sources: Vec<Box<dyn Source>>) -> Result<Self, SourceError> {
        sources.sort_by(|a, b| a.origin().cmp(b.origin()));
        sources.dedup_by(|a, b| a.origin() == b.origin());
        let named = sources.len();
        let system_among =
            |sources: &[Box<dyn Source>]| sources.iter().position(|source| source.origin() == SYSTEM);
        if system_among(&sources).is_none() {
            sources.extend(sources::system()?);
        }
        Ok(Self { system: system_among(&sources), owners: Owners::among(sources), named })
    }

    pub fn sources(&self) -> impl Iterator<Item = (usize, &dyn Source)> {
        self.owners.sources.iter().map(Box::as_ref).enumerate()
    }

    pub fn source(&self, source: usize) -> &dyn Source {
        self.owners.sources[source].as_ref()
    }

    pub fn is_named(&self, source: usize) -> bool {
        source < self.named
    }

    pub fn is_searched(&self, source: usize) -> bool {
        self.is_named(source) || self.system == Some(source)
    }

    pub fn entry(&self, id: EntryId) -> &Entry {
        self.owners.entry(id)
    }

    /// Every installed entry, in the order of the sources.
    pub fn entries(&self) -> impl Iterator<Item = (EntryId, &Entry)> {
        self.sources().flat_map(|(source, _)| self.entries_of(source))
    }

    pub fn entries_of(&self, source: usize) -> impl Iterator<Item = (EntryId, &Entry)> {
        let installed =
            self.owners.sources[source].entries().iter().enumerate().filter(|(_, entry)| entry.installed);
        installed.map(move |(index, entry)| (EntryId { source, index }, entry))
    }

    /// One for each source that holds it.
    pub fn ids_of(&self, package: &Package) -> impl Iterator<Item = EntryId> {
        self.entries().filter(move |(_, entry)| entry.package.is(package)).map(|(id, _)| id)
    }

    /// A source that cannot say does not count. `owner` reports why, if the file becomes a candidate.
    pub fn is_installed_by_named(&self, real_path: &Utf8Path) -> bool {
        self.owners.sources[..self.named].iter().any(
            |source| matches!(source.owner(real_path), Ok(Some(index)) if !source.entries()[index].external),
        )
    }

    pub fn owner(&mut self, real_path: &Utf8Path) -> Result<Option<EntryId>, SourceError> {
        self.owners.find(real_path)
    }

    /// `roots` and all that they need, each with its number of edges from the nearest root.
    pub fn closure(&self, roots: impl IntoIterator<Item = EntryId>) -> BTreeMap<EntryId, u32> {
        let mut reached = BTreeMap::new();
        let mut pending: VecDeque<_> = roots.into_iter().map(|id| (id, 0)).collect();
        while let Some((id, edges)) = pending.pop_front() {
            if self.entry(id).installed && !reached.contains_key(&id) {
                reached.insert(id, edges);
                let dependencies = self.entry(id).dependencies.iter();
                pending.extend(dependencies.map(|&index| (EntryId { index, ..id }, edges + 1)));
            }
        }
        reached
    }
}

/// The roles that a Spack external may fill. It has no list of files, and often shares its prefix.
pub fn external_roles(package: &Package) -> Vec<Role> {
    Role::all().filter(|role| names::matches_any(role.row().spack, &package.name)).collect()
}

/// The tree that an external is part of: sites give /opt/rocm-X, or its `llvm` or `hip` directory.
pub fn installation(prefix: &Utf8Path) -> &Utf8Path {
    let levels = ["lib/llvm", "llvm", "hip"].iter().find(|tail| prefix.ends_with(tail));
    let root = levels.and_then(|tail| prefix.ancestors().nth(tail.split('/').count()));
    let is_rocm =
        |root: &&Utf8Path| ["amdgcn", "include/hip", ".info"].iter().any(|part| root.join(part).exists());
    root.filter(|root| !is_system_prefix(root)).filter(is_rocm).unwrap_or(prefix)
}
