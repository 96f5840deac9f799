//! What the tests share.

#[macro_use]
pub mod harness;

pub mod components;
pub mod guide;
pub mod imports;
pub mod lock;
pub mod nix;
pub mod oracles;
pub mod profiles;
pub mod project;
pub mod rpm;
pub mod small;
pub mod spack;
pub mod workspace;
