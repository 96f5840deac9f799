//! Package managers' records, behind one trait: packages, edges and file owners.

mod checksum;
mod conda;
mod dpkg;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod listing;
mod nix;
mod owners;
pub mod path;
mod rpm;
mod source;
mod spack;
mod sqlite;
pub mod text;

use camino::Utf8Path;

pub use error::SourceError;
pub use owners::Owners;
pub use source::{CompilerWrapper, Entry, Integrity, Source};

/// The SOURCE, and the origin, of the machine's own packages.
pub const SYSTEM: &str = "system";

/// Opens what `--from` names. A path that exists wins over a name, except for `system`.
pub fn open(source: &str) -> Result<Box<dyn Source>, SourceError> {
    if source == SYSTEM {
        return system()?.ok_or(SourceError::NoSystem);
    }
    let path = Utf8Path::new(source);
    let failure = match path.canonicalize_utf8() {
        Ok(real_path) => match recognise(path, &real_path)? {
            Some(found) => return Ok(found),
            None => SourceError::NoMetadata { path: path.into() },
        },
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => SourceError::Unknown(source.into()),
        Err(cause) => SourceError::Unreadable { path: path.into(), cause },
    };
    for named in [nix::named, spack::named] {
        if let Some(found) = named(source)? {
            return Ok(found);
        }
    }
    Err(failure)
}

/// Spack and Nix get the path as given, since a view or a profile is known by its links.
fn recognise(path: &Utf8Path, real_path: &Utf8Path) -> Result<Option<Box<dyn Source>>, SourceError> {
    for recognise in [spack::recognise, nix::recognise] {
        if let Some(found) = recognise(path)? {
            return Ok(Some(found));
        }
    }
    match conda::recognise(real_path)? {
        Some(found) => Ok(Some(found)),
        None => installed_under(real_path),
    }
}

/// The named sources or, when there are none, what is active, or else the system.
pub fn open_all(sources: &[String]) -> Result<Vec<Box<dyn Source>>, SourceError> {
    if !sources.is_empty() {
        return sources.iter().map(|source| open(source)).collect();
    }
    let active = active()?;
    if active.is_empty() { Ok(vec![open(SYSTEM)?]) } else { Ok(active) }
}

/// What the user's shell has activated: Spack, then Nix, then conda.
pub fn active() -> Result<Vec<Box<dyn Source>>, SourceError> {
    [spack::active, nix::active, conda::active].iter().filter_map(|active| active().transpose()).collect()
}

/// A source that may own `real_path`, found from that path alone.
pub fn containing(real_path: &Utf8Path) -> Option<Box<dyn Source>> {
    let in_conda = || conda::recognise(conda::prefix_of(real_path)?).ok()?;
    nix::containing(real_path).or_else(|| spack::containing(real_path)).or_else(in_conda)
}

/// The machine's own packages.
pub fn system() -> Result<Option<Box<dyn Source>>, SourceError> {
    installed_under(Utf8Path::new("/"))
}

fn installed_under(root: &Utf8Path) -> Result<Option<Box<dyn Source>>, SourceError> {
    // Either program can be a guest on the other's system, but only its own installs dpkg with dpkg.
    let by_dpkg = dpkg::recognise(root)?.filter(|source| !source.entries().is_empty());
    if by_dpkg.iter().flat_map(|source| source.entries()).any(|entry| entry.package.name == "dpkg") {
        return Ok(by_dpkg);
    }
    Ok(rpm::recognise(root)?.filter(|source| !source.entries().is_empty()).or(by_dpkg))
}
