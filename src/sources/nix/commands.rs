//! Asking Nix to act: to build, to answer through its daemon, and to keep paths from garbage collection.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use camino::{Utf8Path, Utf8PathBuf};
use nix_derivation::nixbase32;
use serde::Deserialize;
use sha1::{Digest, Sha1};

use super::json::{self, Document};
use super::path_info::{PathInfo, StorePath};
use super::store::Store;
use crate::sources::error::SourceError;
use crate::sys::file;

/// Keeps a command line well below the kernel's limit.
const PATHS_PER_COMMAND: usize = 1000;

/// Builds or fetches installables, and gives their outputs.
pub fn realise(installables: &[&str]) -> Result<Vec<Utf8PathBuf>, SourceError> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Built {
        Derivation { outputs: BTreeMap<String, Utf8PathBuf> },
        Opaque { path: Utf8PathBuf },
        Plain(Utf8PathBuf),
    }

    if installables.contains(&"") {
        return Err(SourceError::NoInstallable);
    }
    let mut command = Command::new("nix");
    command.args(["--extra-experimental-features", "nix-command flakes"]);
    command.args(["build", "--no-link", "--json", "--"]).args(installables);
    // A build can take hours, so a person sees its progress.
    if io::stderr().is_terminal() {
        command.stderr(Stdio::inherit());
    }
    let built: Vec<Built> = stdout_of(&mut command)
        .and_then(|json| serde_json::from_str(&json).map_err(unexpected))
        .map_err(|cause| SourceError::NotRealised { installable: installables.join(" "), cause })?;
    let outputs = built.into_iter().flat_map(|built| match built {
        Built::Derivation { outputs } => outputs.into_values().collect(),
        Built::Opaque { path } | Built::Plain(path) => vec![path],
    });
    Ok(outputs.collect())
}

/// The records of those paths that are valid, and of all that they refer to.
pub fn path_infos(store: &Store, paths: &[StorePath]) -> Result<Vec<PathInfo>, String> {
    let mut infos = Vec::new();
    for paths in paths.chunks(PATHS_PER_COMMAND) {
        // `path-info` would try to build an invalid path, or fail for all of them.
        let mut check = command_for(store, "nix-store");
        check.args(["--check-validity", "--print-invalid"]).args(paths.iter().map(StorePath::as_str));
        let invalid = stdout_of(&mut check)?;
        let valid: Vec<_> =
            paths.iter().map(StorePath::as_str).filter(|path| !invalid.contains(path)).collect();
        if valid.is_empty() {
            continue;
        }
        let mut query = command_for(store, "nix");
        query.args(["--extra-experimental-features", "nix-command", "path-info", "--json", "--recursive"]);
        match json::parse(&stdout_of(query.args(valid))?).map_err(unexpected)? {
            Some(Document::Infos(found)) => infos.extend(found),
            _ => return Err(unexpected("it is not path information")),
        }
    }
    Ok(infos)
}

/// Makes indirect garbage collector roots: links in a profile, which Nix honours until they disappear.
pub fn add_gc_roots(
    store: Option<&Store>,
    infos: &[&PathInfo],
    roots_dir: &Utf8Path,
) -> Result<(), SourceError> {
    let paths = not_kept_by_another(infos);
    if paths.is_empty() {
        return Ok(());
    }
    let roots_dir = fs::create_dir_all(roots_dir)
        .and_then(|()| roots_dir.canonicalize_utf8())
        .map_err(|cause| SourceError::RootNotLinked { link: roots_dir.into(), cause })?;

    // In a profile that Nix itself is building, the links become references and need no registering.
    let store = store.filter(|store| !roots_dir.starts_with(&store.real_dir));
    for path in &paths {
        let link = roots_dir.join(path.base());
        file::symlink_atomically(path.as_path().as_std_path(), link.as_std_path())
            .map_err(|cause| SourceError::RootNotLinked { link: link.clone(), cause })?;
        if let Some(store) = store
            && register(store, &link).is_err()
        {
            return register_through_nix(store, &paths, &roots_dir)
                .map_err(|cause| SourceError::RootsNotRegistered { store: store.real_dir.clone(), cause });
        }
    }
    Ok(())
}

/// Nix keeps whatever a root refers to, and references have no cycles between different paths.
fn not_kept_by_another<'a>(infos: &[&'a PathInfo]) -> Vec<&'a StorePath> {
    let referred_to = |info: &&'a PathInfo| {
        let PathInfo { path, references, .. } = *info;
        references.iter().filter(move |&reference| reference != path)
    };
    let kept: HashSet<&StorePath> = infos.iter().flat_map(referred_to).collect();
    infos.iter().map(|info| &info.path).filter(|path| !kept.contains(path)).collect()
}

/// Does what `nix-store --add-root` does, without Nix on PATH. Only the store's owner may.
fn register(store: &Store, link: &Utf8Path) -> io::Result<()> {
    let auto = store.state_dir.join("gcroots/auto");
    if !auto.exists() {
        fs::create_dir(&auto)?;
    }
    let name = nixbase32::encode(&Sha1::digest(link.as_str()));
    file::symlink_atomically(link.as_std_path(), auto.join(name).as_std_path())
}

/// Has Nix make and register a link in `roots_dir` to each path.
fn register_through_nix(store: &Store, paths: &[&StorePath], roots_dir: &Utf8Path) -> Result<(), String> {
    for paths in paths.chunks(PATHS_PER_COMMAND) {
        // Nix numbers the links after the first.
        let mut command = command_for(store, "nix-store");
        command.args(["--realise", "--indirect", "--add-root"]).arg(roots_dir.join(paths[0].base()));
        stdout_of(command.args(paths.iter().map(|path| path.as_str())))?;
    }
    Ok(())
}

fn unexpected(cause: impl std::fmt::Display) -> String {
    format!("`nix` printed something unexpected: {cause}")
}

fn command_for(store: &Store, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("NIX_STORE_DIR", &store.dir).env("NIX_STATE_DIR", &store.state_dir);
    command
}

fn stdout_of(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output =
        command.stdin(Stdio::null()).output().map_err(|cause| format!("cannot run `{program}`: {cause}"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let message = stderr.split_once("error:").map_or(&*stderr, |(_, message)| message).trim();
        let message = if message.is_empty() { output.status.to_string() } else { message.into() };
        return Err(format!("`{program}` failed: {message}"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
