//! Sources whose packages share one tree and each list their files, as those of dpkg, rpm and conda do.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Mutex, OnceLock, PoisonError};

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::read;
use super::source::{Found, Integrity, OwnedFiles, PackageSet, SYSTEM, Source, found};
use crate::sys::digest;
use crate::sys::dir::{self, Links};

/// What differs between those managers, once their packages are read.
pub trait FileLists: Sync + 'static {
    /// Calls `visit` with each path of an entry, relative to the root. Directories may be among them.
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) -> Result<(), SourceError>;

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Result<Integrity, SourceError>;

    /// Fails if other records show that a list has lost this path, which is relative to the root.
    fn confirm_unlisted(&self, _relative: &Utf8Path) -> Result<(), SourceError> {
        Ok(())
    }
}

/// The source of the packages installed under `root`, a real path, which is also the default origin.
pub fn source(root: &Utf8Path, mut set: PackageSet, lists: impl FileLists) -> Found {
    if set.origin.is_empty() {
        set.origin = if root == "/" { SYSTEM.into() } else { root.to_string() };
    }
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
    /// Why a list could not be read. The other lists still answer for their own files.
    failure: Option<String>,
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
    fn each_dir_and_name(&self, entry: usize, mut visit: impl FnMut(&str, &str)) -> Result<(), SourceError> {
        self.lists.each_path(entry, &mut |path| {
            let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
            if !matches!(name, "" | ".") && is_confined(path) {
                visit(dir, name);
            }
        })
    }

    /// Packages record `/lib/x` for a file that a merged `/usr` keeps at `/usr/lib/x`.
    fn locate(&self, dir: &str, name: &str) -> Result<Utf8PathBuf, SourceError> {
        use io::ErrorKind::{InvalidData, NotADirectory, NotFound, PermissionDenied};
        let mut real_dirs = self.real_dirs.lock().unwrap_or_else(PoisonError::into_inner);
        if !real_dirs.contains_key(dir) {
            let recorded = self.root.join(dir);
            let real_dir = match recorded.canonicalize_utf8() {
                Ok(real) => real,
                // No compile can open a file through such a directory.
                Err(cause)
                    if matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied | InvalidData) =>
                {
                    recorded
                }
                Err(cause) => return Err(SourceError::unreadable(&recorded)(cause)),
            };
            real_dirs.insert(dir.into(), real_dir);
        }
        Ok(real_dirs[dir].join(name))
    }

    fn name_index(&self) -> &NameIndex {
        self.by_name.get_or_init(|| {
            let mut by_name = NameIndex::default();
            for entry in 0..self.set.entries.len() {
                if let Err(error) = self.each_dir_and_name(entry, |dir, name| by_name.add(entry, dir, name)) {
                    by_name.failure.get_or_insert(error.to_string());
                }
            }
            by_name.names.sort_unstable();
            by_name
        })
    }

    fn file_owner(&self, real_path: &Utf8Path) -> Result<Option<usize>, SourceError> {
        let by_name = self.name_index();
        let name = real_path.file_name().unwrap_or_default();
        for (entry, dir) in by_name.dirs_with(name) {
            if self.locate(dir, name)? == real_path {
                return Ok(Some(*entry));
            }
        }
        if let Some(failure) = &by_name.failure {
            return Err(SourceError::Incomplete(failure.clone()));
        }
        self.lists.confirm_unlisted(real_path.strip_prefix(&self.root).unwrap_or(real_path)).map(|()| None)
    }

    /// Packages share directories, so one has an owner only if every file below it has that owner.
    fn directory_owner(&self, real_path: &Utf8Path) -> Result<Option<usize>, SourceError> {
        let mut owner = None;
        for found in dir::walk(real_path.as_std_path(), Links::NotFollowed, |_| true) {
            // A directory that cannot be listed may hold anyone's files.
            let Ok(found) = found else { return Ok(None) };
            if !found.kind.is_dir() {
                let of_file =
                    Utf8Path::from_path(&found.path).map_or(Ok(None), |file| self.file_owner(file))?;
                if of_file.is_none() || *owner.get_or_insert(of_file) != of_file {
                    return Ok(None);
                }
            }
        }
        Ok(owner.flatten())
    }
}

