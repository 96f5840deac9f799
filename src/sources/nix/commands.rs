//! What only Nix's own programs can do: build, and talk to the daemon.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

use super::error::{CommandError, NixError};
use super::listing::{self, Listing};
use super::record::{Record, StorePath};
use super::store::Store;

/// Keeps a command line well below the kernel's limit.
const PATHS_PER_COMMAND: usize = 1000;

/// Builds or fetches installables, and gives their outputs.
pub fn realise(installables: &[&str]) -> Result<Vec<Utf8PathBuf>, NixError> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Built {
        Derivation { outputs: BTreeMap<String, Utf8PathBuf> },
        Opaque { path: Utf8PathBuf },
        Plain(Utf8PathBuf),
    }

    if installables.contains(&"") {
        return Err(NixError::NoInstallable);
    }
    let mut command = Command::new("nix");
    command.args([
        "--extra-experimental-features",
        "nix-command flakes",
        "build",
        "--no-link",
        "--json",
        "--",
    ]);
    command.args(installables);
    // A build can take hours, so a person sees its progress.
    if io::stderr().is_terminal() {
        command.stderr(Stdio::inherit());
    }
    let built: Vec<Built> = stdout_of(&mut command)
        .and_then(|json| {
            serde_json::from_str(&json).map_err(|cause| CommandError::Unexpected(cause.to_string()))
        })
        .map_err(|cause| NixError::NotRealised { installable: installables.join(" "), cause })?;
    let outputs = built.into_iter().flat_map(|built| match built {
        Built::Derivation { outputs } => outputs.into_values().collect(),
        Built::Opaque { path } | Built::Plain(path) => vec![path],
    });
    Ok(outputs.collect())
}

/// The records of those paths that are valid, and of all that they refer to.
pub fn records(store: &Store, paths: &[StorePath]) -> Result<Vec<Record>, CommandError> {
    let mut records = Vec::new();
    for paths in paths.chunks(PATHS_PER_COMMAND) {
        // `path-info` would try to build an invalid path, or fail for all of them.
        let mut check = on(store, "nix-store");
        check.args(["--check-validity", "--print-invalid"]).args(paths.iter().map(StorePath::as_str));
        let invalid = stdout_of(&mut check)?;
        let valid: Vec<_> =
            paths.iter().map(StorePath::as_str).filter(|path| !invalid.contains(path)).collect();
        if valid.is_empty() {
            continue;
        }
        let mut query = on(store, "nix");
        query.args(["--extra-experimental-features", "nix-command", "path-info", "--json", "--recursive"]);
        match listing::parse(&stdout_of(query.args(valid))?).map_err(CommandError::Unexpected)? {
            Some(Listing::Records(found)) => records.extend(found),
            _ => return Err(CommandError::Unexpected("it is not path information".into())),
        }
    }
    Ok(records)
}

/// Has Nix make and register a link in `roots_dir` to each path.
pub fn add_roots(store: &Store, paths: &[&StorePath], roots_dir: &Utf8Path) -> Result<(), CommandError> {
    for paths in paths.chunks(PATHS_PER_COMMAND) {
        // Nix numbers the links after the first.
        let mut command = on(store, "nix-store");
        command.args(["--realise", "--indirect", "--add-root"]).arg(roots_dir.join(paths[0].base()));
        stdout_of(command.args(paths.iter().map(|path| path.as_str())))?;
    }
    Ok(())
}

fn on(store: &Store, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("NIX_STORE_DIR", &store.dir).env("NIX_STATE_DIR", &store.state_dir);
    command
}

fn stdout_of(command: &mut Command) -> Result<String, CommandError> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = match command.stdin(Stdio::null()).output() {
        Ok(output) => output,
        Err(cause) => return Err(CommandError::NotStarted { program, cause }),
    };
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let message = stderr.split_once("error:").map_or(&*stderr, |(_, message)| message).trim();
        let message = if message.is_empty() { output.status.to_string() } else { message.into() };
        return Err(CommandError::Failed { program, message });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
