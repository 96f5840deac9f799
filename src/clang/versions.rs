//! What differs between releases of LLVM. Each function takes the major version.

use crate::model::version::Version;

/// Before 16, an rdc link takes device code only from the archives that `-l` names.
pub fn unbundles_archives_by_path(llvm: u64) -> bool {
    llvm >= 16
}

/// `-fdriver-only` gives the driver's own diagnostics, and runs no job.
pub fn has_driver_only(llvm: u64) -> bool {
    llvm >= 15
}

/// When clang 15 links OpenMP, it ignores `--offload-arch` and asks the machine for its AMD GPU.
pub fn links_openmp_for_offload_arch(llvm: u64) -> bool {
    llvm >= 16
}

/// From 16 on, clang ignores `--libomptarget-amdgpu-bc-path`, and takes the runtime from an archive alone.
pub fn reads_amd_openmp_bitcode(llvm: u64) -> bool {
    llvm < 16
}

/// LLVM 15 takes its kind of pointer from the first module, and could then not read its own libraries.
pub fn needs_opaque_pointers_option(llvm: u64) -> bool {
    llvm == 15
}

/// Clang 15 calls a header's directory by the first name that it met for it, and 19 by the one that led there.
pub fn renames_directories(llvm: u64) -> bool {
    llvm < 19
}

/// The module flag that sets the code object version. Before 17 an option of LLVM's does.
pub fn code_object_version_flag(llvm: u64) -> Option<&'static str> {
    match llvm {
        ..17 => None,
        17..19 => Some("amdgpu_code_object_version"),
        _ => Some("amdhsa_code_object_version"),
    }
}

/// The newest PTX that this LLVM writes and that CUDA's ptxas reads, as in `+ptx85`.
pub fn newest_ptx(llvm: u64, cuda: &Version) -> u64 {
    const WRITTEN_FROM_14: [u64; 9] = [75, 75, 78, 81, 83, 85, 87, 88, 90];
    let read = match (cuda.major(), cuda.part(1)) {
        (..=10, minor) => 63 + minor,
        (11, minor) => 70 + minor,
        (12, minor @ ..=5) => 80 + minor,
        (12, minor) => 79 + minor,
        (_, minor) => 90 + minor,
    };
    read.min(WRITTEN_FROM_14[(llvm.saturating_sub(14) as usize).min(WRITTEN_FROM_14.len() - 1)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_older_of_llvm_and_cuda_decides_the_ptx() {
        let ptx = |llvm, cuda| newest_ptx(llvm, &Version::find_in(cuda));
        assert_eq!([ptx(15, "12.4"), ptx(19, "12.4"), ptx(22, "12.8"), ptx(30, "13.0")], [75, 84, 87, 90]);
    }
}
