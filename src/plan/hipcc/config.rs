//! What `hipconfig` and `rocm_agent_enumerator` tell a build about the profile.

use std::ffi::OsString;

use camino::Utf8Path;

use crate::formats::shell;
use crate::model::lock::Lock;
use crate::model::profile::Profile;
use crate::model::target::Vendor;
use crate::plan::caller::Caller;
use crate::plan::error::PlanError;
use crate::roles::Role;

/// Short form, long forms and meaning, in the order that their answers are printed in.
const OPTIONS: &[(char, &[&str], &str)] = &[
    ('p', &["path"], "the HIP root"),
    ('R', &["rocmpath"], "the ROCm root"),
    ('C', &["cpp_config", "cxx_config"], "flags for a host compiler"),
    ('c', &["compiler"], "clang"),
    ('P', &["platform"], "amd"),
    ('r', &["runtime"], "rocclr"),
    ('l', &["hipclangpath"], "the directory that holds clang"),
    ('v', &["version"], "HIP's version"),
    ('f', &["full", "info", "check"], "all of these"),
    ('n', &["newline"], "a newline, which the others leave out"),
    ('h', &["help"], "this text"),
];

pub fn hipconfig(profile: &Profile, args: &[OsString], caller: &Caller) -> Result<String, PlanError> {
    check_platform(caller)?;
    let root = profile.lasting_path(|link| caller.real_path(link));
    let mut asked = String::new();
    for arg in args.iter().map(|arg| arg.to_string_lossy()) {
        asked += &letters(&arg).ok_or_else(|| PlanError::UnknownQuestion(arg.to_string()))?;
    }
    if asked.chars().all(|letter| letter == 'n') {
        asked.push('f');
    }
    let cpp_config = || {
        let include = shell::join_lossy([format!("-I{root}/include")]);
        format!(" -D__HIP_PLATFORM_HCC__= -D__HIP_PLATFORM_AMD__= {include}")
    };
    let answer = |letter: char| {
        Ok(match letter {
            'p' | 'R' => root.to_string(),
            'C' => cpp_config(),
            'c' => "clang".into(),
            'P' => "amd".into(),
            'r' => "rocclr".into(),
            'l' => root.join("llvm/bin").into(),
            'v' => version(&profile.lock)?,
            'f' => {
                let lines = settings(&root).into_iter().chain([("CPP_CONFIG", cpp_config())]);
                let lines: String = lines.map(|(name, value)| format!("{name:12} : {value}\n")).collect();
                format!("HIP version  : {}\n\n== hipconfig\n{lines}", version(&profile.lock)?)
            }
            'n' => "\n".into(),
            _ => help(),
        })
    };
    OPTIONS
        .iter()
        .filter(|(letter, ..)| asked.contains(*letter))
        .map(|(letter, ..)| answer(*letter))
        .collect()
}

/// The short forms that a word stands for.
fn letters(word: &str) -> Option<String> {
    if let Some(long) = word.strip_prefix("--") {
        return OPTIONS
            .iter()
            .find(|(_, names, _)| names.contains(&long))
            .map(|(letter, ..)| letter.to_string());
    }
    let is_known = |given| OPTIONS.iter().any(|(letter, ..)| *letter == given);
    word.strip_prefix('-').filter(|bundle| bundle.chars().all(is_known)).map(Into::into)
}

fn help() -> String {
    let lines =
        OPTIONS.iter().map(|(letter, names, meaning)| format!("  -{letter}, --{:14}{meaning}\n", names[0]));
    format!("usage: hipconfig [OPTION]...\nEach option prints:\n{}", lines.collect::<String>())
}

/// The architectures to build for: the profile's, where ROCm's program lists the machine's.
pub fn agents(lock: &Lock) -> String {
    let mut processors = Vec::new();
    for arch in Vendor::Amd.archs_among(&lock.offload_archs) {
        if !processors.contains(&arch.processor.as_str()) {
            processors.push(arch.processor.as_str());
        }
    }
    // That is how the host's processor is listed.
    if processors.is_empty() { "gfx000\n".into() } else { processors.join("\n") + "\n" }
}

pub(super) fn settings(root: &Utf8Path) -> [(&'static str, String); 6] {
    [
        ("HIP_PATH", root.to_string()),
        ("ROCM_PATH", root.to_string()),
        ("HIP_COMPILER", "clang".into()),
        ("HIP_PLATFORM", "amd".into()),
        ("HIP_RUNTIME", "rocclr".into()),
        ("HIP_CLANG_PATH", root.join("llvm/bin").into()),
    ]
}

/// Builds split it at the `-`, which ROCm follows with a commit.
pub(super) fn version(lock: &Lock) -> Result<String, PlanError> {
    let missing = || PlanError::empty_role(lock, Role::Hip, "telling HIP's version");
    Ok(format!("{}-0", lock.components.get(&Role::Hip).ok_or_else(missing)?.version))
}

pub(super) fn check_platform(caller: &Caller) -> Result<(), PlanError> {
    match caller.var("HIP_PLATFORM").filter(|platform| *platform != "amd" && *platform != "hcc") {
        Some(other) => Err(PlanError::OtherPlatform(other.to_string_lossy().into())),
        None => Ok(()),
    }
}
