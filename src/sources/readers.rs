//! The table of the kinds of source, and the searches through it.

use camino::Utf8Path;

use super::error::SourceError;
use super::source::{Found, Reader, Source};
use super::{conda, dpkg, nix, python, release, rpm, spack};

/// Every kind of source, in the order in which they are tried.
const READERS: [Reader; 6] =
    [spack::READER, nix::READER, conda::READER, DISTRIBUTION, python::READER, release::READER];

const DISTRIBUTION: Reader = Reader { at_path: distribution_at, rooted_at: distribution_at, ..Reader::NONE };

pub fn first_found(find: impl Fn(&Reader) -> Found) -> Found {
    READERS.iter().find_map(|reader| find(reader).transpose()).transpose()
}

/// The managers' environments that the user's shell has activated.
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
