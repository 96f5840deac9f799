//! hipcc's command line and variables, as a call of `clang++`.

mod appended;
pub mod config;

use std::ffi::OsString;
use std::path::Path;

use self::appended::Appended;
use super::arguments::CommandLine;
use super::call::{Call, Kind, Phase};
use super::words::Words;
use super::{Caller, Plan, PlanError};
use crate::formats::shell;
use crate::model::lock::Lock;
use crate::model::profile::{BUILTINS, Profile};
use crate::model::role::Role;

/// The flags that clang does not have.
const OWN_FLAGS: &[&str] = &[
    "--amdgpu-target=",
    "--amdhsa-code-object-version=",
    "--cxxflags",
    "--genco",
    "--hipcc-func-supp",
    "--hipcc-no-func-supp",
    "--ldflags",
    "--short-version",
    "-use-sharedlib",
    "-use-staticlib",
    "-use_fast_math",
];
const ARCHITECTURE_FLAGS: &[&str] = &["--offload-arch=", "--amdgpu-target="];
const HOST_LIBRARIES: &[&str] = &["-lpthread", "-lm", "-lrt"];

pub struct Translation {
    /// What hipcc itself writes to stdout.
    pub printed: String,
    /// `None` where that is all.
    pub plan: Option<Plan>,
}

/// Whether a caller of `$HIPCXX` takes it for clang. CMake does, and always says that it means HIP.
/// It does so outside response files, which stay unopened here, since a pipe can be read only once.
pub fn is_meant_for_clang(args: &[OsString]) -> bool {
    let call = Call::new(CommandLine::parse(args.to_vec()), true);
    let line = &call.line;
    let says_hip = line.has("--hip-link") || line.named(&["-x"]).any(|arg| arg.value == "hip");
    let is_question = call.inputs.is_empty();
    (says_hip || call.is_direct() || is_question) && !line.has_any(OWN_FLAGS)
}

pub fn translate(profile: &Profile, args: &[OsString], caller: &Caller) -> Result<Translation, PlanError> {
    config::check_platform(caller)?;
    let line = CommandLine::read(args, caller)?;
    let root = profile.lasting_path(|link| caller.real_path(link));
    let mut printed = String::new();
    let verbosity: u8 = caller.var("HIPCC_VERBOSE").and_then(|bits| bits.to_str()?.parse().ok()).unwrap_or(0);
    if verbosity & 2 != 0 {
        printed += &config::settings(&root).map(|(name, value)| format!("{name}={value}\n")).concat();
    }
    if verbosity & 4 != 0 {
        printed += &format!("hipcc-args: {}\n", shell::join_lossy(args));
    }
    let answer = answer(&line, profile, root.as_std_path())?;
    if !answer.is_empty() {
        return Ok(Translation { printed: printed + &answer, plan: None });
    }

    let mut caller = caller.clone();
    let words = clang_args(&line, &profile.lock, &mut caller)?;
    if verbosity & 1 != 0 {
        printed += &format!(
            "hipcc-cmd: {} {}\n",
            shell::join_lossy([root.join("bin/clang++")]),
            shell::join_lossy(&words)
        );
    }
    if line.has("--version") {
        printed += &format!("HIP version: {}\n", config::version(&profile.lock)?);
    }
    let mut plan = super::plan(profile, "clang++", &words, &caller)?;
    plan.invocation.command_line = ["hipcc".into()].into_iter().chain(args.iter().cloned()).collect();
    plan.invocation.policy.explicit.extend(line.response_files);
    Ok(Translation { printed, plan: Some(plan) })
}

/// To the questions that hipcc answers without clang.
fn answer(line: &CommandLine, profile: &Profile, root: &Path) -> Result<String, PlanError> {
    let mut text = String::new();
    if line.has("--short-version") {
        text = config::version(&profile.lock)? + "\n";
    }
    let mut flags = Words::default();
    if line.has("--cxxflags") {
        flags.separate("-isystem", root.join("include"));
        flags.joined("--rocm-path=", root);
        flags.flag("-O3");
    }
    if line.has("--ldflags") {
        flags.joined("-L", root.join("lib"));
        flags.flag("-O3");
        flags.all(HOST_LIBRARIES);
    }
    Ok(if flags.0.is_empty() { text } else { format!("{text} {}", shell::join_lossy(&flags.0)) })
}

