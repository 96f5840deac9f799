//! What a call may read besides the profile: the user's project, and the paths that it names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::caller::Caller;
use super::error::PlanError;
use crate::clang::{Call, PathUse, Tool};
use crate::model::invocation::{ALLOW_VARIABLE, MODE_VARIABLE, Policy};

const PROJECT_MARKS: [&str; 3] = ["gpushim.toml", ".gpushim", ".git"];

pub fn of(call: &Call, caller: &Caller) -> Result<Policy, PlanError> {
    let mode = caller.var(MODE_VARIABLE).map(|mode| mode.to_string_lossy().parse()).transpose()?;
    let mut explicit = caller.search_path(ALLOW_VARIABLE);

    for arg in call.line.args.iter().filter(|arg| arg.flag.path != Some(PathUse::Unread)) {
        // A path may also be part of a flag for another tool, as in `-Wl,-L/dir`.
        let pieces = arg
            .value
            .as_bytes()
            .split(|&byte| byte == b',')
            .filter(|word| !arg.is_input() && !word.starts_with(b"-D"));
        let pieces = pieces.flat_map(|word| word.split(|&byte| byte == b'='));
        let pieces = pieces.map(|piece| {
            OsStr::from_bytes(piece.strip_prefix(b"-L").or(piece.strip_prefix(b"-I")).unwrap_or(piece))
        });
        let paths = [arg.value.as_os_str()].into_iter().chain(pieces.filter(|piece| *piece != arg.value));
        explicit.extend(paths.filter(|path| !path.is_empty() && caller.exists(path)).map(PathBuf::from));
    }
    let explicit = explicit.iter().map(|path| caller.absolute(path)).collect();
    let for_linker = call.line.passed_to(Tool::Linker);
    let run_paths = call.line.named(&["-rpath"]).chain(for_linker.named(&["-rpath"]));
    let run_paths = run_paths.flat_map(|arg| std::env::split_paths(&arg.value)).collect();
    Ok(Policy { mode: mode.unwrap_or_default(), explicit, run_paths, project: project(call, caller) })
}

/// The checkout around the first source, or else the smallest directory that will do.
fn project(call: &Call, caller: &Caller) -> PathBuf {
    let source = call.sources().next().and_then(|source| caller.real_path(source.path.parent()?));
    let start = source.as_deref().unwrap_or(&caller.cwd);
    let home = caller.var("HOME").map(Path::new);
    let mut inner = start.ancestors().take_while(|dir| Some(*dir) != home && dir.parent().is_some());
    let marked = inner.find(|dir| PROJECT_MARKS.iter().any(|mark| caller.exists(dir.join(mark))));
    let is_below_cwd = start.starts_with(&caller.cwd) && caller.cwd.parent().is_some();
    marked.unwrap_or(if is_below_cwd { &caller.cwd } else { start }).into()
}
