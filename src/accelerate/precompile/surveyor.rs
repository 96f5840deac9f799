//! Gets a source's survey at the least cost: its own from the cache, that of a source with the same opening, or a new one.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::PathBuf;

use super::cache::name_of;
use super::listing::depfile_name;
use super::opening::Opening;
use super::pass::Pass;
use super::survey::{Origin, Survey};
use crate::accelerate::runner::Runner;

/// With less than this part of a source's headers, a better entry could save more than a survey costs.
const ENOUGH: f64 = 2.0 / 3.0;

pub struct Surveyor<'a> {
    pub runner: &'a Runner<'a>,
    pub pass: &'a Pass,
    /// Where this source's is kept.
    pub own: PathBuf,
    /// Stands for all that a survey depends on, but for the source.
    pub setting: &'a str,
}

impl Surveyor<'_> {
    /// Only a new source `may_borrow`, since that could hide for good that a better entry is wanted.
    /// `None` if the preprocessor fails, or warns so that no cut can be trusted.
    pub fn survey(&self, may_borrow: bool) -> Option<Survey> {
        let source = fs::read(&self.pass.source).ok()?;
        if let Some(survey) = Survey::recall(self.pass, &source, &self.own) {
            return Some(survey);
        }
        let Some((borrowed, whole)) = Survey::borrow(self.pass, &source, &self.lent(&source)) else {
            return self.make_and_lend();
        };
        // The lender shows what sources with this opening may go on to include, and stays so that it can.
        let is_enough = borrowed.cuts.last().is_some_and(|cut| cut.size as f64 >= ENOUGH * whole as f64);
        if may_borrow && is_enough { Some(borrowed) } else { self.make() }
    }

    pub fn make(&self) -> Option<Survey> {
        Survey::make(self.runner, self.pass, &self.own)
    }

    /// After a compile with the `borrowed` survey, whose depfile has these `headers` besides its entry's.
    /// If the survey lacks many, the next sources should look as far as this one goes.
    pub fn review(&self, borrowed: &Survey, headers: &[OsString]) {
        let known = borrowed.cuts.last().into_iter().flat_map(|cut| borrowed.files_before(cut));
        let known = HashSet::<_>::from_iter(known.map(|file| OsStr::new(depfile_name(&file.name))));
        let others = bytes_in(headers.iter().map(OsString::as_os_str).filter(|name| !known.contains(name)));
        let known = bytes_in(known.into_iter());
        if known < ENOUGH * (known + others) {
            self.make_and_lend();
        }
    }

    fn make_and_lend(&self) -> Option<Survey> {
        let survey = self.make()?;
        if let Ok(lent) = fs::read(&self.pass.source).map(|source| self.lent(&source)) {
            let _ = if survey.origin == Origin::Kept { survey.keep(&lent) } else { fs::remove_file(lent) };
        }
        Some(survey)
    }

    /// Where a survey is kept for the sources in this directory whose openings have this first line.
    fn lent(&self, source: &[u8]) -> PathBuf {
        let (dir, _) = self.pass.source.rsplit_once('/').unzip();
        let name = name_of(&(self.setting, dir, Opening::of(source).first_line().escape_ascii().to_string()));
        self.own.with_file_name(name).with_extension("lent")
    }
}

fn bytes_in<'a>(files: impl Iterator<Item = &'a OsStr>) -> f64 {
    files.filter_map(|file| fs::metadata(file).ok()).map(|found| found.len() as f64).sum()
}
