//! A set of store paths as a source.

use std::collections::{BTreeSet, HashMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};
use nix_archive::nar::{self, CaseHack};
use nix_derivation::NixHash;

use super::closure::Closure;
use super::record::{Identity, Record, StorePath};
use super::store::Store;
use super::{database, gc_roots, wrapper};
use crate::model::package::{Manager, Package};
use crate::sources::{CompilerWrapper, Entry, Integrity, Source, SourceError};

pub struct Packages {
    origin: String,
    /// `None` for paths that a file describes, with no store's records at hand.
    store: Option<Store>,
    /// Those of the first entries. Any further entry is an output that has no path yet.
    records: Vec<Record>,
    entries: Vec<Entry>,
    by_prefix: HashMap<Utf8PathBuf, usize>,
    files_read: Vec<Utf8PathBuf>,
    warnings: Vec<String>,
}

impl Packages {
    pub fn in_store(origin: String, store: Store, closure: Closure) -> Self {
        let invalid: HashSet<StorePath> = closure.invalid_roots.into_iter().collect();
        let prefix = |path: &StorePath| (!invalid.contains(path)).then(|| store.real_path(path));
        let packages = Self::new(origin, closure.records, prefix);
        let files_read = database::files(&store.state_dir).into();
        Self { store: Some(store), files_read, warnings: closure.warnings, ..packages }
    }

    /// Paths that a file lists. They count as installed if they are there, as in a build's sandbox.
    pub fn described(origin: String, records: Vec<Record>) -> Self {
        let store = records.iter().find_map(|record| Some(Store::locate(record.path.as_path())?.0));
        let packages = Self::new(origin, records, |path| match &store {
            Some(store) if store.dir == path.dir() => Some(store.real_path(path)),
            _ => Some(Utf8Path::new(path.dir()).canonicalize_utf8().ok()?.join(path.base())),
        });
        Self { store, ..packages }
    }

    fn new(
        origin: String,
        mut records: Vec<Record>,
        prefix: impl Fn(&StorePath) -> Option<Utf8PathBuf>,
    ) -> Self {
        records.sort_by(|a, b| a.path.cmp(&b.path));
        records.dedup_by(|a, b| a.path == b.path);
        let index: HashMap<&StorePath, usize> = records.iter().map(|record| &record.path).zip(0..).collect();

        let entry = |record: &Record| {
            let needed =
                record.references.iter().chain(&record.siblings).filter(|&path| *path != record.path);
            let dependencies: BTreeSet<usize> = needed.filter_map(|path| index.get(path).copied()).collect();
            let prefix = prefix(&record.path).filter(|prefix| prefix.symlink_metadata().is_ok());
            entry(record.identify(), record.path.to_string(), prefix, dependencies.into_iter().collect())
        };
        let entries: Vec<Entry> = records.iter().map(entry).collect();
        let prefixes =
            entries.iter().zip(0..).filter_map(|(entry, at)| Some((entry.package.prefix.clone()?, at)));
        let by_prefix = prefixes.collect();
        Self {
            origin,
            store: None,
            records,
            entries,
            by_prefix,
            files_read: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn add_unbuilt(&mut self, identity: Identity, id: String) {
        self.entries.push(entry(identity, id, None, Vec::new()));
    }

    pub fn read_from(mut self, file: Utf8PathBuf) -> Self {
        self.files_read.push(file);
        self
    }

    pub fn warn(mut self, warning: String) -> Self {
        self.warnings.push(warning);
        self
    }
}

fn entry(identity: Identity, id: String, prefix: Option<Utf8PathBuf>, dependencies: Vec<usize>) -> Entry {
    let Identity { name, version } = identity;
    let installed = prefix.is_some();
    let package = Package { manager: Manager::Nix, name, version, id, prefix };
    Entry { package, dependencies, installed, external: false }
}

impl Source for Packages {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn entries(&self) -> &[Entry] {
        &self.entries
    }

    // By path alone, since an optimised store shares inodes between packages.
    fn owner(&self, real_path: &Utf8Path) -> Option<usize> {
        real_path.ancestors().find_map(|ancestor| self.by_prefix.get(ancestor).copied())
    }

    fn records(&self) -> Vec<Utf8PathBuf> {
        self.files_read.clone()
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn compiler_wrappers(&self) -> Vec<CompilerWrapper> {
        let read = |(index, entry): (usize, &Entry)| {
            wrapper::read(index, entry.package.prefix.as_ref()?, self.store.as_ref())
        };
        self.entries.iter().enumerate().filter_map(read).collect()
    }

    fn protect(&self, entries: &[usize], roots_dir: &Utf8Path) -> Result<(), SourceError> {
        let installed = entries.iter().filter(|&&entry| self.entries[entry].installed);
        let records: Vec<&Record> = installed.map(|&entry| &self.records[entry]).collect();
        Ok(gc_roots::add(self.store.as_ref(), &records, roots_dir)?)
    }

    fn check_integrity(&self, entry: usize) -> Integrity {
        let Some(prefix) = &self.entries[entry].package.prefix else {
            return Integrity::Damaged(vec!["it is not in the store".into()]);
        };
        let Some(recorded) = self.records[entry].nar_sha256 else {
            return Integrity::Unverified("Nix recorded no NAR hash for it".into());
        };
        match nar::hash_path(prefix.as_std_path(), CaseHack::native()) {
            Ok(actual) if actual.sha256 == recorded => Integrity::Intact,
            Ok(actual) => {
                let [actual, recorded] =
                    [actual.sha256, recorded].map(|hash| NixHash::Sha256(hash).to_sri_string());
                Integrity::Damaged(vec![format!("its NAR hash is {actual}, but Nix recorded {recorded}")])
            }
            Err(cause) => Integrity::Damaged(vec![format!("cannot hash {prefix}: {cause}")]),
        }
    }
}
