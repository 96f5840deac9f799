//! Package managers' records, behind one trait: packages, dependencies and file owners.

mod conda;
mod discover;
mod dpkg;
mod error;
mod file_lists;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod nix;
mod owners;
pub mod path;
mod python;
pub mod read;
mod readers;
mod release;
mod rpm;
mod source;
mod spack;
mod tree;

pub use discover::{Sources, open};
pub use error::SourceError;
pub use owners::{EntryId, Owners};
pub use readers::{active, containing, system};
pub use release::Release;
pub use source::{CompilerWrapper, Entry, Integrity, SYSTEM, Source};
