//! AMD's device libraries, and HIP's headers and runtime library.

use crate::formats::elf::{self, ElfError};
use crate::model::version::Version;
use crate::probe::files::{UNREADABLE, above, defined_version, unless_absent};
use crate::probe::part::{Context, Part};
use crate::probe::search::Hit;
use crate::roles::LIBRARIES;
use crate::roles::rocm::{COMGR_HEADERS, CORE_HEADERS, HSA_HEADERS};

pub fn device_libs(part: &mut Part) -> Result<(), String> {
    let names = part.link_bitcode()?;
    let numbered = |start| names.iter().filter_map(move |name| name.strip_prefix(start)?.strip_suffix(".bc"));
    part.facts.processors =
        numbered("oclc_isa_version_").map(|model| format!("gfx{}", model.replace('_', "-"))).collect();
    part.facts.code_object_versions =
        numbered("oclc_abi_version_").filter_map(|number| Some(number.parse::<u32>().ok()? / 100)).collect();
    // Clang refuses a directory without these, whatever the language, and does not say which is missing.
    let is_missing = |essential: &&str| !names.iter().any(|name| name == essential);
    if let Some(missing) = ["ocml.bc", "ockl.bc", "opencl.bc"].into_iter().find(is_missing) {
        return Err(format!("it has no {missing}, without which clang \"cannot find ROCm device library\""));
    }
    if part.facts.processors.is_empty() {
        return Err("it has no oclc_isa_version library for any architecture".into());
    }
    Ok(())
}

pub fn hip_headers(mut part: Part, hit: &Hit, context: Context) -> Option<Part> {
    let dir = part.path.clone();
    // ROCm 5 also has a tree of headers that only forward to the real ones, and defines no version.
    let header = dir.join("hip_version.h");
    let macros = ["HIP_VERSION_MAJOR", "HIP_VERSION_MINOR", "HIP_VERSION_PATCH"];
    let Some(version) = defined_version(&header, &macros) else {
        let failure = unless_absent(&header, std::fs::read(&header)).err();
        part.defect = failure.or(Some("it has no hip_version.h that defines HIP_VERSION_MAJOR".into()));
        return dir.ends_with("hip").then_some(part);
    };
    part.version = version;
    part.link(part.role.row().place, &dir);
    for (marker, name) in [(CORE_HEADERS, "rocm-core"), (HSA_HEADERS, "hsa"), (COMGR_HEADERS, "amd_comgr")] {
        let Some(companion) = context.companion(hit, above(&dir, 1), marker) else { continue };
        if companion.path.ends_with(name) {
            part.link(format!("include/{name}"), &companion.path);
        }
        if marker == CORE_HEADERS {
            part.link("include/rocm_version.h", &companion.real);
        }
    }
    Some(part)
}

pub fn hip_runtime(mut part: Part, hit: &Hit) -> Option<Part> {
    let soname = match elf::dynamic(hit.real.as_std_path()) {
        Ok(dynamic) => dynamic.soname?,
        Err(ElfError::NotElf) => return None,
        Err(cause) => return Some(part.examined(|_| Err(format!("{}{UNREADABLE}{cause}", hit.real)))),
    };
    let abi = soname.strip_prefix("libamdhip64.so.")?;
    let in_name = hit.real.file_name()?.strip_prefix(&soname).filter(|rest| rest.starts_with('.'));
    part.version = Version::find_in(&format!("{abi}{}", in_name.unwrap_or_default()));
    for name in ["libamdhip64.so", &soname] {
        part.link(format!("{LIBRARIES}/{name}"), &hit.real);
    }
    let dirs = [&hit.real].into_iter().chain(&hit.names).map(|path| above(path, 1));
    let loads_it =
        |dir: &&camino::Utf8Path| dir.join(&soname).canonicalize_utf8().is_ok_and(|real| real == hit.real);
    Some(part.examined(|part| {
        let dir = dirs
            .into_iter()
            .find(loads_it)
            .ok_or(format!("no {soname} leads to it, so no program could load it"))?;
        part.link_children(LIBRARIES, dir, "libhiprtc.so* libhiprtc-builtins.so*");
        part.facts.runtime_dirs.insert(dir.into());
        Ok(())
    }))
}
