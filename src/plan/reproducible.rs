//! Keeps the places of the profile and of the checkout out of the output.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::call::{Call, Input, Kind};
use super::caller::Caller;
use super::words::Words;
use crate::model::profile::Profile;

const PREFIX_MAPS: &[&str] = &["-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="];

/// The HIP and CUDA sources that need a compilation unit id from us. Clang's own hashes every argument.
pub fn units<'a>(call: &'a Call, profile: &Profile) -> Vec<&'a Input> {
    let is_ours = profile.lock.accepts("-cuid=") && !call.line.has_any(&["-cuid=", "-fuse-cuid="]);
    call.sources().filter(|source| is_ours && matches!(source.kind, Kind::Hip | Kind::Cuda)).collect()
}

pub fn flags(call: &Call, profile: &Profile, project: &Path, caller: &Caller) -> Words {
    let mut words = Words::default();
    if call.sources().next().is_none() {
        return words;
    }
    let mut map = |from: &Path, to: &str| {
        // Clang splits at the first `=`.
        if from.parent().is_some() && !from.as_os_str().as_bytes().contains(&b'=') {
            words.joined("-ffile-prefix-map=", [from.as_os_str(), to.as_ref()].join(OsStr::new("=")));
        }
    };
    if !call.line.has_any(PREFIX_MAPS) {
        if !caller.cwd.starts_with(project) {
            map(&caller.cwd, ".");
        }
        map(project, ".");
    }
    map(profile.dir.as_std_path(), "/gpushim");
    if let [unit] = units(call, profile)[..] {
        words.joined("-cuid=", cuid(unit, call, project, caller));
    }
    words
}

/// Two objects of one program must not share an id, so it covers whatever can make two of one source.
fn cuid(unit: &Input, call: &Call, project: &Path, caller: &Caller) -> String {
    let in_project = |path: &Path| {
        let real = caller.real_path(path)?;
        let inside = real.strip_prefix(project).or(real.strip_prefix(&caller.cwd)).ok()?;
        Some(inside.as_os_str().to_owned())
    };
    let path = caller.absolute(&unit.path);
    let content = caller.files.is_regular_file(&path).then(|| caller.files.read(&path).ok()).flatten();
    // A pipe's content cannot be looked at, so only its output tells it from another.
    let output = call.line.last("-o").filter(|_| content.is_none()).map(|arg| arg.value.clone());
    let settings = call.line.args.iter().filter_map(|arg| match arg.name.as_str() {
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
