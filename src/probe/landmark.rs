//! The files that are worth a look, by base name. What each one is, its content decides.

use std::env::consts::ARCH;

use crate::model::role::Role;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Landmark {
    Clang,
    Lld,
    LlvmTools,
    Bundler,
    Linker,
    Ptxas,
    HipRuntime,
    OpenmpRuntime,
    ResourceHeaders,
    DeviceLibs,
    HipHeaders,
    OpenmpDevice,
    Builtins,
    LibcHeaders,
    Gcc,
    // The rest only complete another landmark's candidate.
    RocmCoreHeaders,
    HsaHeaders,
    ComgrHeaders,
    OpenmpHeaders,
    Libdevice,
    CudaHeaders,
    CudaCrtHeaders,
    CudaCxxHeaders,
    CurandHeaders,
    CudaRuntime,
    LibcStartFiles,
    CxxRuntime,
}

impl Landmark {
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "__stddef_max_align_t.h" => Self::ResourceHeaders,
            "ocml.bc" | "ockl.bc" => Self::DeviceLibs,
            "hip_runtime.h" => Self::HipHeaders,
            "features.h" => Self::LibcHeaders,
            "crtbegin.o" => Self::Gcc,
            "libomp.so" => Self::OpenmpRuntime,
            "rocm_version.h" => Self::RocmCoreHeaders,
            "hsa_ext_amd.h" => Self::HsaHeaders,
            "amd_comgr.h" => Self::ComgrHeaders,
            "omp.h" => Self::OpenmpHeaders,
            "libdevice.10.bc" => Self::Libdevice,
            "cuda_runtime.h" => Self::CudaHeaders,
            "host_runtime.h" => Self::CudaCrtHeaders,
            "target" => Self::CudaCxxHeaders,
            "curand_mtgp32_kernel.h" => Self::CurandHeaders,
            "libcudart.so" | "libcudart_static.a" => Self::CudaRuntime,
            "crt1.o" => Self::LibcStartFiles,
            "libstdc++.so" => Self::CxxRuntime,
            "libomptarget.devicertl.a" | "libompdevice.a" => Self::OpenmpDevice,
            _ if name.starts_with("libomptarget-") && name.ends_with(".bc") => Self::OpenmpDevice,
            _ if name.starts_with("libamdhip64.so") => Self::HipRuntime,
            _ => return Self::of_builtins(name).or_else(|| Self::of_tool(name)),
        })
    }

    fn of_builtins(name: &str) -> Option<Self> {
        let arch = name.strip_prefix("libclang_rt.builtins")?.strip_suffix(".a")?;
        (arch.is_empty() || arch.strip_prefix('-').is_some_and(is_host_arch)).then_some(Self::Builtins)
    }

    fn of_tool(name: &str) -> Option<Self> {
        Some(match split_suffix(name).0 {
            "clang" => Self::Clang,
            "ld.lld" | "lld" => Self::Lld,
            "llvm-objcopy" => Self::LlvmTools,
            "clang-offload-bundler" => Self::Bundler,
            "ptxas" => Self::Ptxas,
            "ld" | "ld.bfd" => Self::Linker,
            tool if tool.strip_suffix("-ld").is_some_and(is_host_triple) => Self::Linker,
            _ => return None,
        })
    }

    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Clang => &[Role::Clang],
            Self::Lld => &[Role::Lld],
            Self::LlvmTools => &[Role::Llvm],
            Self::Bundler => &[Role::OffloadBundler],
            Self::Linker => &[Role::Linker],
            Self::Ptxas => &[Role::Cuda],
            Self::HipRuntime => &[Role::HipRuntime],
            Self::OpenmpRuntime => &[Role::OpenmpRuntime],
            Self::ResourceHeaders => &[Role::ResourceDir],
            Self::DeviceLibs => &[Role::DeviceLibs],
            Self::HipHeaders => &[Role::Hip],
            Self::OpenmpDevice => &[Role::OpenmpAmdgcn, Role::OpenmpNvptx],
            Self::Builtins => &[Role::CompilerRt],
            Self::LibcHeaders => &[Role::Libc],
            Self::Gcc => &[Role::CxxStdlib],
            _ => &[],
        }
    }

    /// What a file given to `--use ROLE=` is taken for, whatever it is called.
    pub fn of_pinned_file(role: Role) -> Option<Self> {
        use Landmark::*;
        let single_files = [Clang, Lld, Bundler, Linker, Ptxas, HipRuntime, OpenmpRuntime, OpenmpDevice];
        single_files.into_iter().find(|landmark| landmark.roles().contains(&role))
    }

    pub fn is_program(self) -> bool {
        self <= Self::Ptxas
    }

    /// Whether the file stands for its directory. Otherwise it stands for itself, wherever it is linked.
    pub fn marks_directory(self) -> bool {
        self >= Self::ResourceHeaders
    }
}

/// `clang-19` is `clang` and `-19`.
pub fn split_suffix(name: &str) -> (&str, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    match stem.strip_suffix('-') {
        Some(tool) if stem != name => name.split_at(tool.len()),
        _ => (name, ""),
    }
}

fn is_host_arch(arch: &str) -> bool {
    arch.strip_suffix("le").unwrap_or(arch).replace("ppc", "powerpc") == ARCH
}

pub fn is_host_triple(name: &str) -> bool {
    name.contains("-linux") && !name.ends_with("x32") && name.split('-').next().is_some_and(is_host_arch)
}

/// Whether a directory is the one that GCC or Debian keeps for another kind of machine.
pub fn is_for_another_machine(name: &str) -> bool {
    let arch = name.split('-').next().unwrap_or_default();
    let is_arch =
        ["x86", "i386", "i686", "aarch64", "arm", "powerpc", "ppc", "riscv", "s390", "mips", "sbsa"]
            .iter()
            .any(|family| arch.starts_with(family));
    let is_triple =
        is_arch && ["-linux", "-mingw", "-eabi", "-elf"].iter().any(|system| name.contains(system));
    let is_cuda_for_arm_servers = arch == "sbsa" && ARCH == "aarch64";
    matches!(name, "32" | "x32" | "lib32" | "libx32" | "gcc-cross" | "accel")
        || (is_triple && !is_host_triple(name) && !is_cuda_for_arm_servers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_may_carry_a_version() {
        assert_eq!(split_suffix("clang-19.1"), ("clang", "-19.1"));
        assert_eq!(split_suffix("clang-"), ("clang-", ""));
        assert_eq!(Landmark::of("ld.lld-15"), Some(Landmark::Lld));
        assert_eq!(Landmark::of("clang-tidy-15"), None);
    }
}
