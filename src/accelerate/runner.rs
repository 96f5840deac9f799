//! Runs one job with its output held back, so that anything unforeseen can still be left to the driver.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use super::jobs;
use crate::clang::jobs::JobListing;
use crate::execute::Compile;
use crate::model::invocation::Step;
use crate::model::profile::Profile;
use crate::sys::child::Capture;
use crate::sys::trace::Trace;

/// What one job did.
#[derive(Default)]
pub struct Outcome {
    pub status: ExitStatus,
    pub trace: Trace,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Outcome {
    /// Whether it was told to stop, as opposed to crashing.
    pub fn was_stopped(&self) -> bool {
        matches!(self.status.signal(), Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Precompile {
    Never,
    /// Where it pays off, and changes no byte.
    Sometimes,
    /// Also where that changes the bytes, and from the first compile on.
    Always,
}

pub struct Runner<'a> {
    pub profile: &'a Profile,
    pub compile: &'a Compile<'a>,
    pub precompile: Precompile,
    pub cache: Option<&'a Path>,
    pub scratch: &'a Path,
    /// For `trace_of`, since the passes have most of their headers in common.
    pub examined: Mutex<HashMap<OsString, Trace>>,
}

impl Runner<'_> {
    /// `None` if it could not be run.
    pub fn plainly(&self, job: &Step) -> Option<Outcome> {
        self.capture(self.compile.command(job))
    }

    /// For a job of our own, which is no part of the record, and whose standard output may be too large to hold.
    pub fn aside(&self, job: &Step, stdout: &Path) -> Option<Outcome> {
        let (stderr, stderr_end) = Capture::in_place_of(fs::File::open("/dev/null").ok()?).ok()?;
        let mut command = self.compile.command(job);
        command.stdout(fs::File::create(stdout).ok()?).stderr(stderr_end);
        let status = self.compile.run_aside(command)?;
        Some(Outcome { status, stderr: stderr.finish(), ..Outcome::default() })
    }

    /// As if a job had read these files.
    pub fn trace_of(&self, files: impl Iterator<Item = PathBuf>) -> Trace {
        let mut examined = self.examined.lock().unwrap_or_else(PoisonError::into_inner);
        let mut all = Trace::default();
        for file in files.filter(|_| self.compile.is_watching()) {
            let one = examined.entry(file.into()).or_insert_with_key(|file| {
                let mut trace = Trace::default();
                trace.add_known(file.as_ref());
                trace
            });
            all.merge(one.clone());
        }
        all
    }

    fn capture(&self, mut command: Command) -> Option<Outcome> {
        let (stdout, stdout_end) = Capture::in_place_of(io::stdout()).ok()?;
        let (stderr, stderr_end) = Capture::in_place_of(io::stderr()).ok()?;
        command.stdout(stdout_end).stderr(stderr_end);
        let (status, trace) = self.compile.run(command).ok()?;
        Some(Outcome { status, trace, stdout: stdout.finish(), stderr: stderr.finish() })
    }

    /// Asks the driver for the jobs of `step`.
    pub fn list(&self, step: &Step, evidence: &mut Trace) -> Option<JobListing> {
        // The driver's names for temporary files are then ours alone, although it removes the files.
        let temporary = tempfile::tempdir_in(self.scratch).ok()?.keep();
        let mut command = self.compile.command(step);
        command.arg("-###").env("TMPDIR", &temporary);
        let Outcome { status, trace, stdout, stderr } = self.capture(command)?;
        // Where tracing is refused, the evidence comes from the driver.
        if !status.success() || !stdout.is_empty() || !trace.gaps.is_empty() {
            return None;
        }
        evidence.merge(trace);
        let listing = jobs::listed_in(&stderr)?;
        let outputs = listing.jobs.iter().filter_map(|job| jobs::value_of(job, "-o")?.parent());
        outputs.filter(|dir| dir.starts_with(&temporary)).try_for_each(fs::create_dir_all).ok()?;
        Some(listing)
    }
}
