//! Real Nix, of two releases, on private stores.

mod sources;
mod toolchain;
