//! Why a source could not be read.

use std::io;

use camino::Utf8PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: Utf8PathBuf, cause: io::Error },
    #[error("{path} is not {expected}: {cause}")]
    Malformed { path: Utf8PathBuf, expected: &'static str, cause: String },
    #[error(transparent)]
    Spack(#[from] super::spack::SpackError),
    #[error(transparent)]
    Nix(#[from] super::nix::NixError),
}
