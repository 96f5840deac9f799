//! Which packages, files, flags and variables differ between two audits.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::findings::{Audit, Files};
use crate::clang::{Call, CommandLine, PathUse, Property};
use crate::model::package::Package;

#[derive(Default)]
pub struct Differences<'a> {
    /// A package of only one side, or two builds of one name.
    pub packages: Vec<(Option<&'a Package>, Option<&'a Package>)>,
    /// Those of the packages above are left out.
    pub files: Vec<FileChange<'a>>,
    /// Each with the sources whose compiles it concerns.
    pub settings: BTreeMap<SettingChange, Vec<String>>,
}

/// As it was on each side, or `None` where it was not given.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SettingChange {
    Flag(Option<String>, Option<String>),
    /// The same flags in another order, which gave other bytes.
    Order(String, String),
    Variable(String, Option<String>, Option<String>),
}

/// What could change the code of the compiles of one source, or of the links.
#[derive(Default)]
struct Settings {
    flags: Vec<String>,
    variables: BTreeMap<String, String>,
    outputs: BTreeSet<String>,
}

pub struct FileChange<'a> {
    pub path: &'a Path,
    pub package: Option<&'a Package>,
    /// Its hashes on each side, or `None` where it was not used.
    pub a: Option<&'a BTreeSet<String>>,
    pub b: Option<&'a BTreeSet<String>>,
}

type View<'a> = BTreeMap<&'a Path, &'a BTreeSet<String>>;

impl<'a> Differences<'a> {
    pub fn between(a: &'a Audit, b: &'a Audit) -> Self {
        let mut differences = Self::default();
        let mut only_in_b: Vec<_> = b.packages.iter().collect();
        let mut only_in_a = Vec::new();
        for used in &a.packages {
            match only_in_b.iter().position(|other| other.package.is(&used.package)) {
                Some(twin) => {
                    let twin = only_in_b.remove(twin);
                    differences.compare(Some(&used.package), view(&used.files), view(&twin.files));
                }
                None => only_in_a.push(used),
            }
        }
        for used in only_in_a {
            let by_name = only_in_b.iter().position(|other| other.package.name == used.package.name);
            let by_role = || only_in_b.iter().position(|other| !other.roles.is_disjoint(&used.roles));
            let successor = by_name.or_else(by_role).map(|found| &only_in_b.remove(found).package);
            differences.packages.push((Some(&used.package), successor));
        }
        differences.packages.extend(only_in_b.iter().map(|used| (None, Some(&used.package))));
        let loose =
            |audit: &'a Audit| audit.loose_files().map(|(path, hashes)| (path.as_path(), hashes)).collect();
        differences.compare(None, loose(a), loose(b));

        let (mut of_a, mut of_b) = (settings_by_source(a), settings_by_source(b));
        of_a.retain(|source, a| {
            of_b.remove(source).map(|b| differences.compare_settings(source, a, &b)).is_none()
        });
        // One source that was renamed.
        if let ([(_, a)], [(source, b)]) = (&Vec::from_iter(of_a)[..], &Vec::from_iter(of_b)[..]) {
            differences.compare_settings(source, a, b);
        }
        differences
    }

    fn compare_settings(&mut self, source: &str, a: &Settings, b: &Settings) {
        let mut changes = Vec::new();
        for flag in a.flags.iter().chain(&b.flags) {
            let [in_a, in_b] = [a, b].map(|side| side.flags.contains(flag).then(|| flag.clone()));
            changes.extend((in_a != in_b).then_some(SettingChange::Flag(in_a, in_b)));
        }
        if changes.is_empty() && a.flags != b.flags && a.outputs != b.outputs {
            changes.push(SettingChange::Order(a.flags.join(" "), b.flags.join(" ")));
        }
        for name in BTreeSet::from_iter(a.variables.keys().chain(b.variables.keys())) {
            let [in_a, in_b] = [a, b].map(|side| side.variables.get(name).cloned());
            changes.extend((in_a != in_b).then(|| SettingChange::Variable(name.clone(), in_a, in_b)));
        }
        changes.into_iter().for_each(|change| self.settings.entry(change).or_default().push(source.into()));
    }

    /// A file that only moved, as between two checkouts, is no difference.
    fn compare(&mut self, package: Option<&'a Package>, a: View<'a>, b: View<'a>) {
        let contents_apart = |of: &View<'a>, from: &View<'a>| -> HashSet<_> {
            of.iter().filter(|(path, _)| !from.contains_key(*path)).map(|(_, hashes)| *hashes).collect()
        };
        let (apart_in_a, apart_in_b) = (contents_apart(&a, &b), contents_apart(&b, &a));
        for path in a.keys().chain(b.keys()).copied().collect::<BTreeSet<_>>() {
            let (a, b) = (a.get(path).copied(), b.get(path).copied());
            let is_same = match (a, b) {
                (Some(hashes), None) => apart_in_b.contains(hashes),
                (None, Some(hashes)) => apart_in_a.contains(hashes),
                _ => a == b,
            };
            if !is_same {
                self.files.push(FileChange { path, package, a, b });
            }
        }
    }
}

/// Search paths are left out, since the files that they find are compared.
fn settings_by_source(audit: &Audit) -> BTreeMap<String, Settings> {
    let mut records: Vec<_> = audit.compiles.iter().map(|compile| &compile.record).collect();
    records.sort_by_key(|record| record.arguments());
    let mut by_source = BTreeMap::<_, Settings>::new();
    for record in records {
        let call = Call::new(CommandLine::expanded(record.arguments()), false);
        let names = call.sources().filter_map(|source| Some(source.path.file_name()?.to_string_lossy()));
        let source = Some(Vec::from_iter(names).join(", ")).filter(|names| !names.is_empty());
        let settings = by_source.entry(source.unwrap_or("the link".into())).or_default();
        // So that two checkouts compare equal.
        let here = record.directory.to_str().filter(|dir| dir.len() > 1);
        let relative = |text: &str| here.map_or(text.into(), |here| text.replace(here, "."));
        for arg in call.line.args.iter().filter(|arg| !arg.is_input()) {
            let is_search_path = arg.flag.path.is_some_and(|path| path != PathUse::Unread);
            if !(is_search_path || arg.is(Property::KeepsCode) || arg.is(Property::PerFile)) {
                let flag = relative(&arg.argv.join(" ".as_ref()).to_string_lossy());
                // The last mention counts.
                settings.flags.retain(|earlier| *earlier != flag);
                settings.flags.push(flag);
            }
        }
        settings
            .variables
            .extend(record.variables.iter().map(|(name, value)| (name.clone(), relative(value))));
        settings.outputs.extend(record.outputs.iter().map(|output| output.fingerprint.sha256.clone()));
    }
    by_source
}

fn view(files: &Files) -> View<'_> {
    files.iter().map(|(path, hashes)| (path.as_path(), hashes)).collect()
}
