//! A candidate as its files describe it, before it is known whose they are.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::catalog::Catalog;
use super::files::{above, child_names, unless_absent};
use super::launcher;
use super::search::{Hit, Search};
use super::tool::{self, Tool};
use crate::formats::{bitcode, elf};
use crate::model::candidate::Facts;
use crate::model::request::Request;
use crate::model::version::Version;
use crate::roles::{Marker, Role, names};
use crate::sys::file;

pub struct Part {
    pub role: Role,
    pub hit: Hit,
    pub path: Utf8PathBuf,
    /// The real file whose owner is the candidate's package.
    pub key_file: Utf8PathBuf,
    /// The file or tree that identifies the candidate when no package owns it.
    pub content: Utf8PathBuf,
    pub version: Version,
    pub links: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    pub facts: Facts,
    pub defect: Option<String>,
    /// For a clang, the directories of the host parts that it is set up with.
    pub host_hints: Vec<Utf8PathBuf>,
}

impl Part {
    pub fn new(role: Role, hit: &Hit) -> Self {
        Self {
            role,
            hit: hit.clone(),
            path: hit.path.clone(),
            key_file: hit.real.clone(),
            content: hit.path.clone(),
            version: Version::default(),
            links: BTreeMap::new(),
            facts: Facts::default(),
            defect: None,
            host_hints: Vec::new(),
        }
    }

    /// Runs `examine`, whose error is the defect.
    pub fn examined(mut self, examine: impl FnOnce(&mut Self) -> Result<(), String>) -> Self {
        let outcome = examine(&mut self);
        self.or_defect(outcome);
        self
    }

    /// Keeps an error as the defect, unless there is one already: the first is the cause of the rest.
    pub fn or_defect<T: Default>(&mut self, result: Result<T, String>) -> T {
        result.unwrap_or_else(|defect| {
            self.defect.get_or_insert(defect);
            T::default()
        })
    }

    /// Does nothing if `target` does not exist. A file that is there already stays, and two
    /// directories are merged.
    pub fn link(&mut self, place: impl AsRef<Utf8Path>, target: &Utf8Path) {
        let place = place.as_ref();
        let is_program = place.parent().is_some_and(|dir| dir.ends_with("bin"));
        let real = if is_program { launcher::resolve(target) } else { target.canonicalize_utf8() };
        let Some(real) = self.or_defect(unless_absent(target, real)) else { return };
        let earlier = self.links.get(place).cloned();
        let is_expanded = || self.links.keys().any(|other| other.starts_with(place));
        match earlier {
            Some(earlier) if earlier != real && earlier.is_dir() && real.is_dir() => {
                self.links.remove(place);
                self.link_children(place, &earlier, "*");
                self.link_children(place, &real, "*");
            }
            Some(_) => {}
            None if real.is_dir() && is_expanded() => self.link_children(place, &real, "*"),
            None => drop(self.links.insert(place.into(), real)),
        }
    }

    /// Links the entries of `dir` whose names match one of `patterns`.
    pub fn link_children(&mut self, place: impl AsRef<Utf8Path>, dir: &Utf8Path, patterns: &str) {
        for name in
            self.or_defect(child_names(dir)).into_iter().filter(|name| names::matches_any(patterns, name))
        {
            self.link(place.as_ref().join(&name), &dir.join(name));
        }
    }

    /// Links a shared library under the names that the linker and the loader look for.
    pub fn link_library(&mut self, hit: &Hit) {
        let row = self.role.row();
        let soname = elf::dynamic(hit.real.as_std_path()).ok().and_then(|dynamic| dynamic.soname);
        let for_linker = row.marker.names().take(1).map(|name| name.trim_end_matches('*'));
        for name in for_linker.chain(soname.as_deref().filter(|name| !name.contains('/'))) {
            self.link(Utf8Path::new(row.place).join(name), &hit.real);
        }
        self.facts.runtime_dirs.insert(above(&hit.real, 1).into());
    }

