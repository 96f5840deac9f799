//! Whether a program needs, and will find, the profile's HIP runtime.

use std::path::{Path, PathBuf};

use memchr::memmem;

use super::CheckError;
use crate::formats::elf;
use crate::model::invocation::Invocation;
use crate::model::profile::Profile;
use crate::model::role::Role;

const LIBRARY: &str = "libamdhip64.so";

pub fn check(
    profile: &Profile,
    invocation: &Invocation,
    output: &Path,
    bytes: &[u8],
) -> Result<(), CheckError> {
    let dynamic = elf::dynamic_in(bytes).unwrap_or_default();
    let is_runtime = |name: &&String| name.rsplit('/').next().is_some_and(|file| file.starts_with(LIBRARY));
    let Some(needed) = dynamic.needed.iter().find(is_runtime) else {
        return Ok(());
    };
    let own = profile.dir.as_std_path().join("lib").join(LIBRARY).canonicalize().ok();
    let origin = output.parent().unwrap_or(Path::new("")).join(".");
    let loaded = dynamic.runpath.iter().find_map(|dir| {
        let expanded = dir.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin.to_string_lossy());
        Some((dir, Path::new(&expanded).join(needed).canonicalize().ok()?))
    });

    let found = match (&loaded, &own) {
        (Some((_, file)), Some(own)) if file == own => return Ok(()),
        (Some((dir, _)), _) if is_on_command_line(invocation, dir) => return Ok(()),
        (Some((_, file)), _) => file.display().to_string(),
        (None, Some(own)) if soname(own).as_ref() == Some(needed) => return Ok(()),
        (None, _) => needed.clone(),
    };
    if names_another(invocation, own.as_deref()) {
        return Ok(());
    }
    let expected = match profile.lock.components.get(&Role::HipRuntime) {
        Some(component) => format!("{} of {}", component.path, component.package),
        None => "absent".to_owned(),
    };
    Err(CheckError::WrongRuntime { output: output.to_owned(), found, expected })
}

fn soname(library: &Path) -> Option<String> {
    elf::dynamic(library).ok()?.soname
}

/// As in `-Wl,-rpath,DIR`.
fn is_on_command_line(invocation: &Invocation, dir: &str) -> bool {
    invocation.command_line.iter().skip(1).any(|arg| {
        let arg = arg.as_encoded_bytes();
        memmem::find_iter(arg, dir).any(|at| matches!(arg.get(at + dir.len()), None | Some(b',' | b':')))
    })
}

/// By its file, its directory, or the root of its installation.
fn names_another(invocation: &Invocation, own: Option<&Path>) -> bool {
    let candidates = |path: &PathBuf| {
        let is_runtime =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(LIBRARY.as_bytes()));
        let inside = ["", "lib", "lib64"].map(|dir| path.join(dir).join(LIBRARY));
        inside.into_iter().chain(is_runtime.then(|| path.clone()))
    };
    let named = invocation.policy.explicit.iter().chain(&invocation.inputs).flat_map(candidates);
    named.filter_map(|path| path.canonicalize().ok()).any(|real| Some(real.as_path()) != own)
}
