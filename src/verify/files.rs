//! Files against the inventory.

use std::collections::{BTreeSet, HashSet};
use std::io;

use camino::Utf8Path;

use super::Problem;
use crate::assemble::files_behind;
use crate::model::inventory::{Inventory, PinnedFile, Placed};
use crate::model::lock::Component;
use crate::sys::identity::Identity;
use crate::sys::{digest, hash_cache};

/// A file that was only touched, or installed again, is no problem.
pub fn differing(inventory: &Inventory, holding: usize, is_deep: bool) -> impl Iterator<Item = Problem> {
    let is_same = move |file: &PinnedFile| {
        let path = file.path.as_std_path();
        let now = Identity::of(path)?;
        Ok(if now.size != file.size || !path.is_file() {
            false
        } else if is_deep {
            digest::of_file(path)? == file.sha256
        } else {
            (now.modified == file.modified && now.changed < inventory.assembled_at)
                || hash_cache::sha256(path)? == file.sha256
        })
    };
    let own = inventory.pinned.iter().filter(move |file| file.holding == holding);
    own.filter_map(move |file| problem(&file.path, is_same(file)))
}

pub fn added<'a>(inventory: &Inventory, components: impl Iterator<Item = &'a Component>) -> Vec<Problem> {
    let targets = components.flat_map(|component| component.links.values());
    let present: BTreeSet<_> = targets.flat_map(|target| files_behind(target)).collect();
    if present.is_empty() {
        return Vec::new();
    }
    let pinned: HashSet<_> = inventory.pinned.iter().map(|file| file.path.as_str()).collect();
    present
        .into_iter()
        .filter(|path| !pinned.contains(path.as_str()))
        .map(|path| Problem::Added { path })
        .collect()
}

/// By what was written then, so that it does not matter what this release would write.
pub fn misplaced(generation: &Utf8Path, inventory: &Inventory) -> Vec<Problem> {
    let is_same = |path: &Utf8Path, placed: &Placed| {
        let found = path.symlink_metadata()?;
        Ok(match placed {
            Placed::Directory => found.is_dir(),
            Placed::Link(target) => found.is_symlink() && path.read_link()? == *target,
            Placed::File(sha256) => found.is_file() && hash_cache::sha256(path.as_std_path())? == *sha256,
        })
    };
    let places = inventory.placed.iter();
    places.filter_map(|(place, placed)| problem(place, is_same(&generation.join(place), placed))).collect()
}

fn problem(path: &Utf8Path, is_same: io::Result<bool>) -> Option<Problem> {
    match is_same {
        Ok(true) => None,
        Ok(false) => Some(Problem::Changed { path: path.into() }),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Some(Problem::Missing { path: path.into() }),
        Err(cause) => Some(Problem::Unreadable { path: path.into(), cause: cause.to_string() }),
    }
}
