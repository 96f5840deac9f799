//! The operating system: Landlock, seccomp, atomic files and the hash cache.

pub mod atomic;
pub mod bounded;
pub mod capture;
pub mod child;
pub mod digest;
pub mod dir;
pub mod distribution;
pub mod hash_cache;
pub mod identity;
pub mod mapped;
pub mod parallel;
pub mod processes;
pub mod sandbox;
pub mod scratch;
pub mod signals;
pub mod slots;
pub mod store;
pub mod sweep;
pub mod trace;
pub mod user_dirs;
