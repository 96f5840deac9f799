//! Names the packages of files that the profile does not know. A shim reads no manager's records,
//! so it asks `gpushim owner`.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use super::profile_files::ProfileFiles;
use crate::model::package::Package;

/// The files that have an owner. `None` when there is no `gpushim` to ask.
pub fn ask<'a>(files: &ProfileFiles, real_paths: &[&'a Path]) -> Option<HashMap<&'a Path, Package>> {
    // No manager's records can name a path that is not UTF-8, but one may own a directory above it.
    let questions: Vec<_> = real_paths.iter().map(|path| path.ancestors().find_map(Path::to_str)).collect();
    if questions.is_empty() {
        return Some(HashMap::new());
    }
    let questions = serde_json::to_vec(&questions).ok()?;
    let holdings = files.holdings().ok();
    let sources = holdings.map_or(&[][..], |holdings| &holdings.sources);
    let mut programs = holdings.map(|holdings| holdings.gpushim.as_str()).into_iter().chain(["gpushim"]);
    let answers = programs.find_map(|program| call(program, sources, &questions))?;
    Some(real_paths.iter().zip(answers).filter_map(|(path, owner)| Some((*path, owner?))).collect())
}

fn call(program: &str, sources: &[String], questions: &[u8]) -> Option<Vec<Option<Package>>> {
    let mut command = Command::new(program);
    command.args(["owner", "--"]).args(sources);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    // It reads all of its input before it writes, and its answer shows whether this worked.
    let _ = child.stdin.take()?.write_all(questions);
    serde_json::from_slice(&child.wait_with_output().ok()?.stdout).ok()
}
