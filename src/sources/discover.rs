//! Finding sources: by what `--from` names, by what the shell has active, and from a file's path.

use std::io;

use camino::Utf8Path;

use super::error::SourceError;
use super::source::{Found, Reader, SYSTEM, Source};
use super::{conda, dpkg, nix, rpm, spack};

/// Every kind of source, in the order in which they are tried.
const READERS: [Reader; 4] = [spack::READER, nix::READER, conda::READER, DISTRIBUTION];

const DISTRIBUTION: Reader = Reader { at_path: distribution_at, rooted_at: distribution_at, ..Reader::NONE };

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
pub fn containing(real_path: &Utf8Path) -> Found {
    real_path.ancestors().flat_map(rooted_at).next().transpose()
}

pub fn rooted_at(real_path: &Utf8Path) -> impl Iterator<Item = Result<Box<dyn Source>, SourceError>> {
    // Only Nix makes a package of a single file.
    let may_be_root = !real_path.is_file() || real_path.file_name().is_some_and(nix::is_base_name);
    READERS
        .iter()
        .filter(move |_| may_be_root)
        .filter_map(move |reader| (reader.rooted_at)(real_path).transpose())
}

/// The machine's own packages.
pub fn system() -> Found {
    distribution_at(Utf8Path::new("/"))
}

fn distribution_at(root: &Utf8Path) -> Found {
    let root = &root.canonicalize_utf8().map_err(SourceError::unreadable(root))?;
    // Debian can have rpm installed, and Fedora dpkg. Only where dpkg is the native one does it list itself.
    let by_dpkg = dpkg::open(root)?;
    if by_dpkg.iter().flat_map(|source| source.entries()).any(|entry| entry.package.name == "dpkg") {
        return Ok(by_dpkg);
    }
    let found: Vec<_> = rpm::open(root)?.into_iter().chain(by_dpkg).collect();
    let gap = found.iter().find_map(|source| source.set().gaps.first().cloned());
    match found.into_iter().find(|source| !source.entries().is_empty()) {
        None => gap.map_or(Ok(None), |gap| Err(SourceError::Incomplete(gap))),
        source => Ok(source),
    }
}
