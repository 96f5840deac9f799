//! Runs the jobs of clang's driver in its place: side by side, and with precompiled headers.
//!
//! Nothing is printed until the end, so that anything unforeseen can still be left to the driver.

mod build;
mod early;
mod entry;
mod headers;
mod lookups;
mod schedule;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs};

use super::ExecuteError;
use super::compile::Compile;
use super::plan::is_logging;
use crate::model::invocation::{Invocation, Step};
use crate::model::profile::Profile;
use crate::plan::jobs::{self, Listing};
use crate::plan::precompile::Pass;
use crate::sys::child::Capture;
use crate::sys::parallel::Slots;
use crate::sys::trace::Trace;

const JOBS_VARIABLE: &str = "GPUSHIM_JOBS";
const PRECOMPILE_VARIABLE: &str = "GPUSHIM_PRECOMPILE";

pub struct Settings {
    slots: Slots,
    /// The real path of the precompiled headers, if they are wanted and can be kept.
    pub cache: Option<PathBuf>,
}

impl Settings {
    pub fn read(invocation: &Invocation) -> Result<Self, ExecuteError> {
        let var = |name| env::var_os(name).filter(|value| !value.is_empty());
        let parse = |value: std::ffi::OsString| {
            let value = value.to_string_lossy();
            value.trim().parse().map_err(|_| ExecuteError::Jobs(value.into()))
        };
        let slots = Slots::new(var(JOBS_VARIABLE).map(parse).transpose()?);
        let is_wanted = invocation.steps.iter().any(|step| step.is_separable)
            && var(PRECOMPILE_VARIABLE)
                .is_none_or(|value| !matches!(value.to_str(), Some("0" | "off" | "no" | "false")));
        Ok(Self { slots, cache: is_wanted.then(entry::cache_dir).flatten() })
    }
}

/// What one job did.
#[derive(Default)]
struct Outcome {
    status: ExitStatus,
    trace: Trace,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Outcome {
    /// Whether it was told to stop, as opposed to crashing.
    fn was_stopped(&self) -> bool {
        matches!(self.status.signal(), Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT))
    }
}

struct Runner<'a> {
    profile: &'a Profile,
    compile: &'a Compile<'a>,
    cache: Option<&'a Path>,
    scratch: &'a Path,
}

impl Runner<'_> {
    /// `None` if it could not be run.
    fn plainly(&self, job: &Step) -> Option<Outcome> {
        self.capture(self.compile.command(job))
    }

    fn capture(&self, mut command: Command) -> Option<Outcome> {
        let (stdout, stdout_end) = Capture::in_place_of(io::stdout()).ok()?;
        let (stderr, stderr_end) = Capture::in_place_of(io::stderr()).ok()?;
        command.stdout(stdout_end).stderr(stderr_end);
        let (status, trace) = self.compile.run(command).ok()?;
        Some(Outcome { status, trace, stdout: stdout.finish(), stderr: stderr.finish() })
    }

    fn list(&self, step: &Step, evidence: &mut Trace) -> Option<Listing> {
        if !step.is_separable {
            return Some(Listing { warnings: Vec::new(), jobs: vec![step.clone()] });
        }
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
        let listing = Listing::parse(&stderr)?;
        let outputs = listing.jobs.iter().filter_map(|job| jobs::value_of(job, "-o")?.parent());
        outputs.filter(|dir| dir.starts_with(&temporary)).try_for_each(fs::create_dir_all).ok()?;
        Some(listing)
    }
}

/// `None` if the steps are to be run as they are. Nothing has been printed then.
pub fn run(
    profile: &Profile,
    invocation: &Invocation,
    compile: &Compile,
    settings: &Settings,
) -> Option<(ExitStatus, Trace)> {
    let steps = &invocation.steps;
    let has_several_jobs = steps.iter().any(|step| step.is_separable)
        || (1..steps.len()).any(|index| {
            jobs::prerequisites(steps, index).is_empty()
                || jobs::can_start_beside(&steps[index], &steps[index - 1])
        });
    if compile.is_nested() || !(settings.cache.is_some() || has_several_jobs && settings.slots.limit() > 1) {
        return None;
    }
    let scratch = compile.scratch_dir().ok()?;
    let runner = Runner { profile, compile, cache: settings.cache.as_deref(), scratch: scratch.path() };
    let mut evidence = Trace::default();
    let (mut all, mut preambles) = (Vec::new(), Vec::new());
    for step in steps {
        let Listing { mut warnings, jobs } = runner.list(step, &mut evidence)?;
        // Only a front end's failure is reported as it is. The driver adds a line to any other's.
        preambles.extend(
            jobs.iter().map(|job| (std::mem::take(&mut warnings), !step.is_separable || jobs::is_pass(job))),
        );
        all.extend(jobs);
    }

    let mut total = Outcome { trace: evidence, ..Outcome::default() };
    let outcomes = schedule::run(&runner, &all, &settings.slots);
    if let Some(stopped) = outcomes.iter().flatten().find(|outcome| outcome.was_stopped()) {
        return Some((stopped.status, Trace::default()));
    }
    for ((job, (warnings, speaks_for_itself)), outcome) in all.iter().zip(preambles).zip(outcomes) {
        let Outcome { status, trace, stdout, stderr } = outcome?;
        total.status = status;
        total.trace.merge(trace);
        total.stdout.extend(stdout);
        total.stderr.extend(warnings.into_iter().chain(stderr));
        if !status.success() {
            if status.code() != Some(1) || !speaks_for_itself {
                return None;
            }
            let stale = jobs::value_of(job, "-o").filter(|output| jobs::is_pass(job) && output.is_file());
            let _ = stale.map(fs::remove_file);
            break;
        }
    }
    let _ = io::stdout().write_all(&total.stdout).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(&total.stderr);
    Some((total.status, total.trace))
}

fn log(action: &str, pass: &Pass, depth: usize) {
    if is_logging() {
        let names: String =
            pass.includes[..depth].iter().map(|include| format!(" <{}>", include.name)).collect();
        say!("gpushim: {action} precompiled headers: clang's own{names}");
    }
}
