//! Walking and listing directories, and where gpushim's own are.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{env, fs, io, iter};

use tempfile::TempDir;
use walkdir::{FileType, WalkDir};

use super::file::if_present;

#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    NotFollowed,
    /// Links may form cycles, so each directory is entered through one link only: the shallowest,
    /// then the first by name. A link to a directory above it is not followed.
    Followed,
}

pub struct Entry {
    /// Below a link that was followed, it starts with the link's real target.
    pub path: PathBuf,
    /// Relative to the root, through any links.
    pub name: PathBuf,
    /// Of a link itself, not of its target.
    pub kind: FileType,
}

#[derive(Debug)]
pub struct Unreadable {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// Everything below `root`, in no fixed order. `enter` says which directories to descend into.
pub fn walk<F: FnMut(&Entry) -> bool>(
    root: &Path,
    links: Links,
    mut enter: F,
) -> impl Iterator<Item = Result<Entry, Unreadable>> + use<F> {
    let start = |name: PathBuf, top: PathBuf| (WalkDir::new(&top).min_depth(1).into_iter(), name, top);
    let (mut entries, mut top_name, mut top) = start(PathBuf::new(), root.into());
    let (mut pending_links, mut followed) = (BTreeSet::<(_, _, PathBuf)>::new(), HashSet::new());
    iter::from_fn(move || {
        let found = loop {
            if let Some(found) = entries.next() {
                break found;
            }
            let (_, name, target) = pending_links.pop_first()?;
            if followed.insert(target.clone()) {
                (entries, top_name, top) = start(name, target);
            }
        };
        let (kind, path) = match found {
            Ok(found) => (found.file_type(), found.into_path()),
            Err(error) => {
                let path = error.path().unwrap_or(&top).into();
                return Some(Err(Unreadable { path, cause: error.into_io_error()? }));
            }
        };
        let entry = Entry { name: top_name.join(path.strip_prefix(&top).ok()?), path, kind };
        if kind.is_dir() && !enter(&entry) {
            entries.skip_current_dir();
        } else if kind.is_symlink()
            && links == Links::Followed
            && entry.path.is_dir()
            && let Ok(target) = entry.path.canonicalize()
            && !entry.path.starts_with(&target)
            && enter(&entry)
        {
            pending_links.insert((entry.name.iter().count(), entry.name.clone(), target));
        }
        Some(Ok(entry))
    })
}

/// The names in a directory that are UTF-8. One that does not exist is empty.
pub fn list(dir: &Path) -> io::Result<Vec<String>> {
    let entries = if_present(fs::read_dir(dir))?.into_iter().flatten();
    entries.filter_map(|entry| entry.map(|it| it.file_name().into_string().ok()).transpose()).collect()
}

/// Like `list`, for where it does no harm to take an unreadable directory as empty.
pub fn names_in(dir: &Path) -> impl Iterator<Item = String> + use<> {
    list(dir).into_iter().flatten()
}

/// Real directories only, since a symlink could lead to anyone's files.
pub fn directories_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// A private directory that is removed when it is dropped.
pub fn scratch() -> io::Result<TempDir> {
    scratch_in(&env::temp_dir())
}

pub fn scratch_in(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("gpushim-").tempdir_in(parent)
}

/// For audit records. `None` when the user has no home.
pub fn user_state() -> Option<PathBuf> {
    xdg_dir("XDG_STATE_HOME", ".local/state")
}

/// For anything that can be made again.
pub fn user_cache() -> Option<PathBuf> {
    xdg_dir("XDG_CACHE_HOME", ".cache")
}

fn xdg_dir(variable: &str, in_home: &str) -> Option<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))?;
    Some(base.join("gpushim"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_directory_is_entered_through_its_shallowest_link_only() {
        let scratch = scratch().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for file in ["root/a/own", "root/skipped/hidden", "outside/file"] {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), "").unwrap();
        }
        for (link, target) in [("root/a/deep", "outside"), ("root/z", "outside"), ("root/a/up", "root")] {
            symlink(top.join(target), top.join(link)).unwrap();
        }
        let files = |links| {
            let entries = walk(&top.join("root"), links, |entry| !entry.name.ends_with("skipped"));
            let files = entries.map(Result::unwrap).filter(|entry| entry.kind.is_file());
            BTreeSet::from_iter(files.map(|entry| (entry.name, entry.path)))
        };
        let own = ("a/own".into(), top.join("root/a/own"));
        assert_eq!(files(Links::NotFollowed), [own.clone()].into());
        assert_eq!(files(Links::Followed), [own, ("z/file".into(), top.join("outside/file"))].into());
        assert!(walk(&top.join("missing"), Links::NotFollowed, |_| true).next().unwrap().is_err());
    }
}
