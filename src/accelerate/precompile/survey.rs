//! Asks clang's preprocessor how a source starts, and keeps the answer for as long as it holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::lead::{self, Cut};
use super::listing::{Listing, headers_in};
use super::opening::Opening;
use super::pass::Pass;
use super::probes::Probes;
use super::text;
use super::watch::{Watch, changed_before};
use crate::accelerate::jobs::DEPFILE;
use crate::accelerate::runner::Runner;
use crate::sys::identity::{self, Identity};
use crate::sys::{digest, file};

/// With these, a message may give its place in another way.
const OTHER_PLACES: [&str; 2] = ["-fdiagnostics-format", "-fdiagnostics-absolute-paths"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    /// Something could change it unseen, so it holds for this compile alone.
    Fleeting,
    #[default]
    Kept,
    Borrowed,
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub cuts: Vec<Cut>,
    pub files: Vec<lead::File>,
    /// What the surveyed text listed in its depfile after the source. Only the start holds for another text.
    pub listed: Vec<String>,
    /// Whether it cannot be told where that start ends. The survey is then not kept, and all of the list holds.
    #[serde(skip)]
    is_listing_unclear: bool,
    /// The files that ask `__has_include`, each with the names that it asks for.
    pub probing: BTreeMap<String, BTreeSet<String>>,
    /// Whether no file changed while it was read.
    pub is_settled: bool,
    /// The first line of the source that may be code.
    first_code: usize,
    /// The length and the digest of the source's lead. It has no length if it is the whole source.
    start: (Option<usize>, String),
    /// The lines before the source's opening.
    skipped: usize,
    /// For each cut, the same for the part of the opening that leads to it, if that means the same in any source.
    openings: Vec<Option<(Option<usize>, String)>>,
    #[serde(skip)]
    pub origin: Origin,
    watch: Watch,
}

impl Survey {
    /// The one in `memo`, if it is this source's and still holds.
    pub fn recall(pass: &Pass, source: &[u8], memo: &Path) -> Option<Self> {
        Self::read(memo).filter(|survey| start_of(source, survey.start.0) == survey.start)?.checked(pass)
    }

    /// The one in `memo`, of another source in the same directory, with only the cuts that this source has too.
    /// Also gives the size of the other's whole lead.
    pub fn borrow(pass: &Pass, source: &[u8], memo: &Path) -> Option<(Self, u64)> {
        let mut survey = Self::read(memo)?.checked(pass).filter(|survey| !survey.may_include_source(pass))?;
        let (opening, whole) = (Opening::of(source), survey.cuts.last()?.size);
        let shared = survey.cuts_shared_with(&opening);
        survey.cuts.truncate(shared);
        for line in survey.cuts.iter_mut().filter_map(|cut| cut.next_lines.first_mut()) {
            *line = (*line + opening.skipped).saturating_sub(survey.skipped);
        }
        (survey.first_code, survey.origin) = (usize::MAX, Origin::Borrowed);
        Some((survey, whole))
    }

    /// How many of the cuts a source in the same directory is sure to have too.
    pub fn cuts_shared_with(&self, opening: &Opening) -> usize {
        let is_shared = |start: &(_, _)| start_of(opening.text, start.0) == *start;
        self.openings.iter().take_while(|start| start.as_ref().is_some_and(is_shared)).count()
    }

    pub fn has_fallback(&self, index: usize) -> bool {
        self.cuts.get(index + 1).is_some_and(|next| next.is_fallback)
    }

    fn read(memo: &Path) -> Option<Self> {
        let mut json = Vec::new();
        GzDecoder::new(File::open(memo).ok()?).read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }

    fn checked(mut self, pass: &Pass) -> Option<Self> {
        self.watch.holds(pass, &self.files).then_some(self)
    }

