//! AMD's device libraries, and HIP.

use super::language::Language::{Fortran, Hip, Ir, Opencl, Openmp};
use super::language::Vendor;
use super::row::{Kind, LIBRARIES, Marker, Role, Row, Sign};

impl Role {
    pub const DeviceLibs: Role = Role("device-libs");
    pub const Hip: Role = Role("hip");
    pub const HipRuntime: Role = Role("hip-runtime");
}

pub const BITCODE: &str = "amdgcn/bitcode";

/// Headers of other packages that HIP's own include.
pub const CORE_HEADERS: Marker = Marker::directory("rocm_version.h");
pub const HSA_HEADERS: Marker = Marker::directory("hsa_ext_amd.h");
pub const COMGR_HEADERS: Marker = Marker::directory("amd_comgr.h");

pub const ROWS: &[Row] = &[
    Row {
        contents: "the ROCm device libraries, such as ocml.bc",
        pin: "--rocm-device-lib-path=",
        signs: &[Sign::Bitcode("ocml ockl hip opencl asanrtl oclc_*")],
        vendor: Some(Vendor::Amd),
        needed_by: &[Hip, Opencl, Openmp, Ir, Fortran],
        gpu_symbols: "__ocml_* __ockl_* __oclc_* __atomic_work_item_*",
        spack: "rocm-device-libs llvm-amdgpu",
        packages: "dpkg<16:rocm-device-libs dpkg:rocm-device-libs{-N} rpm:rocm-device-libs \
            amd:rocm-device-libs conda:rocm-device-libs spack:rocm-device-libs nix:rocmPackages.rocm-device-libs",
        ..Row::new(Role::DeviceLibs, Kind::Bitcode, "ocml.bc ockl.bc", BITCODE)
    },
    Row {
        contents: "the HIP headers, such as hip/hip_runtime.h",
        companions: &[CORE_HEADERS, HSA_HEADERS, COMGR_HEADERS],
        signs: &[Sign::Tree("hip_runtime.h hip_runtime_api.h hip_version.h amd_detail")],
        vendor: Some(Vendor::Amd),
        needed_by: &[Hip],
        spack: "hip",
        packages: "dpkg:libamdhip64-dev rpm:rocm-hip-devel amd:hip-dev spack:hip nix:rocmPackages.clr",
        ..Row::new(Role::Hip, Kind::Directory, "hip_runtime.h", "include/hip")
    },
    Row {
        contents: "libamdhip64.so",
        link_flags: "-lamdhip64 -lhiprtc --hip-link",
        libraries: "amdhip64 hiprtc",
        signs: &[Sign::Library("libamdhip64 libhiprtc")],
        vendor: Some(Vendor::Amd),
        used_by: &[Hip],
        spack: "hip",
        packages: "dpkg:libamdhip64-dev rpm:rocm-hip-devel conda:hip-runtime-amd spack:hip \
            amd:hip-runtime-amd nix:rocmPackages.clr",
        ..Row::new(Role::HipRuntime, Kind::Library, "libamdhip64.so*", LIBRARIES)
    },
];
