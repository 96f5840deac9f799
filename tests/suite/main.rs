//! Runs the built programs as users do, against real clang, Nix and Spack metadata.

mod audit;
mod command_line;
mod hermetic;
mod assemble;
mod command_line;
mod compile;
mod inspect;
mod ir;
mod layering;
mod licences;
mod nix;
mod packages;
mod spack;
mod support;
