//! Sources whose packages share one tree and list their files: dpkg, rpm and conda.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, OnceLock, PoisonError};

use camino::{Utf8Path, Utf8PathBuf};

use super::{Entry, Integrity, SYSTEM, Source};
use crate::model::package::Package;

/// What differs between those managers, once their packages are read.
pub trait FileLists: Sync {
    /// Calls `visit` with each path of an entry, relative to the root. Directories may be among them.
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str));

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Integrity;
}

/// What a manager's database says.
pub struct Catalogue<L> {
    pub entries: Vec<Entry>,
    pub records: Vec<Utf8PathBuf>,
    pub warnings: Vec<String>,
    pub lists: L,
}

impl<L: FileLists + 'static> Catalogue<L> {
    /// `root` is a real path.
    pub fn into_source(self, root: &Utf8Path) -> Box<dyn Source> {
        Box::new(Listing {
            root: root.into(),
            catalogue: self,
            by_name: OnceLock::new(),
            real_dirs: Mutex::default(),
        })
    }
}

/// The `prefix` of packages installed under `root`.
pub fn prefix(root: &Utf8Path) -> Option<Utf8PathBuf> {
    (root != "/").then(|| root.into())
}

/// Whether a recorded path stays below the root that it is joined to.
pub fn is_confined(relative: &str) -> bool {
    let climbs = relative.contains("..") && relative.split('/').any(|part| part == "..");
    !climbs && !relative.starts_with('/')
}

struct Listing<L> {
    root: Utf8PathBuf,
    catalogue: Catalogue<L>,
    by_name: OnceLock<NameIndex>,
    real_dirs: Mutex<HashMap<String, Utf8PathBuf>>,
}

/// Only the directories of a name that is asked for are ever resolved. A system has a million files, so
/// nothing is allocated for each.
#[derive(Default)]
struct NameIndex {
    hasher: RandomState,
    /// Sorted: the hash of each base name, with a position in `dirs`.
    names: Vec<(u64, usize)>,
    /// An entry and a recorded directory, for each run of files that have them in common.
    dirs: Vec<(usize, String)>,
}

impl NameIndex {
    fn add(&mut self, entry: usize, dir: &str, name: &str) {
        if self.dirs.last().is_none_or(|last| last.0 != entry || last.1 != dir) {
            self.dirs.push((entry, dir.into()));
        }
        self.names.push((self.hasher.hash_one(name), self.dirs.len() - 1));
    }

    fn dirs_with(&self, name: &str) -> impl Iterator<Item = &(usize, String)> {
        let wanted = self.hasher.hash_one(name);
        let from = &self.names[self.names.partition_point(|(hash, _)| *hash < wanted)..];
        from.iter().take_while(move |(hash, _)| *hash == wanted).map(|(_, dir)| &self.dirs[*dir])
    }
}

impl<L: FileLists> Listing<L> {
    fn each_dir_and_name(&self, entry: usize, mut visit: impl FnMut(&str, &str)) {
        self.catalogue.lists.each_path(entry, &mut |path| {
            let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
            if !matches!(name, "" | ".") && is_confined(path) {
                visit(dir, name);
            }
        });
    }

    /// Packages record `/lib/x` for a file that a merged `/usr` keeps at `/usr/lib/x`.
    fn locate(&self, dir: &str, name: &str) -> Utf8PathBuf {
        let mut real_dirs = self.real_dirs.lock().unwrap_or_else(PoisonError::into_inner);
        let real_dir = real_dirs.entry(dir.into()).or_insert_with(|| {
            let recorded = self.root.join(dir);
            recorded.canonicalize_utf8().unwrap_or(recorded)
        });
        real_dir.join(name)
    }

