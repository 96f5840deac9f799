//! What host code is built with. Every profile can build host code.

use super::language::Language::{self, Cuda, Hip, Openmp};
use super::row::{Kind, Marker, Role, Row, Sign, TOOLS};

impl Role {
    pub const CompilerRt: Role = Role("compiler-rt");
    pub const Libc: Role = Role("libc");
    pub const CxxStdlib: Role = Role("cxx-stdlib");
    pub const Linker: Role = Role("linker");
}

/// A GCC installation that holds the chosen GCC alone.
pub const GCC: &str = "toolchain/gcc";

pub const LIBC_START_FILES: Marker = Marker::directory("crt1.o");
pub const CXX_RUNTIME: Marker = Marker::directory("libstdc++.so");
pub const GCC_RUNTIME: Marker = Marker::directory("libgcc_s.so");
/// Of the two names that mark a C++ library, the one that is libc++'s.
pub const LIBCXX_HEADER: &str = "__hash_table";
pub const LIBCXX: Marker = Marker::directory("libc++.so");
pub const LIBCXX_ABI: Marker = Marker::directory("libc++abi.so");
pub const LIBUNWIND: Marker = Marker::directory("libunwind.so");
const BUILTINS: &str = "libclang_rt.builtins.a libclang_rt.builtins-{arch}.a";

pub const ROWS: &[Row] = &[
    Row {
        contents: "compiler-rt's builtins",
        signs: &[Sign::Library("libclang_rt")],
        used_by: Language::ALL,
        is_llvm: true,
        spack: "llvm llvm-amdgpu",
        ..Row::new(Role::CompilerRt, Kind::Directory, BUILTINS, "{resource}/lib")
    },
    Row {
        contents: "glibc's headers",
        companions: &[LIBC_START_FILES],
        needed_by: &[Hip, Openmp, Cuda],
        used_by: Language::ALL,
        is_host: true,
        // It has no place: flags name it where it is.
        ..Row::new(Role::Libc, Kind::Directory, "features.h", "")
    },
    Row {
        contents: "GCC's C++ headers, or libc++'s",
        companions: &[CXX_RUNTIME, GCC_RUNTIME, LIBCXX, LIBCXX_ABI, LIBUNWIND],
        needed_by: &[Hip, Cuda],
        used_by: Language::ALL,
        is_host: true,
        spack: "gcc",
        ..Row::new(Role::CxxStdlib, Kind::Directory, "crtbegin.o __hash_table", GCC)
    },
    Row {
        contents: "the host linker, ld",
        siblings: "ld.bfd ld.gold",
        used_by: Language::ALL,
        is_host: true,
        spack: "binutils",
        ..Row::new(Role::Linker, Kind::Program, "ld ld.bfd {triple}-ld", TOOLS)
    },
];