    /// Asks clang, and keeps the answer in `memo`.
    pub fn make(runner: &Runner, pass: &Pass, memo: &Path) -> Option<Self> {
        let started = identity::now();
        let source = fs::read(&pass.source).ok()?;
        let scratch = tempfile::tempdir_in(runner.scratch).ok()?;
        let [output, rules] = ["output", "rules"].map(|name| scratch.path().join(name));
        let mut flags = pass.precompiled_flags();
        flags.extend(pass.lists_system_headers.then(|| "-sys-header-deps".into()));
        let job =
            pass.command(&flags, &[&"-E", &"-dD", &"-dI", &DEPFILE, &rules, &"-MT", &"x", &pass.source]);
        let outcome = runner.aside(&job, &output).filter(|outcome| outcome.status.success())?;
        let profile = runner.profile.dir.as_str();
        let mut lead =
            lead::parse(BufReader::new(File::open(output).ok()?), profile, &|name| fs::read(name).ok())?;

        let length = lead.last_line.map(|last| source.split_inclusive(|byte| *byte == b'\n').take(last));
        let length = length.map(|lines| lines.map(<[_]>::len).sum()).filter(|length| *length < source.len());
        let opening = Opening::of(&source);
        let opening_of = |cut: &Cut| {
            let length = opening.before(cut.resumes_at.filter(|_| source.ends_with(b"\n"))?).len();
            Some(start_of(opening.text, Some(length)))
        };
        let own_lead = &source[..length.unwrap_or(source.len())];
        let Probes { names, by_header, computed_in, changes_unseen } =
            Probes::find(pass, &lead.files, own_lead)?;
        let outside =
            computed_in.into_iter().filter(|header| header.is_none_or(|it| !it.name.starts_with(profile)));
        // No list would have what these find.
        let (unlisted, others): (Vec<_>, Vec<_>) =
            outside.partition(|header| header.is_some_and(|it| it.is_system) && !pass.lists_system_headers);
        let is_unlisted =
            |file: &lead::File| unlisted.iter().flatten().any(|header| header.name == file.name);
        lead.cuts.retain(|cut| !cut.files_in(&lead.files).any(is_unlisted));
        // With the headers' pragmas already in force, a warning before a cut could be lost.
        // An `#include` on a last line that has no end is said to resume on that line.
        let first_warning =
            first_line_in(&outcome.stderr, pass)?.saturating_sub(usize::from(!source.ends_with(b"\n")));
        let is_cut_short = lead.cuts.last().is_some_and(|cut| cut.next_lines[0] > first_warning);
        lead.cuts.retain(|cut| cut.next_lines[0] <= first_warning);
        lead.sought.extend(names);
        let mut survey = Self {
            is_listing_unclear: !others.is_empty(),
            watch: Watch::new(pass, &lead.files, lead.sought, started)?,
            skipped: opening.skipped,
            openings: lead.cuts.iter().map(opening_of).collect(),
            origin: Origin::Fleeting,
            cuts: lead.cuts,
            files: lead.files,
            listed: headers_in(&rules)?,
            probing: by_header,
            is_settled: false,
            first_code: lead.last_line.map_or(usize::MAX, |line| line.saturating_sub(1)),
            start: start_of(&source, length),
        };
        (!pass.shows_precompiling || survey.is_about_code(&outcome.stderr, pass)).then_some(())?;
        (!pass.warns_of_doc_comments || !survey.has_mistyped_doc_comment(own_lead)).then_some(())?;
        survey.is_settled = survey.watch.was_in_place(&survey.files)
            && survey.listed.iter().all(|name| Path::new(name).exists())
            && fs::read(&pass.source).is_ok_and(|now| now == source);
        if survey.may_include_source(pass) {
            survey.openings.clear();
        }
        survey.is_listing_unclear |=
            survey.cuts.iter().any(|cut| survey.listing(pass).has_second_name_at(cut));
        // A warning may have its cause after the lead, where an edit would go unseen.
        if survey.is_settled && !changes_unseen && !is_cut_short && !survey.is_listing_unclear {
            survey.origin = Origin::Kept;
            let _ = survey.keep(memo);
        }
        Some(survey)
    }

