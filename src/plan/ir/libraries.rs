//! The device libraries that can define a module's undefined symbols, in the variants that the options select.

use super::Planner;
use crate::model::ir_job::Library;
use crate::model::profile::{BITCODE, CUDA};
use crate::model::target::{TargetId, Vendor};

/// Each comes before those that it calls. Some may not exist, which matters only if they are needed.
pub(super) fn select(planner: &Planner, arch: &TargetId, wavefront64: bool) -> Vec<Library> {
    let options = &planner.options;
    let library = |prefix: &str, place: String| Library {
        prefix: prefix.into(),
        path: planner.profile.dir.join(place).into(),
    };
    if options.skips_libraries {
        return Vec::new();
    }
    if arch.vendor() == Vendor::Nvidia {
        return vec![library("__nv_", format!("{CUDA}/nvvm/libdevice/libdevice.10.bc"))];
    }

    let switch = |name: &str, on: bool| format!("oclc_{name}_{}", if on { "on" } else { "off" });
    // Releases differ in how they spell a generic processor.
    let mut isa = format!("oclc_isa_version_{}", arch.processor.trim_start_matches("gfx"));
    if planner.has(planner.profile.dir.join(format!("{BITCODE}/{}.bc", isa.replace('-', "_"))).as_ref()) {
        isa = isa.replace('-', "_");
    }
    let files = [
        ("_Z", "opencl".to_owned()),
        ("__ocml_", "ocml".to_owned()),
        ("__ockl_", "ockl".to_owned()),
        ("__oclc_ISA_version", isa),
        ("__oclc_ABI_version", format!("oclc_abi_version_{}00", planner.version.unwrap_or(4))),
        ("__oclc_wavefrontsize", switch("wavefrontsize64", wavefront64)),
        ("__oclc_finite_only_opt", switch("finite_only", options.finite_only)),
        ("__oclc_unsafe_math_opt", switch("unsafe_math", options.unsafe_math)),
        ("__oclc_daz_opt", switch("daz_opt", options.flushes_denormals)),
        ("__oclc_correctly_rounded_sqrt32", switch("correctly_rounded_sqrt", !options.approximate_sqrt)),
    ];
    files.map(|(prefix, name)| library(prefix, format!("{BITCODE}/{name}.bc"))).into()
}
