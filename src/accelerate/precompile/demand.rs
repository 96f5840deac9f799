//! Counts the compiles that could have used an entry, and says when building it is likely to pay.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::sys::{digest, dir, file, sweep};

/// Building an entry takes as long as this many uses of it save.
const COST: f64 = 5.0;
/// This many sources are likely to earn that back within one build.
const SEVERAL: usize = 8;
/// With less of a source's headers than this, the next sources may well share a better entry.
const MOST: f64 = 0.8;
/// A source is being worked on if it was among this many latest passes.
const LATEST: usize = 8;
/// If none of this many sources before it wanted the same, too few of those that follow will.
const NEARBY: usize = 3;
/// Headers that were precompiled this often within minutes are being worked on.
const RESTLESS: usize = 2;
/// They are precompiled again only for a build with this many sources.
const LARGE_BUILD: usize = 16;

/// A tally remembers at least this many times.
const REMEMBERED: usize = 64;

/// What is known of the need for an entry that has not been built.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// The compiles that would have used it.
    pub wanted: Count,
    pub is_wanted_nearby: bool,
    /// The part of it that the source's best entry lacks. All of it has to be built.
    pub novelty: f64,
    /// The part of the source's leading headers that it has.
    pub coverage: f64,
    pub is_worked_on: bool,
    /// The sources in its directory, and those that were compiled with its flags.
    pub siblings: usize,
    pub peers: usize,
    /// The siblings whose openings show that they will want it.
    pub foreseen: usize,
    /// How often the same headers were precompiled within minutes.
    pub builds: usize,
}

impl Demand {
    /// Whether it could ever be earned.
    pub fn is_worth_counting(novelty: f64) -> bool {
        REMEMBERED as f64 * novelty >= COST
    }

    /// Either it would have paid for itself by now, or enough compiles are likely to follow.
    pub fn justifies_building(&self) -> bool {
        let Count { all, alike, distinct, .. } = self.wanted;
        let is_earned = all as f64 * self.novelty >= COST;
        if self.builds >= RESTLESS {
            return is_earned && distinct >= LARGE_BUILD;
        }
        let is_foreseen = self.foreseen >= SEVERAL && self.peers > 1 && !self.is_worked_on;
        let is_common =
            (is_foreseen || self.is_wanted_nearby && self.siblings >= SEVERAL) && self.coverage >= MOST;
        let is_left_out = alike > 1 && self.peers >= SEVERAL;
        is_earned || alike > 1 && self.is_worked_on || self.novelty == 1.0 && (is_common || is_left_out)
    }
}

/// Whether one of the sources that were `seen` just before the last one `wanted` the same entry.
pub fn is_nearby(wanted: &[String], seen: &[String]) -> bool {
    let others = seen.iter().rev().filter(|name| Some(*name) != seen.last());
    others.take(NEARBY).any(|name| wanted.contains(name))
}

/// The sources in its directory, with itself. Of many, only some.
pub fn siblings(source: &Path) -> Vec<PathBuf> {
    let all =
        source.parent().into_iter().flat_map(|parent| dir::names_in(parent).map(|name| parent.join(name)));
    all.filter(|path| path.extension() == source.extension() && path.is_file()).take(REMEMBERED).collect()
}

/// A file with a line for each time that something happened. A line that NFS or a race loses only delays a decision.
pub struct Tally(pub PathBuf);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Count {
    pub all: usize,
    pub distinct: usize,
    /// Those with the same name as the last.
    pub alike: usize,
    /// Whether another of those is among the latest.
    pub is_repeat: bool,
}

impl Count {
    pub fn of(names: &[String]) -> Self {
        let Some((last, earlier)) = names.split_last() else { return Self::default() };
        Self {
            all: names.len(),
            distinct: HashSet::<_>::from_iter(names).len(),
            alike: names.iter().filter(|name| *name == last).count(),
            is_repeat: earlier.iter().rev().take(LATEST).any(|name| name == last),
        }
    }
}

