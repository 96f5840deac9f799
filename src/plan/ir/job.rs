//! What LLVM is asked to do for one architecture.

use std::path::{Path, PathBuf};

use camino::Utf8Path;

use super::modules::Input;
use super::options::Options;
use crate::clang::versions;
use crate::model::ir_job::{Emit, IrJob, Library};
use crate::model::profile::{BITCODE, CUDA, Profile};
use crate::model::target::{TargetId, Vendor};
use crate::plan::error::PlanError;
use crate::plan::requirements;
use crate::roles::Role;

/// What holds for every architecture of one output.
pub struct Planner<'a> {
    pub profile: &'a Profile,
    pub inputs: Vec<Input>,
    pub options: Options,
    pub vendor: Vendor,
    /// Of AMD code objects.
    pub version: Option<u32>,
    pub scratch: PathBuf,
}

impl Planner<'_> {
    pub(super) fn job(&self, arch: &TargetId, emit: Emit, output: PathBuf) -> Result<IrJob, PlanError> {
        // For a processor that it does not know, LLVM would only warn.
        let clang =
            requirements::serving(&self.profile.lock, Role::Clang, self.vendor, &[&*arch.processor].into())?;
        if matches!(emit, Emit::Object | Emit::Assembly) && !clang.facts.has_backend(self.vendor) {
            return Err(PlanError::NoBackend { package: clang.package.clone().into(), vendor: self.vendor });
        }

        let llvm = self.profile.lock.llvm();
        let wavefront64 = self.is_wavefront64(arch);
        let mut features = arch.llvm_features();
        let mut flags = Vec::new();
        let mut llvm_options = Vec::new();
        match (self.vendor, self.version) {
            (Vendor::Nvidia, _) => {
                features.extend(self.ptx_feature(llvm));
                flags.extend(self.options.flushes_denormals.then(|| ("nvvm-reflect-ftz".to_owned(), 1)));
            }
            (Vendor::Amd, Some(version)) => match versions::code_object_version_flag(llvm) {
                Some(name) => flags.push((name.to_owned(), version * 100)),
                None => llvm_options.push(format!("--amdhsa-code-object-version={version}")),
            },
            (Vendor::Amd, None) => {}
        }
        features.extend((has_two_wavefronts(arch) && wavefront64).then(|| "+wavefrontsize64".to_owned()));
        features.extend(self.options.features.iter().cloned());
        llvm_options.extend(self.options.for_llvm.iter().cloned());
        Ok(IrJob {
            inputs: self.inputs.iter().map(|input| input.path.clone()).collect(),
            output,
            emit,
            target: arch.clone(),
            features: features.join(","),
            optimisation: self.options.optimisation(),
            flags,
            libraries: libraries(self, arch, wavefront64),
            llvm_options,
        })
    }

    /// The libraries have to agree with a module that chose for itself.
    fn is_wavefront64(&self, arch: &TargetId) -> bool {
        let is_in_module = self.inputs.iter().any(|input| input.module.features.contains("+wavefrontsize64"));
        !has_two_wavefronts(arch) || is_in_module || self.options.wavefront64
    }

    /// The newest PTX that LLVM writes and ptxas reads. LLVM's own choice, the oldest that the GPU
    /// takes, is too old for much inline assembly.
    fn ptx_feature(&self, llvm: u64) -> Option<String> {
        let is_chosen = self.options.features.iter().any(|feature| feature.starts_with("+ptx"));
        let cuda = self.profile.lock.components.get(&Role::Cuda).filter(|_| !is_chosen)?;
        Some(format!("+ptx{}", versions::newest_ptx(llvm, &cuda.version)))
    }

    /// Whether a path in the profile leads to a file.
    pub(super) fn has(&self, path: &Path) -> bool {
        let place = path.strip_prefix(&self.profile.dir).ok().and_then(Utf8Path::from_path);
        place.is_some_and(|place| {
            self.profile.lock.components.values().any(|part| part.links.contains_key(place))
        })
    }
}

/// From gfx10 on, where 32 lanes are the default.
fn has_two_wavefronts(arch: &TargetId) -> bool {
    arch.processor.starts_with("gfx1")
}

/// The device libraries that can define undefined symbols, in the variants that the options select.
/// Each comes before those that it calls. Some may not exist, which matters only if they are needed.
fn libraries(planner: &Planner, arch: &TargetId, wavefront64: bool) -> Vec<Library> {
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
