//! All that some store paths need: their references, and the other outputs of their derivations.
//!
//! Propagated inputs and links such as clr's `llvm` need no reading: Nix finds every store path in
//! a package's files, and registers it as a reference.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::commands;
use super::path_info::{Derivation, DrvName, PathInfo, StorePath};
use super::store::{self, Store};
use crate::sources::error::SourceError;
use crate::sources::read;

/// Outputs that no compile reads. Following them would only keep them from being collected.
const UNUSED_OUTPUTS: [&str; 6] = ["debug", "devdoc", "devman", "doc", "info", "man"];

pub struct Closure {
    pub infos: Vec<PathInfo>,
    pub invalid_roots: Vec<StorePath>,
    pub warnings: Vec<String>,
}

pub fn read(store: &Store, roots: &[StorePath]) -> Result<Closure, SourceError> {
    let from_database = read::sqlite(&store::database_in(&store.state_dir), |database| {
        let query = |path: &StorePath| store::query_path_info(database, path).transpose();
        Walk::new(store, |paths| paths.iter().filter_map(query).collect()).closure_of(roots)
    });
    from_database.or_else(|database| {
        Walk::new(store, |paths| commands::path_infos(store, paths)).closure_of(roots).map_err(|daemon| {
            SourceError::UnreadableNixStore { store: store.real_dir.clone(), database, daemon }
        })
    })
}

/// What is known of one derivation.
#[derive(Default)]
struct Deriver {
    declared_name: Option<DrvName>,
    /// Those that its `.drv` declares, and those whose records name it.
    outputs: BTreeSet<StorePath>,
    is_read: bool,
}

/// A breadth-first walk, so that each level costs the daemon one query.
struct Walk<'a, F> {
    store: &'a Store,
    /// Gives at least the records of the valid paths among those asked for.
    fetch: F,
    /// `None` for a path that is not valid.
    known: HashMap<StorePath, Option<PathInfo>>,
    derivers: HashMap<StorePath, Deriver>,
    /// The store's paths by name, listed only if some `.drv` is absent.
    unsearched: Option<BTreeMap<String, Vec<StorePath>>>,
    warnings: Vec<String>,
}

impl<'a, E, F: Fn(&[StorePath]) -> Result<Vec<PathInfo>, E>> Walk<'a, F> {
    fn new(store: &'a Store, fetch: F) -> Self {
        let (known, derivers) = Default::default();
        Self { store, fetch, known, derivers, unsearched: None, warnings: Vec::new() }
    }

    fn closure_of(mut self, roots: &[StorePath]) -> Result<Closure, E> {
        let mut seen: HashSet<StorePath> = roots.iter().cloned().collect();
        let mut level = roots.to_vec();
        let mut infos = Vec::new();
        while !level.is_empty() {
            self.look_up(&level)?;
            let mut found: Vec<PathInfo> = level.iter().filter_map(|path| self.known[path].clone()).collect();
            let derivers = found.iter().filter_map(|info| info.deriver.as_ref());
            let candidates: Vec<_> = derivers.flat_map(|deriver| self.read_deriver(deriver)).collect();
            self.look_up(&candidates)?;
            found.iter_mut().for_each(|info| self.fill_from_deriver(info));

            let needed = found.iter().flat_map(|info| info.references.iter().chain(&info.siblings));
            level = needed.filter(|&path| seen.insert(path.clone())).cloned().collect();
            infos.append(&mut found);
        }
        let invalid_roots = roots.iter().filter(|&root| self.known[root].is_none()).cloned().collect();
        Ok(Closure { infos, invalid_roots, warnings: self.warnings })
    }

    fn look_up(&mut self, paths: &[StorePath]) -> Result<(), E> {
        let new: Vec<_> = paths.iter().filter(|&path| !self.known.contains_key(path)).cloned().collect();
        let infos = (self.fetch)(&new)?;
        self.known.extend(new.into_iter().map(|path| (path, None)));
        for info in infos {
            if let Some(deriver) = &info.deriver {
                self.derivers.entry(deriver.clone()).or_default().outputs.insert(info.path.clone());
            }
            self.known.insert(info.path.clone(), Some(info));
        }
        Ok(())
    }

    /// Reads a derivation the first time that it is met, and gives the paths that may be its outputs.
    fn read_deriver(&mut self, deriver: &StorePath) -> Vec<StorePath> {
        let known = self.derivers.entry(deriver.clone()).or_default();
        if std::mem::replace(&mut known.is_read, true) {
            return Vec::new();
        }
        let file = self.store.real_path(deriver);
        if file.exists() {
            match Derivation::read(&file, deriver.derivation_name(), &self.store.dir) {
                Ok(derivation) => {
                    known.declared_name = Some(derivation.declared_name);
                    if let Some(outputs) = derivation.outputs.into_values().collect::<Option<Vec<_>>>() {
                        known.outputs.extend(outputs.iter().cloned());
                        return outputs;
                    }
                }
                Err(error) => self.warnings.push(format!("{error}; using its registered name")),
            }
        }
        self.take_named_like(deriver.derivation_name())
    }

    /// Nix has no index from a deriver to its outputs, but it names them `NAME` and `NAME-OUTPUT`.
    /// Their records then say which really are outputs. Each path is given once, to stay linear.
    fn take_named_like(&mut self, name: &str) -> Vec<StorePath> {
        let unsearched = self.unsearched.get_or_insert_with(|| {
            paths_by_name(self.store).unwrap_or_else(|error| {
                self.warnings.push(format!("{error}; the other outputs of its packages are left out"));
                BTreeMap::new()
            })
        });
        let suffixed = unsearched.range(format!("{name}-")..format!("{name}."));
        let names: Vec<String> = suffixed.map(|(name, _)| name.clone()).chain([name.to_owned()]).collect();
        names.iter().filter_map(|name| unsearched.remove(name)).flatten().collect()
    }

    fn fill_from_deriver(&self, info: &mut PathInfo) {
        let Some(deriver) = &info.deriver else { return };
        let known = &self.derivers[deriver];
        let is_sibling = |output: &&StorePath| {
            **output != info.path
                && self.known.get(output).is_some_and(Option::is_some)
                && output.output_of(deriver).is_some_and(|name| !UNUSED_OUTPUTS.contains(&name))
        };
        info.siblings = known.outputs.iter().filter(is_sibling).cloned().collect();
        info.declared_name = known.declared_name.clone();
    }
}

fn paths_by_name(store: &Store) -> Result<BTreeMap<String, Vec<StorePath>>, SourceError> {
    let mut by_name = BTreeMap::<String, Vec<StorePath>>::new();
    for base in read::names(&store.real_dir)? {
        if let Some(path) = StorePath::in_dir(&store.dir, &base)
            && !path.name().ends_with(".drv")
        {
            by_name.entry(path.name().into()).or_default().push(path);
        }
    }
    Ok(by_name)
}
