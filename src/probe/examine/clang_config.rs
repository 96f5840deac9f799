//! The `.cfg` files beside a clang. A profile turns them off, and carries their settings in its lock.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};

use crate::clang::{CommandLine, Property, response};
use crate::probe::files::above;
use crate::probe::part::Part;
use crate::roles::Role;

const MAX_NESTING: usize = 16;

pub fn carry<'a>(
    part: &mut Part,
    for_c: impl Iterator<Item = &'a str>,
    for_cxx: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    part.facts.flags.c = settings(part, for_c)?;
    part.facts.flags.cxx = settings(part, for_cxx)?;
    Ok(())
}

fn settings<'a>(part: &mut Part, files: impl Iterator<Item = &'a str>) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    for file in files {
        read(part, file.as_ref(), 0, &mut words)?;
    }
    // Those that start with `$` are for links alone.
    let for_links = words.iter().filter_map(|word| word.strip_prefix('$'));
    for flag in carried(part, CommandLine::expanded(for_links)) {
        if !part.facts.flags.link.contains(&flag) {
            part.facts.flags.link.push(flag);
        }
    }
    Ok(carried(part, CommandLine::expanded(words.iter().filter(|word| !word.starts_with('$')))))
}

/// Leaves out what would put another part in the profile's place, or choose an architecture unseen.
/// Where a flag says that the host's parts are, that is taken as a recommendation.
fn carried(part: &mut Part, mut line: CommandLine) -> Vec<String> {
    let for_host = line.args.iter().filter(|arg| arg.flag.overrides.iter().copied().any(Role::is_host));
    part.host_hints
        .extend(for_host.filter(|arg| arg.chooses_toolchain()).map(|arg| Utf8PathBuf::from(&*arg.text())));
    line.remove(|arg| arg.chooses_toolchain() || arg.is(Property::Architecture));
    line.argv().iter().map(|word| word.to_string_lossy().into()).collect()
}

fn read(part: &mut Part, file: &Utf8Path, depth: usize, words: &mut Vec<String>) -> Result<(), String> {
    if depth > MAX_NESTING {
        return Err(format!("its configuration file {file} includes others more than {MAX_NESTING} deep"));
    }
    let unreadable = |cause| format!("its configuration file {file} cannot be read: {cause}");
    part.facts.inputs.insert(file.canonicalize_utf8().map_err(unreadable)?);
    let dir = above(file, 1);
    for word in response::split_config(&fs::read(file).map_err(unreadable)?) {
        let word = word.to_string_lossy().replace("<CFGDIR>", dir.as_str());
        match word.strip_prefix('@').or(word.strip_prefix("--config=")) {
            Some(included) => read(part, &dir.join(included), depth + 1, words)?,
            None => words.push(word),
        }
    }
    Ok(())
}
