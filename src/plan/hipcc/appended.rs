//! The flags of `HIPCC_COMPILE_FLAGS_APPEND` and `HIPCC_LINK_FLAGS_APPEND`. Modules and Spack fill
//! these for their own ROCm, so a path in them counts as inherited, not as the user's choice.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::clang::{Arg, PathUse, Search};
use crate::formats::shell;
use crate::plan::caller::Caller;
use crate::plan::error::PlanError;

/// Gives the flags that remain. Search directories move to `caller`'s CPATH and its kin, which go
/// behind the profile's own. `dropped` gets a note on each flag that would choose a toolchain.
pub fn read(
    variable: &'static str,
    caller: &mut Caller,
    dropped: &mut Vec<String>,
) -> Result<Vec<OsString>, PlanError> {
    let argv = shlex::bytes::split(caller.var(variable).unwrap_or_default().as_bytes());
    let argv: Vec<_> =
        argv.ok_or(PlanError::CutShort(variable))?.into_iter().map(OsString::from_vec).collect();
    let mut line = caller.command_line(&argv)?;
    if line.is_cut_short {
        return Err(PlanError::CutShort(variable));
    }

    let mut moved: Vec<(&str, PathBuf)> = Vec::new();
    line.remove(|arg| {
        if arg.chooses_toolchain() || arg.is_input() && is_hip_runtime(&arg.value) {
            dropped.push(why_dropped(arg, variable));
            return true;
        }
        for &name in search_variables(arg) {
            match name {
                "LD_RUN_PATH" => moved.extend(env::split_paths(&arg.value).map(|dir| (name, dir))),
                _ => moved.push((name, arg.path().into())),
            }
        }
        !search_variables(arg).is_empty()
    });
    for (name, dir) in moved.into_iter().rev() {
        let list = env::join_paths([dir].into_iter().chain(caller.search_path(name)));
        caller.env.insert(name.into(), list.map_err(|_| PlanError::ColonInSearchPath(variable))?);
    }
    Ok(line.argv())
}

fn why_dropped(arg: &Arg, variable: &str) -> String {
    let roles = Vec::from_iter(arg.flag.overrides.iter().map(|role| role.as_str())).join(", ");
    format!(
        "`{}` in {variable} was ignored, since the profile supplies {}; on the command line it is followed",
        shell::join_lossy(&arg.argv),
        if roles.is_empty() { "the toolchain" } else { &roles }
    )
}

fn search_variables(arg: &Arg) -> &'static [&'static str] {
    match arg.flag.path {
        Some(PathUse::Headers(Search::Quoted)) => &[],
        Some(PathUse::Headers(Search::Angled)) => &["CPATH"],
        Some(PathUse::Headers(_)) => &["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"],
        Some(PathUse::Libraries) => &["LIBRARY_PATH"],
        Some(PathUse::RunPath) => &["LD_RUN_PATH"],
        _ => &[],
    }
}

fn is_hip_runtime(path: &OsStr) -> bool {
    Path::new(path).file_name().is_some_and(|name| name.as_bytes().starts_with(b"libamdhip64."))
}
