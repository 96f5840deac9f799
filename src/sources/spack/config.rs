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
use super::paths::Variables;
use crate::sources::error::SourceError;
use crate::sources::read;

const MAX_INCLUDE_DEPTH: usize = 32;
const NO_LOCAL_SCOPES: &str = "SPACK_DISABLE_LOCAL_CONFIG";

#[derive(Default)]
pub struct Config {
    /// For each setting, the places that it may mean.
    pub stores: Vec<Vec<Utf8PathBuf>>,
    pub environment_roots: Vec<Vec<Utf8PathBuf>>,
    pub upstreams: Vec<Utf8PathBuf>,
    pub views: Vec<Utf8PathBuf>,
    pub files: Vec<Utf8PathBuf>,
    pub warnings: Vec<String>,
    variables: Variables,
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
        let spack_root = enclosing.map(Utf8Path::to_owned).or_else(active_spack_root);
        Self { variables: Variables { spack_root, environment: None }, ..Self::default() }
    }

    pub fn of_environment(dir: &Utf8Path) -> Result<Self, SourceError> {
        let mut config = Self::new(Some(dir));
        config.variables.environment = Some(dir.into());
        config.views.push(dir.join(".spack-env/view"));
        let manifest = dir.join(layout::MANIFEST);
        if manifest.exists() {
            config.read_file(&manifest, 0)?;
        }
        Ok(config)
    }

    /// Adds the scopes of the user, the site and the system, and Spack's defaults.
    pub fn read_shared_scopes(&mut self) {
        let root = self.variables.spack_root.clone();
        let is_local = env::var_os(NO_LOCAL_SCOPES).is_none();
        let local = |variable, default: &str| is_local.then(|| env::var(variable).unwrap_or(default.into()));
        // From 1.1 on, Spack's own scope comes first and includes the others.
        let has_includes = root.as_ref().is_some_and(|root| root.join("etc/spack/include.yaml").exists());
        let scopes = [
            has_includes.then(|| "$spack/etc/spack".into()),
            local("SPACK_USER_CONFIG_PATH", "~/.config/spack").filter(|_| root.is_none()),
            local("SPACK_USER_CONFIG_PATH", "~/.spack"),
            Some("$spack/etc/spack".into()),
            Some("$spack/etc/spack/site".into()),
            local("SPACK_SYSTEM_CONFIG_PATH", "/etc/spack"),
            Some("$spack/etc/spack/defaults".into()),
        ];
        let here = Utf8Path::new(".");
        for scope in scopes.into_iter().flatten() {
            self.variables.expand(&scope, here).iter().for_each(|dir| self.read_scope(dir, 0));
        }
        // The newest Spacks install outside their own directory, so their stores can be found without one.
        let [store, environments] = match root {
            Some(_) => ["$spack/opt/spack", "$spack/var/spack/environments"],
            None => ["$data_home/installs", "$data_home/environments"],
        };
        self.stores.push(self.variables.expand(store, here));
        self.environment_roots.push(self.variables.expand(environments, here));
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
        self.stores.push(self.paths_in(&config.install_tree, "root", dir));
        self.environment_roots.extend(config.environments_root.map(|root| self.variables.expand(&root, dir)));
        for upstream in sections.upstreams.unwrap_or_default().values() {
            self.upstreams.extend(self.paths_in(&upstream.install_tree, "root", dir));
        }
        let named_views = sections.view.as_object().into_iter().flat_map(|views| views.values());
        for view in named_views.chain([&sections.view]) {
            self.views.extend(self.paths_in(view, "root", dir));
        }
        for include in sections.include.unwrap_or_default() {
            self.included(&include, dir).iter().for_each(|scope| self.read_scope(scope, depth + 1));
        }
        Ok(())
    }

    /// A setting that is a path, or a map with the path under `key`.
    fn paths_in(&self, setting: &Value, key: &str, dir: &Utf8Path) -> Vec<Utf8PathBuf> {
        let path = setting.get(key).or(setting.get(format!("{key}:"))).unwrap_or(setting);
        path.as_str().map(|path| self.variables.expand(path, dir)).unwrap_or_default()
    }

    /// From 1.1 on, the scopes of the user and the system are includes that variables move or turn off.
    fn included(&self, include: &Value, dir: &Utf8Path) -> Vec<Utf8PathBuf> {
        let is_local = include["when"].as_str().is_some_and(|when| when.contains(NO_LOCAL_SCOPES));
        match include["path_override_env_var"].as_str().and_then(|variable| env::var(variable).ok()) {
            _ if is_local && env::var_os(NO_LOCAL_SCOPES).is_some() => Vec::new(),
            Some(path) => self.variables.expand(&path, dir),
            None => self.paths_in(include, "path", dir),
        }
    }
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
