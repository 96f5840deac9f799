//! inkwell over the profile's own libLLVM. LLVM can abort, so this only runs in a child process.

#![allow(unsafe_code)]

mod compile;
mod exits;
mod forwarders;
mod input;
mod libraries;

pub use self::compile::{Llvm, compile};
pub use self::input::LlvmError;
