//! Runs the built programs as users do, against real clang, Nix and Spack metadata.

mod assemble;
mod audit;
mod builds;
mod command_line;
mod compile;
mod hermetic;
mod inspect;
mod ir;
mod layering;
mod licences;
mod nix;
mod packages;
mod spack;
mod support;
