//! Tells the user's files from installed ones without reading any manager's records, so that
//! editing a source never costs a search for its package.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::execute::profile_files::{ProfileFiles, own_prefix};
use crate::formats::fingerprint;
use crate::model::invocation::Invocation;
use crate::sys::{digest, dir, file};

/// Where dpkg and rpm install.
const SYSTEM_DIRS: [&str; 9] =
    ["/usr", "/opt", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/var/lib"];
const PREFIX_MARKERS: [&str; 6] =
    [".spack/spec.json", ".spack/spec.yaml", "conda-meta", "pyvenv.cfg", ".info/version", "bin/ptxas"];

pub struct ProjectFiles<'a> {
    files: &'a ProfileFiles<'a>,
    group: &'a str,
    project: PathBuf,
    inputs: HashSet<PathBuf>,
    /// The directories of the inputs that are source text.
    source_dirs: HashSet<PathBuf>,
    is_users_dir: HashMap<PathBuf, bool>,
}

impl<'a> ProjectFiles<'a> {
    pub fn new(files: &'a ProfileFiles<'a>, invocation: &Invocation, group: &'a str) -> Self {
        let resolved = invocation.inputs.iter().filter_map(|path| path.canonicalize().ok());
        let inputs: HashSet<_> = resolved.filter(|path| path.is_file()).collect();
        let sources = inputs
            .iter()
            .filter(|path| !fingerprint::is_compiled(&file::first_bytes(path, fingerprint::HEAD)));
        let source_dirs = sources.filter_map(|path| Some(path.parent()?.into())).collect();
        let project = invocation.policy.project.canonicalize().unwrap_or("/nonexistent".into());
        Self { files, group, project, inputs, source_dirs, is_users_dir: HashMap::new() }
    }

    /// A file of the user's that the command line names, and that other compiles are unlikely to use.
    pub fn is_named_input(&mut self, real_path: &Path) -> bool {
        self.inputs.contains(real_path) && self.is_users(real_path)
    }

    /// Whether no package can own the file.
    pub fn is_users(&mut self, real_path: &Path) -> bool {
        let Some(dir) = real_path.parent() else { return false };
        let is_users_dir = self.is_users_dir.get(dir).copied().unwrap_or_else(|| {
            let verdict = self.holds_no_package(dir);
            self.is_users_dir.insert(dir.into(), verdict);
            verdict
        });
        is_users_dir
            && !real_path.file_name().is_some_and(is_store_name)
            && self.files.roles(real_path).is_empty()
    }

    /// For a file that no package owns: whether it is the user's own work.
    pub fn is_source(&self, real_path: &Path) -> bool {
        let dir = real_path.parent().unwrap_or(real_path);
        self.inputs.contains(real_path) || self.is_in_project(dir) || self.is_beside_source(dir)
    }

    /// Caches "no owner" for the whole directory, unless the system's packages may also install there.
    pub fn cache_unowned_dir(&self, real_path: &Path) {
        let Some(dir) = real_path.parent() else { return };
        let is_cacheable = system_dir(dir).is_none() || self.is_beside_source(dir);
        if let Some(entry) = self.cache_entry(dir).filter(|_| is_cacheable) {
            let _ = entry.parent().map(fs::create_dir_all);
            let _ = File::create(entry);
        }
    }

    fn holds_no_package(&self, dir: &Path) -> bool {
        let profile = self.files.profile;
        let mut declared = profile.lock.packages().filter_map(own_prefix).chain([profile.dir.as_std_path()]);
        let is_candidate = self.is_in_project(dir)
            || (system_dir(dir).is_none() && self.is_beside_source(dir))
            || self.cache_entry(dir).is_some_and(|entry| entry.exists());
        // An environment or a store can be anywhere, the project included.
        let is_prefix = |dir: &Path| {
            dir.file_name().is_some_and(is_store_name)
                || dir.ends_with("site-packages")
                || PREFIX_MARKERS.iter().any(|marker| dir.join(marker).exists())
        };
        is_candidate
            && !declared.any(|prefix| dir.starts_with(prefix) && !self.project.starts_with(prefix))
            && !dir.ancestors().take_while(|dir| *dir != self.project).any(is_prefix)
    }

    fn is_in_project(&self, dir: &Path) -> bool {
        // A container's project may be `/`, or `/usr/src/app`.
        dir.starts_with(&self.project)
            && system_dir(dir).is_none_or(|system| !system.starts_with(&self.project))
    }

    fn is_beside_source(&self, dir: &Path) -> bool {
        dir.ancestors().filter(|dir| dir.parent().is_some()).any(|dir| self.source_dirs.contains(dir))
    }

    fn cache_entry(&self, dir: &Path) -> Option<PathBuf> {
        let key = digest::name_of(&[self.group.as_bytes(), dir.as_os_str().as_bytes()].concat());
        Some(dir::user_cache()?.join("unowned").join(key))
    }
}

fn system_dir(dir: &Path) -> Option<&'static Path> {
    SYSTEM_DIRS.iter().map(Path::new).find(|system| dir.starts_with(system))
}

/// Whether it has the shape of a Nix store path's name. That only makes it worth asking about.
fn is_store_name(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name.get(32) == Some(&b'-') && name[..32].iter().all(u8::is_ascii_alphanumeric)
}
