//! Joins what specs and locks describe with what stores have installed.

use std::collections::{BTreeSet, HashMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::document::{Document, InstallRecord};
use super::integrity;
use super::layout::RealPaths;
use super::node::{Hash, Provenance};
use super::stores::Stores;
use crate::model::package::{Manager, Package};
use crate::model::target::TargetId;
use crate::sources::error::SourceError;
use crate::sources::source::{Entry, Found, Integrity, PackageSet, Source, found};

/// A longer chain of replacements is a cycle.
const MAX_DEPRECATIONS: usize = 64;

/// The specs of one source, while they are being collected.
pub struct Selection {
    pub stores: Stores,
    chosen: Vec<InstallRecord>,
    index: HashMap<Hash, usize>,
    /// False for a spec or lock on its own, which may describe another machine: absent externals are normal.
    is_for_this_machine: bool,
}

impl Selection {
    pub fn new(stores: Stores) -> Self {
        Self { stores, chosen: Vec::new(), index: HashMap::new(), is_for_this_machine: false }
    }

    /// Adds every node of a spec or lock. `root_prefix` is where a spec's root is known to be.
    pub fn describe(
        &mut self,
        document: Document,
        root_prefix: Option<&Utf8Path>,
    ) -> Result<(), SourceError> {
        let originals = originals_of_splices(&document);
        for (position, mut record) in document.records.into_iter().enumerate() {
            if position == 0 && root_prefix.is_some() {
                record.prefix = root_prefix.map(ToString::to_string);
            } else if originals.contains(&record.node.hash) {
                record.prefix = None;
            } else if let Provenance::External(Some(prefix)) = &record.node.external {
                record.prefix = Some(prefix.clone());
            } else if let Some(stored) = self.stores.find(&record.node.hash)? {
                record.prefix.clone_from(&stored.prefix);
                record.deprecated_for.clone_from(&stored.deprecated_for);
            }
            self.insert(record);
        }
        for root in &document.roots {
            self.choose(root)?;
        }
        Ok(())
    }

    fn insert(&mut self, record: InstallRecord) -> usize {
        let index = *self.index.entry(record.node.hash.clone()).or_insert(self.chosen.len());
        match self.chosen.get_mut(index) {
            Some(known) => known.prefix = known.prefix.take().or(record.prefix),
            None => self.chosen.push(record),
        }
        index
    }

    /// Adds an installed package or, if it is deprecated, the one that its prefix now links to.
    pub fn choose(&mut self, hash: &str) -> Result<Option<usize>, SourceError> {
        let mut replacement: Option<Hash> = None;
        for _ in 0..MAX_DEPRECATIONS {
            let hash = replacement.as_deref().unwrap_or(hash);
            let chosen = self.index.get(hash).copied();
            let record = match chosen {
                Some(index) => Some(&self.chosen[index]),
                None => self.stores.find(hash)?,
            };
            let Some(record) = record else { break };
            if record.prefix.is_some() || record.deprecated_for.is_none() {
                return Ok(
                    chosen.or_else(|| self.stores.records.remove(hash).map(|record| self.insert(record)))
                );
            }
            replacement = record.deprecated_for.clone();
        }
        Ok(None)
    }

    /// Adds everything in the stores read so far.
    pub fn choose_all(&mut self) {
        let installed: Vec<_> = self.stores.records.extract_if(|_, record| record.prefix.is_some()).collect();
        for (_, record) in installed {
            self.insert(record);
        }
    }

    /// Names the roots that are not installed, in a warning.
    pub fn expect_installed(&mut self, roots: &[Hash], environment: &Utf8Path) -> Result<(), SourceError> {
        self.is_for_this_machine = true;
        let mut missing = Vec::new();
        for root in roots {
            let record = self.choose(root)?.map(|index| &self.chosen[index]);
            missing.extend(record.filter(|record| record.prefix.is_none()).map(label));
        }
        let hint = format!("run `spack -e {environment} install`, or set SPACK_ROOT if they are installed");
        self.warn("roots of the environment are in no store that was found", missing, &hint);
        Ok(())
    }

    fn warn(&mut self, problem: &str, mut packages: Vec<String>, hint: &str) {
        packages.sort();
        packages.dedup();
        if packages.len() > 4 {
            let more = packages.drain(3..).count();
            packages.push(format!("and {more} more"));
        }
        if !packages.is_empty() {
            self.stores.warnings.push(format!("{problem}: {}\nhint: {hint}", packages.join(", ")));
        }
    }

    /// Follows link and run edges, adding what they lead to. Gives each package's targets.
    fn follow_edges(&mut self) -> Result<Vec<Vec<usize>>, SourceError> {
        let mut dependencies = Vec::new();
        let mut incomplete = Vec::new();
        while let Some(record) = self.chosen.get_mut(dependencies.len()) {
            let mut targets = Vec::new();
            let mut is_complete = true;
            for edge in std::mem::take(&mut record.node.edges).iter().filter(|edge| edge.at_run_time) {
                let target = self.choose(&edge.hash)?;
                let is_present =
                    |record: &InstallRecord| record.prefix.is_some() || record.node.external.is_external();
                is_complete &= target.is_some_and(|index| is_present(&self.chosen[index]));
                targets.extend(target);
            }
            let record = &self.chosen[dependencies.len()];
            if !is_complete && record.prefix.is_some() {
                incomplete.push(label(record));
            }
            dependencies.push(targets);
        }
        let hint =
            "if they are in an upstream store, set SPACK_ROOT or list the store in GPUSHIM_SPACK_STORES";
        self.warn(
            "some dependencies of these Spack packages are in no store that was found",
            incomplete,
            hint,
        );
        Ok(dependencies)
    }

    pub fn finish(mut self, origin: impl FnOnce(&Stores) -> String) -> Found {
        let dependencies = self.follow_edges()?;
        let mut real_paths = RealPaths::default();
        let (mut entries, mut archs, mut vanished) = (Vec::new(), BTreeSet::new(), Vec::new());
        let mut absent_externals = Vec::new();
        for (record, dependencies) in std::mem::take(&mut self.chosen).into_iter().zip(dependencies) {
            let prefix = real_prefix(&record, &mut real_paths);
            let external = record.node.external.is_external();
            match &record.prefix {
                Some(_) if prefix.is_none() && !external => vanished.push(label(&record)),
                Some(declared) if prefix.is_none() && self.is_for_this_machine => {
                    absent_externals.push(format!("{} at {declared}", label(&record)));
                }
                _ => {}
            }
            let node = record.node;
            archs.extend(node.offload_archs.0);
            let installed = prefix.is_some();
            let (name, version, id) = (node.name, node.version, node.hash.into());
            let package = Package { manager: Manager::Spack, name, version, id, prefix };
            entries.push(Entry { package, dependencies, installed, external });
        }
        let hint = "run `spack reindex` if the store was moved or directories were removed by hand";
        self.warn("the prefixes of these Spack packages are gone", vanished, hint);
        let hint = "install them there, or correct `externals` in packages.yaml and concretize again";
        self.warn("these externals are not where Spack was told that they are", absent_externals, hint);
        let (origin, Stores { files: records, warnings, .. }) = (origin(&self.stores), self.stores);
        let set = PackageSet { origin, entries: sorted(entries), records, warnings, ..PackageSet::default() };
        found(Specs { set, archs })
    }
}

/// Spack's recipe takes an external hip at `ROCM/hip` to mean ROCM. Sites still write that,
/// though ROCm 6 has no such directory.
fn real_prefix(record: &InstallRecord, real_paths: &mut RealPaths) -> Option<Utf8PathBuf> {
    let prefix = record.prefix.as_ref()?;
    real_paths.of_directory(prefix).or_else(|| {
        let is_external_hip = record.node.external.is_external() && record.node.name == "hip";
        let rocm = prefix.trim_end_matches('/').strip_suffix("/hip").filter(|_| is_external_hip)?;
        real_paths.of_directory(rocm).filter(|rocm| rocm.join("include/hip").is_dir())
    })
}

fn label(record: &InstallRecord) -> String {
    let node = &record.node;
    format!("{}@{} /{}", node.name, node.version, node.hash.get(..7).unwrap_or(&node.hash))
}

/// Nodes kept only to record how a spliced package was first built. No root depends on them, so
/// they must not become candidates even where the store still has them.
fn originals_of_splices(document: &Document) -> HashSet<Hash> {
    let nodes = document.records.iter().map(|record| &record.node);
    if nodes.clone().all(|node| node.build_spec.is_none()) {
        return HashSet::new();
    }
    let mut unreached: HashMap<_, _> = nodes.map(|node| (&node.hash, node)).collect();
    let mut pending: Vec<_> = document.roots.iter().collect();
    while let Some(hash) = pending.pop() {
        pending
            .extend(unreached.remove(hash).into_iter().flat_map(|node| &node.edges).map(|edge| &edge.hash));
    }
    unreached.into_keys().cloned().collect()
}

fn sorted(entries: Vec<Entry>) -> Vec<Entry> {
    let mut numbered: Vec<_> = entries.into_iter().enumerate().collect();
    numbered.sort_unstable_by(|(_, a), (_, b)| a.package.cmp(&b.package));
    let mut new_index = vec![0; numbered.len()];
    for (new, (old, _)) in numbered.iter().enumerate() {
        new_index[*old] = new;
    }
    let renumber = |(_, mut entry): (usize, Entry)| {
        entry.dependencies.iter_mut().for_each(|index| *index = new_index[*index]);
        entry.dependencies.sort_unstable();
        entry.dependencies.dedup();
        entry
    };
    numbered.into_iter().map(renumber).collect()
}

struct Specs {
    set: PackageSet,
    archs: BTreeSet<TargetId>,
}

impl Source for Specs {
    fn set(&self) -> &PackageSet {
        &self.set
    }

    fn offload_archs(&self) -> Vec<String> {
        // Clang refuses gfx90a together with gfx90a:xnack+, and the first runs wherever the second does.
        let is_covered = |arch: &TargetId| {
            let plain = TargetId { processor: arch.processor.clone(), features: Default::default() };
            *arch != plain && self.archs.contains(&plain)
        };
        self.archs.iter().filter(|arch| !is_covered(arch)).map(ToString::to_string).collect()
    }

    fn check_integrity(&self, entry: usize) -> Integrity {
        let entry = &self.set.entries[entry];
        match &entry.package.prefix {
            _ if entry.external => Integrity::Unverified("Spack records no hashes for an external".into()),
            Some(prefix) => integrity::check(prefix, &entry.package.id),
            None => Integrity::Damaged(vec!["it is not installed".into()]),
        }
    }
}
