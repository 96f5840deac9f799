//! Runs the jobs of clang's driver in its place: side by side, and with precompiled headers.
//! It changes nothing but the time, and nothing else depends on its being there.

mod driver;
mod early;
mod jobs;
pub mod precompile;
mod runner;
mod schedule;

pub use self::driver::Accelerator;
