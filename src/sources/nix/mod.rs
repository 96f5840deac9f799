//! Nix's metadata: closures in a store, and the files in which Nix describes store paths.

mod closure;
mod commands;
pub(super) mod json;
mod packages;
pub(super) mod path_info;
mod stdenv;
mod store;

use std::collections::HashSet;

use camino::{Utf8Path, Utf8PathBuf};

use self::json::Document;
use self::packages::StorePaths;
pub use self::path_info::is_base_name;
use self::path_info::{Derivation, PathInfo, StorePath};
use self::store::Store;
use super::error::SourceError;
use super::read;
use super::source::{Found, Reader, found};

pub const READER: Reader = Reader {
    at_path: |path| from_file(path)?.map_or_else(|| closure_of(&[path.into()]), found),
    named,
    active: || closure_of(&stdenv::shell_inputs()),
    rooted_at,
};

/// The source that `nix:INSTALLABLE` names. `nix:PATH,PATH` names several store paths at once.
fn named(name: &str) -> Found {
    let Some(installable) = name.strip_prefix("nix:") else {
        // A path of a chroot store, or a link to one, does not exist as it is spelt.
        return match closure_of(&[name.into()])? {
            None if StorePath::parse(name).is_some_and(|path| !path.as_path().exists()) => {
                Err(SourceError::InvalidStorePath(name.into()))
            }
            closure => Ok(closure),
        };
    };
    let listed: Vec<Utf8PathBuf> = installable.split(',').map(Into::into).collect();
    let all_store_paths = listed.iter().all(|path| StorePath::parse(path.as_str()).is_some());
    let paths = if !all_store_paths {
        commands::realise(&[installable])?
    } else if listed.iter().all(|path| Store::locate(path).is_some()) {
        listed
    } else {
        commands::realise(&installable.split(',').collect::<Vec<_>>())?
    };
    closure_of(&paths)?.ok_or_else(|| SourceError::NoLocalOutputs(installable.into())).map(Some)
}

fn rooted_at(real_path: &Utf8Path) -> Found {
    if !real_path.file_name().is_some_and(is_base_name) {
        return Ok(None);
    }
    match (closure_of(&[real_path.into()]), stdenv::build_input(real_path)) {
        (Ok(None) | Err(_), Some(path)) => {
            found(StorePaths::described(path.to_string(), vec![PathInfo::bare(path)]))
        }
        (closure, _) => closure,
    }
}

/// What these paths need, in the first store that holds any of them.
fn closure_of(paths: &[Utf8PathBuf]) -> Found {
    let Some((store, _)) = paths.iter().find_map(|path| Store::locate(path)) else {
        return Ok(None);
    };
    let mut roots: Vec<StorePath> = paths.iter().filter_map(|path| store.path_holding(path)).collect();
    roots.sort();
    roots.dedup();
    let closure = closure::read(&store, &roots)?;
    if let Some(root) = closure.invalid_roots.first() {
        return Err(SourceError::InvalidStorePath(root.to_string()));
    }
    // A link may point elsewhere tomorrow, so the origin names what it points to today.
    let real_roots: Vec<String> = roots.iter().map(|root| store.real_path(root).into_string()).collect();
    let origin = match real_roots.as_slice() {
        [root] => root.clone(),
        several => format!("nix:{}", several.join(",")),
    };
    found(StorePaths::in_store(origin, store, closure))
}

/// A `.drv` or JSON file that describes store paths, which need not be installed.
fn from_file(path: &Utf8Path) -> Result<Option<StorePaths>, SourceError> {
    let Some(file) = path.canonicalize_utf8().ok().filter(|file| file.is_file()) else {
        return Ok(None);
    };
    let head = read::head(path)?;
    let mut described = if head.starts_with("Derive(") || head.starts_with("DrvWithVersion(") {
        Some(from_derivation(&file)?)
    } else if head.starts_with(['{', '[']) {
        from_json(&file)?
    } else {
        None
    };
    described.iter_mut().for_each(|paths| paths.set.records.push(file.clone()));
    Ok(described)
}

fn from_json(file: &Utf8Path) -> Result<Option<StorePaths>, SourceError> {
    let document = json::parse(&read::text(file)?)
        .map_err(|cause| SourceError::malformed(file, "a list of Nix store paths", cause))?;
    let bare = |paths: Vec<StorePath>| paths.into_iter().map(PathInfo::bare).collect();
    Ok(match document {
        None => None,
        Some(Document::Infos(infos)) => Some(StorePaths::described(file.to_string(), infos)),
        Some(Document::Elements(paths)) => Some(with_closure(file, None, bare(paths))?),
        Some(Document::References(paths)) => {
            let mut packages = with_closure(file, None, bare(paths))?;
            let warning = format!("{file} does not name the path that it describes; listing its references");
            packages.set.warnings.push(warning);
            Some(packages)
        }
    })
}

fn from_derivation(file: &Utf8Path) -> Result<StorePaths, SourceError> {
    let store = Store::locate(file).map(|(store, _)| store);
    let store_dir = store.as_ref().map_or(store::DEFAULT_DIR, |store| &store.dir);
    let base = file.file_name().unwrap_or_default();
    let own_path = StorePath::in_dir(store_dir, base);
    let name = own_path.as_ref().map_or(file.file_stem().unwrap_or_default(), StorePath::derivation_name);
    let Derivation { declared_name, outputs } = Derivation::read(file, name, store_dir)?;

    let paths: Vec<StorePath> = outputs.values().flatten().cloned().collect();
    let info = |path: &StorePath| PathInfo {
        siblings: paths.clone(),
        declared_name: Some(declared_name.clone()),
        ..PathInfo::bare(path.clone())
    };
    let mut packages = with_closure(file, store, paths.iter().map(info).collect())?;
    for (output, _) in outputs.iter().filter(|(_, path)| path.is_none()) {
        packages.add_unbuilt(declared_name.clone(), format!("{base}^{output}"));
    }
    packages.set.warnings.extend(outputs.is_empty().then(|| format!("{file} declares no outputs")));
    Ok(packages)
}

/// The closure of those roots that are installed, and the others as they are described.
fn with_closure(
    file: &Utf8Path,
    store: Option<Store>,
    roots: Vec<PathInfo>,
) -> Result<StorePaths, SourceError> {
    let holding_a_root = || roots.iter().find_map(|root| Some(Store::locate(root.path.as_path())?.0));
    let Some(store) = store.or_else(holding_a_root) else {
        return Ok(StorePaths::described(file.to_string(), roots));
    };
    let paths: Vec<StorePath> = roots.iter().map(|root| root.path.clone()).collect();
    let mut closure = closure::read(&store, &paths)?;
    let invalid: HashSet<&StorePath> = closure.invalid_roots.iter().collect();
    closure.infos.extend(roots.into_iter().filter(|root| invalid.contains(&root.path)));
    Ok(StorePaths::in_store(file.to_string(), store, closure))
}
