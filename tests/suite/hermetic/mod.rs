//! The hermetic modes, and how a watched compile behaves as a process.

mod denied;
mod process;
mod strict;
mod wrong_part;
