//! Real Nix, of two releases, on private stores.

mod flake;
mod sources;
mod toolchain;
