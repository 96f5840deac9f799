//! Spack's externals, which have a name and a prefix but no list of files, and often share the prefix.

use camino::Utf8Path;

use crate::model::package::{Package, is_system_prefix};
use crate::model::role::Role::{self, *};

/// The roles that Spack's package of this name installs.
pub fn roles(package: &Package) -> &'static [Role] {
    match package.name.as_str() {
        "llvm-amdgpu" => &[
            Clang,
            ResourceDir,
            Lld,
            Llvm,
            OffloadBundler,
            CompilerRt,
            DeviceLibs,
            OpenmpAmdgcn,
            OpenmpRuntime,
        ],
        "llvm" => &[
            Clang,
            ResourceDir,
            Lld,
            Llvm,
            OffloadBundler,
            CompilerRt,
            OpenmpAmdgcn,
            OpenmpNvptx,
            OpenmpRuntime,
        ],
        "lld" => &[Lld],
        "rocm-device-libs" => &[DeviceLibs],
        "hip" => &[Hip, HipRuntime],
        "rocm-openmp-extras" | "llvm-openmp" => &[OpenmpAmdgcn, OpenmpNvptx, OpenmpRuntime],
        "cuda" => &[Cuda],
        "gcc" => &[CxxStdlib],
        "binutils" => &[Linker],
        _ => &[],
    }
}

/// Lower for the external that is the likelier owner of a part: the one named for it most narrowly.
pub fn remoteness(package: &Package, role: Role) -> usize {
    Some(roles(package)).filter(|roles| roles.contains(&role)).map_or(usize::MAX, <[Role]>::len)
}

/// The tree that an external is part of: sites give /opt/rocm-X, or its `llvm` or `hip` directory.
pub fn installation(prefix: &Utf8Path) -> &Utf8Path {
    let levels = ["lib/llvm", "llvm", "hip"].iter().find(|tail| prefix.ends_with(tail));
    let root = levels.and_then(|tail| prefix.ancestors().nth(tail.split('/').count()));
    let is_rocm =
        |root: &&Utf8Path| ["amdgcn", "include/hip", ".info"].iter().any(|part| root.join(part).exists());
    root.filter(|root| !is_system_prefix(root)).filter(is_rocm).unwrap_or(prefix)
}
