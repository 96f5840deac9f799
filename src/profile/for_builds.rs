//! What puts a profile in front of the machine's own toolchains: variables, and CMake packages.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::model::lock::Lock;
use crate::model::profile::{self, BITCODE, HIP_COMPILER};
use crate::roles::{Role, Vendor};

const ROOTS: &[&str] = &[profile::VARIABLE, "HIP_PATH", "ROCM_HOME", "ROCM_PATH"];
/// CMake tries these before a project's own `list(APPEND CMAKE_PREFIX_PATH /opt/rocm)`.
const CMAKE_ROOTS: &[&str] = &["AMDDeviceLibs_ROOT", "HIP_ROOT", "hip_ROOT", "hiprtc_ROOT"];

/// The shims read none of these, so a shell that is older than the profile cannot mislead them.
const ARCHITECTURE_LISTS: &[&str] = &["AMDGPU_TARGETS", "GPU_TARGETS", "HIP_ARCHITECTURES"];

#[derive(Serialize)]
pub struct Variables {
    pub set: BTreeMap<&'static str, String>,
    /// Lists that are separated as PATH is.
    pub prepend: BTreeMap<&'static str, Vec<Utf8PathBuf>>,
}

impl Variables {
    /// `root` is the path that leads to the profile in every generation.
    pub fn new(root: &Utf8Path, lock: &Lock) -> Self {
        let mut set =
            BTreeMap::from_iter(ROOTS.iter().chain(CMAKE_ROOTS).map(|name| (*name, root.to_string())));
        let places = [
            ("CC", "bin/clang"),
            ("CXX", "bin/clang++"),
            // The wrappers of Open MPI and MPICH.
            ("OMPI_CC", "bin/clang"),
            ("OMPI_CXX", "bin/clang++"),
            ("MPICH_CC", "bin/clang"),
            ("MPICH_CXX", "bin/clang++"),
            ("HIPCXX", &format!("bin/{HIP_COMPILER}")),
            ("HIP_CLANG_PATH", "llvm/bin"),
            ("HIP_DEVICE_LIB_PATH", BITCODE),
        ];
        set.extend(places.map(|(name, place)| (name, root.join(place).into())));
        set.insert("HIP_PLATFORM", "amd".into());
        let archs = lock.default_archs(Vendor::Amd).join(";");
        set.extend(
            ARCHITECTURE_LISTS.iter().filter(|_| !archs.is_empty()).map(|name| (*name, archs.clone())),
        );
        let prepend = [("CMAKE_PREFIX_PATH", vec![root.into()]), ("PATH", vec![root.join("bin")])].into();
        Self { set, prepend }
    }
}

/// Every profile has all of these CMake packages, so that CMake's search always ends here.
const PACKAGES: [(&str, &str); 6] = [
    ("AMDDeviceLibs", include_str!("cmake/AMDDeviceLibs.cmake")),
    ("amd_comgr", include_str!("cmake/amd_comgr.cmake")),
    ("hip", include_str!("cmake/hip.cmake")),
    ("hip-lang", include_str!("cmake/hip-lang.cmake")),
    ("hiprtc", include_str!("cmake/hiprtc.cmake")),
    ("hsa-runtime64", include_str!("cmake/hsa-runtime64.cmake")),
];

/// Each file's place in the profile, and its text. None holds a path.
pub fn cmake_files(lock: &Lock) -> Vec<(String, String)> {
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
        ("gpushim/common.cmake".into(), include_str!("cmake/common.cmake")),
        ("hip/FindHIP.cmake".into(), include_str!("cmake/FindHIP.cmake")),
    ];
    for (name, config) in PACKAGES {
        let stem = format!("{name}/{}-config", name.to_lowercase());
        files.push((format!("{stem}.cmake"), config));
        files.push((format!("{stem}-version.cmake"), include_str!("cmake/version.cmake")));
    }
    files.into_iter().map(|(place, text)| (format!("lib/cmake/{place}"), text.into())).collect()
}
