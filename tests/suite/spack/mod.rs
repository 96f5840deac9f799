//! Spack as a source, and gpushim inside Spack.

mod formats;
mod sources;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::process::Command;

use crate::support::spack::{Listed, listed};
use crate::support::workspace::{Run, Workspace};

fn packages(workspace: &Workspace, source: impl AsRef<OsStr>) -> Command {
    let mut command = workspace.gpushim(["packages", "--json", "--from"]);
    command.arg(source);
    command
}

/// What `gpushim packages` lists, and its warnings.
#[track_caller]
fn list_and_warnings(command: &mut Command) -> (BTreeSet<Listed>, String) {
    let outcome = command.outcome();
    assert_eq!(outcome.code, Some(0), "{command:?}\n{}", outcome.stderr);
    (listed(&serde_json::from_str(&outcome.stdout).unwrap()), outcome.stderr)
}

/// What `gpushim packages` lists, which it must do without a warning.
#[track_caller]
fn list(command: &mut Command) -> BTreeSet<Listed> {
    let (packages, warnings) = list_and_warnings(command);
    assert_eq!(warnings, "", "{command:?}");
    packages
}

fn without(mut packages: BTreeSet<Listed>, names: &[&str]) -> BTreeSet<Listed> {
    packages.retain(|package| !names.contains(&package.name.as_str()));
    packages
}
