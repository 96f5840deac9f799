//! What build systems keep of a call and give back: the profile's paths, and Makefile rules.

use std::path::PathBuf;

use super::arguments::{Arg, CommandLine};
use super::call::{Call, Phase};
use super::caller::Caller;
use crate::model::lock::Lock;
use crate::model::profile::{BITCODE, CUDA, Profile};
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

/// A build passes on paths that it got from the profile. `$ROCM_PATH` as a root overrides nothing, and
/// a search directory below the link must mean this generation, even if the link is switched meanwhile.
pub(super) fn settle_paths_of_the_profile(line: &mut CommandLine, profile: &Profile, caller: &Caller) {
    let given = line.args.clone();
    let is_own = |arg: &Arg, place| {
        caller.real_path(&arg.value).is_some_and(|real| real == profile.dir.join(place).as_std_path())
    };
    for (flag, place) in [
        ("--rocm-path=", ""),
        ("--cuda-path=", CUDA),
        ("--hip-path=", ""),
        ("--rocm-device-lib-path=", BITCODE),
    ] {
        // Beside another root, the last two do override something.
        let is_needed = !matches!(flag, "--rocm-path=" | "--cuda-path=") && line.has("--rocm-path=");
        if !is_needed && line.last(flag).is_some_and(|last| is_own(last, place)) {
            // Of one flag the last wins, but every directory of device libraries is searched.
            line.args.retain(|arg| arg.name != flag || (place == BITCODE && !is_own(arg, place)));
        }
    }
    let link = profile.lasting_path(|link| caller.real_path(link));
    for arg in line.args.iter_mut().filter(|arg| matches!(arg.name.as_str(), "-I" | "-isystem" | "-L")) {
        if let Some(place) = caller
            .absolute(&arg.value)
            .strip_prefix(&link)
            .ok()
            .filter(|place| !place.iter().any(|part| part == ".."))
        {
            arg.value = profile.dir.as_std_path().join(place).into();
            arg.words = vec![arg.name.clone().into(), arg.value.clone()];
        }
    }
    if line.args != given {
        line.unexpanded = None;
    }
}

/// The profile by its link, for a call that reports paths. CMake and configure scripts store those,
/// and would break when `gc` removes the generation.
pub(super) fn as_reported(profile: &Profile, call: &Call, caller: &Caller) -> Option<Profile> {
    let reports_paths = call.line.has("-v") || (call.phase == Phase::Query && !call.line.has("-###"));
    let link = reports_paths.then(|| profile.lasting_path(|link| caller.real_path(link)))?;
    (link != profile.dir).then(|| Profile { dir: link, lock: profile.lock.clone() })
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
    *call = Call::new(CommandLine::parse(words), call.is_cxx);
    // CMake's default is the first `-target-cpu` that is printed. With `off` it passes only the project's.
    lacks_architecture
        .then(|| "the profile has no default architecture, so CMake gets -target-cpu off instead".into())
}
