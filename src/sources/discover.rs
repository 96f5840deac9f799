//! Finding sources: by what `--from` names, by what the shell has active, and from a file's path.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::io;

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::source::{Entry, Found, Reader, SYSTEM, Source};
use super::{conda, dpkg, nix, rpm, spack};
use crate::model::package::Package;

/// Every kind of source, in the order in which they are tried.
const READERS: [Reader; 4] = [spack::READER, nix::READER, conda::READER, DISTRIBUTION];

const DISTRIBUTION: Reader = Reader { at_path: distribution_at, ..Reader::NONE };

fn first_found(find: impl Fn(&Reader) -> Found) -> Found {
    READERS.iter().find_map(|reader| find(reader).transpose()).transpose()
}

/// Opens what `--from` names. A path that exists wins over a name, except for `system`.
pub fn open(source: &str) -> Result<Box<dyn Source>, SourceError> {
    if source == SYSTEM {
        return system()?.ok_or(SourceError::NoSystem);
    }
    let path = Utf8Path::new(source);
    let failure = match path.canonicalize_utf8() {
        Ok(_) => match first_found(|reader| (reader.at_path)(path))? {
            Some(found) => return Ok(found),
            None => SourceError::NoMetadata { path: path.into() },
        },
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => SourceError::Unknown(source.into()),
        Err(cause) => SourceError::Unreadable { path: path.into(), cause },
    };
    first_found(|reader| (reader.named)(source))?.ok_or(failure)
}

/// The named sources or, when there are none, what is active, or else the system.
pub fn open_all(sources: &[String]) -> Result<Vec<Box<dyn Source>>, SourceError> {
    if !sources.is_empty() {
        return sources.iter().map(|source| open(source)).collect();
    }
    let active = active()?;
    if active.is_empty() { Ok(vec![open(SYSTEM)?]) } else { Ok(active) }
}

/// What the user's shell has activated.
pub fn active() -> Result<Vec<Box<dyn Source>>, SourceError> {
    READERS.iter().filter_map(|reader| (reader.active)().transpose()).collect()
}

/// The innermost source around `real_path`, which may own it.
pub fn containing(real_path: &Utf8Path) -> Option<Box<dyn Source>> {
    real_path.ancestors().flat_map(rooted_at).next()
}

fn rooted_at(real_path: &Utf8Path) -> impl Iterator<Item = Box<dyn Source>> {
    READERS.iter().filter_map(move |reader| (reader.rooted_at)(real_path).ok()?)
}

/// The machine's own packages.
pub fn system() -> Found {
    distribution_at(Utf8Path::new("/"))
}

fn distribution_at(root: &Utf8Path) -> Found {
    let root = &root.canonicalize_utf8().map_err(SourceError::unreadable(root))?;
    // Debian can have rpm installed, and Fedora dpkg. Only where dpkg is the native one does it list itself.
    let by_dpkg = dpkg::open(root)?.filter(|source| !source.entries().is_empty());
    if by_dpkg.iter().flat_map(|source| source.entries()).any(|entry| entry.package.name == "dpkg") {
        return Ok(by_dpkg);
    }
    Ok(rpm::open(root)?.filter(|source| !source.entries().is_empty()).or(by_dpkg))
}

/// Says which package owns a file, whichever manager installed it. Sources are opened when first needed,
/// and one that cannot be opened owns nothing.
#[derive(Default)]
pub struct Owners {
    unopened: Vec<String>,
    /// The given sources, then those found around the files that were asked about.
    sources: Vec<Box<dyn Source>>,
    system: OnceCell<Option<Box<dyn Source>>>,
    searched: HashSet<Utf8PathBuf>,
}

impl Owners {
    /// `origins` are sources as `--from` names them.
    pub fn new(origins: &[String]) -> Self {
        Self {
            unopened: origins.iter().filter(|origin| *origin != SYSTEM).cloned().collect(),
            ..Self::default()
        }
    }

    pub fn owner(&mut self, real_path: &Utf8Path) -> Option<Package> {
        self.sources.extend(self.unopened.drain(..).filter_map(|origin| open(&origin).ok()));
        if self.claims(real_path).all(|entry| entry.external) {
            let unsearched = real_path.ancestors().take_while(|&path| self.searched.insert(path.into()));
            self.sources.extend(unsearched.flat_map(rooted_at));
        }
        // An external's prefix is often `/usr`, where the system knows each file's real owner.
        self.claims(real_path)
            .find(|entry| !entry.external)
            .or_else(|| claim(self.system.get_or_init(|| system().ok()?).as_deref()?, real_path))
            .or_else(|| self.claims(real_path).next())
            .map(|entry| entry.package.clone())
    }

    fn claims(&self, real_path: &Utf8Path) -> impl Iterator<Item = &Entry> {
        self.sources.iter().filter_map(move |source| claim(source.as_ref(), real_path))
    }
}

fn claim<'a>(source: &'a dyn Source, real_path: &Utf8Path) -> Option<&'a Entry> {
    source.entries().get(source.owner(real_path)?)
}
