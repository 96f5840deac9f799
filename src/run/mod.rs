//! Confines, executes and traces a compile, then checks its outputs.

pub mod check;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use crate::model::invocation::Invocation;
use crate::model::profile::Profile;
use crate::sys::signals;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(
        "cannot run {program}: {cause}\nhint: `gpushim verify` shows whether a package of the profile is gone"
    )]
    Start { program: PathBuf, cause: io::Error },
}

/// Runs the steps in order, and returns the status of the last that ran.
pub fn execute(_profile: &Profile, invocation: &Invocation) -> Result<ExitStatus, RunError> {
    for step in &invocation.steps {
        let status = Command::new(&step.program).args(&step.args).env_clear().envs(&invocation.env).status();
        let status = status.map_err(|cause| RunError::Start { program: step.program.clone(), cause })?;
        if !status.success() {
            return Ok(status);
        }
    }
    Ok(ExitStatus::default())
}

/// Passes on a child's exit status, or dies by the signal that killed it.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        signals::die_by(signal);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
