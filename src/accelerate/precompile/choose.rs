//! Decides how much of a source to precompile, and finds or builds that entry.

use super::attempt::Attempt;
use super::build::{Build, log};
use super::cache::{Entry, EntryDir, Failure};
use super::demand::{self, Count, Demand};
use super::entries::{Entries, Past, setbacks_of, wants_of};
use super::lead::Cut;
use super::names::Names;
use super::opening::Opening;
use super::pass::Pass;
use super::survey::{Origin, Survey};
use crate::accelerate::jobs;
use crate::accelerate::runner::{Outcome, Precompile, Runner};
use crate::execute::Disk;
use crate::model::invocation::Step;
use crate::sys::file;

/// After this many, an entry is left alone for a while.
const SETBACKS: usize = 3;
/// How much of a sibling is read for its opening.
const START: usize = 16 << 10;

/// `later` are the compile's jobs after this one.
pub fn run(runner: &Runner, job: &Step, later: &[Step]) -> Option<Outcome> {
    let Some(pass) = pass_of(runner, job) else { return runner.plainly(job) };
    let entries = Entries::new(runner, &pass);
    let mut setbacks = vec![entries.setbacks()];
    match (Chooser { entries: &entries, later }).choose() {
        Choice::Plain => return runner.plainly(job),
        Choice::Unsurveyable => {}
        Choice::Entry(survey, index, entry) => {
            let (cut, in_a_row) = (&survey.cuts[index], setbacks_of(&entry));
            let (surveyor, names) = (entries.surveyor(), Names::new(&pass, survey.files_before(cut)));
            let attempt =
                Attempt { runner, pass: &pass, surveyor, survey: &survey, cut, entry: &entry, names };
            if let Some((outcome, headers)) = attempt.run() {
                log("using", cut);
                in_a_row.clear();
                if survey.origin == Origin::Borrowed {
                    entries.surveyor().review(&survey, &headers);
                }
                return Some(outcome);
            }
            log("compiling again without", cut);
            setbacks.push(in_a_row);
        }
    }
    let outcome = runner.plainly(job)?;
    if outcome.status.success() {
        setbacks.iter().for_each(|tally| _ = tally.add(&entries.call));
    }
    Some(outcome)
}

/// `None` unless it may have precompiled headers.
fn pass_of(runner: &Runner, job: &Step) -> Option<Pass> {
    (runner.precompile != Precompile::Never && jobs::is_cc1(job)).then_some(())?;
    Pass::of(job, &Disk::default().caller().ok()?)
        .filter(|pass| runner.precompile == Precompile::Always || !pass.shows_precompiling)
}

enum Choice {
    Plain,
    /// The preprocessor fails, or warns so that no cut can be trusted.
    Unsurveyable,
    /// With the index of its cut.
    Entry(Box<Survey>, usize, Entry),
}

/// What earlier compiles say about this one.
struct History {
    past: Past,
    is_worked_on: bool,
    /// The sources that were compiled with the same flags, in order.
    seen: Vec<String>,
}

/// A cut that has no entry, with its index and the entry's place.
struct Unbuilt<'a> {
    index: usize,
    cut: &'a Cut,
    dir: EntryDir,
}

struct Chooser<'a> {
    entries: &'a Entries<'a>,
    later: &'a [Step],
}

