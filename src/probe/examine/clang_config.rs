//! The `.cfg` files beside a clang. A profile turns them off, and carries their settings in its lock.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::response;
use crate::probe::files::above;
use crate::probe::part::Part;

const MAX_NESTING: usize = 16;

/// These say where host parts are. The profile decides that, but takes them as a recommendation.
const HOST_PLACES: &[&str] = &["--gcc-install-dir", "--gcc-toolchain", "--sysroot"];

/// These would put another part in the profile's place, or choose an architecture unseen.
const OVERRIDDEN: &[&str] = &[
    "--cuda-gpu-arch",
    "--cuda-path",
    "--hip-device-lib-path",
    "--hip-path",
    "--libomptarget-amdgcn-bc-path",
    "--libomptarget-amdgpu-bc-path",
    "--libomptarget-nvptx-bc-path",
    "--offload-arch",
    "--ptxas-path",
    "--rocm-device-lib-path",
    "--rocm-path",
    "-frtlib-add-rpath",
    "-resource-dir",
];

pub fn carry<'a>(
    draft: &mut Part,
    for_c: impl Iterator<Item = &'a str>,
    for_cxx: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    draft.facts.flags.c = settings(draft, for_c)?;
    draft.facts.flags.cxx = settings(draft, for_cxx)?;
    Ok(())
}

fn settings<'a>(draft: &mut Part, files: impl Iterator<Item = &'a str>) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    for file in files {
        read(draft, file.as_ref(), 0, &mut words)?;
    }
    let mut kept = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (name, joined) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
        let mut value = || match (name, joined) {
            ("--sysroot" | "-resource-dir", None) => words.next(),
            _ => joined.map(str::to_owned),
        };
        if HOST_PLACES.contains(&name) {
            draft.host_hints.extend(value().map(Utf8PathBuf::from));
        } else if OVERRIDDEN.contains(&name) {
            value();
        } else if let Some(link_only) = word.strip_prefix('$') {
            if !draft.facts.flags.link.iter().any(|flag| flag == link_only) {
                draft.facts.flags.link.push(link_only.into());
            }
        } else {
            kept.push(word);
        }
    }
    Ok(kept)
}

fn read(draft: &mut Part, file: &Utf8Path, depth: usize, words: &mut Vec<String>) -> Result<(), String> {
    if depth > MAX_NESTING {
        return Err(format!("its configuration file {file} includes others more than {MAX_NESTING} deep"));
    }
    let unreadable = |cause| format!("its configuration file {file} cannot be read: {cause}");
    draft.facts.inputs.insert(file.canonicalize_utf8().map_err(unreadable)?);
    let dir = above(file, 1);
    for word in response::config_words(&fs::read(file).map_err(unreadable)?) {
        let word = word.to_string_lossy().replace("<CFGDIR>", dir.as_str());
        match word.strip_prefix('@').or(word.strip_prefix("--config=")) {
            Some(included) => read(draft, &dir.join(included), depth + 1, words)?,
            None => words.push(word),
        }
    }
    Ok(())
}
