//! `compile` for LLVM IR: the profile's libLLVM generates the code, or else its clang.

mod job;
mod modules;
mod options;
mod steps;

pub use self::steps::plan;
