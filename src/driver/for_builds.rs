//! What build systems keep of a call: the paths that it reports, and its Makefile rules.

use std::path::PathBuf;

use super::call::{Call, Phase};
use super::caller::Caller;
use crate::model::lock::Lock;
use crate::model::profile::Profile;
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

/// CMake identifies a HIP compiler before it passes any architecture, and takes the first `-target-cpu`
/// that is printed for its default. With `off` it passes none but the project's, rather than clang's guess.
pub(super) fn excuse_cmakes_probe(call: &mut Call, lock: &Lock) -> Option<String> {
    let is_probe = call.sources().any(|source| source.path.ends_with("CMakeHIPCompilerId.hip"));
    if !is_probe || call.line.has("--offload-arch=") || !lock.default_archs(Vendor::Amd).is_empty() {
        return None;
    }
    let words = call.line.words().into_iter().chain(["--cuda-host-only".into()]);
    *call = Call::new(super::CommandLine::parse(words), call.is_cxx);
    Some("the profile has no default architecture, so CMake gets -target-cpu off instead".into())
}
