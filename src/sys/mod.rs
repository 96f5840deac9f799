//! The operating system: Landlock, seccomp, atomic files and the hash cache.

pub mod atomic;
pub mod digest;
pub mod mapped;
pub mod signals;
pub mod user_dirs;
