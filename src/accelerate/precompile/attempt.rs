//! Runs a pass with an entry, and keeps the result only if a plain compile would have given the same.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use memchr::memmem;

use super::cache::Entry;
use super::deferred;
use super::lead::Cut;
use super::listing::{self, depfile_name};
use super::names::Names;
use super::pass::{self, Pass};
use super::survey::Survey;
use super::surveyor::Surveyor;
use super::text;
use crate::accelerate::jobs::{self, DEPFILE, HEADER_LIST};
use crate::accelerate::runner::{Outcome, Runner};
use crate::clang::depfile::{self, Rule};
use crate::clang::jobs::write_headers;
use crate::clang::versions;

/// Clang's names for what comes before the source.
const BUILT_IN: [&str; 3] = ["<built-in>", "<command line>", "__gpushim_"];

/// Whether clang gives these warnings depends on what it has seen before, which a precompiled header forgets.
/// The last may suggest a macro that is poisoned there.
const FROM_HISTORY: [&str; 3] = ["could not pop", "is a keyword in", "insert '"];

const CHUNK: u64 = 1 << 20;

pub struct Attempt<'a> {
    pub runner: &'a Runner<'a>,
    pub pass: &'a Pass,
    pub surveyor: Surveyor<'a>,
    pub survey: &'a Survey,
    pub cut: &'a Cut,
    pub entry: &'a Entry,
    pub names: Names<'a>,
}

