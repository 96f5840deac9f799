//! The sources of a command: those that `--from` names, or else those that the shell and the machine offer.

use std::collections::BTreeSet;
use std::{env, io};

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::owners::Owners;
use super::readers::{active, first_found, system};
use super::release::Release;
use super::source::{Found, SYSTEM, Source};
use super::{python, read, tree};
use crate::model::package::Manager;
use crate::roles::{Marker, Role};

/// What a loaded module sets.
const TREE_VARIABLES: [&str; 3] = ["ROCM_PATH", "CUDA_HOME", "CUDA_PATH"];
/// Where the vendors' installers put their trees.
const TREE_PARENTS: [&str; 2] = ["/opt", "/usr/local"];

/// Opens what `--from` names. A path that exists wins over a name, except for `system`.
pub fn open(source: &str) -> Result<Box<dyn Source>, SourceError> {
    if source == SYSTEM {
        return system()?.ok_or(SourceError::NoSystem);
    }
    let path = Utf8Path::new(source);
    let failure = match path.canonicalize_utf8() {
        Ok(_) => match at_path(path)? {
            Some(found) => return Ok(found),
            None => SourceError::NoMetadata { path: path.into() },
        },
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => SourceError::Unknown(source.into()),
        Err(cause) => SourceError::Unreadable { path: path.into(), cause },
    };
    first_found(|reader| (reader.named)(source))?.ok_or(failure)
}

fn at_path(path: &Utf8Path) -> Found {
    match first_found(|reader| (reader.at_path)(path))? {
        None => release_at(path)?.map_or(Ok(None), |release| tree::open(&release)),
        found => Ok(found),
    }
}

fn release_at(path: &Utf8Path) -> Result<Option<Release>, SourceError> {
    Release::at(&path.canonicalize_utf8().map_err(SourceError::unreadable(path))?)
}

#[derive(Default)]
pub struct Sources {
    pub all: Vec<Box<dyn Source>>,
    /// The origins of those whose parts come first. The others only supply what these lack.
    pub preferred: BTreeSet<String>,
}

impl Sources {
    /// The named sources. With none: a manager's active environment, or else the vendors' trees and
    /// wheels that the shell names, and the machine's own packages and trees.
    pub fn open(names: &[String]) -> Result<Self, SourceError> {
        let all = match names {
            [] => active()?,
            names => names.iter().map(|name| open(name)).collect::<Result<_, _>>()?,
        };
        if !all.is_empty() {
            return Ok(Self { all, ..Self::default() });
        }
        let mut sources = Self { all: active_vendor_sources()?, ..Self::default() };
        sources.add_the_machines()?;
        if sources.all.is_empty() { Err(SourceError::NoSystem) } else { Ok(sources) }
    }

    /// NVIDIA's toolkits have no clang, so naming only those leaves it to the machine.
    pub fn ensure_clang(&mut self) -> Result<(), SourceError> {
        for source in &self.all {
            let root = Utf8Path::new(source.origin());
            let is_wheels = source.entries().iter().any(|entry| entry.package.manager == Manager::Pypi);
            let is_cuda = root.is_absolute()
                && Release::at(root)?.is_some_and(|tree| Role::Cuda.row().is_for(tree.vendor));
            if !(is_wheels || is_cuda) || holds(source.as_ref(), |role| role == Role::Clang)? {
                return Ok(());
            }
        }
        self.add_the_machines()
    }

    fn add_the_machines(&mut self) -> Result<(), SourceError> {
        self.preferred = self.all.iter().map(|source| source.origin().to_owned()).collect();
        let mut owners = Owners::among(system()?.into_iter().collect());
        let has_system = !owners.sources.is_empty();
        let children = |parent| {
            read::names(Utf8Path::new(parent))
                .into_iter()
                .flatten()
                .map(move |name| Utf8Path::new(parent).join(name))
        };
        // Other software lies there too, some of it closed to this user.
        for release in TREE_PARENTS.into_iter().flat_map(children).filter_map(|dir| release_at(&dir).ok()?) {
            let owner = owners.find(&release.key_file)?;
            let is_unpacked = owner.is_some_and(|id| owners.entry(id).package.manager == Manager::Vendor);
            if is_unpacked && self.all.iter().all(|source| source.origin() != release.root) {
                self.all.extend(tree::open(&release)?);
            }
        }
        self.all.extend(owners.sources.into_iter().next().filter(|_| has_system));
        Ok(())
    }
}

/// A variable that names a profile, or nothing usable, is passed over.
fn active_vendor_sources() -> Result<Vec<Box<dyn Source>>, SourceError> {
    let directory =
        |name| env::var(name).ok().map(Utf8PathBuf::from).filter(|dir| dir.is_absolute() && dir.is_dir());
    let mut sources = Vec::new();
    if let Some(venv) = directory("VIRTUAL_ENV").map_or(Ok(None), |dir| (python::READER.at_path)(&dir))?
        && holds(venv.as_ref(), |role| role == Role::Clang || role.row().vendor.is_some())?
    {
        sources.push(venv);
    }
    for dir in TREE_VARIABLES.into_iter().filter_map(directory) {
        if release_at(&dir).is_ok_and(|release| release.is_some()) {
            sources.extend(at_path(&dir)?);
        }
    }
    Ok(sources)
}

/// Whether a source lists a file that marks one of these roles.
fn holds(source: &dyn Source, is_wanted: fn(Role) -> bool) -> Result<bool, SourceError> {
    let files =
        source.find_files(&|name| Marker::of(name).is_some_and(|marker| marker.roles().any(is_wanted)))?;
    Ok(files.is_some_and(|files| !files.is_empty()))
}

impl Owners {
    /// `origins` are sources as `--from` names them. One that no longer exists owns nothing.
    pub fn new(origins: &[String]) -> Self {
        use SourceError::*;
        let mut owners = Self::default();
        owners.expects_system = origins.iter().any(|origin| origin == SYSTEM);
        for origin in origins.iter().filter(|origin| *origin != SYSTEM) {
            match open(origin) {
                Ok(source) => owners.sources.push(source),
                Err(Unknown(_) | UnknownHash(_) | InvalidStorePath(_) | NotConcretized(_)) => {}
                Err(NoMetadata { path }) => {
                    let failure = format!("{path} has lost its package records");
                    owners.failures.push((path, failure));
                }
                // A Spack environment names externals anywhere.
                Err(error) => owners.failures.push(("/".into(), error.to_string())),
            }
        }
        owners
    }
}
