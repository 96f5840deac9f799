//! Which packages and files differ between two audits.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::findings::{Audit, Files};
use crate::model::package::Package;

#[derive(Default)]
pub struct Differences<'a> {
    /// A package of only one side, or two builds of one name.
    pub packages: Vec<(Option<&'a Package>, Option<&'a Package>)>,
    /// Those of the packages above are left out.
    pub files: Vec<FileChange<'a>>,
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
        differences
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

fn view(files: &Files) -> View<'_> {
    files.iter().map(|(path, hashes)| (path.as_path(), hashes)).collect()
}
