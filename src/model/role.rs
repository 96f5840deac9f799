//! The parts of a toolchain. Each may come from a different package.

use super::target::Vendor;

keywords! {
    Role, "role" {
        Clang = "clang",
        ResourceDir = "resource-dir",
        Lld = "lld",
        Llvm = "llvm",
        OffloadBundler = "offload-bundler",
        DeviceLibs = "device-libs",
        Hip = "hip",
        HipRuntime = "hip-runtime",
        OpenmpAmdgcn = "openmp-amdgcn",
        OpenmpNvptx = "openmp-nvptx",
        OpenmpRuntime = "openmp-runtime",
        Cuda = "cuda",
        CompilerRt = "compiler-rt",
        Libc = "libc",
        CxxStdlib = "cxx-stdlib",
        Linker = "linker",
    }
}

impl Role {
    pub fn openmp_device(vendor: Vendor) -> Self {
        match vendor {
            Vendor::Amd => Role::OpenmpAmdgcn,
            Vendor::Nvidia => Role::OpenmpNvptx,
        }
    }

    /// What a package must hold to fill it.
    pub fn contents(self) -> &'static str {
        match self {
            Role::Clang => "the clang program",
            Role::ResourceDir => "clang's own headers, lib/clang/N/include",
            Role::Lld => "ld.lld",
            Role::Llvm => "llvm-objcopy and the other LLVM tools",
            Role::OffloadBundler => "clang-offload-bundler",
            Role::DeviceLibs => "the ROCm device libraries, such as ocml.bc",
            Role::Hip => "the HIP headers, such as hip/hip_runtime.h",
            Role::HipRuntime => "libamdhip64.so",
            Role::OpenmpAmdgcn => "libomptarget's device runtime for AMD GPUs",
            Role::OpenmpNvptx => "libomptarget's device runtime for NVIDIA GPUs",
            Role::OpenmpRuntime => "libomp.so and libomptarget.so",
            Role::Cuda => "ptxas, with libdevice and the CUDA headers",
            Role::CompilerRt => "compiler-rt's builtins",
            Role::Libc => "glibc's headers",
            Role::CxxStdlib => "GCC's C++ headers",
            Role::Linker => "the host linker, ld",
        }
    }

    /// Host parts may come from the system even when it is not a named source.
    pub fn is_host(self) -> bool {
        matches!(self, Role::Libc | Role::CxxStdlib | Role::Linker)
    }
}