impl Chooser<'_> {
    fn choose(&self) -> Choice {
        self.entries.trim_now_and_then();
        let history = match self.entries.runner.precompile {
            Precompile::Always => None,
            _ => match self.history() {
                None => return Choice::Plain,
                history => history,
            },
        };
        let may_borrow = history.as_ref().is_some_and(|history| history.past == Past::New);
        let Some(survey) = self.entries.surveyor().survey(may_borrow) else { return Choice::Unsurveyable };
        let chosen = match history {
            None => self.deepest_possible(&survey),
            Some(history) => self
                .deepest_worthwhile(&survey, &history)
                .filter(|(_, entry)| setbacks_of(entry).recent().distinct < SETBACKS),
        };
        chosen.map_or(Choice::Plain, |(index, entry)| Choice::Entry(survey.into(), index, entry))
    }

    /// Counts this pass. `None` if it is spared even the survey, as a lone compile is.
    fn history(&self) -> Option<History> {
        let [latest, seen] = self.entries.seen().map(|tally| tally.add(&self.entries.call).ok());
        let (latest, seen) = (latest?, seen?);
        let past = self.entries.past();
        if seen.len() == 1 {
            self.entries.note(false);
        }
        (seen.len() > 1 && !self.entries.is_set_back()).then(|| History {
            past,
            is_worked_on: Count::of(&latest).is_repeat,
            seen,
        })
    }

    /// The same for a source whatever is in the cache, so that its bytes are too.
    fn deepest_possible(&self, survey: &Survey) -> Option<(usize, Entry)> {
        let mut descent = Descent::new(survey);
        while let Some((index, cut)) = descent.next() {
            let build_privately = || {
                let dir = tempfile::tempdir_in(self.entries.runner.scratch)?.keep().canonicalize()?;
                Build { runner: self.entries.runner, pass: self.entries.pass, survey, cut }.run(&dir)
            };
            let dir = self.entries.dir(survey, cut);
            let built =
                match self.entries.open(&dir, cut).unwrap_or_else(|| self.entries.build(&dir, survey, cut)) {
                    Err(Failure::Transient) => build_privately(),
                    built => built,
                };
            match built {
                Ok(entry) => return Some((index, entry)),
                Err(Failure::Transient) => return None,
                Err(failure) => descent.pass(index, failure),
            }
        }
        None
    }

    /// The deepest entry there is, and the cuts beyond it that nobody has tried, deepest first.
    fn deepest_built<'s>(&self, survey: &'s Survey) -> (Option<(usize, Entry)>, Vec<Unbuilt<'s>>) {
        let (mut descent, mut unbuilt) = (Descent::new(survey), Vec::new());
        while let Some((index, cut)) = descent.next() {
            let dir = self.entries.dir(survey, cut);
            match self.entries.open(&dir, cut) {
                None => unbuilt.push(Unbuilt { index, cut, dir }),
                Some(Err(failure)) => descent.pass(index, failure),
                Some(Ok(entry)) => return (Some((index, entry)), unbuilt),
            }
        }
        (None, unbuilt)
    }

    /// For each source in this one's directory, how many of the cuts it is sure to have too.
    fn cuts_of_siblings(&self, survey: &Survey) -> Vec<usize> {
        let shared = |start: Vec<u8>| survey.cuts_shared_with(&Opening::of(&start));
        let siblings = demand::siblings(&self.entries.pass.cwd.join(&self.entries.pass.source));
        siblings.iter().map(|sibling| file::first_bytes(sibling, START).map_or(0, shared)).collect()
    }

    /// Takes the deepest entry there is, unless enough compiles have wanted a deeper one.
    fn deepest_worthwhile(&self, survey: &Survey, history: &History) -> Option<(usize, Entry)> {
        let (best, mut unbuilt) = self.deepest_built(survey);
        let have = best.as_ref().map_or(0, |(index, _)| survey.cuts[*index].size);
        let whole = survey.cuts.last()?.size;
        let novelty = |cut: &Cut| (cut.size - have) as f64 / cut.size as f64;
        unbuilt.retain(|it| Demand::is_worth_counting(novelty(it.cut)));

        if history.past != Past::Counted {
            self.entries.note(survey.origin != Origin::Borrowed);
        }
        let count = |Unbuilt { cut, dir, .. }: &Unbuilt| {
            let add = || wants_of(dir).add(&self.entries.call).unwrap_or_default();
            let wanted = add();
            let was_wanted = matches!(history.past, Past::Uncounted(time) if survey.is_older(cut, time));
            if was_wanted && Count::of(&wanted).alike == 1 { add() } else { wanted }
        };
        // Counted at every cut, also below the one that is built.
        let counts = Vec::from_iter(unbuilt.iter().map(count));
        // They only hasten a first entry.
        let is_first = best.is_none() && !unbuilt.is_empty();
        let siblings = if is_first { self.cuts_of_siblings(survey) } else { Vec::new() };
        for (Unbuilt { index, cut, dir }, wanted) in unbuilt.iter().zip(counts) {
            let demand = Demand {
                wanted: Count::of(&wanted),
                is_wanted_nearby: demand::is_nearby(&wanted, &history.seen),
                novelty: novelty(cut),
                coverage: cut.size as f64 / whole as f64,
                builds: self.entries.builds(cut).recent().all,
                is_worked_on: history.is_worked_on,
                peers: Count::of(&history.seen).distinct,
                siblings: siblings.len(),
                foreseen: siblings.iter().filter(|cuts| *cuts > index).count(),
            };
            if !dir.is_being_filled() {
                match demand.justifies_building().then(|| self.entries.build_on_demand(survey, *index)) {
                    None | Some(Err(Failure::NotRepeatable)) => continue,
                    Some(Ok(built)) => return Some(built),
                    Some(Err(_)) => {}
                }
            }
            if dir.is_being_filled() {
                self.build_for_a_later_pass(cut);
            }
            // No smaller one is built, since this would soon replace it.
            return dir.open().and_then(Result::ok).map(|entry| (*index, entry)).or(best);
        }
        best
    }

    /// While another compile builds `cut` for this pass, builds what both will want next. Each then finds the other's.
    fn build_for_a_later_pass(&self, cut: &Cut) -> Option<()> {
        self.later.iter().filter_map(|job| pass_of(self.entries.runner, job)).find_map(|pass| {
            let entries = Entries::new(self.entries.runner, &pass);
            let survey = entries.surveyor().survey(entries.past() == Past::New)?;
            let index = survey.cuts.iter().position(|other| other.directives == cut.directives)?;
            let cut = &survey.cuts[index];
            let dir = entries.dir(&survey, cut);
            (entries.open(&dir, cut).is_none() && !dir.is_being_filled()).then_some(())?;
            let _ = entries.build_on_demand(&survey, index);
            Some(())
        })
    }
}

/// Goes from the deepest cut towards the first. Each failure that took long makes the next step longer.
struct Descent<'s> {
    survey: &'s Survey,
    /// The cuts from here on are behind it.
    end: usize,
    /// One that is to stand in for the last.
    fallback: Option<usize>,
    failures: u64,
    limit: u64,
}

impl<'s> Descent<'s> {
    fn new(survey: &'s Survey) -> Self {
        Self { survey, end: survey.cuts.len(), fallback: None, failures: 0, limit: u64::MAX }
    }

    fn next(&mut self) -> Option<(usize, &'s Cut)> {
        let cuts = &self.survey.cuts;
        let index = self.fallback.take().or_else(|| {
            self.end = cuts[..self.end].iter().rposition(|cut| !cut.is_fallback && cut.size < self.limit)?;
            Some(self.end)
        })?;
        Some((index, &cuts[index]))
    }

    fn pass(&mut self, index: usize, failure: Failure) {
        if failure == Failure::Unsuitable {
            self.failures += 1;
            self.limit = self.survey.cuts[index].size * 10 / (9 + self.failures.pow(2));
        } else if self.survey.has_fallback(index) {
            self.fallback = Some(index + 1);
        }
    }
}
