//! A candidate as its files describe it, before it is known whose they are.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::search::Sighting;
use crate::model::candidate::Facts;
use crate::model::role::Role;
use crate::model::version::Version;

pub struct Draft {
    pub role: Role,
    pub path: Utf8PathBuf,
    /// The real file whose owner is the candidate's package.
    pub key_file: Utf8PathBuf,
    /// The file or tree that identifies the candidate when no package owns it.
    pub content: Utf8PathBuf,
    pub version: Version,
    pub links: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    pub facts: Facts,
    pub defect: Option<String>,
    /// For a clang, the directories of the host parts that it is set up with.
    pub host_hints: Vec<Utf8PathBuf>,
}

impl Draft {
    pub fn new(role: Role, sighting: &Sighting) -> Self {
        Self {
            role,
            path: sighting.place.clone(),
            key_file: sighting.real.clone(),
            content: sighting.place.clone(),
            version: Version::default(),
            links: BTreeMap::new(),
            facts: Facts::default(),
            defect: None,
            host_hints: Vec::new(),
        }
    }

    /// Runs `examine`, whose error is the defect.
    pub fn examined(mut self, examine: impl FnOnce(&mut Self) -> Result<(), String>) -> Self {
        self.defect = examine(&mut self).err();
        self
    }

    /// Does nothing if `target` does not exist. A file that is there already stays, and two
    /// directories are merged.
    pub fn link(&mut self, place: impl AsRef<Utf8Path>, target: &Utf8Path) {
        let place = place.as_ref();
        let Ok(real) = target.canonicalize_utf8() else { return };
        let earlier = self.links.get(place).cloned();
        let is_expanded = || self.links.keys().any(|other| other.starts_with(place));
        match earlier {
            Some(earlier) if earlier != real && earlier.is_dir() && real.is_dir() => {
                self.links.remove(place);
                self.link_children(place, &earlier, |_| true);
                self.link_children(place, &real, |_| true);
            }
            Some(_) => {}
            None if real.is_dir() && is_expanded() => self.link_children(place, &real, |_| true),
            None => drop(self.links.insert(place.into(), real)),
        }
    }

    pub fn link_children(
        &mut self,
        place: impl AsRef<Utf8Path>,
        dir: &Utf8Path,
        wanted: impl Fn(&str) -> bool,
    ) {
        for name in child_names(dir).into_iter().filter(|name| wanted(name)) {
            self.link(place.as_ref().join(&name), &dir.join(name));
        }
    }
}

/// Sorted. Empty if `dir` cannot be listed.
pub fn child_names(dir: &Utf8Path) -> Vec<String> {
    let children = dir.read_dir_utf8().into_iter().flatten().flatten();
    let mut names: Vec<_> = children.map(|child| child.file_name().to_owned()).collect();
    names.sort();
    names
}

/// `levels` directories up, or the root.
pub fn above(path: &Utf8Path, levels: usize) -> &Utf8Path {
    path.ancestors().nth(levels).unwrap_or(Utf8Path::new("/"))
}

/// The numbers that a C header gives to these macros, as one version. `None` unless it has the first.
pub fn defined_version(header: &Utf8Path, macros: &[&str]) -> Option<Version> {
    let text = crate::sources::text::read_lossy(header).ok()?;
    let value = |wanted: &&str| {
        text.lines().find_map(|line| {
            let mut words = line.trim_start().strip_prefix('#')?.split_whitespace();
            (words.next()? == "define" && words.next()? == *wanted).then(|| words.next()?.parse().ok())?
        })
    };
    let numbers: Vec<u64> = macros.iter().map_while(value).collect();
    (!numbers.is_empty()).then(|| Version::new(&numbers))
}
