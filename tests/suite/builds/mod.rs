//! Existing builds through a profile: `run`, `env`, hipcc, CMake, make and compiler caches.

mod env;
mod run;

use std::path::Path;
use std::process::Command;

use crate::support::workspace::Workspace;

/// `gpushim run -p PROFILE -- WORDS`
fn through(workspace: &Workspace, profile: &Path, words: &[&str]) -> Command {
    let mut command = workspace.gpushim(["run", "-p"]);
    command.arg(profile).arg("--").args(words);
    command
}
