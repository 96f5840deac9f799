//! Does the work of clang's driver: lists the jobs, has them run, and prints what they said.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs};

use super::runner::{Outcome, Precompile, Runner};
use super::{jobs, precompile, schedule};
use crate::clang::jobs::JobListing;
use crate::execute::{Compile, Shortcut};
use crate::model::invocation::{Invocation, Runs};
use crate::model::profile::Profile;
use crate::model::record::PRECOMPILE_ALWAYS;
use crate::sys::parallel::Slots;
use crate::sys::trace::Trace;

const JOBS_VARIABLE: &str = "GPUSHIM_JOBS";

#[derive(Debug, thiserror::Error)]
#[error("{JOBS_VARIABLE} is `{0}`\nhint: set it to a whole number from 1 up, or unset it")]
pub struct InvalidJobs(String);

pub struct Accelerator<'a> {
    profile: &'a Profile,
    invocation: &'a Invocation,
    /// For each step, whether it calls clang's driver, whose jobs may be run in its place.
    is_separable: Vec<bool>,
    slots: Slots,
    precompile: Precompile,
    /// The real path of the precompiled headers, if they are wanted and can be kept.
    cache: Option<PathBuf>,
}

impl<'a> Accelerator<'a> {
    pub fn new(profile: &'a Profile, invocation: &'a Invocation) -> Result<Self, InvalidJobs> {
        let var = |name| env::var_os(name).filter(|value| !value.is_empty());
        let parse = |value: std::ffi::OsString| {
            let value = value.to_string_lossy();
            value.trim().parse().map_err(|_| InvalidJobs(value.into()))
        };
        let slots = Slots::new(var(JOBS_VARIABLE).map(parse).transpose()?);
        let is_separable: Vec<_> =
            invocation.steps.iter().map(|step| jobs::is_separable(step, Path::is_file)).collect();
        let (variable, always) = PRECOMPILE_ALWAYS;
        let wanted = match var(variable).as_ref().and_then(|value| value.to_str()) {
            _ if !is_separable.contains(&true) => Precompile::Never,
            Some("0" | "off" | "no" | "false") => Precompile::Never,
            Some(value) if value == always => Precompile::Always,
            _ => Precompile::Sometimes,
        };
        let cache = (wanted != Precompile::Never).then(precompile::cache_dir).flatten();
        let precompile =
            if wanted == Precompile::Sometimes && cache.is_none() { Precompile::Never } else { wanted };
        Ok(Self { profile, invocation, is_separable, slots, precompile, cache })
    }

    fn can_save_time(&self) -> bool {
        let steps = &self.invocation.steps;
        let can_overlap = |index: usize| {
            jobs::prerequisites(steps, index).is_empty()
                || jobs::can_start_beside(&steps[index], &steps[index - 1])
        };
        let has_several_jobs = self.is_separable.contains(&true) || (1..steps.len()).any(can_overlap);
        let has_silent_steps = steps.iter().any(|step| step.runs == Runs::Silently);
        !has_silent_steps
            && (self.precompile != Precompile::Never || has_several_jobs && self.slots.limit() > 1)
    }
}

impl Shortcut for Accelerator<'_> {
    fn cache(&self) -> Option<&Path> {
        self.cache.as_deref()
    }

    fn run(&self, compile: &Compile) -> Option<(ExitStatus, Trace)> {
        if compile.is_nested() || !self.can_save_time() {
            return None;
        }
        let scratch = compile.scratch_dir().ok()?;
        let runner = Runner {
            profile: self.profile,
            compile,
            precompile: self.precompile,
            cache: self.cache(),
            scratch: scratch.path(),
            examined: Default::default(),
        };
        let mut evidence = Trace::default();
        let (mut all, mut preambles) = (Vec::new(), Vec::new());
        for (step, &is_separable) in self.invocation.steps.iter().zip(&self.is_separable) {
            let JobListing { mut warnings, jobs, .. } = match is_separable {
                true => runner.list(step, &mut evidence)?,
                false => JobListing { jobs: vec![step.clone()], ..JobListing::default() },
            };
            // Only a cc1 job's failure is reported as it is. The driver adds a line to any other's.
            preambles.extend(
                jobs.iter().map(|job| (std::mem::take(&mut warnings), !is_separable || jobs::is_cc1(job))),
            );
            all.extend(jobs);
        }
        let mut total = Outcome { trace: evidence, ..Outcome::default() };
        let outcomes = schedule::run(&runner, &all, &self.slots);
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
                let goes_on = self.invocation.steps.iter().any(|step| step.runs == Runs::UnlessFirstFailed);
                // For OpenMP, the driver goes on with the jobs that do not need the failed one.
                let goes_on = goes_on || job.args.iter().any(|arg| arg == "-fopenmp");
                if status.code() != Some(1) || !speaks_for_itself || goes_on {
                    return None;
                }
                let stale = jobs::value_of(job, "-o").filter(|output| jobs::is_cc1(job) && output.is_file());
                let _ = stale.map(fs::remove_file);
                break;
            }
        }
        // The driver then meets the same failure, and reports it.
        io::stdout().write_all(&total.stdout).and_then(|()| io::stdout().flush()).ok()?;
        let _ = io::stderr().write_all(&total.stderr);
        Some((total.status, total.trace))
    }
}