    fn file_owner(&self, real_path: &Utf8Path) -> Option<usize> {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = NameIndex::default();
            for entry in 0..self.catalogue.entries.len() {
                self.each_dir_and_name(entry, |dir, name| by_name.add(entry, dir, name));
            }
            by_name.names.sort_unstable();
            by_name
        });
        let name = real_path.file_name()?;
        let (entry, _) = by_name.dirs_with(name).find(|(_, dir)| self.locate(dir, name) == real_path)?;
        Some(*entry)
    }

    /// Packages share directories, so one has an owner only if every file below it has that owner.
    fn directory_owner(&self, real_path: &Utf8Path) -> Option<usize> {
        let mut owner = None;
        let mut pending = vec![real_path.to_owned()];
        while let Some(dir) = pending.pop() {
            for child in dir.read_dir_utf8().ok()? {
                let child = child.ok()?;
                if child.file_type().ok()?.is_dir() {
                    pending.push(child.into_path());
                } else {
                    let found = self.file_owner(child.path())?;
                    if *owner.get_or_insert(found) != found {
                        return None;
                    }
                }
            }
        }
        owner
    }
}

fn is_real_dir(path: &Utf8Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

impl<L: FileLists> Source for Listing<L> {
    fn origin(&self) -> &str {
        if self.root == "/" { SYSTEM } else { self.root.as_str() }
    }

    fn entries(&self) -> &[Entry] {
        &self.catalogue.entries
    }

    fn owner(&self, real_path: &Utf8Path) -> Option<usize> {
        if !real_path.starts_with(&self.root) {
            None
        } else if is_real_dir(real_path) {
            self.directory_owner(real_path)
        } else {
            self.file_owner(real_path)
        }
    }

    fn files(&self, entry: usize) -> Option<Vec<Utf8PathBuf>> {
        let mut listed = Vec::new();
        self.each_dir_and_name(entry, |dir, name| listed.push((dir.to_owned(), name.to_owned())));
        // `/lib` is a directory to the package, though it is a symlink on disk.
        let parents: HashSet<_> = listed.iter().map(|(dir, _)| Utf8Path::new(dir)).collect();
        let mut files: Vec<_> = listed
            .iter()
            .filter(|(dir, name)| !parents.contains(Utf8Path::new(dir).join(name).as_path()))
            .map(|(dir, name)| self.locate(dir, name))
            .filter(|path| !is_real_dir(path))
            .collect();
        files.sort();
        files.dedup();
        Some(files)
    }

    fn find_files(&self, wanted: &dyn Fn(&str) -> bool) -> Option<Vec<(usize, Utf8PathBuf)>> {
        let mut found = Vec::new();
        for entry in 0..self.catalogue.entries.len() {
            self.each_dir_and_name(entry, |dir, name| {
                if wanted(name) {
                    found.push((entry, self.locate(dir, name)));
                }
            });
        }
        found.retain(|(_, path)| !is_real_dir(path));
        found.sort();
        found.dedup();
        Some(found)
    }

    fn records(&self) -> Vec<Utf8PathBuf> {
        self.catalogue.records.clone()
    }

    fn warnings(&self) -> &[String] {
        &self.catalogue.warnings
    }

    fn check_integrity(&self, entry: usize) -> Integrity {
        self.catalogue.lists.check_integrity(entry, &self.root)
    }
}

/// An installed entry with its edges sorted, and none to itself.
pub fn entry(index: usize, package: Package, dependencies: impl IntoIterator<Item = usize>) -> Entry {
    let mut dependencies: Vec<_> = dependencies.into_iter().filter(|&other| other != index).collect();
    dependencies.sort_unstable();
    dependencies.dedup();
    Entry { package, dependencies, installed: true, external: false }
}

/// The providers that pass `is_closer`, or all of them if none does.
pub fn prefer(providers: &[usize], is_closer: impl Fn(usize) -> bool) -> Vec<usize> {
    let closer: Vec<_> = providers.iter().copied().filter(|&provider| is_closer(provider)).collect();
    if closer.is_empty() { providers.to_vec() } else { closer }
}
