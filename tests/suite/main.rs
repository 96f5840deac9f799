//! Runs the built programs as users do, against real clang, Nix and Spack metadata.

mod nix_sources;
mod support;
