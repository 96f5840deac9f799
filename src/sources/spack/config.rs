//! What Spack's configuration says about where stores, views and environments are.
//!
//! Specs are then looked up by hash, so every scope's answer is kept, highest first, and Spack's
//! rules for merging scopes are not needed. Spack itself is never run: it would load the recipes
//! and extensions that an environment names.

use std::collections::{BTreeMap, HashSet};
use std::env;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;
use serde_json::Value;

use super::layout;
use crate::sources::error::SourceError;
use crate::sources::read;

const MAX_INCLUDE_DEPTH: usize = 32;

#[derive(Default)]
pub struct Config {
    pub stores: Vec<Utf8PathBuf>,
    pub upstreams: Vec<Utf8PathBuf>,
    pub views: Vec<Utf8PathBuf>,
    pub environment_roots: Vec<Utf8PathBuf>,
    pub files: Vec<Utf8PathBuf>,
    pub warnings: Vec<String>,
    spack_root: Option<Utf8PathBuf>,
    environment: Option<Utf8PathBuf>,
    visited: HashSet<Utf8PathBuf>,
}

/// A key written with two colons overrides lower scopes, and reads as a key that ends in one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sections {
    /// In `spack.yaml`, the sections are one level down.
    #[serde(alias = "env")]
    spack: Option<Box<Sections>>,
    #[serde(alias = "config:")]
    config: Option<Locations>,
    #[serde(alias = "upstreams:")]
    upstreams: Option<BTreeMap<String, Locations>>,
    #[serde(alias = "view:")]
    view: Value,
    #[serde(alias = "include:")]
    include: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Locations {
    #[serde(alias = "install_tree:")]
    install_tree: Value,
    #[serde(alias = "environments_root:")]
    environments_root: Option<String>,
}

pub fn parse(text: &str) -> Result<Sections, String> {
    let file: Option<Sections> = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
    let mut file = file.unwrap_or_default();
    Ok(file.spack.take().map_or(file, |inner| *inner))
}

impl Config {
    /// Starts with no scope read. `near` is a path that may lie inside Spack's own installation.
    pub fn new(near: Option<&Utf8Path>) -> Self {
        let enclosing = near.and_then(|path| path.ancestors().find(|dir| layout::is_spack_root(dir)));
        Self { spack_root: enclosing.map(Utf8Path::to_owned).or_else(active_spack_root), ..Self::default() }
    }

    pub fn of_environment(dir: &Utf8Path) -> Result<Self, SourceError> {
        let mut config = Self { environment: Some(dir.into()), ..Self::new(Some(dir)) };
        config.views.push(dir.join(".spack-env/view"));
        let manifest = dir.join(layout::MANIFEST);
        if manifest.exists() {
            config.read_file(&manifest, 0)?;
        }
        Ok(config)
    }

    /// Adds the scopes of the user, the site and the system, and Spack's defaults.
    pub fn read_shared_scopes(&mut self) {
        let is_local = env::var_os("SPACK_DISABLE_LOCAL_CONFIG").is_none();
        let local = |variable, default: &str| is_local.then(|| env::var(variable).unwrap_or(default.into()));
        let scopes = [
            local("SPACK_USER_CONFIG_PATH", "~/.spack"),
            Some("$spack/etc/spack".into()),
            Some("$spack/etc/spack/site".into()),
            local("SPACK_SYSTEM_CONFIG_PATH", "/etc/spack"),
            Some("$spack/etc/spack/defaults".into()),
        ];
        let here = Utf8Path::new(".");
        for scope in scopes.into_iter().flatten() {
            if let Some(dir) = self.expand(&scope, here) {
                self.read_scope(&dir, 0);
            }
        }
        self.stores.extend(self.expand("$spack/opt/spack", here));
        self.environment_roots.extend(self.expand("$spack/var/spack/environments", here));
    }

    /// A scope is a file or a directory of sections. A broken one may not matter, so it only warns.
    fn read_scope(&mut self, scope: &Utf8Path, depth: usize) {
        let sections = ["config.yaml", "upstreams.yaml", "include.yaml"];
        let in_dir =
            [scope.join("linux"), scope.into()].into_iter().flat_map(|dir| sections.map(|s| dir.join(s)));
        for file in in_dir.chain([scope.into()]).filter(|file| file.is_file()) {
            if let Err(error) = self.read_file(&file, depth) {
                self.warnings.push(error.to_string());
            }
        }
    }

