//! Finds the landmarks in every source and at every path of `--use`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};

use super::catalog::{Catalog, EntryId};
use super::draft::above;
use super::external;
use super::landmark::{self, Landmark};
use super::walk::{Reach, Walked, walk};
use crate::formats::elf;
use crate::model::package::{Package, is_system_prefix};
use crate::model::request::{Request, Selector};
use crate::model::role::Role;
use crate::sys::parallel;

pub const HOST_ROLES: &[Role] = &[Role::Libc, Role::CxxStdlib, Role::Linker];

/// One way in which the search came to a file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lead {
    /// The package that it was found in. `None` at a path that the user or clang gave.
    pub holder: Option<EntryId>,
    /// The roles that it may fill.
    pub roles: Vec<Role>,
    /// The role for which `--use` named the place.
    pub pinned_for: Option<Role>,
    /// The installation tree, where that is not simply the holder.
    pub home: Option<Utf8PathBuf>,
}

#[derive(Debug)]
pub struct Sighting {
    pub landmark: Landmark,
    /// As found, with their directories resolved.
    pub paths: BTreeSet<Utf8PathBuf>,
    /// What the first that was found resolves to.
    pub real: Utf8PathBuf,
    pub leads: Vec<Lead>,
    /// The file or directory that it stands for.
    pub place: Utf8PathBuf,
}

impl Sighting {
    pub fn offers(&self, role: Role) -> bool {
        self.leads.iter().any(|lead| lead.roles.contains(&role))
    }

    pub fn holders(&self) -> impl Iterator<Item = EntryId> {
        self.leads.iter().filter_map(|lead| lead.holder)
    }
}

#[derive(Default)]
pub struct Search {
    /// By landmark, place and the package that stands in for the owner, if one does.
    sightings: BTreeMap<(Landmark, Utf8PathBuf, Option<Package>), Sighting>,
    /// Every directory that was listed.
    pub directories: Vec<Utf8PathBuf>,
}

impl Search {
    pub fn new(catalog: &mut Catalog, request: &Request) -> Self {
        let mut search = Self::default();
        for (source, _) in catalog.sources().filter(|(source, _)| catalog.is_searched(*source)) {
            search.in_source(catalog, source);
        }
        for (&role, selector) in &request.pins {
            match selector {
                Selector::Path(path) => search.at_pinned_path(catalog, role, path),
                _ => search.in_pinned_package(catalog, role, selector),
            }
        }
        search
    }

    pub fn sightings(&self) -> impl Iterator<Item = &Sighting> {
        self.sightings.values()
    }

    pub fn of(&self, landmark: Landmark) -> impl Iterator<Item = &Sighting> {
        self.sightings().filter(move |sighting| sighting.landmark == landmark)
    }

    /// Adds what is in the usual places below `root`.
    pub fn below(&mut self, catalog: &Catalog, root: &Utf8Path, lead: &Lead) {
        if let Ok(root) = root.canonicalize_utf8() {
            self.add_walked(catalog, walk(&root, Reach::UsualPlaces), std::slice::from_ref(lead));
        }
    }

    fn in_source(&mut self, catalog: &Catalog, source: usize) {
        let roles = if catalog.is_named(source) { Role::ALL } else { HOST_ROLES };
        let lead =
            |index| Lead { holder: Some(EntryId { source, index }), roles: roles.into(), ..Lead::default() };
        if let Some(files) = catalog.source(source).find_files(&|name| Landmark::of(name).is_some()) {
            for (index, path) in files {
                let prefix = catalog.entry(EntryId { source, index }).package.prefix.as_deref();
                let inside = prefix.and_then(|prefix| path.strip_prefix(prefix).ok()).unwrap_or(&path);
                if let Some(landmark) = path.file_name().and_then(Landmark::of)
                    && !inside.iter().any(landmark::is_for_another_machine)
                {
                    self.add(catalog, landmark, path, &[lead(index)]);
                }
            }
            return;
        }

        let mut trees = BTreeMap::<&Utf8Path, Vec<Lead>>::new();
        for (id, entry) in catalog.entries_of(source) {
            let Some(prefix) = entry.package.prefix.as_deref() else { continue };
            let (tree, lead) = if !entry.external {
                (prefix, lead(id.index))
            } else if !is_system_prefix(prefix) {
                let tree = external::installation(prefix);
                (tree, Lead { home: Some(tree.into()), ..lead(id.index) })
            } else {
                (prefix, Lead { roles: external::roles(&entry.package).into(), ..lead(id.index) })
            };
            if !lead.roles.is_empty() {
                trees.entry(tree).or_default().push(lead);
            }
        }
        let trees: Vec<_> = trees.into_iter().collect();
        let walks = parallel::map(&trees, |(tree, _)| walk(tree, Reach::UsualPlaces));
        for (walked, (_, leads)) in walks.into_iter().zip(&trees) {
            self.add_walked(catalog, walked, leads);
        }
        for wrapper in catalog.source(source).compiler_wrappers() {
            self.below(catalog, &wrapper.compiler, &lead(wrapper.entry));
        }
    }

