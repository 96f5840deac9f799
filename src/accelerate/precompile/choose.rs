//! Runs a pass with precompiled headers where that is sound and pays off, and otherwise as it is.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

use super::build::{Build, log};
use super::cache::{Demand, Entry, EntryDir};
use super::pass::Pass;
use super::{ir, lookups};
use crate::accelerate::jobs::{self, DEPFILE, HEADER_LIST};
use crate::accelerate::runner::{Outcome, Runner};
use crate::clang::jobs::write_headers;
use crate::execute::Disk;
use crate::model::invocation::Step;
use crate::plan::Caller;

use crate::sys::trace::Trace;

pub fn run(runner: &Runner, job: &Step) -> Option<Outcome> {
    let disk = Disk::default();
    let prepared = runner.cache.filter(|_| jobs::is_cc1(job)).and_then(|cache| {
        let caller = disk.caller().ok()?;
        let pass = Pass::of(job, runner.profile, &caller)?;
        let entry = Chooser::new(runner, cache, &pass).choose()?;
        Some((cache, caller, pass, entry))
    });
    let Some((cache, caller, pass, entry)) = prepared else { return runner.plainly(job) };

    let attempt = with_entry(runner, job, &pass, &entry, &caller);
    let has_failed = attempt.as_ref().is_some_and(|outcome| !outcome.status.success());
    // Errors, and the way to a header, may be told differently.
    let is_in_doubt = |outcome: &Outcome| {
        let signs = [cache.as_os_str().as_bytes(), b"<built-in>", b"<command line>", ir::ALARM];
        signs.iter().any(|sign| memmem::find(&outcome.stderr, sign).is_some())
    };
    match attempt {
        Some(outcome) if outcome.was_stopped() => return Some(outcome),
        Some(mut outcome) if !has_failed && !is_in_doubt(&outcome) => {
            log("using", &pass, entry.depth());
            outcome.trace.forget_below(cache);
            return Some(outcome);
        }
        _ => log("compiling again without", &pass, entry.depth()),
    }
    let outcome = runner.plainly(job)?;
    if has_failed && outcome.status.success() {
        entry.discard();
    }
    Some(outcome)
}

fn with_entry(runner: &Runner, job: &Step, pass: &Pass, entry: &Entry, caller: &Caller) -> Option<Outcome> {
    let mut inputs = Trace::default();
    if runner.compile.is_watching() {
        entry.inputs().for_each(|file| inputs.add_known(file));
    }
    runner.compile.admits(&inputs).then_some(())?;
    let draft = tempfile::Builder::new().make_in(runner.scratch, |_| Ok(())).ok()?.into_temp_path();
    let mut changed = jobs::with_value(job, DEPFILE, &draft);
    changed.args.extend(["-include-pch".into(), entry.file().into()]);
    changed.args.extend(ir::watching(&entry.watched));
    let mut outcome = runner.plainly(&changed)?;
    outcome.trace.merge(inputs);
    if let Some(path) = jobs::value_of(job, DEPFILE).filter(|_| outcome.status.success()) {
        let text = pass.plain_depfile(&fs::read(&draft).ok()?, job, &entry.brought, caller)?;
        fs::write(path, text).ok()?;
    }
    // Clang lists no header that is precompiled. All are system headers.
    if let Some(list) =
        jobs::value_of(job, HEADER_LIST).filter(|_| job.args.iter().any(|arg| arg == "-sys-header-deps"))
    {
        let mut list = File::options().append(true).open(list).ok()?;
        list.write_all(&write_headers(entry.inputs())).ok()?;
    }
    Some(outcome)
}

/// An entry's depth is the number of leading includes that it holds, beyond clang's forced header.
struct Chooser<'a> {
    runner: &'a Runner<'a>,
    pass: &'a Pass,
    /// By depth.
    dirs: Vec<EntryDir>,
}

impl<'a> Chooser<'a> {
    fn new(runner: &'a Runner<'a>, cache: &Path, pass: &'a Pass) -> Self {
        let keys = pass.keys(runner.profile, runner.compile.is_confined());
        Self { runner, pass, dirs: keys.iter().map(|key| EntryDir(cache.join(key))).collect() }
    }

    /// Takes the deepest entry that fits, and builds on it where that will pay off.
    fn choose(mut self) -> Option<Entry> {
        let mut best = None;
        for depth in (0..self.dirs.len()).rev() {
            match self.dirs[depth].open() {
                Some(entry) if self.fits(&entry, depth) => {
                    best = Some(entry);
                    break;
                }
                Some(_) => self.dirs.truncate(depth),
                None => {}
            }
        }
        let unbuilt = best.as_ref().map_or(0, |entry| entry.depth() + 1)..self.dirs.len();
        for depth in self.worth_building(unbuilt) {
            if best.as_ref().map_or(depth > 0, |base| !self.is_worth_extending(base, depth)) {
                continue;
            }
            let dir = &self.dirs[depth];
            let build =
                Build { runner: self.runner, pass: self.pass, dir: &dir.0, base: best.as_ref(), depth };
            match dir.fill(|| build.run()) {
                Some(entry) if self.fits(&entry, depth) => best = Some(entry),
                _ => break,
            }
        }
        best.inspect(Entry::touch)
    }

    /// Notes this compile's demand at each depth, and gives those at which to build.
    fn worth_building(&self, unbuilt: Range<usize>) -> Vec<usize> {
        let note = |depth: usize| Some((depth, self.dirs[depth].note_demand(&self.pass.source).ok()?));
        let demands: Vec<_> = unbuilt.filter_map(note).collect();
        let deepest_steady = demands.iter().rfind(|(_, demand)| *demand == Demand::Steady);
        // Most sources have the forced header and the first GPU header in common, and these save the most.
        let first_gpu_header =
            self.pass.includes.iter().position(|include| !include.is_standard).map(|at| at + 1);
        let pays_off = |wanted @ (depth, demand): &&(usize, Demand)| {
            Some(*wanted) == deepest_steady
                || *demand >= Demand::Repeated && (*depth == 0 || Some(*depth) == first_gpu_header)
        };
        demands.iter().filter(pays_off).map(|(depth, _)| *depth).collect()
    }

    fn is_worth_extending(&self, base: &Entry, depth: usize) -> bool {
        let added = &self.pass.includes[base.depth()..depth];
        added.iter().any(|include| base.inputs().all(|input| input != include.file)) && self.fits(base, depth)
    }

    /// Whether the source's own directories and macros, up to `depth`, leave the entry's headers as they are.
    fn fits(&self, entry: &Entry, depth: usize) -> bool {
        let mut own_dirs = self.pass.dirs.iter().filter(|dir| !dir.is_toolchains);
        let mut macros: Vec<_> =
            self.pass.includes[..depth].iter().flat_map(|include| &include.macros).collect();
        macros.dedup();
        let is_on_command_line =
            |name: &&String| self.pass.shared.iter().any(|arg| lookups::names(arg.as_bytes(), name));
        // The precompiled files also hold the predefined macros, and the names made by pasting.
        let mut files = entry.inputs().chain(entry.chain.iter().map(AsRef::as_ref));
        !own_dirs.any(|dir| lookups::holds_any(&dir.path, &entry.sought))
            && (macros.is_empty()
                || !macros.iter().any(is_on_command_line)
                    && files.all(|file| lookups::file_names_any(file, &macros).is_ok_and(|found| !found)))
    }
}
