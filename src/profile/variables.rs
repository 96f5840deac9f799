//! The variables that put a profile in front of the machine's own toolchains.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::model::lock::Lock;
use crate::model::profile::{self, BITCODE, HIP_COMPILER};
use crate::model::target::Vendor;

const ROOTS: &[&str] = &[
    profile::VARIABLE,
    "HIP_PATH",
    "ROCM_HOME",
    "ROCM_PATH",
    // CMake tries these before a project's own `list(APPEND CMAKE_PREFIX_PATH /opt/rocm)`.
    "AMDDeviceLibs_ROOT",
    "HIP_ROOT",
    "hip_ROOT",
    "hiprtc_ROOT",
];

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
        let mut set: BTreeMap<_, _> = ROOTS.iter().map(|name| (*name, root.to_string())).collect();
        let places = [
            ("CC", "bin/clang"),
            ("CXX", "bin/clang++"),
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
