//! Confines, executes and traces a compile, then checks its outputs.

/// `eprintln!` would end a good compile when stderr is on a full disk.
macro_rules! say {
    ($($message:tt)+) => {
        drop(std::io::Write::write_all(&mut std::io::stderr(), (format!($($message)+) + "\n").as_bytes()))
    };
}

pub mod check;
mod compile;
mod dependencies;
mod disk;
mod error;
mod gpu_part;
mod guard;
mod libraries;
mod link_watch;
mod plan;
mod profile_files;
mod record;
mod speed;
mod strict;
pub mod untraced;
mod vanished;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use tempfile::TempDir;

use self::compile::Compile;
pub use self::disk::Disk;
pub use self::error::ExecuteError;
pub use self::plan::{carry_out, shell_script};
use crate::model::invocation::{Invocation, Step};
use crate::model::ir_job::UNUSABLE_LIBLLVM;
use crate::model::profile::Profile;
use crate::sys::trace::Trace;
use crate::sys::{child, dir};

/// Runs the steps in order, and returns the status of the last that ran.
pub fn execute(profile: &Profile, invocation: &Invocation) -> Result<ExitStatus, ExecuteError> {
    let settings = speed::Settings::read(invocation)?;
    let compile = Compile::begin(profile, invocation, settings.cache.as_deref())?;
    if let Some((status, evidence)) = speed::run(profile, invocation, &compile, &settings) {
        return compile.finish(status, evidence);
    }
    let mut evidence = Trace::default();
    let mut status = run_steps(&compile, &invocation.steps, &mut evidence)?;
    if !invocation.fallback.is_empty() && status.code() == Some(UNUSABLE_LIBLLVM.into()) {
        // What the attempt opened has no part in the output.
        evidence = Trace::default();
        status = run_steps(&compile, &invocation.fallback, &mut evidence)?;
    }
    compile.finish(status, evidence)
}

fn run_steps(compile: &Compile, steps: &[Step], evidence: &mut Trace) -> Result<ExitStatus, ExecuteError> {
    for step in steps {
        let (status, trace) = compile.run(compile.command(step))?;
        evidence.merge(trace);
        if !status.success() {
            return Ok(status);
        }
    }
    Ok(ExitStatus::default())
}

/// Passes on a child's exit status, or dies by the signal that killed it.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        child::die_by(signal);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// A private directory in the place where the compiler would put its temporary files.
fn scratch_dir(invocation: &Invocation) -> io::Result<TempDir> {
    let named = invocation.env.get(std::ffi::OsStr::new("TMPDIR")).filter(|dir| !dir.is_empty());
    dir::scratch_in(named.map_or(Path::new("/tmp"), Path::new))
}
