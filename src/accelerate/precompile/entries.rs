//! What the cache holds for one pass: its entries, surveys and tallies, and what each is named after.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::build::Build;
use super::cache::{self, Entry, EntryDir, Failure, name_of};
use super::demand::Tally;
use super::lead::Cut;
use super::pass::Pass;
use super::survey::Survey;
use super::surveyor::Surveyor;
use crate::accelerate::runner::Runner;
use crate::sys::identity::Identity;
use crate::sys::sweep;

/// A second compile can double a source's time. So one that needed it is tried again only after this many builds.
const SPARED: usize = 9;

/// How a source was last compiled.
#[derive(Clone, Copy, PartialEq)]
pub enum Past {
    New,
    /// At this time, and with no survey of its own. So not all the entries that it wanted were counted.
    Uncounted(i64),
    Counted,
}

pub struct Entries<'a> {
    pub runner: &'a Runner<'a>,
    pub pass: &'a Pass,
    cache: &'a Path,
    /// Stands for the toolchain and the flags.
    flags: String,
    /// Stands for those, and for where headers are sought and how they are named.
    setting: String,
    /// Stands for that and the source.
    pub call: String,
}

impl<'a> Entries<'a> {
    pub fn new(runner: &'a Runner<'a>, pass: &'a Pass) -> Self {
        let (profile, is_confined) = (runner.profile, runner.compile.is_confined());
        let flags =
            name_of(&(8, &profile.lock.id, &profile.dir, is_confined, &pass.job.program, &pass.shared));
        let setting =
            name_of(&(&flags, &pass.cwd, &pass.search, &pass.prefix_maps, pass.lists_system_headers));
        let call = name_of(&(&setting, &pass.source));
        Self { runner, pass, cache: runner.cache.unwrap_or(runner.scratch), flags, setting, call }
    }

    pub fn surveyor(&self) -> Surveyor<'_> {
        Surveyor {
            runner: self.runner,
            pass: self.pass,
            own: self.path(&self.call, "survey"),
            setting: &self.setting,
        }
    }

    /// Search directories are left out of the name where they can be, so that a project's targets share an entry.
    pub fn dir(&self, survey: &Survey, cut: &Cut) -> EntryDir {
        let (pass, files) = (self.pass, survey.files_before(cut));
        let cwd = files.clone().any(|file| !file.name.starts_with('/')).then_some(&pass.cwd);
        let applies = |(old, _): &&(String, String)| files.clone().any(|file| file.name.starts_with(old));
        let maps = Vec::from_iter(pass.prefix_maps.iter().filter(applies));
        // Where the bytes show the entry, it must be the one that this source would have built.
        let origin = pass.shows_precompiling.then_some((&cut.directives, &cut.quote_dirs, &pass.search));
        let is_probing = files.clone().any(|file| !file.is_system && survey.probing.contains_key(&file.name));
        let probed = (is_probing.then_some(&pass.search), survey.probed_before(pass, cut));
        let stamps = survey.stamps_before(cut);
        EntryDir(self.cache.join(name_of(&(&self.flags, &cut.digest, stamps, cwd, maps, origin, probed))))
    }

    pub fn open(&self, dir: &EntryDir, cut: &Cut) -> Option<Result<Entry, Failure>> {
        if self.unrepeatable(dir, cut).exists() { Some(Err(Failure::NotRepeatable)) } else { dir.open() }
    }

    /// A mark that is this source's alone, since others reach the same headers by other directives.
    fn unrepeatable(&self, dir: &EntryDir, cut: &Cut) -> PathBuf {
        self.path(&name_of(&(&dir.0, &cut.directives, &cut.quote_dirs, &self.pass.search)), "once")
    }

    pub fn build(&self, dir: &EntryDir, survey: &Survey, cut: &Cut) -> Result<Entry, Failure> {
        let is_current = || survey.is_current(self.pass).then_some(()).ok_or(Failure::Transient);
        is_current()?;
        dir.fill(|| {
            let built = Build { runner: self.runner, pass: self.pass, survey, cut }.run(&dir.0);
            is_current().and(built)
        })
        .inspect_err(|failure| {
            if *failure == Failure::NotRepeatable {
                let _ = File::create(self.unrepeatable(dir, cut));
            }
        })
    }

    /// Builds the cut at `index`, or the fallback that must stand in for it. Gives that one's index.
    pub fn build_on_demand(&self, survey: &Survey, index: usize) -> Result<(usize, Entry), Failure> {
        let cut = &survey.cuts[index];
        let built = self.build(&self.dir(survey, cut), survey, cut);
        if matches!(built, Ok(_) | Err(Failure::Unsuitable)) {
            let _ = self.builds(cut).add("");
        }
        match built {
            Err(Failure::NotRepeatable) if survey.has_fallback(index) => {
                self.build_on_demand(survey, index + 1)
            }
            Err(failure) => Err(failure),
            Ok(entry) => {
                // Those who wanted fewer headers may have wanted these too.
                survey.cuts[..=index].iter().for_each(|cut| wants_of(&self.dir(survey, cut)).clear());
                Ok((index, entry))
            }
        }
    }

    /// The times that any version of its headers was precompiled.
    pub fn builds(&self, cut: &Cut) -> Tally {
        Tally(self.path(&name_of(&(&self.flags, &self.pass.cwd, &cut.directives)), "built"))
    }

    /// The times that this call had to be compiled again.
    pub fn setbacks(&self) -> Tally {
        Tally(self.path(&self.call, "plain"))
    }

    /// Whether it is to be compiled plainly, since it would most likely have to be compiled again.
    pub fn is_set_back(&self) -> bool {
        let (setbacks, spared) = (self.setbacks(), Tally(self.path(&self.call, "spared")));
        let Ok(last) = Identity::of(&setbacks.0) else { return false };
        let is_unchanged =
            Identity::of(self.pass.source.as_ref()).is_ok_and(|source| source.modified < last.modified);
        let holds = !sweep::is_idle(&setbacks.0)
            || is_unchanged && spared.add("").is_ok_and(|times| times.len() <= SPARED);
        if !holds {
            setbacks.clear();
            spared.clear();
        }
        holds
    }

    pub fn past(&self) -> Past {
        match Identity::of(&self.path(&self.call, "past")) {
            Err(_) => Past::New,
            Ok(mark) if mark.size == 0 => Past::Uncounted(mark.modified),
            Ok(_) => Past::Counted,
        }
    }

    /// For the next compile's `past`.
    pub fn note(&self, is_counted: bool) {
        let _ = fs::write(self.path(&self.call, "past"), if is_counted { "counted" } else { "" });
    }

    /// The latest passes with any flags, and those with these.
    pub fn seen(&self) -> [Tally; 2] {
        [&name_of(&()), &self.flags].map(|name| Tally(self.path(name, "seen")))
    }

    /// Surveys take room too, also where no entry is ever built.
    pub fn trim_now_and_then(&self) {
        if self.call.starts_with("00") && self.past() == Past::New {
            cache::trim(self.cache);
        }
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.cache.join(name).with_extension(extension)
    }
}

/// The sources in a row that had to be compiled again without it.
pub fn setbacks_of(entry: &Entry) -> Tally {
    Tally(entry.dir.with_extension("plain"))
}

/// The compiles that would have used it.
pub fn wants_of(dir: &EntryDir) -> Tally {
    Tally(dir.0.with_extension("wanted"))
}
