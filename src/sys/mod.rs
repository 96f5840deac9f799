//! The operating system: files, processes, Landlock, seccomp, and the store of audit records.

pub mod child;
pub mod digest;
pub mod dir;
pub mod file;
pub mod gpus;
pub mod identity;
pub mod machine;
pub mod memory;
pub mod parallel;
pub mod ptrace;
pub mod sandbox;
pub mod store;
pub mod sweep;
pub mod trace;
