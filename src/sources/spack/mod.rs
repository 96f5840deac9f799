//! Spack's metadata: environments, stores, prefixes, views, and specs and locks on their own.

pub(super) mod config;
pub(super) mod document;
mod integrity;
mod layout;
mod node;
mod open;
pub(super) mod paths;
mod selection;
mod stores;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::env;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};

use self::config::Config;
use super::error::SourceError;
use super::read;
use super::source::{Found, Reader};

pub const READER: Reader = Reader { at_path, named, active, rooted_at };

fn at_path(path: &Utf8Path) -> Found {
    let Ok(real) = path.canonicalize_utf8() else { return Ok(None) };
    if real.is_dir() { from_directory(&real) } else { from_file(path, &real) }
}

/// An environment as `NAME` or `spack:NAME`, or packages as `spack:/HASH[,/HASH]...[@STORE[:STORE]...]`.
fn named(name: &str) -> Found {
    let Some(rest) = name.strip_prefix("spack:") else {
        return named_environment(name)?.map_or(Ok(None), |dir| open::environment(&dir));
    };
    if !rest.starts_with('/') {
        return open::environment(
            &named_environment(rest)?.ok_or(SourceError::UnknownEnvironment(rest.into()))?,
        );
    }
    let (hashes, stores) = rest.split_once('@').unwrap_or((rest, ""));
    let hashes: Vec<_> = hashes.split(',').map(|hash| hash.trim_start_matches('/')).collect();
    open::hashes(&hashes, &stores.split_terminator(':').map(Utf8PathBuf::from).collect::<Vec<_>>())
}

fn active() -> Found {
    let set = |variable| env::var(variable).ok().filter(|value| !value.trim_matches(':').is_empty());
    if let Some(value) = set("SPACK_ENV") {
        let dir = Utf8Path::new(&value).canonicalize_utf8().ok().filter(|dir| is_environment(dir));
        return open::environment(&dir.ok_or(SourceError::StaleEnvironment(value))?);
    }
    let Some(loaded) = set("SPACK_LOADED_HASHES") else { return Ok(None) };
    let hashes: Vec<_> = loaded.split(':').filter(|hash| !hash.is_empty()).collect();
    // `spack load` lists each prefix here, which leads to its store whatever the configuration.
    let prefixes = config::search_path("CMAKE_PREFIX_PATH");
    let stores: Vec<_> = prefixes.iter().filter_map(|dir| Some(layout::store_above(dir)?.into())).collect();
    open::hashes(&hashes, &stores)
}

/// A prefix answers from its own spec. The store's database answers for a prefix that has lost that.
fn rooted_at(dir: &Utf8Path) -> Found {
    let metadata = dir.join(layout::METADATA_DIR);
    if read::exists(&metadata)? {
        if let Some(spec) = layout::spec_of_prefix(dir) {
            return open::prefix_alone(dir, &spec);
        }
        if read::exists(&metadata.join(layout::INSTALL_MANIFEST))? {
            return Err(SourceError::Incomplete(format!(
                "{metadata} has lost its spec.json\nhint: install the package again"
            )));
        }
    }
    if read::exists(&dir.join(layout::DATABASE))? { open::stores(dir, &[dir.into()]) } else { Ok(None) }
}

fn is_environment(dir: &Utf8Path) -> bool {
    dir.join(layout::MANIFEST).exists() || dir.join(layout::LOCK).exists()
}

fn named_environment(name: &str) -> Result<Option<Utf8PathBuf>, SourceError> {
    if name.is_empty()
        || !Utf8Path::new(name).components().all(|part| matches!(part, Utf8Component::Normal(_)))
    {
        return Ok(None);
    }
    let mut config = Config::new(None);
    config.read_shared_scopes();
    for roots in &config.environment_roots {
        let dirs = roots.iter().filter_map(|root| root.join(name).canonicalize_utf8().ok());
        let mut dirs = BTreeSet::from_iter(dirs.filter(|dir| is_environment(dir))).into_iter();
        match (dirs.next(), dirs.next()) {
            (Some(one), Some(other)) => return Err(SourceError::AmbiguousEnvironment(one, other)),
            (Some(only), None) => return Ok(Some(only)),
            _ => {}
        }
    }
    Ok(None)
}

fn from_directory(real: &Utf8Path) -> Found {
    if let Some(spec) = layout::spec_of_prefix(real) {
        return open::prefix(real, &spec);
    }
    if is_environment(real) {
        return open::environment(real);
    }
    let mut stores = layout::stores_at(real);
    if stores.is_empty() && layout::is_spack_root(real) {
        let mut config = Config::new(Some(real));
        config.read_shared_scopes();
        let roots = config.stores.iter().find(|roots| !roots.is_empty()).into_iter().flatten();
        stores = roots.flat_map(|root| layout::stores_at(root)).collect();
    }
    if !stores.is_empty() {
        return open::stores(real, &stores);
    }
    let members = layout::view_members(real)?;
    if members.is_empty() { Ok(None) } else { open::view(real, &members) }
}

fn from_file(given: &Utf8Path, real: &Utf8Path) -> Found {
    // An environment's two files are often links into a repository, so their own directory comes first.
    for path in [given, real] {
        if matches!(path.file_name(), Some(layout::MANIFEST | layout::LOCK))
            && let Ok(dir) = path.with_file_name(".").canonicalize_utf8()
            && dir.join(layout::MANIFEST).exists()
        {
            return open::environment(&dir);
        }
    }
    if let Some(prefix) = real.ancestors().nth(2)
        && layout::spec_of_prefix(prefix).is_some_and(|spec| spec == real)
    {
        return open::prefix(prefix, real);
    }
    let has_known_name = matches!(real.file_name(), Some(layout::LOCK | "spec.json" | "spec.yaml"));
    if has_known_name || starts_like_a_document(real) { open::file(real) } else { Ok(None) }
}

/// Users rename specs and locks, and `--from` also takes files that are none of Spack's.
fn starts_like_a_document(path: &Utf8Path) -> bool {
    let head = read::head(path).unwrap_or_default();
    let keys = ["\"spack-lockfile\"", "\"concrete_specs\"", "\"spec\"", "\"installs\""];
    head.starts_with('{') && keys.iter().any(|key| head.contains(key))
        || head.lines().any(|line| line.trim_end() == "spec:")
}
