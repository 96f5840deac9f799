//! Indirect garbage collector roots: links in a profile, which Nix honours until they disappear.

use std::collections::HashSet;
use std::{fs, io};

use camino::Utf8Path;
use nix_derivation::nixbase32;
use sha1::{Digest, Sha1};

use super::commands;
use super::error::NixError;
use super::record::{Record, StorePath};
use super::store::Store;
use crate::sys::file;

pub fn add(store: Option<&Store>, records: &[&Record], roots_dir: &Utf8Path) -> Result<(), NixError> {
    let paths = not_kept_by_another(records);
    if paths.is_empty() {
        return Ok(());
    }
    let roots_dir = fs::create_dir_all(roots_dir)
        .and_then(|()| roots_dir.canonicalize_utf8())
        .map_err(|cause| NixError::RootNotLinked { link: roots_dir.into(), cause })?;

    // In a profile that Nix itself is building, the links become references and need no registering.
    let store = store.filter(|store| !roots_dir.starts_with(&store.real_dir));
    for path in &paths {
        let link = roots_dir.join(path.base());
        file::symlink_atomically(path.as_path().as_std_path(), link.as_std_path())
            .map_err(|cause| NixError::RootNotLinked { link: link.clone(), cause })?;
        if let Some(store) = store
            && register(store, &link).is_err()
        {
            return commands::add_roots(store, &paths, &roots_dir)
                .map_err(|cause| NixError::RootsNotRegistered { store: store.real_dir.clone(), cause });
        }
    }
    Ok(())
}

/// Nix keeps whatever a root refers to, and references have no cycles between different paths.
fn not_kept_by_another<'a>(records: &[&'a Record]) -> Vec<&'a StorePath> {
    let referred_to = |record: &&'a Record| {
        let Record { path, references, .. } = *record;
        references.iter().filter(move |&reference| reference != path)
    };
    let kept: HashSet<&StorePath> = records.iter().flat_map(referred_to).collect();
    records.iter().map(|record| &record.path).filter(|path| !kept.contains(path)).collect()
}

/// What `nix-store --add-root` does for the store's owner, who thus needs no Nix on PATH.
fn register(store: &Store, link: &Utf8Path) -> io::Result<()> {
    let auto = store.state_dir.join("gcroots/auto");
    if !auto.exists() {
        fs::create_dir(&auto)?;
    }
    let name = nixbase32::encode(&Sha1::digest(link.as_str()));
    file::symlink_atomically(link.as_std_path(), auto.join(name).as_std_path())
}