fn is_real_dir(path: &Utf8Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

impl<L: FileLists> Source for SharedTree<L> {
    fn set(&self) -> &PackageSet {
        &self.set
    }

    fn owner(&self, real_path: &Utf8Path) -> Result<Option<usize>, SourceError> {
        if !real_path.starts_with(&self.root) {
            Ok(None)
        } else if is_real_dir(real_path) {
            self.directory_owner(real_path)
        } else {
            self.file_owner(real_path)
        }
    }

    fn files(&self, entry: usize) -> Result<Option<Vec<Utf8PathBuf>>, SourceError> {
        let mut listed = Vec::new();
        self.each_dir_and_name(entry, |dir, name| listed.push((dir.to_owned(), name.to_owned())))?;
        // `/lib` is a directory to the package, though it is a symlink on disk.
        let parents: HashSet<_> = listed.iter().map(|(dir, _)| Utf8Path::new(dir)).collect();
        let mut files: Vec<_> = listed
            .iter()
            .filter(|(dir, name)| !parents.contains(Utf8Path::new(dir).join(name).as_path()))
            .map(|(dir, name)| self.locate(dir, name))
            .collect::<Result<_, _>>()?;
        files.retain(|path| !is_real_dir(path));
        files.sort();
        files.dedup();
        Ok(Some(files))
    }

    fn find_files(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Option<OwnedFiles>, SourceError> {
        let mut found = Vec::new();
        for entry in 0..self.set.entries.len() {
            self.each_dir_and_name(entry, |dir, name| {
                if wanted(name) {
                    found.push(self.locate(dir, name).map(|path| (entry, path)));
                }
            })?;
        }
        let mut found = found.into_iter().collect::<Result<OwnedFiles, _>>()?;
        found.retain(|(_, path)| !is_real_dir(path));
        found.sort();
        found.dedup();
        Ok(Some(found))
    }

    fn directories(&self) -> Result<Vec<Utf8PathBuf>, SourceError> {
        self.name_index().dirs.iter().map(|(_, dir)| self.locate(dir, "")).collect()
    }

    fn check_integrity(&self, entry: usize) -> Integrity {
        let checked = self.lists.check_integrity(entry, &self.root);
        checked.unwrap_or_else(|error| Integrity::Damaged(vec![error.to_string()]))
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
    let mut forbidden = None;
    let difference = |(relative, expected): (&str, &str)| {
        let path = root.join(relative);
        match read::regular_file(&path).and_then(checksum) {
            Ok(actual) if actual.eq_ignore_ascii_case(expected) => None,
            Ok(_) => Some(format!("{path} differs from the file that was installed")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Some(format!("{path} is missing")),
            // A file that only root may read is not damaged, and no compile by this user opens it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                forbidden.get_or_insert(path);
                None
            }
            Err(error) => Some(format!("{path} cannot be read: {error}")),
        }
    };
    let checked = recorded.filter(|(path, _)| is_confined(path) && !is_documentation(path));
    let differences: Vec<_> = checked.filter_map(difference).collect();
    match forbidden {
        _ if !differences.is_empty() => Integrity::Damaged(differences),
        Some(path) => Integrity::Unverified(format!("this user may not read {path}")),
        None => Integrity::Intact,
    }
}

/// Container images and cluster nodes leave these out on purpose, and the records still list them.
fn is_documentation(relative: &str) -> bool {
    let below_share = relative.strip_prefix("usr/share/").and_then(|rest| rest.split_once('/'));
    below_share.is_some_and(|(dir, _)| matches!(dir, "doc" | "man" | "info" | "locale" | "lintian"))
}
