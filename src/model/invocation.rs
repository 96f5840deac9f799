//! What the driver asks `run` to do for one call of a compiler.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::target::TargetId;

/// Sets the hermetic mode.
pub const MODE_VARIABLE: &str = "GPUSHIM_HERMETIC";
/// Further paths that a compile may read, separated as in PATH.
pub const ALLOW_VARIABLE: &str = "GPUSHIM_ALLOW";

keywords! {
    #[derive(Default)]
    Hermetic, "hermetic mode" {
        #[default]
        Guard = "guard",
        Strict = "strict",
        Off = "off",
    }
}

#[derive(Debug, Clone, Default)]
pub struct Invocation {
    /// The call as the user wrote it, for the record.
    pub command_line: Vec<OsString>,
    /// Run in order, up to the first that fails. They make one record.
    pub steps: Vec<Step>,
    /// Run instead, if a step exits with `UNUSABLE_LIBLLVM`.
    pub fallback: Vec<Step>,
    /// The whole environment of each step.
    pub env: BTreeMap<OsString, OsString>,
    /// The files that the command line gives as inputs: sources, objects, archives.
    pub inputs: Vec<PathBuf>,
    /// Empty for a query such as `--version`, or when the result goes to stdout.
    pub outputs: Vec<Output>,
    /// Other files that the call writes, such as a depfile. They go when the outputs do.
    pub side_outputs: Vec<PathBuf>,
    /// The profile's link, if the steps compile through that and not through one generation.
    pub through_link: Option<PathBuf>,
    pub policy: Policy,
}

#[derive(Debug, Clone, Default)]
pub struct Step {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// Whether it calls clang's driver, whose jobs may be run in its place.
    pub is_separable: bool,
}

#[derive(Debug, Clone)]
pub struct Output {
    pub path: PathBuf,
    /// Whether it is a program or a shared library for the host.
    pub is_host_link: bool,
    /// If it holds any GPU code, it must hold code for each of these.
    pub archs: Vec<TargetId>,
    /// The version that the AMD code objects made by this call must have.
    pub code_object_version: Option<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub mode: Hermetic,
    /// Files and directories that the command line or `--allow` names. Absolute, but not resolved.
    pub explicit: Vec<PathBuf>,
    /// The root of the user's sources.
    pub project: PathBuf,
}