impl Tally {
    /// Gives a name for each time, up to this one.
    pub fn add(&self, name: &str) -> io::Result<Vec<String>> {
        let name = digest::name_of(name.as_bytes());
        File::options().create(true).append(true).open(&self.0)?.write_all(format!("{name}\n").as_bytes())?;
        let text = fs::read_to_string(&self.0)?;
        let mut names = Vec::from_iter(text.lines().map(String::from));
        // Other compiles may have added theirs since.
        names.truncate(names.iter().rposition(|other| *other == name).map_or(0, |own| own + 1));
        if names.len() > 2 * REMEMBERED {
            names.drain(..REMEMBERED);
            file::write_atomically(&self.0, (names.join("\n") + "\n").as_bytes())?;
        }
        Ok(names)
    }

    /// Nothing counts if the last time is more than a few minutes ago.
    pub fn recent(&self) -> Count {
        if sweep::is_idle(&self.0) {
            self.clear();
        }
        Count::of(&Vec::from_iter(fs::read_to_string(&self.0).unwrap_or_default().lines().map(String::from)))
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a compile of that source.
    fn wanted_by(sources: &str, novelty: f64) -> Demand {
        let names = names(sources);
        let (wanted, is_wanted_nearby) = (Count::of(&names), is_nearby(&names, &names));
        Demand { wanted, is_wanted_nearby, novelty, coverage: 1.0, ..Demand::default() }
    }

    fn names(sources: &str) -> Vec<String> {
        sources.chars().map(String::from).collect()
    }

    #[test]
    fn a_start_that_few_sources_have_is_not_hastened() {
        let wanted = names("az");
        assert!(is_nearby(&wanted, &names("abcz")) && !is_nearby(&wanted, &names("abcdz")));
        assert!(!is_nearby(&names("zz"), &names("zz")));
    }

    #[test]
    fn an_entry_is_earned_by_uses_that_would_have_paid_for_it() {
        for (sources, novelty) in [("abcde", 1.0), ("abcdefghij", 0.5)] {
            assert!(wanted_by(sources, novelty).justifies_building());
            assert!(!wanted_by(&sources[1..], novelty).justifies_building());
        }
    }

    #[test]
    fn many_siblings_hasten_only_a_first_entry_that_has_most_of_the_headers() {
        let among_siblings = |demand| Demand { siblings: SEVERAL, ..demand }.justifies_building();
        assert!(among_siblings(wanted_by("ab", 1.0)));
        assert!(!among_siblings(wanted_by("a", 1.0)) && !among_siblings(wanted_by("ab", 0.9)));
        assert!(!among_siblings(Demand { coverage: 0.5, ..wanted_by("ab", 1.0) }));
    }

    #[test]
    fn siblings_that_open_alike_hasten_it_only_in_a_build_of_several() {
        let foreseen = Demand { foreseen: SEVERAL, peers: 2, ..wanted_by("a", 1.0) };
        assert!(foreseen.justifies_building());
        assert!(!Demand { is_worked_on: true, ..foreseen }.justifies_building());
        assert!(!Demand { peers: 1, ..foreseen }.justifies_building());
    }

    #[test]
    fn a_restless_header_is_precompiled_only_for_a_large_build() {
        let restless = |sources| {
            Demand { builds: RESTLESS, is_worked_on: true, ..wanted_by(sources, 1.0) }.justifies_building()
        };
        assert!(!restless("aaaaaaaaaaaaaaaa") && restless("abcdefghijklmnop"));
    }

    #[test]
    fn a_tally_stays_small_and_knows_the_latest() {
        let scratch = tempfile::tempdir().unwrap();
        let tally = Tally(scratch.path().join("tally"));
        for index in 0..300 {
            assert!(!Count::of(&tally.add(&index.to_string()).unwrap()).is_repeat);
        }
        let count = Count::of(&tally.add("298").unwrap());
        assert!(count.is_repeat && (REMEMBERED..=2 * REMEMBERED).contains(&count.all), "{count:?}");
    }
}
