//! What a runtime library needs of the C and C++ libraries, and of the libraries beside it.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::elf;
use crate::model::version::Version;
use crate::probe::files::{UNREADABLE, above, is_searched_by_loader};
use crate::probe::part::Part;
use crate::probe::tool::loaded_paths;
use crate::roles::host::CXX_SONAME;
use crate::roles::names;

/// A link takes these from the profile's own host parts, whichever the loader finds.
const HOST_LIBRARIES: &str =
    "ld-* ld64.* libc.so* libm.so* libdl.so* librt.so* libpthread.so* libgcc_s.so* libstdc++.so*";

/// For a part whose shared libraries are linked already.
pub fn note_needs(part: &mut Part) -> Result<(), String> {
    let shared = part.links.iter().filter(|(place, _)| place.extension() == Some("so"));
    for library in Vec::from_iter(shared.map(|(_, real)| real.clone())) {
        let unreadable = |cause: &dyn std::fmt::Display| format!("{library}{UNREADABLE}{cause}");
        let loaded = loaded_paths(&library, &[]).map_err(|cause| unreadable(&cause))?;
        let others = loaded.iter().filter(|path| !names::matches_any(HOST_LIBRARIES, name(path)));
        for file in others.chain([&library]) {
            keep_newest(&mut part.facts.symbols.needed, versions(file)?.needed);
        }
        // `$ORIGIN` is the directory of the link through which a library was opened, which is the profile's.
        let run_path = elf::dynamic(library.as_std_path()).map(|dynamic| dynamic.runpath).unwrap_or_default();
        let is_relative = run_path.iter().any(|dir| dir.contains("ORIGIN"));
        for path in loaded {
            let real = path.canonicalize_utf8().map_err(|cause| unreadable(&cause))?;
            if is_searched_by_loader(above(&real, 1)) {
                continue;
            } else if name(&path) == CXX_SONAME {
                note_cxx_library(part, real.clone())?;
            }
            if is_relative && (name(&path) == CXX_SONAME || !names::matches_any(HOST_LIBRARIES, name(&path)))
            {
                part.facts.libraries.insert(name(&path).into(), real);
            }
        }
    }
    Ok(())
}

pub fn note_cxx_library(part: &mut Part, real: Utf8PathBuf) -> Result<(), String> {
    keep_newest(&mut part.facts.symbols.defined, versions(&real)?.defined);
    part.facts.symbols.cxx_library = Some(real);
    Ok(())
}

fn name(path: &Utf8Path) -> &str {
    path.file_name().unwrap_or_default()
}

/// None for a linker script.
fn versions(file: &Utf8Path) -> Result<elf::SymbolVersions, String> {
    match elf::symbol_versions(file.as_std_path()) {
        Err(elf::ElfError::NotElf) => Ok(Default::default()),
        other => other.map_err(|cause| format!("{file}{UNREADABLE}{cause}")),
    }
}

/// `GLIBCXX_3.4.32` is version 3.4.32 of `GLIBCXX`. `CXXABI_FLOAT128` is no version of `CXXABI`.
fn keep_newest(newest: &mut BTreeMap<String, Version>, names: Vec<String>) {
    let split = names.iter().filter_map(|name| name.rsplit_once('_'));
    for (family, number) in split.filter(|(_, number)| number.starts_with(|c: char| c.is_ascii_digit())) {
        let known = newest.entry(family.into()).or_default();
        *known = Version::find_in(number).max(known.clone());
    }
}
