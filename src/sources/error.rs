//! Why a source could not be read.

use std::io;

use camino::{Utf8Path, Utf8PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: Utf8PathBuf, cause: io::Error },
    #[error("{path} is not {expected}: {cause}")]
    Malformed { path: Utf8PathBuf, expected: &'static str, cause: String },
    #[error(
        "{path} holds no package metadata: no Spack environment, store, prefix, spec or lock, \
         no Nix store path or profile, no conda-meta, and no dpkg or rpm database\n\
         hint: to take a part from a plain file or directory, pass `--use ROLE=PATH` instead"
    )]
    NoMetadata { path: Utf8PathBuf },
    #[error(
        "the source `{0}` does not exist, as a path or as a named Spack environment\n\
         hint: a source is `system`, a path, `nix:INSTALLABLE` or a name from `spack env list`"
    )]
    Unknown(String),
    #[error(
        "this machine has no packages in a dpkg or rpm database\n\
         hint: name a Spack, Nix or conda source with `--from`, or each part with `--use ROLE=PATH`"
    )]
    NoSystem,
    #[error(
        "{path} holds more than {limit} files, too many to identify by content\n\
         hint: name the part's own directory, or its package"
    )]
    TooManyFiles { path: Utf8PathBuf, limit: usize },
    #[error(
        "cannot read {path} through the `rpm` program: {cause}\n\
         hint: this form of database needs an `rpm` on PATH that can run `rpm --query --all` on it"
    )]
    RpmQuery { path: Utf8PathBuf, cause: String },
    #[error(transparent)]
    Spack(#[from] super::spack::SpackError),
    #[error(transparent)]
    Nix(#[from] super::nix::NixError),
}

impl SourceError {
    /// For `map_err`.
    pub fn unreadable(path: &Utf8Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Unreadable { path: path.into(), cause }
    }
}
