//! A set of Spack packages as a source.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use camino::{Utf8Path, Utf8PathBuf};

use super::integrity;
use crate::model::target::TargetId;
use crate::sources::{Entry, Integrity, Source};

pub struct Packages {
    origin: String,
    entries: Vec<Entry>,
    archs: BTreeSet<TargetId>,
    records: Vec<Utf8PathBuf>,
    warnings: Vec<String>,
    by_prefix: OnceLock<HashMap<Utf8PathBuf, usize>>,
}

impl Packages {
    pub fn new(
        origin: String,
        entries: Vec<Entry>,
        archs: Vec<TargetId>,
        records: Vec<Utf8PathBuf>,
        warnings: Vec<String>,
    ) -> Self {
        let archs = archs.into_iter().collect();
        Self { origin, entries: sorted(entries), archs, records, warnings, by_prefix: OnceLock::new() }
    }

    /// Externals may share a prefix. Then the first in order owns it, unless Spack built one of them.
    fn index_prefixes(&self) -> HashMap<Utf8PathBuf, usize> {
        let last_first = self.entries.iter().enumerate().rev();
        let (externals, built): (Vec<_>, Vec<_>) = last_first.partition(|(_, entry)| entry.external);
        let weakest_first = externals.into_iter().chain(built);
        weakest_first.filter_map(|(index, entry)| Some((entry.package.prefix.clone()?, index))).collect()
    }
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

impl Source for Packages {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn owner(&self, real_path: &Utf8Path) -> Option<usize> {
        let by_prefix = self.by_prefix.get_or_init(|| self.index_prefixes());
        real_path.ancestors().find_map(|dir| by_prefix.get(dir).copied())
    }

    fn records(&self) -> Vec<Utf8PathBuf> {
        self.records.clone()
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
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
        let entry = &self.entries[entry];
        match &entry.package.prefix {
            _ if entry.external => Integrity::Unverified("Spack records no hashes for an external".into()),
            Some(prefix) => integrity::check(prefix, &entry.package.id),
            None => Integrity::Damaged(vec!["it is not installed".into()]),
        }
    }
}
