//! Where Spack keeps its metadata in a store, a prefix and a view.

use std::collections::{BTreeMap, HashMap};

use camino::{Utf8Path, Utf8PathBuf};
use serde::de::IgnoredAny;

use crate::sources::error::SourceError;
use crate::sources::read;

pub const DATABASE: &str = ".spack-db/index.json";
pub const METADATA_DIR: &str = ".spack";
pub const INSTALL_MANIFEST: &str = "install_manifest.json";
pub const MANIFEST: &str = "spack.yaml";
pub const LOCK: &str = "spack.lock";

/// The last padding directory is cut short, or gains an underscore so as not to end in a slash.
const PADDING: &str = "__spack_path_placeholder___";

/// The real roots of the stores at `root` and in its padding. Changing the padding makes another.
pub fn stores_at(root: &Utf8Path) -> Vec<Utf8PathBuf> {
    let mut found = Vec::new();
    let mut pending = Vec::from_iter(root.canonicalize_utf8());
    while let Some(dir) = pending.pop() {
        let padded = (1..=PADDING.len()).map(|length| dir.join(&PADDING[..length]));
        pending.extend(padded.filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir())));
        // One that cannot be examined counts, so that reading it says why.
        if read::exists(&dir.join(DATABASE)).unwrap_or(true) {
            found.push(dir);
        }
    }
    found
}

pub fn store_above(prefix: &Utf8Path) -> Option<&Utf8Path> {
    prefix.ancestors().find(|dir| dir.join(DATABASE).is_file())
}

/// Whether `dir` is Spack's own installation.
pub fn is_spack_root(dir: &Utf8Path) -> bool {
    dir.join("bin/spack").is_file() && dir.join("etc/spack").is_dir()
}

pub fn spec_of_prefix(prefix: &Utf8Path) -> Option<Utf8PathBuf> {
    spec_in(&prefix.join(METADATA_DIR))
}

fn spec_in(metadata_dir: &Utf8Path) -> Option<Utf8PathBuf> {
    ["spec.json", "spec.yaml"].into_iter().map(|name| metadata_dir.join(name)).find(|path| path.is_file())
}

pub struct ViewMember {
    pub spec: Utf8PathBuf,
    /// The real path of the installation that the view shows.
    pub prefix: Option<Utf8PathBuf>,
}

pub fn view_members(view: &Utf8Path) -> Result<Vec<ViewMember>, SourceError> {
    let metadata = view.join(METADATA_DIR);
    let names = if metadata.is_dir() { read::names(&metadata)? } else { Vec::new() };
    let specs = names.iter().filter_map(|name| spec_in(&metadata.join(name)));
    Ok(specs.map(|spec| ViewMember { prefix: installation_of(&spec), spec }).collect())
}

fn installation_of(spec_in_view: &Utf8Path) -> Option<Utf8PathBuf> {
    let real = spec_in_view.canonicalize_utf8().ok()?;
    let metadata_dir = real.parent()?;
    if metadata_dir.file_name() == Some(METADATA_DIR) {
        return metadata_dir.parent().map(Utf8Path::to_owned);
    }
    // A view of copies or hard links leads nowhere, but its manifests list the original files.
    let manifest = read::text(&metadata_dir.join(INSTALL_MANIFEST)).ok()?;
    let files: BTreeMap<Utf8PathBuf, IgnoredAny> = serde_json::from_str(&manifest).ok()?;
    let prefix = files.first_key_value()?.0.canonicalize_utf8().ok()?;
    (read::text(&spec_of_prefix(&prefix)?).ok()? == read::text(&real).ok()?).then_some(prefix)
}

/// An environment's view is a link to `._NAME/HASH`, which goes whenever the view is made again.
pub fn stable_view_path(real: &Utf8Path) -> Utf8PathBuf {
    let link = real.parent().and_then(|dir| Some(dir.with_file_name(dir.file_name()?.strip_prefix("._")?)));
    link.filter(|link| link.canonicalize_utf8().is_ok_and(|target| target == real)).unwrap_or(real.into())
}

/// From this many children on, listing their parent is cheaper than asking about each.
const LIST_FROM: usize = 64;

/// Resolves the prefixes of a large store, which have few parents, without a system call for each.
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

/// `None` if the listing fails, and then each child is asked about.
fn list(dir: &Utf8Path) -> Option<HashMap<String, bool>> {
    let entries = dir.read_dir().ok()?.collect::<Result<Vec<_>, _>>().ok()?.into_iter();
    let is_dir = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    Some(entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, is_dir(&entry)))).collect())
}
