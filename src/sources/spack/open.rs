//! Each kind of Spack source, from its place on disk to its packages.

use std::collections::{BTreeSet, HashMap};

use camino::{Utf8Path, Utf8PathBuf};

use super::config::Config;
use super::document::{Document, Kind};
use super::layout::{self, RealPaths, ViewMember};
use super::node::Hash;
use super::selection::Selection;
use super::stores::Stores;
use crate::sources::error::SourceError;
use crate::sources::source::Found;

const HASH_LENGTH: usize = 32;

fn selection_near(path: &Utf8Path) -> Selection {
    Selection::new(Stores::new(Config::new(Some(path))))
}

pub fn environment(dir: &Utf8Path) -> Found {
    let mut selection = Selection::new(Stores::new(Config::of_environment(dir)?));
    let lock = dir.join(layout::LOCK);
    if !lock.exists() {
        return Err(SourceError::NotConcretized(dir.into()));
    }
    let lock = selection.stores.read_document(&lock)?;
    let roots = lock.roots.clone();
    selection.describe(lock, None)?;
    selection.expect_installed(&roots, dir)?;
    selection.finish(|_| dir.to_string())
}

/// A spec, lock or database on its own.
pub fn file(path: &Utf8Path) -> Found {
    let mut selection = selection_near(path);
    let document = selection.stores.read_document(path)?;
    if document.kind == Kind::Database {
        selection.stores.add(document);
        selection.choose_all();
    } else {
        selection.describe(document, None)?;
    }
    selection.finish(|_| path.to_string())
}

/// All that these stores hold, and as much of their upstreams as that depends on.
pub fn stores(origin: &Utf8Path, roots: &[Utf8PathBuf]) -> Found {
    let mut selection = selection_near(origin);
    roots.iter().try_for_each(|root| selection.stores.read_store(root))?;
    selection.choose_all();
    selection.finish(|_| origin.to_string())
}

pub fn prefix(prefix: &Utf8Path, spec: &Utf8Path) -> Found {
    let mut selection = selection_near(prefix);
    selection.stores.suggest_above([prefix]);
    let spec = selection.stores.read_document(spec)?;
    selection.describe(spec, Some(prefix))?;
    selection.finish(|_| prefix.to_string())
}

/// The package at `prefix` without its dependencies, so that no database has to be read.
pub fn prefix_alone(prefix: &Utf8Path, spec: &Utf8Path) -> Found {
    let mut selection = selection_near(prefix);
    let Document { kind, format, mut records, .. } = selection.stores.read_document(spec)?;
    records.truncate(1);
    records.iter_mut().for_each(|root| root.node.edges.clear());
    selection.describe(Document { kind, format, roots: Vec::new(), records }, Some(prefix))?;
    selection.finish(|_| prefix.to_string())
}

/// The packages that a view shows, at their own prefixes, and what they need.
pub fn view(real: &Utf8Path, members: &[ViewMember]) -> Found {
    let origin = layout::stable_view_path(real);
    let mut selection =
        selection_near(members.iter().find_map(|member| member.prefix.as_deref()).unwrap_or(real));
    selection.stores.files.push(origin.join(layout::METADATA_DIR));
    selection.stores.suggest_above(members.iter().filter_map(|member| member.prefix.as_deref()));
    selection.stores.read_suggested()?;

    // Each member's spec repeats its whole DAG, so reading them all would take quadratic time.
    let mut real_paths = RealPaths::default();
    let installed = selection.stores.installed().filter(|record| !record.node.external.is_external());
    let hash_at: HashMap<Utf8PathBuf, Hash> = installed
        .filter_map(|record| {
            Some((real_paths.of_directory(record.prefix.as_ref()?)?, record.node.hash.clone()))
        })
        .collect();
    for member in members {
        if let Some(hash) = member.prefix.as_ref().and_then(|prefix| hash_at.get(prefix)) {
            selection.choose(hash)?;
        } else {
            let spec = selection.stores.read_document(&member.spec)?;
            selection.describe(spec, member.prefix.as_deref())?;
        }
    }
    selection.finish(|_| origin.to_string())
}

/// Installed packages by hash, or by its first letters, and what they need.
pub fn hashes(wanted: &[&str], likely_stores: &[Utf8PathBuf]) -> Found {
    let mut stores = Stores::new(Config::new(likely_stores.first().map(Utf8PathBuf::as_path)));
    likely_stores.iter().for_each(|root| stores.suggest(root));
    let whole = wanted.iter().map(|start| complete_hash(&mut stores, start));
    let whole = whole.collect::<Result<BTreeSet<_>, _>>()?;
    let mut selection = Selection::new(stores);
    for hash in &whole {
        selection.choose(hash)?.ok_or_else(|| SourceError::UnknownHash(hash.clone()))?;
    }
    selection.finish(|stores| {
        let hashes: Vec<_> = whole.iter().map(|hash| format!("/{hash}")).collect();
        let roots: Vec<_> = stores.roots.iter().map(|root| root.as_str()).collect();
        format!("spack:{}@{}", hashes.join(","), roots.join(":"))
    })
}

fn complete_hash(stores: &mut Stores, start: &str) -> Result<String, SourceError> {
    if start.len() >= HASH_LENGTH {
        return Ok(start.into());
    }
    while stores.read_next()? {}
    let known = stores.records.keys().filter(|hash| hash.starts_with(start));
    let mut matches: Vec<_> = known.map(ToString::to_string).collect();
    matches.sort();
    match matches.len() {
        0 => Err(SourceError::UnknownHash(start.into())),
        1 => Ok(matches.remove(0)),
        _ => Err(SourceError::AmbiguousHash { prefix: start.into(), matches }),
    }
}
