//! How each role's files are examined: what they are, and where they go in a profile.

mod clang;
mod clang_config;
mod cuda;
mod device_libs;
mod hip;
mod host;
mod llvm;
mod openmp;

use super::draft::{Draft, above};
use super::search::Sighting;
use super::surroundings::Surroundings;
use crate::formats::elf;
use crate::model::role::Role;
use crate::model::target::Vendor;

pub use self::clang::reported_resource_dir;
pub use self::llvm::version_of_resource_dir;

/// `None` when the content shows that the file is something else of the same name.
pub fn examine(role: Role, sighting: &Sighting, around: Surroundings) -> Option<Draft> {
    if is_nix_wrapper(sighting) {
        return None;
    }
    let draft = Draft::new(role, sighting);
    match role {
        Role::Clang => Some(clang::examine(draft, sighting, around)),
        Role::Lld | Role::Llvm | Role::OffloadBundler | Role::Linker => {
            Some(llvm::tools(draft, sighting, around))
        }
        Role::ResourceDir => llvm::resource_dir(draft),
        Role::CompilerRt => llvm::compiler_rt(draft),
        Role::DeviceLibs => Some(device_libs::examine(draft)),
        Role::Hip => hip::headers(draft, sighting, around),
        Role::HipRuntime => hip::runtime(draft, sighting),
        Role::OpenmpAmdgcn => openmp::device_runtime(draft, sighting, Vendor::Amd),
        Role::OpenmpNvptx => openmp::device_runtime(draft, sighting, Vendor::Nvidia),
        Role::OpenmpRuntime => Some(openmp::host_runtime(draft, sighting, around)),
        Role::Cuda => Some(cuda::examine(draft, sighting, around)),
        Role::Libc => host::libc(draft, sighting, around),
        Role::CxxStdlib => host::gcc(draft, sighting, around),
    }
}

/// The scripts of nixpkgs' wrappers add flags that break GPU code. Their settings are read instead.
/// ROCm's toolchain holds a linker's wrapper among real programs.
fn is_nix_wrapper(sighting: &Sighting) -> bool {
    let support = above(&sighting.real, 2).join("nix-support");
    ["orig-cc", "orig-bintools"].iter().any(|file| support.join(file).exists())
        && sighting.real.parent().is_some_and(|dir| dir.ends_with("bin"))
        && elf::dynamic(sighting.real.as_std_path()).is_err()
}
