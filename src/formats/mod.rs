//! Bytes to values: ELF, AMDGPU notes, bundles, bitcode identity and response files.