/// Search paths from hipcc's variables go into `caller`'s.
fn clang_args(line: &CommandLine, lock: &Lock, caller: &mut Caller) -> Result<Vec<OsString>, PlanError> {
    let bare = Call::new(CommandLine::parse(respelled(line, caller)), true);
    if line.is_cut_short {
        return Ok(bare.line.words());
    }
    let has_hip = bare.sources().any(|source| source.kind == Kind::Hip);
    let mut appended = Appended::default();
    if bare.sources().next().is_some() {
        appended.read("HIPCC_COMPILE_FLAGS_APPEND", caller)?;
    }
    if bare.phase == Phase::Link && !bare.is_device_only() && !bare.inputs.is_empty() {
        appended.read("HIPCC_LINK_FLAGS_APPEND", caller)?;
    }
    // The user's flags come last, and so win.
    let ours = CommandLine::parse(appended.words);
    let words = respelled(&ours, caller).into_iter().chain(bare.line.words());
    let mut call = Call::new(CommandLine::parse(words), true);
    let has = |names: &[&str]| line.has_any(names) || ours.has_any(names);
    let links_device_code = call.phase == Phase::Link && call.is_rdc();

    let mut words = Words::default();
    let level = call.line.args.iter().rfind(|arg| arg.name.starts_with("-O")).map(|arg| arg.name.as_str());
    if level.is_none() && !call.inputs.is_empty() {
        words.flag("-O3");
    }
    if has_hip && level != Some("-O0") && lock.inlines_all_device_code() && !has(&["--hipcc-func-supp"]) {
        words.all(&["-mllvm", "-amdgpu-early-inline-all=true", "-mllvm", "-amdgpu-function-calls=false"]);
    }
    if has_hip && line.has("-M") {
        words.flag("--cuda-host-only");
    }
    if !has_hip && !links_device_code && !has(&["-fopenmp-targets="]) {
        call.line.args.retain(|arg| arg.name != "--offload-arch=");
    } else if !has(ARCHITECTURE_FLAGS) && (has_hip || links_device_code) {
        let listed = caller.var("HCC_AMDGPU_TARGET").unwrap_or_default().to_string_lossy();
        let archs = listed.split([',', ';', ' ']).filter(|arch| !matches!(*arch, "" | "gfx000"));
        archs.for_each(|arch| words.joined("--offload-arch=", arch));
    }
    // Keeping a response file unopened keeps a long link within the kernel's limit.
    let whole: Vec<_> = call.line.args.iter().flat_map(|arg| arg.words.clone()).collect();
    let is_untouched = whole.iter().eq(line.args.iter().flat_map(|arg| &arg.words));
    words.0.extend(if is_untouched { line.words() } else { whole });
    if links_device_code && lock.components[&Role::Clang].version.major() < 16 {
        call.inputs.iter().for_each(|input| _ = search_for_archive(&input.path, caller, &mut words));
    }
    link(&call, lock, &mut words);
    Ok(words.0)
}

/// Before 16, clang takes device code only from the archives that `-l` names.
fn search_for_archive(path: &Path, caller: &Caller, words: &mut Words) -> Option<()> {
    let name = path.file_name()?.to_str()?.strip_prefix("lib")?.strip_suffix(".a")?;
    (!caller.exists(path.with_extension("so"))).then_some(())?;
    words.joined("-L", caller.absolute(path).parent()?);
    words.joined("-l", name);
    Some(())
}

fn link(call: &Call, lock: &Lock, words: &mut Words) {
    let wants_runtime = call.is_host_link() && !call.line.has_any(&["-no-hip-rt", "-nostdlib"]);
    // `-lamdhip64` would take the machine's library where the profile has none.
    let has_runtime = lock.components.contains_key(&Role::HipRuntime);
    if (call.phase == Phase::Link && call.is_rdc() && !call.is_device_only())
        || (wants_runtime && !has_runtime)
    {
        words.flag("--hip-link");
    } else if wants_runtime {
        words.flag("-lamdhip64");
    }
    if call.is_host_link() && !call.line.has("-nostdlib") {
        words.all(HOST_LIBRARIES);
        if lock.components.contains_key(&Role::CompilerRt) {
            words.joined("-l:", BUILTINS);
        }
    }
}

/// The arguments in clang's spelling, with each source's language spelled out.
fn respelled(line: &CommandLine, caller: &Caller) -> Vec<OsString> {
    let is_cxx_hip = caller.var("HIP_COMPILE_CXX_AS_HIP").is_none_or(|value| value != "0")
        && !line.has("-fopenmp-targets=");
    let mut words = Words::default();
    let (mut is_users_language, mut language) = (false, "none");
    for arg in &line.args {
        match arg.name.as_str() {
            "--amdgpu-target=" => words.joined("--offload-arch=", &arg.value),
            "--amdhsa-code-object-version=" => words.joined("-mcode-object-version=", &arg.value),
            "--genco" => words.flag("--cuda-device-only"),
            "-use_fast_math" => words.flag("-DHIP_FAST_MATH"),
            name if OWN_FLAGS.contains(&name) => {}
            "-x" => {
                (is_users_language, language) = (arg.value != "none", "none");
                words.all(&arg.words);
            }
            "" if !is_users_language => {
                let wanted = match Path::new(&arg.value).extension().and_then(|extension| extension.to_str())
                {
                    Some("c") => "c",
                    Some("cpp" | "cxx" | "cc" | "C" | "cu" | "cuh") if is_cxx_hip => "hip",
                    _ => "none",
                };
                if std::mem::replace(&mut language, wanted) != wanted {
                    words.separate("-x", wanted);
                }
                words.all(&arg.words);
            }
            _ => words.all(&arg.words),
        }
    }
    words.0
}
