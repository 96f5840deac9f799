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
pub mod read;
mod rpm;
mod source;
mod spack;

pub use discover::{active, containing, open, open_all, system};
pub use error::SourceError;
pub use owners::{EntryId, Owners};
pub use source::{Entry, Integrity, SYSTEM, Source};
