//! Spack's metadata.

use camino::Utf8Path;

use super::{Source, SourceError};

#[derive(Debug, thiserror::Error)]
pub enum SpackError {}

/// The source at `path`, if Spack's metadata is there.
pub fn recognise(_path: &Utf8Path) -> Result<Option<Box<dyn Source>>, SourceError> {
    Ok(None)
}

/// The source that a SOURCE which is not a path names, if it is Spack's.
pub fn named(_name: &str) -> Result<Option<Box<dyn Source>>, SourceError> {
    Ok(None)
}

/// What the user's shell has activated.
pub fn active() -> Result<Option<Box<dyn Source>>, SourceError> {
    Ok(None)
}

/// A source that can say who owns `real_path`, found from that path alone.
pub fn containing(_real_path: &Utf8Path) -> Option<Box<dyn Source>> {
    None
}