    fn read_file(&mut self, file: &Utf8Path, depth: usize) -> Result<(), SourceError> {
        let malformed = |cause| SourceError::malformed(file, "Spack configuration", cause);
        if !self.visited.insert(file.canonicalize_utf8().unwrap_or(file.into())) {
            return Ok(());
        }
        if depth > MAX_INCLUDE_DEPTH {
            return Err(malformed(format!("it is included more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let sections = parse(&read::text(file)?).map_err(malformed)?;
        self.files.push(file.into());

        let dir = file.parent().unwrap_or(file);
        let config = sections.config.unwrap_or_default();
        self.stores.extend(self.path_in(&config.install_tree, "root", dir));
        self.environment_roots.extend(config.environments_root.and_then(|root| self.expand(&root, dir)));
        for upstream in sections.upstreams.unwrap_or_default().values() {
            self.upstreams.extend(self.path_in(&upstream.install_tree, "root", dir));
        }
        let named_views = sections.view.as_object().into_iter().flat_map(|views| views.values());
        for view in named_views.chain([&sections.view]) {
            self.views.extend(self.path_in(view, "root", dir));
        }
        for include in sections.include.unwrap_or_default() {
            if let Some(scope) = self.path_in(&include, "path", dir) {
                self.read_scope(&scope, depth + 1);
            }
        }
        Ok(())
    }

    /// A setting that is a path, or a map with the path under `key`.
    fn path_in(&self, setting: &Value, key: &str, dir: &Utf8Path) -> Option<Utf8PathBuf> {
        let path = setting.get(key).or(setting.get(format!("{key}:"))).unwrap_or(setting);
        self.expand(path.as_str()?, dir)
    }

    fn expand(&self, path: &str, dir: &Utf8Path) -> Option<Utf8PathBuf> {
        Some(dir.join(substitute(path, &|name| self.variable(name))?))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let from_env = |name: &str| env::var(name).ok();
        match name.to_ascii_lowercase().as_str() {
            "spack" => self.spack_root.as_ref().map(ToString::to_string),
            "env" => self.environment.as_ref().map(ToString::to_string),
            "user" => from_env("LOGNAME").or(from_env("USER")),
            "tempdir" => env::temp_dir().to_str().map(str::to_owned),
            "user_cache_path" => from_env("SPACK_USER_CACHE_PATH").or(Some(from_env("HOME")? + "/.spack")),
            "platform" => Some("linux".into()),
            _ => from_env(name),
        }
    }
}

/// Replaces `~`, `$name` and `${name}`. As in Spack, an unknown name stays as it is written.
/// `None` when the path starts from something unknown.
pub fn substitute(path: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let (mut result, path) =
        match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => (variable("HOME")?, rest),
            None => (String::new(), path),
        };
    let mut pieces = path.split('$');
    result.push_str(pieces.next()?);
    for piece in pieces {
        let word_end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let braced = piece.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(word_end));
        match variable(name) {
            Some(value) => result.extend([&value, rest]),
            None if result.is_empty() => return None,
            None => result.extend(["$", piece]),
        }
    }
    Some(result)
}

/// The directories listed in a variable such as PATH.
pub fn search_path(variable: &str) -> Vec<Utf8PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    let dirs = env::split_paths(&list).filter_map(|dir| Utf8PathBuf::try_from(dir).ok());
    dirs.filter(|dir| !dir.as_str().is_empty()).collect()
}

fn active_spack_root() -> Option<Utf8PathBuf> {
    let on_path = || {
        let program =
            search_path("PATH").iter().find_map(|dir| dir.join("spack").canonicalize_utf8().ok())?;
        program.ancestors().nth(2).filter(|root| layout::is_spack_root(root)).map(Utf8Path::to_owned)
    };
    let declared = env::var("SPACK_ROOT").ok().and_then(|root| Utf8Path::new(&root).canonicalize_utf8().ok());
    declared.or_else(on_path)
}
