//! Which part of a survey's depfile the precompiled headers account for. Clang lists each name that it
//! enters, skips or probes for, when it first meets it, and marks no place in the list.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::lead::{Cut, File};
use super::pass::Pass;
use crate::clang::depfile::{self, Rule};
use crate::sys::identity::Identity;

/// Its fields are the survey's.
pub struct Listing<'a> {
    pub pass: &'a Pass,
    pub listed: &'a [String],
    pub is_unclear: bool,
    pub files: &'a [File],
    pub stamps: &'a [String],
    pub probing: &'a BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Listing<'a> {
    /// How this source's depfile starts, up to `cut` at least. `inputs` has what the headers there probe for.
    pub fn before(&self, cut: &Cut, inputs: &[String]) -> &'a [String] {
        let entered = self.count_entered(cut);
        let probed =
            self.listed[entered..].iter().take_while(|name| self.is_unclear || inputs.contains(name));
        &self.listed[..entered + probed.count()]
    }

    /// How much of the list there is when the last file before `cut` has been entered.
    fn count_entered(&self, cut: &Cut) -> usize {
        let is_listed = |file: &&File| self.pass.lists_system_headers || !file.is_system;
        let entered = self.files[..cut.entered].iter().filter(is_listed);
        let entered = BTreeSet::from_iter(entered.map(|file| depfile_name(&file.name)));
        self.listed.iter().rposition(|name| entered.contains(name.as_str())).map_or(0, |last| last + 1)
    }

    /// A header that is skipped is listed too if it has another name, and nothing says on which side of `cut`.
    pub fn has_second_name_at(&self, cut: &Cut) -> bool {
        let probed = self.only_probed(cut);
        let next = self.listed[self.count_entered(cut)..]
            .iter()
            .find(|name| !probed.contains(name.as_str()) || self.is_read_before(cut, name));
        next.is_some_and(|name| self.is_read_before(cut, name))
    }

    /// Whether `name` is any name of a file that is entered before `cut`.
    pub fn is_read_before(&self, cut: &Cut, name: &str) -> bool {
        Identity::of(name.as_ref()).is_ok_and(|file| self.stamps[..cut.entered].contains(&file.stamp()))
    }

    /// The files that the precompiled headers only probe for. A depfile lists them, although they leave no text.
    fn only_probed(&self, cut: &Cut) -> BTreeSet<&'a str> {
        let files = cut.files_in(self.files);
        let probed = Vec::from_iter(files.clone().filter_map(|file| self.probing.get(&file.name)).flatten());
        let is_probed =
            |listed: &&str| probed.iter().any(|name| listed.ends_with(name.trim_start_matches("./")));
        let is_entered = |listed: &&str| files.clone().any(|file| depfile_name(&file.name) == *listed);
        self.listed
            .iter()
            .map(String::as_str)
            .filter(|listed| is_probed(listed) && !is_entered(listed))
            .collect()
    }
}

/// As a depfile has it.
pub fn depfile_name(mut name: &str) -> &str {
    while let Some(rest) = name.strip_prefix("./") {
        name = rest.trim_start_matches('/');
    }
    name
}

/// The rule of a depfile that has one, if writing it again would give the same text.
pub fn rule_in(depfile: &Path) -> Option<Rule> {
    let text = fs::read(depfile).ok()?;
    depfile::parse(&text).filter(|rules| depfile::write(rules) == text)?.pop()
}

/// That rule's prerequisites after the first, which is the job's source.
pub fn headers_in(depfile: &Path) -> Option<Vec<String>> {
    rule_in(depfile)?.prerequisites.into_iter().skip(1).map(|name| name.into_string().ok()).collect()
}
