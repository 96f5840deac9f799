//! Which package owns a file, whichever manager installed it.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::{Entry, SYSTEM, Source, conda, nix, spack};
use crate::model::package::Package;

/// Opens each source when a question first needs it. One that cannot be opened owns nothing.
pub struct Owners {
    unopened: Vec<String>,
    /// The given sources, then those found around the files that were asked about.
    sources: Vec<Box<dyn Source>>,
    system: OnceCell<Option<Box<dyn Source>>>,
    searched_dirs: HashSet<Utf8PathBuf>,
    answers: HashMap<Utf8PathBuf, Option<Package>>,
}

impl Owners {
    /// `origins` are sources as `--from` names them.
    pub fn new(origins: &[String]) -> Self {
        Self {
            unopened: origins.iter().filter(|origin| *origin != SYSTEM).cloned().collect(),
            sources: Vec::new(),
            system: OnceCell::new(),
            searched_dirs: HashSet::new(),
            answers: HashMap::new(),
        }
    }

    pub fn owner(&mut self, real_path: &Utf8Path) -> Option<Package> {
        if let Some(answer) = self.answers.get(real_path) {
            return answer.clone();
        }
        let answer = self.find(real_path).map(|entry| entry.package.clone());
        self.answers.insert(real_path.into(), answer.clone());
        answer
    }

    fn find(&mut self, real_path: &Utf8Path) -> Option<&Entry> {
        self.sources.extend(self.unopened.drain(..).filter_map(|origin| super::open(&origin).ok()));
        if self.claims(real_path).all(|entry| entry.external) {
            self.open_sources_around(real_path);
        }
        // An external's prefix is often `/usr`, where the system knows each file's real owner.
        self.claims(real_path)
            .find(|entry| !entry.external)
            .or_else(|| claim(self.system.get_or_init(|| super::system().ok()?).as_deref()?, real_path))
            .or_else(|| self.claims(real_path).next())
    }

    fn claims(&self, real_path: &Utf8Path) -> impl Iterator<Item = &Entry> {
        self.sources.iter().filter_map(move |source| claim(source.as_ref(), real_path))
    }

    fn open_sources_around(&mut self, real_path: &Utf8Path) {
        // A Nix store path can be a single file, so one file of a directory does not speak for the rest.
        self.sources.extend(nix::containing(real_path));
        let dir = if real_path.is_dir() { real_path } else { real_path.parent().unwrap_or(real_path) };
        if !self.searched_dirs.insert(dir.into()) {
            return;
        }
        self.sources.extend(spack::containing(real_path));
        if let Some(prefix) = conda::prefix_of(dir)
            && self.sources.iter().all(|source| source.origin() != prefix)
        {
            self.sources.extend(conda::recognise(prefix).ok().flatten());
        }
    }
}

fn claim<'a>(source: &'a dyn Source, real_path: &Utf8Path) -> Option<&'a Entry> {
    source.entries().get(source.owner(real_path)?)
}
