//! Clang, its own headers, and the programs that it runs.

use super::language::Language::{self, *};
use super::language::Vendor;
use super::row::{Kind, Role, Row, Sign, TOOLS};

impl Role {
    pub const Clang: Role = Role("clang");
    pub const ResourceDir: Role = Role("resource-dir");
    pub const Lld: Role = Role("lld");
    pub const Llvm: Role = Role("llvm");
    pub const OffloadBundler: Role = Role("offload-bundler");
}

/// Packagers put these beside clang, or beside the bundler.
const OFFLOAD_TOOLS: &str = "amdgpu-arch clang-linker-wrapper clang-nvlink-wrapper clang-offload-packager \
    clang-offload-wrapper nvptx-arch offload-arch";

const fn program(role: Role, names: &'static str) -> Row {
    Row {
        is_in_bin: true,
        used_by: Language::ALL,
        is_after_codegen: true,
        is_llvm: true,
        spack: "llvm llvm-amdgpu",
        ..Row::new(role, Kind::Program, names, TOOLS)
    }
}

pub const ROWS: &[Row] = &[
    Row {
        contents: "the clang program",
        aliases: "clang++",
        siblings: OFFLOAD_TOOLS,
        signs: &[Sign::Program("clang clang++ amdclang amdclang++")],
        used_by: Language::ALL,
        spack: "llvm llvm-amdgpu",
        ..Row::new(Role::Clang, Kind::Program, "clang", TOOLS)
    },
    Row {
        contents: "clang's own headers, lib/clang/N/include",
        signs: &[Sign::Tree(
            "__clang_hip_runtime_wrapper.h __clang_cuda_runtime_wrapper.h opencl-c-base.h __stddef_max_align_t.h",
        )],
        needed_by: &[Hip, Opencl, Openmp, Cuda],
        used_by: Language::ALL,
        is_llvm: true,
        spack: "llvm llvm-amdgpu",
        ..Row::new(Role::ResourceDir, Kind::Directory, "__stddef_max_align_t.h", "{resource}/include")
    },
    Row {
        contents: "ld.lld",
        version_label: "LLD ",
        aliases: "lld",
        vendor: Some(Vendor::Amd),
        needed_by: &[Hip, Opencl, Openmp, Ir],
        spack: "lld llvm llvm-amdgpu",
        ..program(Role::Lld, "ld.lld lld")
    },
    Row {
        contents: "llvm-objcopy and the other LLVM tools",
        takes_any_file: false,
        version_label: "LLVM version ",
        siblings: "llc llvm-ar llvm-as llvm-dis llvm-link llvm-mc llvm-nm llvm-objdump llvm-offload-binary \
            llvm-ranlib llvm-readelf llvm-readobj llvm-strip opt",
        signs: &[Sign::Program("opt llc llvm-*")],
        needed_by: &[Hip],
        ..program(Role::Llvm, "llvm-objcopy")
    },
    Row {
        version_label: " version ",
        siblings: OFFLOAD_TOOLS,
        signs: &[Sign::Program(
            "clang-offload-* clang-linker-wrapper clang-nvlink-wrapper llvm-offload-binary",
        )],
        needed_by: &[Hip, Openmp],
        ..program(Role::OffloadBundler, "clang-offload-bundler")
    },
];
