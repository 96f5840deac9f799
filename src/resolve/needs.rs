//! Which roles each language needs.

use crate::model::language::Language;
use crate::model::role::Role::{self, *};
use crate::model::target::Vendor;

/// Every profile can build host code.
const HOST: [Role; 8] = [Clang, ResourceDir, Lld, Llvm, CompilerRt, Libc, CxxStdlib, Linker];

pub fn vendors(language: Language) -> &'static [Vendor] {
    match language {
        Language::Hip | Language::Opencl => &[Vendor::Amd],
        Language::Cuda => &[Vendor::Nvidia],
        Language::Openmp | Language::Ir => Vendor::ALL,
    }
}

/// The roles, beside clang, without which `language` cannot be compiled to code for `vendor`'s GPUs.
pub fn to_compile(language: Language, vendor: Vendor) -> &'static [Role] {
    match (language, vendor) {
        (Language::Hip, _) => &[ResourceDir, Lld, Llvm, OffloadBundler, DeviceLibs, Hip, Libc, CxxStdlib],
        (Language::Opencl, _) => &[ResourceDir, Lld, DeviceLibs],
        (Language::Cuda, _) => &[ResourceDir, Cuda, Libc, CxxStdlib],
        (Language::Openmp, Vendor::Amd) => {
            &[ResourceDir, Lld, OffloadBundler, DeviceLibs, OpenmpAmdgcn, Libc]
        }
        (Language::Openmp, Vendor::Nvidia) => &[ResourceDir, OffloadBundler, Cuda, OpenmpNvptx, Libc],
        (Language::Ir, Vendor::Amd) => &[Lld, DeviceLibs],
        (Language::Ir, Vendor::Nvidia) => &[],
    }
}

/// Whether a role only takes part once clang has generated machine code.
pub fn is_after_codegen(role: Role) -> bool {
    matches!(role, Lld | Llvm | OffloadBundler)
}

pub fn can_use(language: Language, role: Role) -> bool {
    let optional: &[Role] = match language {
        Language::Hip => &[HipRuntime],
        Language::Opencl | Language::Cuda => &[OffloadBundler],
        Language::Openmp => &[OpenmpRuntime],
        Language::Ir => &[OffloadBundler, Cuda],
    };
    HOST.contains(&role)
        || optional.contains(&role)
        || vendors(language).iter().any(|vendor| to_compile(language, *vendor).contains(&role))
}
