//! HIP's headers and its runtime library.

use crate::formats::elf;
use crate::model::profile::LIBRARIES;
use crate::model::version::Version;
use crate::probe::draft::{Draft, above, defined_version};
use crate::probe::landmark::Landmark;
use crate::probe::search::Sighting;
use crate::probe::surroundings::Surroundings;

/// Headers of other packages that HIP's own include, and the directory that each is included from.
const COMPANIONS: [(Landmark, &str); 3] = [
    (Landmark::RocmCoreHeaders, "rocm-core"),
    (Landmark::HsaHeaders, "hsa"),
    (Landmark::ComgrHeaders, "amd_comgr"),
];

pub fn headers(mut draft: Draft, sighting: &Sighting, around: Surroundings) -> Option<Draft> {
    let dir = draft.path.clone();
    // ROCm 5 also has a tree of headers that only forward to the real ones, and defines no version.
    let macros = ["HIP_VERSION_MAJOR", "HIP_VERSION_MINOR", "HIP_VERSION_PATCH"];
    let Some(version) = defined_version(&dir.join("hip_version.h"), &macros) else {
        draft.defect = Some("it has no hip_version.h that defines HIP_VERSION_MAJOR".into());
        return dir.ends_with("hip").then_some(draft);
    };
    draft.version = version;
    draft.link("include/hip", &dir);
    for (landmark, name) in COMPANIONS {
        let Some(companion) = around.companion(sighting, above(&dir, 1), landmark) else { continue };
        if companion.place.ends_with(name) {
            draft.link(format!("include/{name}"), &companion.place);
        }
        if landmark == Landmark::RocmCoreHeaders {
            draft.link("include/rocm_version.h", &companion.real);
        }
    }
    Some(draft)
}

pub fn runtime(mut draft: Draft, sighting: &Sighting) -> Option<Draft> {
    let soname = elf::dynamic(sighting.real.as_std_path()).ok()?.soname?;
    let abi = soname.strip_prefix("libamdhip64.so.")?;
    let in_name = sighting.real.file_name()?.strip_prefix(&soname).filter(|rest| rest.starts_with('.'));
    draft.version = Version::find_in(&format!("{abi}{}", in_name.unwrap_or_default()));
    for name in ["libamdhip64.so", &soname] {
        draft.link(format!("{LIBRARIES}/{name}"), &sighting.real);
    }
    let dirs = [&sighting.real].into_iter().chain(&sighting.paths).map(|path| above(path, 1));
    let loads_it = |dir: &&camino::Utf8Path| {
        dir.join(&soname).canonicalize_utf8().is_ok_and(|real| real == sighting.real)
    };
    Some(draft.examined(|draft| {
        let dir = dirs
            .into_iter()
            .find(loads_it)
            .ok_or(format!("no {soname} leads to it, so no program could load it"))?;
        draft.link_children(LIBRARIES, dir, |name| name.starts_with("libhiprtc") && name.contains(".so"));
        draft.facts.runtime_dirs.insert(dir.into());
        Ok(())
    }))
}