    pub fn keep(&self, memo: &Path) -> io::Result<()> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        io::Write::write_all(&mut encoder, &serde_json::to_vec(self)?)?;
        file::write_atomically(memo, &encoder.finish()?)
    }

    /// In the lines that the real compile reads again.
    fn has_mistyped_doc_comment(&self, lead: &[u8]) -> bool {
        let open = BTreeSet::from_iter(self.cuts.iter().flat_map(|cut| &cut.open));
        let has_one = |index: &usize| {
            fs::read(&self.files[*index].name).map_or(true, |text| text::has_mistyped_doc_comment(&text))
        };
        text::has_mistyped_doc_comment(lead) || open.into_iter().any(has_one)
    }

    /// Clang reads a file otherwise if it is the source too.
    fn may_include_source(&self, pass: &Pass) -> bool {
        Identity::of(pass.source.as_ref())
            .ok()
            .is_none_or(|source| self.watch.stamps.contains(&source.stamp()))
    }

    /// Whether these messages place nothing in the source's lead.
    pub fn is_about_code(&self, messages: &[u8], pass: &Pass) -> bool {
        first_line_in(messages, pass).is_some_and(|line| line >= self.first_code)
    }

    /// The files that the headers at `cut` may find by `__has_include`. They count as read, whatever comes of it.
    pub fn probed_before(&self, pass: &Pass, cut: &Cut) -> BTreeSet<PathBuf> {
        let mut probed = BTreeSet::new();
        for file in self.files_before(cut) {
            let dirs = pass.dirs.iter().map(PathBuf::as_path).chain(Path::new(&file.name).parent());
            for name in self.probing.get(&file.name).into_iter().flatten() {
                probed.extend(
                    dirs.clone().map(|dir| dir.join(name)).filter(|path| self.watch.found.contains(path)),
                );
            }
        }
        probed
    }

    /// Whether its list is still that of the whole source, which reads these files beyond the lead's.
    pub fn lists_all_of(&self, own: &[OsString]) -> bool {
        let listed = HashSet::<_>::from_iter(self.listed.iter().map(OsStr::new));
        self.origin != Origin::Borrowed
            && own.iter().all(|file| self.watch.is_unchanged(file.as_ref()))
            && own.iter().skip(1).all(|header| listed.contains(&**header))
    }

    pub fn listing<'a>(&'a self, pass: &'a Pass) -> Listing<'a> {
        let Self { listed, files, watch: Watch { stamps, .. }, probing, .. } = self;
        Listing { pass, listed, is_unclear: self.is_listing_unclear, files, stamps, probing }
    }

    pub fn is_current(&self, pass: &Pass) -> bool {
        self.is_settled && self.watch.has_current_stamps(pass, &self.files)
    }

    /// The files that are precompiled at `cut`.
    pub fn files_before<'a>(&'a self, cut: &'a Cut) -> impl Iterator<Item = &'a lead::File> + Clone {
        cut.files_in(&self.files)
    }

    /// Whether none of them has changed since `time`.
    pub fn is_older(&self, cut: &Cut, time: i64) -> bool {
        self.files_before(cut).all(|file| changed_before(file.name.as_ref(), time))
    }

    /// Their stamps, and clang's.
    pub fn stamps_before(&self, cut: &Cut) -> String {
        let stamps = &self.watch.stamps;
        cut.precompiled().map(|index| &*stamps[index]).chain(stamps.last().map(|it| &**it)).collect()
    }
}

/// The source's first line that these messages are about, if any is. A header's start with the way to it.
/// `None` if they do not say.
fn first_line_in(messages: &[u8], pass: &Pass) -> Option<usize> {
    if messages.is_empty() {
        return Some(usize::MAX);
    }
    let (messages, prefix) = (String::from_utf8_lossy(messages), format!("{}:", pass.source));
    let lines = messages.split(&prefix).skip(1).filter_map(|after| after.split(':').next()?.parse().ok());
    lines.min().filter(|_| !OTHER_PLACES.iter().any(|flag| pass.has_flag(flag)))
}

fn start_of(source: &[u8], length: Option<usize>) -> (Option<usize>, String) {
    (length, digest::of_bytes(length.and_then(|length| source.get(..length)).unwrap_or(source)))
}
