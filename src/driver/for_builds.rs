//! What build systems keep of a call: the paths that it reports, and its Makefile rules.

use std::path::PathBuf;

use super::call::{Call, Phase};
use super::caller::Caller;
use crate::model::lock::Lock;
use crate::model::profile::Profile;
use crate::model::role::Role;
use crate::model::target::Vendor;

/// Where a call writes Makefile rules.
#[derive(Default)]
pub struct Rules {
    pub files: Vec<PathBuf>,
    pub are_printed: bool,
    /// Whether each prerequisite is to get a rule of its own, as by `-MP`.
    pub has_empty_rules: bool,
}

impl Rules {
    pub(super) fn of(call: &Call, caller: &Caller) -> Self {
        if call.sources().next().is_none() {
            return Self::default();
        }
        let mut files = call.depfiles();
        let are_the_output =
            call.phase == Phase::Preprocess && call.line.has_any(&["-M", "-MM"]) && files.is_empty();
        if are_the_output {
            files = call.output_paths();
        }
        Self {
            are_printed: are_the_output && files.is_empty(),
            files: files.iter().map(|file| caller.absolute(file)).collect(),
            has_empty_rules: call.line.has("-MP"),
        }
    }
}

/// The profile by its link, for a call that reports paths. CMake and configure scripts store those,
/// and would break when `gc` removes the generation.
pub(super) fn as_reported(profile: &Profile, call: &Call, caller: &Caller) -> Option<Profile> {
    let reports_paths = call.line.has("-v") || (call.phase == Phase::Query && !call.line.has("-###"));
    reports_paths.then(|| Profile {
        dir: profile.lasting_path(|link| caller.real_path(link)),
        lock: profile.lock.clone(),
    })
}

/// CMake identifies a HIP compiler by linking a program, before it passes any architecture. If that
/// fails it goes on with an unknown compiler, and writes neither `-x hip` nor depfiles.
pub(super) fn excuse_cmakes_probe(call: &mut Call, lock: &Lock) -> Option<String> {
    call.sources().find(|source| source.path.ends_with("CMakeHIPCompilerId.hip"))?;
    let lacks_architecture = !call.line.has("--offload-arch=") && lock.default_archs(Vendor::Amd).is_empty();
    let lacks_runtime = !lock.components.contains_key(&Role::HipRuntime);
    let excuses = [lacks_architecture.then_some("--cuda-host-only"), lacks_runtime.then_some("-c")];
    let expanded = call.line.args.iter().flat_map(|arg| arg.words.clone());
    let words = expanded.chain(excuses.into_iter().flatten().map(Into::into));
    *call = Call::new(super::CommandLine::parse(words), call.is_cxx);
    // CMake's default is the first `-target-cpu` that is printed. With `off` it passes only the project's.
    lacks_architecture
        .then(|| "the profile has no default architecture, so CMake gets -target-cpu off instead".into())
}