    fn at_pinned_path(&mut self, catalog: &mut Catalog, role: Role, path: &Utf8Path) {
        let holder = catalog
            .owner(path)
            .filter(|id| path.is_dir() && catalog.is_named(id.source) && !catalog.entry(*id).external);
        let pinned = Lead { holder, roles: vec![role], pinned_for: Some(role), ..Lead::default() };
        let mut tree = path;
        if path.is_dir() {
            let mut walked = walk(path, Reach::UsualPlaces);
            if !fills(&walked, role) {
                walked = walk(path, Reach::Everywhere);
            }
            // A directory that is the part itself does not also mean those below it.
            let is_direct = |(landmark, found): &(Landmark, Utf8PathBuf)| {
                landmark.roles().contains(&role) && found.parent() == Some(path)
            };
            if walked.landmarks.iter().any(is_direct) {
                walked.landmarks.retain(|found| is_direct(found) || found.0.roles().is_empty());
            }
            self.add_walked(catalog, walked, &[pinned]);
        } else if let Some(landmark) =
            Landmark::of_pinned_file(role).or(path.file_name().and_then(Landmark::of))
        {
            let place =
                if landmark == Landmark::OpenmpDevice { path } else { place_of(landmark, path, path) };
            self.insert((landmark, place.into(), None), path.into(), path.into(), &[pinned]);
            tree = path.parent().unwrap_or(path);
        }

        let tree = tree.parent().filter(|_| tree.ends_with("bin")).unwrap_or(tree);
        let clang = self.of(Landmark::Clang).find(|clang| clang.real.starts_with(tree));
        // A clang that no manager installed brings the rest of its own tree.
        let brings_all =
            role == Role::Clang && clang.is_some_and(|clang| catalog.owner(&clang.real).is_none());
        if brings_all || role == Role::Cuda {
            let roles = if brings_all { Role::ALL.into() } else { Vec::new() };
            let home = external::installation(tree);
            self.below(catalog, home, &Lead { roles, home: Some(home.into()), ..Lead::default() });
        }
    }

    /// A package that the user names for a role may keep it anywhere.
    fn in_pinned_package(&mut self, catalog: &Catalog, role: Role, selector: &Selector) {
        for (id, entry) in catalog.entries().filter(|(_, entry)| selector.matches(&entry.package)) {
            let holds_one = |sighting: &Sighting| {
                sighting.landmark.roles().contains(&role) && sighting.holders().any(|holder| holder == id)
            };
            if let Some(prefix) = &entry.package.prefix
                && catalog.is_named(id.source)
                && !is_system_prefix(prefix)
                && !self.sightings().any(holds_one)
                && catalog.source(id.source).files(id.index).is_none()
            {
                let lead = Lead { holder: Some(id), roles: vec![role], ..Lead::default() };
                self.add_walked(catalog, walk(prefix, Reach::Everywhere), &[lead]);
            }
        }
    }

    fn add_walked(&mut self, catalog: &Catalog, mut walked: Walked, leads: &[Lead]) {
        walked.landmarks.sort();
        for (landmark, path) in walked.landmarks {
            self.add(catalog, landmark, path, leads);
        }
        self.directories.extend(walked.directories);
    }

    fn add(&mut self, catalog: &Catalog, landmark: Landmark, path: Utf8PathBuf, leads: &[Lead]) {
        // Programs get run, and a package may give their names to a completion script or a manual too.
        let is_program = || {
            let is_executable = path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
            is_executable && (above(&path, 1).ends_with("bin") || elf::dynamic(path.as_std_path()).is_ok())
        };
        if let Some(real) = path.canonicalize_utf8().ok().filter(|_| !landmark.is_program() || is_program()) {
            // Two packages that link to one file outside the sources are still two candidates.
            let holder = leads.first().and_then(|lead| lead.holder).filter(|id| !catalog.entry(*id).external);
            let is_elsewhere = |id: &EntryId| {
                let prefix = catalog.entry(*id).package.prefix.as_ref();
                prefix.is_some_and(|prefix| !real.starts_with(prefix))
                    && !catalog.is_installed_by_named(&real)
            };
            let stand_in = holder.filter(is_elsewhere).map(|id| catalog.entry(id).package.clone());
            self.insert((landmark, place_of(landmark, &path, &real).into(), stand_in), path, real, leads);
        }
    }

    fn insert(
        &mut self,
        key: (Landmark, Utf8PathBuf, Option<Package>),
        path: Utf8PathBuf,
        real: Utf8PathBuf,
        leads: &[Lead],
    ) {
        let sighting = self.sightings.entry(key).or_insert_with_key(|(landmark, place, _)| Sighting {
            landmark: *landmark,
            paths: BTreeSet::new(),
            real,
            leads: Vec::new(),
            place: place.clone(),
        });
        sighting.paths.insert(path);
        for lead in leads {
            if !sighting.leads.contains(lead) {
                sighting.leads.push(lead.clone());
            }
        }
    }
}

fn place_of<'a>(landmark: Landmark, path: &'a Utf8Path, real: &'a Utf8Path) -> &'a Utf8Path {
    path.parent().filter(|_| landmark.marks_directory()).unwrap_or(real)
}

fn fills(walked: &Walked, role: Role) -> bool {
    walked.landmarks.iter().any(|(landmark, _)| landmark.roles().contains(&role))
}
