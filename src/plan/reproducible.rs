//! Keeps the places of the profile and of the checkout out of the output.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::caller::Caller;
use super::error::PlanError;
use crate::clang::{Arg, Argv, Call, CommandLine, Input, InputKind, Offload, Phase, Property};
use crate::model::profile::Profile;

/// The HIP and CUDA sources that need a compilation unit id from us. Clang's own hashes every argument.
fn units<'a>(call: &'a Call, profile: &Profile) -> Vec<&'a Input> {
    let is_ours = profile.lock.accepts("-cuid=") && !call.line.has_any(&["-cuid=", "-fuse-cuid="]);
    call.sources()
        .filter(|source| is_ours && matches!(source.kind, InputKind::Hip | InputKind::Cuda))
        .collect()
}

pub fn flags(call: &Call, profile: &Profile, project: &Path, caller: &Caller) -> Argv {
    let mut argv = Argv::default();
    if call.sources().next().is_none() {
        return argv;
    }
    let mut map = |from: &Path, to: &str| {
        // Clang splits at the first `=`.
        if from.parent().is_some() && !from.as_os_str().as_bytes().contains(&b'=') {
            argv.joined("-ffile-prefix-map=", [from.as_os_str(), to.as_ref()].join(OsStr::new("=")));
        }
    };
    if !call.line.any(Property::PrefixMap) {
        if !caller.cwd.starts_with(project) {
            map(&caller.cwd, ".");
        }
        map(project, ".");
    }
    map(profile.dir.as_std_path(), "/gpushim");
    if let [unit] = units(call, profile)[..] {
        argv.joined("-cuid=", cuid(unit, call, project, caller));
    }
    argv
}

/// Two objects of one program must not share an id, so it covers whatever can make two of one source.
fn cuid(unit: &Input, call: &Call, project: &Path, caller: &Caller) -> String {
    let in_project = |path: &Path| {
        let real = caller.real_path(path)?;
        let inside = real.strip_prefix(project).or(real.strip_prefix(&caller.cwd)).ok()?;
        Some(inside.as_os_str().to_owned())
    };
    let path = caller.absolute(&unit.path);
    let content = caller.is_regular_file(&path).then(|| caller.files.read(&path).ok()).flatten();
    // A pipe's content cannot be looked at, so only its output tells it from another.
    let output = call.line.last("-o").filter(|_| content.is_none()).map(|arg| arg.value.clone());
    let settings = call.line.args.iter().filter_map(|arg| match &*arg.name {
        "-D" | "-U" => Some(arg.value.clone()),
        "-I" | "-iquote" | "-include" | "-imacros" => in_project(arg.value.as_ref()),
        _ => None,
    });
    let mut hasher = Sha256::new_with_prefix(content.unwrap_or_default());
    for field in in_project(&unit.path).into_iter().chain(output).chain(settings) {
        hasher.update([b"\0", field.as_bytes()].concat());
    }
    hex::encode(&hasher.finalize()[..8])
}

/// One call with several HIP or CUDA sources as several calls, since `-cuid` holds for a whole call.
/// `None` where the call has to stay whole. It then keeps clang's own ids.
pub fn split(call: &Call, profile: &Profile, caller: &Caller) -> Result<Option<Vec<Call>>, PlanError> {
    let links = call.phase == Phase::Link && !call.is_device_only() && !call.line.any(Property::SideOutput);
    let compiles = matches!(call.phase, Phase::Assembly | Phase::Object) && !call.line.has("-o");
    if units(call, profile).len() < 2 || !(links || compiles) {
        return Ok(None);
    }
    let part = |argv: Vec<OsString>| Call::new(CommandLine::expanded(argv), call.is_cxx);
    let args = || call.line.args.iter().enumerate();
    let only = |input: &Input, is_kept: &dyn Fn(&Arg) -> bool| -> Vec<OsString> {
        let kept = args().filter(|(at, arg)| if arg.is_input() { *at == input.at } else { is_kept(arg) });
        kept.flat_map(|(_, arg)| arg.argv.clone()).collect()
    };
    if compiles {
        return Ok(Some(call.inputs.iter().map(|input| part(only(input, &|_| true))).collect()));
    }

    let scratch = caller.files.scratch_dir().map_err(PlanError::Scratch)?;
    let object = |at: usize| OsString::from(scratch.join(format!("{at}.o")));
    let quiet = OsString::from("-Qunused-arguments");
    let mut calls = Vec::new();
    for source in call.sources() {
        let mut argv = only(source, &|arg| !matches!(&*arg.name, "-o" | "--emit-static-lib"));
        argv.extend([quiet.clone(), "-c".into(), "-o".into(), object(source.at)]);
        calls.push(part(argv));
    }
    let is_source = |at| call.sources().any(|source| source.at == at);
    let link = args()
        .filter(|(_, arg)| arg.name != "-x")
        .flat_map(|(at, arg)| if is_source(at) { vec![object(at)] } else { arg.argv.clone() });
    let hip_link = (call.offload == Some(Offload::Hip)).then(|| "--hip-link".into());
    calls.push(part(link.chain(hip_link).chain([quiet]).collect()));
    Ok(Some(calls))
}
