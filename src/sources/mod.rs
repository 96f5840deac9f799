//! Package managers' records, behind one trait: packages, edges and file owners.

mod error;
mod nix;
mod source;
mod spack;
pub mod text;

pub use error::SourceError;
pub use source::{CompilerWrapper, Entry, Integrity, Source};
