//! Nix's metadata: closures in a store, and the files in which Nix describes store paths.

mod closure;
mod commands;
mod database;
pub(super) mod derivation;
mod error;
mod files;
mod gc_roots;
pub(super) mod listing;
mod packages;
pub(super) mod record;
mod shell;
mod store;
mod wrapper;

use camino::{Utf8Path, Utf8PathBuf};

pub use error::NixError;

use self::packages::Packages;
use self::record::{Record, StorePath};
use self::store::Store;
use super::{Source, SourceError};

/// The source at `path`, if Nix's metadata is there.
pub fn recognise(path: &Utf8Path) -> Result<Option<Box<dyn Source>>, SourceError> {
    let packages = match files::open(path)? {
        Some(described) => Some(described),
        None => closure_of(&[path.to_owned()])?,
    };
    Ok(packages.map(boxed))
}

/// The source that `nix:INSTALLABLE` names. `nix:PATH,PATH` names several store paths at once.
pub fn named(name: &str) -> Result<Option<Box<dyn Source>>, SourceError> {
    let Some(installable) = name.strip_prefix("nix:") else {
        // A path of a chroot store, or a link to one, does not exist as it is spelt.
        return match closure_of(&[name.into()])? {
            None if StorePath::parse(name).is_some_and(|path| !path.as_path().exists()) => {
                Err(NixError::NotValid(name.into()).into())
            }
            found => Ok(found.map(boxed)),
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
    let packages = closure_of(&paths)?.ok_or_else(|| NixError::NoLocalOutputs(installable.into()))?;
    Ok(Some(boxed(packages)))
}

/// The inputs of the `nix develop` or `nix-shell` that the user is in.
pub fn active() -> Result<Option<Box<dyn Source>>, SourceError> {
    Ok(closure_of(&shell::inputs())?.map(boxed))
}

/// A source that can say who owns `real_path`, found from that path alone.
pub fn containing(real_path: &Utf8Path) -> Option<Box<dyn Source>> {
    let packages = closure_of(&[real_path.to_owned()]).ok().flatten().or_else(|| {
        let record = Record::bare(shell::build_input(real_path)?);
        Some(Packages::described(record.path.to_string(), vec![record]))
    });
    packages.map(boxed)
}

/// What these paths need, in the first store that holds any of them.
fn closure_of(paths: &[Utf8PathBuf]) -> Result<Option<Packages>, SourceError> {
    let Some((store, _)) = paths.iter().find_map(|path| Store::locate(path)) else {
        return Ok(None);
    };
    let mut roots: Vec<StorePath> = paths.iter().filter_map(|path| store.path_holding(path)).collect();
    roots.sort();
    roots.dedup();
    let closure = closure::read(&store, &roots)?;
    if let Some(root) = closure.invalid_roots.first() {
        return Err(NixError::NotValid(root.to_string()).into());
    }
    // A link may point elsewhere tomorrow, so the origin names what it points to today.
    let real_roots: Vec<String> = roots.iter().map(|root| store.real_path(root).into_string()).collect();
    let origin = match real_roots.as_slice() {
        [root] => root.clone(),
        several => format!("nix:{}", several.join(",")),
    };
    Ok(Some(Packages::in_store(origin, store, closure)))
}

fn boxed(packages: Packages) -> Box<dyn Source> {
    Box::new(packages)
}
