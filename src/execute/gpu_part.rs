//! Which GPU role a file would fill, whoever installed it and wherever.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::formats::{bitcode, fingerprint};
use crate::model::role::Role;
use crate::sys::file;
use crate::sys::trace::Use;

/// A directory with two of these is HIP's own. A project's `hip/` may well have a wrapper of one name.
const HIP_HEADERS: [&str; 4] = ["hip_runtime.h", "hip_runtime_api.h", "hip_version.h", "amd_detail"];
const RESOURCE_HEADERS: [&str; 4] = [
    "__clang_hip_runtime_wrapper.h",
    "__clang_cuda_runtime_wrapper.h",
    "opencl-c-base.h",
    "__stddef_max_align_t.h",
];
/// CUDA's own headers share a directory with cuBLAS's and Thrust's, or with all of `/usr/include`.
const CUDA_HEADER_STARTS: [&str; 12] = [
    "cuda.h",
    "cuda_",
    "builtin_types.",
    "channel_descriptor.",
    "device_",
    "driver_",
    "host_config.",
    "host_defines.",
    "sm_",
    "surface_",
    "texture_",
    "vector_",
];

#[derive(Default)]
pub struct Recogniser {
    trees: HashMap<PathBuf, Option<Role>>,
}

impl Recogniser {
    pub fn role(&mut self, real_path: &Path, used: &Use) -> Option<Role> {
        let paths = [real_path].into_iter().chain(used.names.iter().map(PathBuf::as_path));
        let mut names = paths.filter_map(|path| path.file_name()?.to_str());
        if used.executed {
            return names.find_map(tool);
        }
        names
            .find_map(|name| library(name, real_path))
            .or_else(|| self.tree(real_path.parent()?))
            .or_else(|| is_cuda_header(real_path).then_some(Role::Cuda))
    }

    /// The role of the tree of headers that `dir` is in.
    fn tree(&mut self, dir: &Path) -> Option<Role> {
        if let Some(known) = self.trees.get(dir) {
            return *known;
        }
        let has_two = |names: &[&str]| names.iter().filter(|name| dir.join(name).exists()).nth(1).is_some();
        let role = if has_two(&HIP_HEADERS) {
            Some(Role::Hip)
        } else if has_two(&RESOURCE_HEADERS) {
            Some(Role::ResourceDir)
        } else {
            dir.parent().and_then(|parent| self.tree(parent))
        };
        self.trees.insert(dir.into(), role);
        role
    }
}

/// The role of the program with this file name.
pub fn tool(name: &str) -> Option<Role> {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end_matches('-');
    match unversioned {
        "clang" | "clang++" | "amdclang" | "amdclang++" => Some(Role::Clang),
        "lld" | "ld.lld" => Some(Role::Lld),
        "clang-linker-wrapper" | "clang-nvlink-wrapper" | "llvm-offload-binary" => Some(Role::OffloadBundler),
        "ptxas" | "nvlink" | "fatbinary" => Some(Role::Cuda),
        "opt" | "llc" => Some(Role::Llvm),
        _ if name.starts_with("clang-offload-") => Some(Role::OffloadBundler),
        _ => name.starts_with("llvm-").then_some(Role::Llvm),
    }
}

fn library(name: &str, path: &Path) -> Option<Role> {
    let stem = name.split('.').next()?;
    let (role, must_be_bitcode) = match stem {
        "ocml" | "ockl" | "hip" | "opencl" | "asanrtl" => (Role::DeviceLibs, true),
        _ if stem.starts_with("oclc_") => (Role::DeviceLibs, true),
        "libdevice" => (Role::Cuda, true),
        "libcudart" | "libcudart_static" | "libcudadevrt" => (Role::Cuda, false),
        "libamdhip64" => (Role::HipRuntime, false),
        "libclang_rt" => (Role::CompilerRt, false),
        "libomptarget" if !name.contains("devicertl") => (Role::OpenmpRuntime, false),
        _ if stem.starts_with("libomptarget") || stem == "libompdevice" => {
            let is_nvptx = path.to_string_lossy().contains("nvptx");
            (if is_nvptx { Role::OpenmpNvptx } else { Role::OpenmpAmdgcn }, false)
        }
        _ => return None,
    };
    let head = file::first_bytes(path, fingerprint::HEAD);
    let fits =
        if must_be_bitcode { head.starts_with(bitcode::MAGIC) } else { fingerprint::is_compiled(&head) };
    fits.then_some(role)
}

fn is_cuda_header(path: &Path) -> bool {
    let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { return false };
    let name = name.to_string_lossy();
    let is_in_place = if dir.ends_with("crt") {
        dir.join("host_defines.h").exists()
    } else {
        CUDA_HEADER_STARTS.iter().any(|start| name.starts_with(start))
            && dir.join("cuda_runtime_api.h").exists()
    };
    is_in_place && memchr::memmem::find(&file::first_bytes(path, 1024), b"NVIDIA").is_some()
}
