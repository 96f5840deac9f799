//! Spack's metadata: environments, stores, prefixes, views, and specs and locks on their own.

pub(super) mod config;
pub(super) mod document;
mod error;
mod integrity;
mod layout;
mod node;
mod open;
mod packages;
mod real_paths;
mod selection;
mod stores;
#[cfg(test)]
mod tests;

use std::env;
use std::fs::File;
use std::io::Read;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
pub use error::SpackError;

use self::config::Config;
use self::packages::Packages;
use super::{Source, SourceError};

/// The source at `path`, if Spack's metadata is there.
pub fn recognise(path: &Utf8Path) -> Result<Option<Box<dyn Source>>, SourceError> {
    let Ok(real) = path.canonicalize_utf8() else { return Ok(None) };
    let found = if real.is_dir() { recognise_directory(&real) } else { recognise_file(path, &real) };
    found.map(boxed).transpose()
}

/// The source that a SOURCE which is not a path names, if it is Spack's: an environment as `NAME`
/// or `spack:NAME`, or packages as `spack:/HASH[,/HASH]...[@STORE[:STORE]...]`.
pub fn named(name: &str) -> Result<Option<Box<dyn Source>>, SourceError> {
    let Some(rest) = name.strip_prefix("spack:") else {
        return named_environment(name).map(|dir| boxed(open::environment(&dir))).transpose();
    };
    let opened = if rest.starts_with('/') {
        let (hashes, stores) = rest.split_once('@').unwrap_or((rest, ""));
        let hashes: Vec<_> = hashes.split(',').map(|hash| hash.trim_start_matches('/')).collect();
        open::hashes(&hashes, &stores.split_terminator(':').map(Utf8PathBuf::from).collect::<Vec<_>>())
    } else {
        open::environment(
            &named_environment(rest).ok_or_else(|| SpackError::UnknownEnvironment(rest.into()))?,
        )
    };
    boxed(opened).map(Some)
}

/// What the user's shell has activated.
pub fn active() -> Result<Option<Box<dyn Source>>, SourceError> {
    let set = |variable| env::var(variable).ok().filter(|value| !value.trim_matches(':').is_empty());
    if let Some(value) = set("SPACK_ENV") {
        let dir = Utf8Path::new(&value).canonicalize_utf8().ok().filter(|dir| is_environment(dir));
        return boxed(open::environment(&dir.ok_or(SpackError::StaleEnvironment(value))?)).map(Some);
    }
    let Some(loaded) = set("SPACK_LOADED_HASHES") else { return Ok(None) };
    let hashes: Vec<_> = loaded.split(':').filter(|hash| !hash.is_empty()).collect();
    // `spack load` lists each prefix here, which leads to its store whatever the configuration.
    let prefixes = config::search_path("CMAKE_PREFIX_PATH");
    let stores: Vec<_> = prefixes.iter().filter_map(|dir| Some(layout::store_above(dir)?.into())).collect();
    boxed(open::hashes(&hashes, &stores)).map(Some)
}

/// A source that can say who owns `real_path`, found from that path alone.
pub fn containing(real_path: &Utf8Path) -> Option<Box<dyn Source>> {
    let (prefix, spec) = real_path.ancestors().find_map(|dir| Some((dir, layout::spec_of_prefix(dir)?)))?;
    boxed(open::prefix_alone(prefix, &spec)).ok()
}

fn boxed(opened: Result<Packages, SourceError>) -> Result<Box<dyn Source>, SourceError> {
    Ok(Box::new(opened?))
}

fn is_environment(dir: &Utf8Path) -> bool {
    dir.join(layout::MANIFEST).exists() || dir.join(layout::LOCK).exists()
}

fn named_environment(name: &str) -> Option<Utf8PathBuf> {
    if name.is_empty()
        || !Utf8Path::new(name).components().all(|part| matches!(part, Utf8Component::Normal(_)))
    {
        return None;
    }
    let mut config = Config::new(None);
    config.read_shared_scopes();
    let dir = config.environment_roots.iter().map(|root| root.join(name)).find(|dir| is_environment(dir))?;
    dir.canonicalize_utf8().ok()
}

fn recognise_directory(real: &Utf8Path) -> Option<Result<Packages, SourceError>> {
    if let Some(spec) = layout::spec_of_prefix(real) {
        return Some(open::prefix(real, &spec));
    }
    if is_environment(real) {
        return Some(open::environment(real));
    }
    let mut stores = layout::stores_at(real);
    if stores.is_empty() && layout::is_spack_root(real) {
        let mut config = Config::new(Some(real));
        config.read_shared_scopes();
        stores = config.stores.first().map(|root| layout::stores_at(root)).unwrap_or_default();
    }
    if !stores.is_empty() {
        return Some(open::stores(real, &stores));
    }
    let members = layout::view_members(real);
    (!members.is_empty()).then(|| open::view(real, &members))
}

fn recognise_file(given: &Utf8Path, real: &Utf8Path) -> Option<Result<Packages, SourceError>> {
    // An environment's two files are often links into a repository, so their own directory comes first.
    for path in [camino::absolute_utf8(given).ok()?.as_path(), real] {
        let dir = path.parent()?.canonicalize_utf8().ok()?;
        if matches!(path.file_name(), Some(layout::MANIFEST | layout::LOCK))
            && dir.join(layout::MANIFEST).exists()
        {
            return Some(open::environment(&dir));
        }
    }
    if let Some(prefix) = real.ancestors().nth(2)
        && layout::spec_of_prefix(prefix).is_some_and(|spec| spec == real)
    {
        return Some(open::prefix(prefix, real));
    }
    let has_known_name = matches!(real.file_name(), Some(layout::LOCK | "spec.json" | "spec.yaml"));
    (has_known_name || starts_like_a_document(real)).then(|| open::file(real))
}

/// Users rename specs and locks, and `--from` also takes files that are none of Spack's.
fn starts_like_a_document(path: &Utf8Path) -> bool {
    let mut head = Vec::new();
    if !path.is_file() || File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head)).is_err() {
        return false;
    }
    let head = String::from_utf8_lossy(&head);
    let head = head.trim_start_matches('\u{feff}').trim_start();
    let keys = ["\"spack-lockfile\"", "\"concrete_specs\"", "\"spec\"", "\"installs\""];
    head.starts_with('{') && keys.iter().any(|key| head.contains(key))
        || head.lines().any(|line| line.trim_end() == "spec:")
}
