//! Sources whose packages share one tree and each list their files, as those of dpkg, rpm and conda do.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Mutex, OnceLock, PoisonError};

use camino::{Utf8Path, Utf8PathBuf};

use super::read;
use super::source::{Found, Integrity, PackageSet, SYSTEM, Source, found};
use crate::sys::digest;
use crate::sys::dir::{self, Links};

/// What differs between those managers, once their packages are read.
pub trait FileLists: Sync + 'static {
    /// Calls `visit` with each path of an entry, relative to the root. Directories may be among them.
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str));

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Integrity;
}

/// The source of the packages installed under `root`, a real path.
pub fn source(root: &Utf8Path, mut set: PackageSet, lists: impl FileLists) -> Found {
    set.origin = if root == "/" { SYSTEM.into() } else { root.to_string() };
    found(SharedTree { root: root.into(), set, lists, by_name: OnceLock::new(), real_dirs: Mutex::default() })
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

struct SharedTree<L> {
    root: Utf8PathBuf,
    set: PackageSet,
    lists: L,
    by_name: OnceLock<NameIndex>,
    real_dirs: Mutex<HashMap<String, Utf8PathBuf>>,
}

/// Finds the recorded directories that hold a base name, so that only those need their links resolved.
/// A system has a million files, so names are kept as hashes.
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

impl<L: FileLists> SharedTree<L> {
    fn each_dir_and_name(&self, entry: usize, mut visit: impl FnMut(&str, &str)) {
        self.lists.each_path(entry, &mut |path| {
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
            for entry in 0..self.set.entries.len() {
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
        let below = dir::walk(real_path.as_std_path(), Links::NotFollowed, |_| true);
        let files = below.filter(|found| !found.as_ref().is_ok_and(|found| found.kind.is_dir()));
        let mut owners = files.map(|file| self.file_owner(Utf8Path::from_path(&file.ok()?.path)?));
        let first = owners.next()??;
        owners.all(|owner| owner == Some(first)).then_some(first)
    }
}

fn is_real_dir(path: &Utf8Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

impl<L: FileLists> Source for SharedTree<L> {
    fn set(&self) -> &PackageSet {
        &self.set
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
        for entry in 0..self.set.entries.len() {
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

    fn check_integrity(&self, entry: usize) -> Integrity {
        self.lists.check_integrity(entry, &self.root)
    }
}

/// The providers that pass `is_closer`, or all of them if none does.
pub fn prefer(providers: &[usize], is_closer: impl Fn(usize) -> bool) -> Vec<usize> {
    let closer: Vec<_> = providers.iter().copied().filter(|&provider| is_closer(provider)).collect();
    if closer.is_empty() { providers.to_vec() } else { closer }
}

/// The checksum of a file, in hex.
pub type Checksum = fn(&std::path::Path) -> io::Result<String>;
pub const MD5: Checksum = digest::of_file_by::<md5::Md5>;
pub const SHA256: Checksum = digest::of_file;

/// `recorded` pairs each path below `root` with its checksum in hex.
pub fn compare_checksums<'a>(
    root: &Utf8Path,
    checksum: Checksum,
    recorded: impl Iterator<Item = (&'a str, &'a str)>,
) -> Integrity {
    let difference = |(relative, expected): (&str, &str)| {
        let path = root.join(relative);
        match read::regular_file(&path).and_then(checksum) {
            Ok(actual) if actual.eq_ignore_ascii_case(expected) => None,
            Ok(_) => Some(format!("{path} differs from the file that was installed")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Some(format!("{path} is missing")),
            // A file that only root may read is not damaged, and no compile by this user opens it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            Err(error) => Some(format!("{path} cannot be read: {error}")),
        }
    };
    let checked = recorded.filter(|(path, _)| is_confined(path) && !is_documentation(path));
    let differences: Vec<_> = checked.filter_map(difference).collect();
    if differences.is_empty() { Integrity::Intact } else { Integrity::Damaged(differences) }
}

/// Container images and cluster nodes leave these out on purpose, and the records still list them.
fn is_documentation(relative: &str) -> bool {
    let below_share = relative.strip_prefix("usr/share/").and_then(|rest| rest.split_once('/'));
    below_share.is_some_and(|(dir, _)| matches!(dir, "doc" | "man" | "info" | "locale" | "lintian"))
}
