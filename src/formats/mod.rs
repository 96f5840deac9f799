//! Bytes to values: ELF, AMDGPU notes, bundles, bitcode identity and response files.

pub mod bitcode;
pub mod depfile;
pub mod elf;
pub mod fingerprint;
pub mod gpu_code;
pub mod ir;
pub mod response;
pub mod shell;
