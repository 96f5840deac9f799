//! Why no profile was made.

use std::io;

use camino::Utf8PathBuf;

use crate::model::explanation::Explanation;
use crate::model::package::Package;
use crate::profile::ProfileError;
use crate::resolve::Failure;
use crate::roles::{Language, Role};
use crate::sources::SourceError;

#[derive(Debug, thiserror::Error)]
pub enum AssembleError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Profile(#[from] ProfileError),
    /// `report::why` has the words for this one.
    #[error("no toolchain meets the request")]
    NoToolchain { failure: Failure, explanation: Box<Explanation> },
    #[error(
        "cannot read {path} of {package}: {cause}\nhint: the lock must cover every file, so make it readable or reinstall the package"
    )]
    Unreadable { package: Box<Package>, path: Utf8PathBuf, cause: io::Error },
    #[error(
        "the LLVM of {clang} cannot read the bitcode of {package}, the {role}:\n  {diagnostic}\n\
         hint: reinstall it, or name another with `--use {role}=PACKAGE|PATH`"
    )]
    UnreadableBitcode { role: Role, package: Box<Package>, clang: Box<Package>, diagnostic: String },
    #[error(
        "the toolchain fails its self-test for {language}:{complaint}\n\
         the likely cause is {suspect}\n\
         hint: try {way_out}; `--lang` leaves a language out, and `--no-check` skips this test"
    )]
    SelfTest { language: Language, complaint: String, suspect: String, way_out: String },
    #[error(
        "the lock needs packages that no source has installed:{0}\nhint: install them, or name their source with --from"
    )]
    LockedPackagesMissing(String),
    #[error(
        "the lock's packages are there, but no longer give the same profile:{0}\n\
         hint: `gpushim assemble` without --locked takes them as they are now"
    )]
    LockedFilesDiffer(String),
    #[error("cannot write temporary files: {0}\nhint: point TMPDIR at a directory that can be written")]
    Scratch(io::Error),
}