    /// Links the bitcode files of its directory, notes which LLVM made them, and gives their names.
    pub fn link_bitcode(&mut self) -> Result<Vec<String>, String> {
        let (row, dir) = (self.role.row(), self.path.clone());
        let names: Vec<_> = child_names(&dir)?.into_iter().filter(|name| name.ends_with(".bc")).collect();
        let mut producers = Vec::new();
        for name in &names {
            let path = dir.join(name);
            let bytes =
                file::map(path.as_std_path()).map_err(|cause| format!("{name} cannot be read: {cause}"))?;
            let identity = bitcode::identify(&bytes).map_err(|cause| format!("{name} is {cause}"))?;
            if let Some(vendor) = row.vendor.filter(|vendor| !identity.triple.starts_with(vendor.backend())) {
                let vendor = vendor.as_str().to_uppercase();
                return Err(format!("{name} is bitcode for {}, not for {vendor} GPUs", identity.triple));
            }
            producers.push(identity.producer);
            self.link(Utf8Path::new(row.place).join(name), &path);
        }
        self.version = producers.iter().max().cloned().unwrap_or_default();
        self.facts.oldest_producer = producers.into_iter().min().unwrap_or_default();
        Ok(names)
    }

    /// Links a program under its role's names, and its siblings that carry the same triple and version.
    pub fn link_programs(&mut self, place: &str, hit: &Hit) {
        let (row, place) = (self.role.row(), Utf8Path::new(place));
        for name in row.marker.names().take(1).chain(row.aliases.split_whitespace()) {
            self.link(place.join(name), &hit.real);
        }
        // A package that links to another installation's program may still have the others itself.
        let own = hit.names.get(&hit.real).into_iter();
        for path in own.chain(&hit.names).chain([&hit.real]) {
            let (stem, suffix) = names::split_version(path.file_name().unwrap_or_default());
            let triple =
                stem.rsplit_once('-').map(|(start, _)| start).filter(|start| names::is_host_triple(start));
            let prefix = triple.map(|triple| format!("{triple}-")).unwrap_or_default();
            for name in row.siblings.split_whitespace() {
                self.link(place.join(name), &path.with_file_name(format!("{prefix}{name}{suffix}")));
            }
        }
    }
}

/// What the examination of one hit may know of the others.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub search: &'a Search,
    pub request: &'a Request,
}

impl<'a> Context<'a> {
    /// The hits of `marker`, nearest first, each with its distance from `hit`: zero
    /// below `root`, else by dependency edges, else `None`.
    pub fn nearest(&self, hit: &Hit, root: &Utf8Path, marker: Marker) -> Vec<(&'a Hit, Option<u32>)> {
        let reached = self.catalog.closure(hit.holders());
        let distance = |other: &Hit| {
            let by_edges =
                other.holders().filter_map(|holder| reached.get(&holder)).min().map(|edges| edges + 1);
            if other.path.starts_with(root) { Some(0) } else { by_edges }
        };
        let mut found: Vec<_> = self.search.of(marker).map(|other| (other, distance(other))).collect();
        found.sort_by_key(|(other, distance)| {
            let package = other.holders().map(|holder| &self.catalog.entry(holder).package.id).min();
            (distance.unwrap_or(u32::MAX), package, other.path.components().count())
        });
        found
    }

    /// The nearest that is below `root` or in a package that `hit`'s depends on.
    pub fn companion(&self, hit: &Hit, root: &Utf8Path, marker: Marker) -> Option<&'a Hit> {
        self.nearest(hit, root, marker).first().and_then(|(other, distance)| distance.map(|_| *other))
    }

    /// Runs the program, and notes in `part` the library directories that it needed.
    pub fn start(&self, hit: &Hit, part: &mut Part, args: &[&str]) -> Result<(Tool, String), String> {
        let library_dirs = || {
            let mut needed: Vec<_> = self.catalog.closure(hit.holders()).into_iter().collect();
            needed.sort_by_key(|(_, edges)| *edges);
            let prefixes =
                needed.iter().filter_map(|(id, _)| self.catalog.entry(*id).package.prefix.as_deref());
            tool::likely_library_dirs(&hit.real, prefixes)
        };
        let name = part.role.row().marker.names().next().unwrap_or_default();
        let started = Tool::start(&hit.real, name, args, library_dirs)?;
        part.facts.library_dirs = started.0.library_dirs.clone();
        Ok(started)
    }
}
