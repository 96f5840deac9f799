//! The real paths of many directories that have few parents, without a system call for each.

use std::collections::HashMap;

use camino::{Utf8Path, Utf8PathBuf};

/// From this many children on, listing their parent is cheaper than asking about each.
const LIST_FROM: usize = 64;

#[derive(Default)]
pub struct RealPaths {
    parents: HashMap<String, Parent>,
}

struct Parent {
    real: Option<Utf8PathBuf>,
    children_asked: usize,
    /// Whether each child is a directory, and not a link to one.
    listing: Option<HashMap<String, bool>>,
}

impl RealPaths {
    /// `None` unless `path` is absolute and leads to a directory.
    pub fn of_directory(&mut self, path: &str) -> Option<Utf8PathBuf> {
        let resolve = |path: &str| Utf8Path::new(path).canonicalize_utf8().ok().filter(|real| real.is_dir());
        let (parent, name) = path.rsplit_once('/').filter(|_| path.starts_with('/'))?;
        if parent.is_empty() || matches!(name, "" | "." | "..") {
            return resolve(path);
        }
        let parent = self.parents.entry(parent.into()).or_insert_with(|| Parent {
            real: resolve(parent),
            children_asked: 0,
            listing: None,
        });
        let real_parent = parent.real.as_ref()?;
        parent.children_asked += 1;
        if parent.children_asked == LIST_FROM {
            parent.listing = list(real_parent);
        }
        let child = real_parent.join(name);
        let is_plain_directory = match &parent.listing {
            Some(listing) => *listing.get(name)?,
            None => child.symlink_metadata().ok()?.is_dir(),
        };
        if is_plain_directory { Some(child) } else { resolve(child.as_str()) }
    }
}

fn list(dir: &Utf8Path) -> Option<HashMap<String, bool>> {
    let entries = dir.read_dir().ok()?.flatten();
    let is_dir = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    Some(entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, is_dir(&entry)))).collect())
}