impl Attempt<'_> {
    /// Also gives the headers that it read itself. `None` if the pass must be compiled plainly.
    pub fn run(&self) -> Option<(Outcome, Vec<OsString>)> {
        let Self { runner, pass, entry, .. } = self;
        let lead = self.listed_lead()?;
        let read = BTreeSet::from_iter(entry.inputs.iter().chain(lead));
        let inputs = runner.trace_of(read.into_iter().map(|name| pass.cwd.join(name)));
        runner.compile.admits(&inputs).then_some(())?;

        let draft = tempfile::Builder::new().make_in(runner.scratch, |_| Ok(())).ok()?.into_temp_path();
        let mut job = pass.job.clone();
        job.args.extend(entry.flags.iter().map(Into::into));
        job.args.extend([DEPFILE.into(), draft.as_os_str().into()]);
        if !pass.has_flag("-MT") {
            job.args.extend(["-MT", "x", "-sys-header-deps"].map(Into::into));
        }
        let mut outcome = runner.plainly(&job)?;
        if outcome.was_stopped() {
            return Some((outcome, Vec::new()));
        }
        // Errors are left to a plain compile, for clang's exact words.
        (outcome.status.success() && self.is_worded_the_same(&outcome.stderr)).then_some(())?;
        // A fresh survey would have refused the entry, and the bytes must not depend on whether it was kept.
        (!pass.shows_precompiling || self.survey.is_about_code(&outcome.stderr, pass)).then_some(())?;

        let mut rule = listing::rule_in(&draft)?;
        let mut own = self.own_files(&rule, lead)?;
        (own.iter().all(|file| self.means_the_same(file.as_ref())) && !self.output_shows_the_entry()?)
            .then_some(())?;
        self.write_dependencies(&mut rule, lead, &own)?;
        outcome.trace.forget_below(&entry.dir);
        outcome.trace.merge(inputs);
        Some((outcome, own.split_off(1)))
    }

    /// A warning may show the way to a header, its name or its text.
    fn is_worded_the_same(&self, stderr: &[u8]) -> bool {
        let headers = self
            .names
            .renamed
            .iter()
            .map(|(name, _)| *name)
            .chain(self.entry.trapped.iter().map(|name| &**name));
        let mut names = headers.filter_map(|name| Path::new(name).file_name()?.to_str());
        let mut ours =
            BUILT_IN.iter().chain(&FROM_HISTORY).map(OsStr::new).chain([self.entry.dir.as_os_str()]);
        stderr.is_empty()
            || self.is_about_later_lines(&String::from_utf8_lossy(stderr))
                && !ours.any(|sign| text::contains(stderr, sign.as_encoded_bytes()))
                && !names.any(|name| text::around(stderr, name).next().is_some())
    }

    /// The survey found no warning before the cut, so one there comes from reading those lines a second time.
    fn is_about_later_lines(&self, messages: &str) -> bool {
        let open = self.cut.open.iter().map(|index| &self.survey.files[*index].name);
        let line_with_column = |after: &str| {
            let mut numbers = after.split(':').map_while(|number| number.parse::<usize>().ok());
            numbers.next().filter(|_| numbers.next().is_some() || self.pass.has_flag("-fno-show-column"))
        };
        let is_after = |(name, next_line): (&String, &usize)| {
            messages
                .split(&format!("{name}:"))
                .skip(1)
                .filter_map(line_with_column)
                .all(|line| line >= *next_line)
        };
        // Otherwise they give their places in another format, or not at all.
        messages.contains(&format!("{}:", self.pass.source))
            && [&self.pass.source].into_iter().chain(open).zip(&self.cut.next_lines).all(is_after)
    }

    /// What the entry adds to a depfile. `-MMD` leaves out a system header's own includes.
    fn listed_inputs(&self) -> &[String] {
        if self.pass.lists_system_headers { &self.entry.inputs } else { &self.entry.user_inputs }
    }

    /// How a plain compile's depfile starts. The entry may be of other flags, and have other second names.
    fn listed_lead(&self) -> Option<&[String]> {
        let listing = self.survey.listing(self.pass);
        let lead = listing.before(self.cut, self.listed_inputs());
        let listed = HashSet::<_>::from_iter(lead);
        let mut left_out = self.listed_inputs().iter().filter(|name| !listed.contains(name));
        left_out.all(|name| listing.is_read_before(self.cut, name)).then_some(lead)
    }

    /// The source, and then each file that the job read itself.
    fn own_files(&self, rule: &Rule, lead: &[String]) -> Option<Vec<OsString>> {
        let source = depfile_name(&self.pass.source);
        let listed = HashSet::<_>::from_iter(lead);
        let inputs = self.listed_inputs().iter().filter(|name| listed.contains(name));
        let precompiled: HashSet<_> =
            inputs.flat_map(|name| [name.clone(), self.pass.absolute(name)]).collect();
        let from_source = rule.prerequisites.iter().skip_while(|name| *name != source);
        let is_own = |name: &&OsString| {
            name.to_str().is_none_or(|name| !precompiled.contains(name))
                && !Path::new(name).starts_with(&self.entry.dir)
        };
        let own = Vec::from_iter(from_source.filter(is_own).cloned());
        let headers = own.split_first().filter(|(first, _)| *first == source)?.1;
        let (profile, names) = (self.runner.profile, &self.names);
        let is_renamed = versions::renames_directories(profile.lock.llvm())
            && (names.may_be_renamed(headers, profile.dir.as_ref())
                || names.is_beside_the_overlay(headers, &self.entry.trapped));
        (!is_renamed && !self.hides_a_name(&own, &precompiled)?).then_some(own)
    }

    /// Clang lists the `precompiled` files first, and so hides that one is included by its stored name too.
    fn hides_a_name(&self, own: &[OsString], precompiled: &HashSet<String>) -> Option<bool> {
        let is_hidden = |name: &String| precompiled.contains(name) && !self.entry.inputs.contains(name);
        let hides = |survey: &Survey| survey.listed.iter().any(is_hidden);
        Some(if self.names.renamed.is_empty() {
            false
        } else if self.survey.lists_all_of(own) {
            hides(self.survey)
        } else {
            (hides(self.survey) || self.names.may_name_as_stored(own)) && hides(&self.surveyor.make()?)
        })
    }

    fn means_the_same(&self, file: &Path) -> bool {
        let Self { runner, pass, entry, .. } = self;
        if !entry.trapped.is_empty() && pass::has_parent_of_symlink(file) {
            return false;
        }
        // Clang's own headers ask for modules only in order to repeat a typedef.
        if file.starts_with(&runner.profile.dir)
            || !pass.has_modules && !entry.moves_types && entry.ruled_out_by.is_empty()
        {
            return true;
        }
        let Ok(contents) = fs::read(file) else { return false };

        !(pass.has_modules && text::may_see_modules(&contents)
            || entry.moves_types && text::names_types(&contents)
            || !entry.ruled_out_by.is_empty() && text::defines_macro_with(&contents, &entry.ruled_out_by)
            || entry.ruled_out_by.iter().any(|sign| text::has_sign(&contents, sign)))
    }

    /// `__PRETTY_FUNCTION__` names a lambda by its file and column, and a macro may quote a trapped function.
    fn output_shows_the_entry(&self) -> Option<bool> {
        let names = self.names.renamed.iter().flat_map(|(name, stored)| {
            let mapped = Some(self.pass.mapped(stored)).filter(|mapped| *mapped != self.pass.mapped(name));
            mapped.into_iter().chain([stored.clone()]).map(|name| format!(" at {name}:"))
        });
        let trapped = self.entry.trapped.iter().flat_map(|name| [self.pass.mapped(name), name.clone()]);
        let mut names = Vec::from_iter(names.chain(trapped.map(|name| format!(" at {name}:"))));
        names.extend((!self.entry.trapped.is_empty()).then(|| deferred::TRAP.into()));
        let Some(overlap) = names.iter().map(String::len).max() else { return Some(false) };
        let (mut output, mut chunk) = (File::open(jobs::value_of(&self.pass.job, "-o")?).ok()?, Vec::new());
        while Read::by_ref(&mut output).take(CHUNK).read_to_end(&mut chunk).ok()? > 0 {
            let mut places =
                memmem::find_iter(&chunk, " at ").chain(memmem::find_iter(&chunk, deferred::TRAP));
            if places.any(|at| names.iter().any(|name| chunk[at..].starts_with(name.as_bytes()))) {
                return Some(true);
            }
            chunk.drain(..chunk.len().saturating_sub(overlap));
        }
        Some(false)
    }

    /// Writes the depfile and the list of headers as a plain compile would have.
    fn write_dependencies(&self, rule: &mut Rule, lead: &[String], own: &[OsString]) -> Option<()> {
        let Self { pass, survey, .. } = self;
        if let Some(path) = jobs::value_of(&pass.job, DEPFILE) {
            // Clang lists these first.
            let is_extra = |arg: &&OsString| arg.as_encoded_bytes().starts_with(b"-fdepfile-entry=");
            let extras = rule.prerequisites.get(..pass.job.args.iter().filter(is_extra).count())?.to_vec();
            let later = own[1..].iter().filter(|name| !lead.iter().any(|earlier| **name == **earlier));
            let headers = Vec::from_iter(lead.iter().map(OsString::from).chain(later.cloned()));
            if pass.has_flag("-MP") {
                rule.phony = [&extras[..], &headers].concat();
            }
            rule.prerequisites = [&extras, &own[..1], &headers].concat();
            fs::write(path, depfile::write(std::slice::from_ref(rule))).ok()?;
        }
        if let Some(list) = jobs::value_of(&pass.job, HEADER_LIST) {
            let entered: HashSet<_> = survey.files.iter().map(|file| depfile_name(&file.name)).collect();
            let headers = lead.iter().filter(|name| entered.contains(name.as_str())).map(Path::new);
            File::options().append(true).open(list).ok()?.write_all(&write_headers(headers)).ok()?;
        }
        Some(())
    }
}
