//! Why IR cannot be compiled as asked.

use std::path::PathBuf;

use crate::model::target::TargetId;

#[derive(Debug, thiserror::Error)]
pub enum IrError {
    #[error(
        "`{0}` does not apply to LLVM IR, or lacks a valid value\n\
         hint: IR takes -O, -S, -c, -emit-llvm, -nogpulib, -ffast-math, -mllvm and the flags that choose device libraries"
    )]
    Option(String),
    #[error(
        "{file} is IR for {triple}\n\
         hint: generate it for amdgcn-amd-amdhsa or nvptx64-nvidia-cuda, or with no triple"
    )]
    Triple { file: PathBuf, triple: String },
    #[error("cannot read {file}: {cause}")]
    Unreadable { file: PathBuf, cause: String },
    #[error(
        "{file} was generated for {made_for}, and cannot be compiled for {arch}\n\
         hint: generate it again for {arch}, or leave out that architecture"
    )]
    OtherTarget { file: PathBuf, made_for: String, arch: TargetId },
    #[error(
        "one file cannot hold code for both AMD and NVIDIA\nhint: name one vendor's GPUs with --offload-arch"
    )]
    BothVendors,
    #[error("-S, -c and -emit-llvm write one architecture's code\nhint: name one with --offload-arch")]
    OneArchitecture,
    #[error(
        "{file} fixes code object version {fixed}, and cannot be compiled for version {wanted}\n\
         hint: generate it again for version {wanted}, or use version {fixed} throughout"
    )]
    FixedVersion { file: PathBuf, fixed: u32, wanted: u32 },
}
