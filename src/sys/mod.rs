//! The operating system: Landlock, seccomp, atomic files and the hash cache.

pub mod atomic;
pub mod digest;
pub mod hash_cache;
pub mod identity;
pub mod mapped;
pub mod signals;
pub mod user_dirs;
