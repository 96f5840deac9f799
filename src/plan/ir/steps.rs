//! The commands: for a job the worker's or clang's, and then lld's or ptxas's.

use std::path::Path;

use super::Planner;
use crate::model::invocation::Step;
use crate::model::ir_job::{Emit, IrJob, Optimisation};
use crate::model::role::Role;
use crate::model::target::{TargetId, Vendor};
use crate::plan::words::Words;
use crate::plan::{PlanError, requirements};

pub fn optimisable_ptx_step(worker: &Path, input: &Path, output: &Path) -> Step {
    let mut words = Words::default();
    words.all(&["llvm-worker", "optimisable-ptx"]);
    words.all(&[input, output]);
    words.step(worker)
}

impl Planner<'_> {
    pub(super) fn worker_step(&self, worker: &Path, libllvm: &Path, job: &IrJob) -> Step {
        let mut words = Words::default();
        words.all(&["llvm-worker", "compile"]);
        words.joined("--libllvm=", libllvm);
        words.joined("--output=", &job.output);
        words.joined("--emit=", job.emit.as_str());
        words.joined("--target=", job.target.to_string());
        words.joined("--features=", &job.features);
        words.joined("--optimisation=", job.optimisation.as_str());
        if self.options.is_verbose {
            words.flag("--verbose");
        }
        job.flags.iter().for_each(|(name, value)| words.flag(format!("--flag={name}={value}")));
        // LLVM 15 takes its kind of pointer from the first module, and could then not read its own libraries.
        if self.llvm() == 15 {
            words.flag("--llvm-option=-opaque-pointers");
        }
        job.llvm_options.iter().for_each(|option| words.joined("--llvm-option=", option));
        for library in &job.libraries {
            words.all(&["--library", &library.prefix]);
            words.flag(&library.path);
        }
        words.flag("--");
        words.all(&job.inputs);
        words.step(worker)
    }

    /// Before LLVM 17, clang links nothing into IR that it is given. So it verifies each input and
    /// writes it as bitcode, and then links them all into an empty C file.
    pub(super) fn clang_steps(&self, jobs: &[IrJob]) -> Vec<Step> {
        let copy = |index: usize| self.scratch.join(format!("input-{index}.bc"));
        let verify = self.inputs.iter().enumerate().map(|(index, input)| {
            let mut words = self.front_end(&copy(index));
            words.all(&["-emit-llvm-bc", "-disable-llvm-passes", "-Wno-override-module", "-xir"]);
            // A name may start like an option or a response file.
            words.flag(Path::new(".").join(&input.path));
            words
        });
        let generate = jobs.iter().map(|job| {
            let mut words = self.clang_options(job);
            (0..job.inputs.len()).for_each(|index| words.separate("-mlink-bitcode-file", copy(index)));
            for library in job.libraries.iter().filter(|library| self.has(&library.path)) {
                words.separate("-mlink-builtin-bitcode", &library.path);
            }
            words.all(&["-xc", "/dev/null"]);
            words
        });
        verify.chain(generate).map(|words| words.step(self.profile.tool("clang"))).collect()
    }

    /// Unlike clang's driver, its front end searches for nothing.
    fn front_end(&self, output: &Path) -> Words {
        let mut words = Words::default();
        words.all(&["-cc1", "-triple", self.vendor.triple(), "-mrelocation-model", "pic"]);
        words.separate("-o", output);
        words
    }

    fn clang_options(&self, job: &IrJob) -> Words {
        let mut words = self.front_end(&job.output);
        words.flag(match job.emit {
            Emit::Object => "-emit-obj",
            Emit::Assembly => "-S",
            Emit::Bitcode => "-emit-llvm-bc",
            Emit::Ir => "-emit-llvm",
        });
        words.all(&["-Wno-linker-warnings", "-target-cpu", &job.target.processor]);
        words.joined("-O", job.optimisation.as_str());
        if job.optimisation.vectorises() {
            words.all(&["-vectorize-loops", "-vectorize-slp"]);
        }
        if let Some(version) = self.version {
            words.flag(format!("-mcode-object-version={version}"));
        }
        if self.vendor == Vendor::Nvidia {
            words.flag("-fno-dwarf-directory-asm");
        }
        // This is how clang comes to set the job's module flag.
        if self.vendor == Vendor::Nvidia && self.options.flushes_denormals {
            words.all(&["-fcuda-is-device", "-fdenormal-fp-math-f32=preserve-sign,preserve-sign"]);
        }
        job.features.split_terminator(',').for_each(|feature| words.separate("-target-feature", feature));
        job.llvm_options.iter().for_each(|option| words.separate("-mllvm", option));
        words
    }

    /// An object to a code object, or PTX to a cubin.
    pub(super) fn image_step(
        &self,
        arch: &TargetId,
        generated: &Path,
        image: &Path,
    ) -> Result<Step, PlanError> {
        let mut words = Words::default();
        let (role, tool) = match self.vendor {
            Vendor::Amd => {
                words.all(&["-shared", "--no-undefined", "--threads=1"]);
                words.all(&self.options.for_linker);
                (Role::Lld, "ld.lld")
            }
            Vendor::Nvidia => {
                let level = match self.options.optimisation() {
                    Optimisation::Small | Optimisation::Smallest => Optimisation::Default,
                    level => level,
                };
                words.all(&["-m64", "--gpu-name", &arch.processor, &format!("-O{level}")]);
                words.0.extend(self.options.is_relocatable.then(|| "-c".into()));
                words.0.extend(self.optimises_despite_debug_info().then(|| "-lineinfo".into()));
                words.all(&self.options.for_ptxas);
                (Role::Cuda, "ptxas")
            }
        };
        requirements::serving(&self.profile.lock, role, self.vendor, &[&*arch.processor].into())?;
        words.flag(generated);
        words.separate("-o", image);
        Ok(words.step(self.profile.tool(tool)))
    }
}
