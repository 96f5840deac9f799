//! The CMake packages of a profile. Every profile has them all, so that CMake's search always ends here.

use crate::model::lock::Lock;
use crate::model::role::Role;
use crate::model::target::Vendor;

const PACKAGES: [(&str, &str); 6] = [
    ("AMDDeviceLibs", include_str!("AMDDeviceLibs.cmake")),
    ("amd_comgr", include_str!("amd_comgr.cmake")),
    ("hip", include_str!("hip.cmake")),
    ("hip-lang", include_str!("hip-lang.cmake")),
    ("hiprtc", include_str!("hiprtc.cmake")),
    ("hsa-runtime64", include_str!("hsa-runtime64.cmake")),
];

/// Each file's place in the profile, and its text. None holds a path.
pub fn files(lock: &Lock) -> Vec<(String, String)> {
    let version = lock.components.get(&Role::Hip).map(|hip| hip.version.to_string()).unwrap_or_default();
    let archs = lock.default_archs(Vendor::Amd).join(";");
    let facts = format!(
        "set(_gpushim_hip_version \"{version}\")\n\
         set(_gpushim_architectures \"{archs}\")\n\
         set(_gpushim_inlines_all {})\n",
        lock.inlines_all_device_code()
    );
    let mut files = vec![
        ("gpushim/facts.cmake".to_owned(), facts.as_str()),
        ("gpushim/common.cmake".into(), include_str!("common.cmake")),
        ("hip/FindHIP.cmake".into(), include_str!("FindHIP.cmake")),
    ];
    for (name, config) in PACKAGES {
        let stem = format!("{name}/{}-config", name.to_lowercase());
        files.push((format!("{stem}.cmake"), config));
        files.push((format!("{stem}-version.cmake"), include_str!("version.cmake")));
    }
    files.into_iter().map(|(place, text)| (format!("lib/cmake/{place}"), text.into())).collect()
}
