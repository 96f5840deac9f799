//! hipcc, hipconfig and `rocm_agent_enumerator`, answered from a profile.

mod appended;
mod config;
mod translate;

pub use self::config::{agents, hipconfig};
pub use self::translate::{is_meant_for_clang, translate};
