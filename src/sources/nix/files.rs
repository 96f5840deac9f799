//! A file that describes store paths, as a source. What it describes need not be installed.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;

use camino::Utf8Path;

use super::closure::{self, Closure};
use super::derivation::{self, Derivation};
use super::listing::{self, Listing};
use super::packages::Packages;
use super::record::{Record, StorePath};
use super::store::{self, Store};
use crate::sources::{SourceError, text};

/// Enough to see past the white space before a JSON document.
const HEAD_BYTES: u64 = 512;

pub fn open(path: &Utf8Path) -> Result<Option<Packages>, SourceError> {
    let Some(file) = path.canonicalize_utf8().ok().filter(|file| file.is_file()) else {
        return Ok(None);
    };
    let mut head = Vec::new();
    File::open(&file)
        .and_then(|opened| opened.take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(SourceError::unreadable(path))?;

    let packages = if derivation::SIGNATURES.iter().any(|signature| head.starts_with(signature)) {
        Some(from_derivation(&file)?)
    } else if String::from_utf8_lossy(&head)
        .trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with(['{', '['])
    {
        from_json(&file)?
    } else {
        None
    };
    Ok(packages.map(|packages| packages.read_from(file)))
}

fn from_json(file: &Utf8Path) -> Result<Option<Packages>, SourceError> {
    let listing = listing::parse(&text::read(file)?).map_err(|cause| SourceError::Malformed {
        path: file.into(),
        expected: "a list of Nix store paths",
        cause,
    })?;
    let bare = |paths: Vec<StorePath>| paths.into_iter().map(Record::bare).collect();
    Ok(match listing {
        None => None,
        Some(Listing::Records(records)) => Some(Packages::described(file.to_string(), records)),
        Some(Listing::Elements(paths)) => Some(with_closure(file, None, bare(paths))?),
        Some(Listing::References(paths)) => Some(
            with_closure(file, None, bare(paths))?
                .warn(format!("{file} does not name the path that it describes; listing its references")),
        ),
    })
}

fn from_derivation(file: &Utf8Path) -> Result<Packages, SourceError> {
    let store = Store::locate(file).map(|(store, _)| store);
    let store_dir = store.as_ref().map_or(store::DEFAULT_DIR, |store| &store.dir);
    let base = file.file_name().unwrap_or_default();
    let own_path = StorePath::in_dir(store_dir, base);
    let name = own_path.as_ref().map_or(file.file_stem().unwrap_or_default(), StorePath::derivation_name);
    let Derivation { identity, outputs } = Derivation::read(file, name, store_dir)?;

    let paths: Vec<StorePath> = outputs.values().flatten().cloned().collect();
    let record = |path: &StorePath| Record {
        siblings: paths.clone(),
        identity: Some(identity.clone()),
        ..Record::bare(path.clone())
    };
    let mut packages = with_closure(file, store, paths.iter().map(record).collect())?;
    for (output, _) in outputs.iter().filter(|(_, path)| path.is_none()) {
        packages.add_unbuilt(identity.clone(), format!("{base}^{output}"));
    }
    Ok(if outputs.is_empty() { packages.warn(format!("{file} declares no outputs")) } else { packages })
}

/// The closure of those roots that are installed, and the others as they are described.
fn with_closure(file: &Utf8Path, store: Option<Store>, roots: Vec<Record>) -> Result<Packages, SourceError> {
    let holding_a_root = || roots.iter().find_map(|root| Some(Store::locate(root.path.as_path())?.0));
    let Some(store) = store.or_else(holding_a_root) else {
        return Ok(Packages::described(file.to_string(), roots));
    };
    let paths: Vec<StorePath> = roots.iter().map(|root| root.path.clone()).collect();
    let mut closure: Closure = closure::read(&store, &paths)?;
    let invalid: HashSet<&StorePath> = closure.invalid_roots.iter().collect();
    closure.records.extend(roots.into_iter().filter(|root| invalid.contains(&root.path)));
    Ok(Packages::in_store(file.to_string(), store, closure))
}
