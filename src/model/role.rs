//! The parts of a toolchain. Each may come from a different package.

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
    /// Host parts may come from the system even when it is not a named source.
    pub fn is_host(self) -> bool {
        matches!(self, Role::Libc | Role::CxxStdlib | Role::Linker)
    }
}
