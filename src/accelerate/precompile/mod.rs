//! Precompiled headers for the cc1 jobs of HIP and CUDA. docs/precompiling.md has the reasoning.
//!
//! A source is always compiled unchanged. The headers that it starts with are precompiled, so including
//! them again does nothing.

mod ast;
mod attempt;
mod blocks;
mod build;
mod cache;
mod choose;
mod declarations;
mod deferred;
mod demand;
mod entries;
pub mod findings;
mod forgotten;
pub mod lead;
mod listing;
mod names;
mod opening;
mod pass;
mod preprocessed;
mod probes;
mod scopes;
mod survey;
mod surveyor;
mod text;
mod trial;
mod unseen;
mod variables;
mod watch;

pub(super) use self::cache::cache_dir;
pub(super) use self::choose::run;
