//! Precompiled headers for the cc1 jobs of HIP and CUDA.

mod build;
mod cache;
mod choose;
pub mod directives;
pub mod ir;
mod leading;
mod lookups;
pub mod pass;

pub(super) use self::cache::cache_dir;
pub(super) use self::choose::run;
