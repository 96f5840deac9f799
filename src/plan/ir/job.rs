//! What LLVM is asked to do for one architecture.

use std::path::{Path, PathBuf};

use camino::Utf8Path;

use super::{Planner, libraries};
use crate::formats::bitcode::VERSION_FLAGS;
use crate::model::ir_job::{Emit, IrJob};
use crate::model::role::Role;
use crate::model::target::{TargetId, Vendor};
use crate::model::version::Version;
use crate::plan::{PlanError, requirements};

/// The newest PTX that each LLVM writes, from LLVM 14 on.
const NEWEST_PTX: [u64; 9] = [75, 75, 78, 81, 83, 85, 87, 88, 90];

impl Planner<'_> {
    pub(super) fn llvm(&self) -> u64 {
        self.profile.lock.components[&Role::Clang].version.major()
    }

    pub(super) fn job(&self, arch: &TargetId, emit: Emit, output: PathBuf) -> Result<IrJob, PlanError> {
        // For a processor that it does not know, LLVM would only warn.
        let clang =
            requirements::serving(&self.profile.lock, Role::Clang, self.vendor, &[&*arch.processor].into())?;
        if matches!(emit, Emit::Object | Emit::Assembly) && !clang.facts.has_backend(self.vendor) {
            return Err(PlanError::NoBackend { package: clang.package.clone().into(), vendor: self.vendor });
        }

        let llvm = self.llvm();
        let wavefront64 = self.is_wavefront64(arch);
        let mut features = arch.llvm_features();
        let mut flags = Vec::new();
        let mut llvm_options = Vec::new();
        match (self.vendor, self.version) {
            (Vendor::Nvidia, _) => {
                features.extend(self.ptx_feature(llvm));
                flags.extend(self.options.flushes_denormals.then(|| ("nvvm-reflect-ftz".to_owned(), 1)));
            }
            (Vendor::Amd, Some(version)) if llvm < 17 => {
                llvm_options.push(format!("--amdhsa-code-object-version={version}"));
            }
            (Vendor::Amd, version) => {
                let name = VERSION_FLAGS[usize::from(llvm < 19)];
                flags.extend(version.map(|version| (name.to_owned(), version * 100)));
            }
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
            libraries: libraries::select(self, arch, wavefront64),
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
        let written = NEWEST_PTX[(llvm.saturating_sub(14) as usize).min(NEWEST_PTX.len() - 1)];
        Some(format!("+ptx{}", written.min(newest_ptx_of(&cuda.version))))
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

fn newest_ptx_of(cuda: &Version) -> u64 {
    match (cuda.major(), cuda.part(1)) {
        (..=10, minor) => 63 + minor,
        (11, minor) => 70 + minor,
        (12, minor @ ..=5) => 80 + minor,
        (12, minor) => 79 + minor,
        (_, minor) => 90 + minor,
    }
}
