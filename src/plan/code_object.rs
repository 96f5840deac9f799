//! `gpushim compile`: sources to one GPU code object, or to a bundle of one per architecture.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::words::Words;
use super::{Caller, Plan, PlanError, bundle, ir};
use crate::model::language::Language;
use crate::model::profile::Profile;
use crate::model::target::{TargetId, Vendor};

pub struct Order<'a> {
    pub sources: &'a [PathBuf],
    pub output: Option<&'a Path>,
    pub language: Option<Language>,
    /// Empty for the profile's defaults.
    pub archs: &'a [TargetId],
    pub clang_args: &'a [OsString],
}

impl Order<'_> {
    /// The one given, or else the first source's name, by default with the extension of a finished image.
    pub(super) fn output_path(
        &self,
        archs: &[TargetId],
        extension: Option<&str>,
        caller: &Caller,
    ) -> Result<PathBuf, PlanError> {
        let extension = extension.unwrap_or(match (archs[0].vendor(), archs.len()) {
            (Vendor::Amd, _) => "co",
            (Vendor::Nvidia, 1) => "cubin",
            (Vendor::Nvidia, _) => "fatbin",
        });
        let default = || Path::new(self.sources[0].file_name().unwrap_or_default()).with_extension(extension);
        let output = self.output.map_or_else(default, Path::to_owned);
        let real = caller.real_path(&output);
        if real.is_some() && self.sources.iter().any(|source| caller.real_path(source) == real) {
            let message =
                format!("{} is one of the inputs\nhint: name another output with -o", output.display());
            return Err(PlanError::CannotCompile(message));
        }
        Ok(output)
    }
}

pub fn plan(profile: &Profile, order: &Order, caller: &Caller) -> Result<Plan, PlanError> {
    let among_args = super::CommandLine::parse(order.clang_args.to_vec());
    let mut named = order.archs.to_vec();
    for arg in among_args.named(&["--offload-arch=", "-mcpu="]) {
        named.extend(arg.text().split(',').map(str::parse).collect::<Result<Vec<_>, _>>()?);
    }
    let offered = if named.is_empty() { &profile.lock.offload_archs } else { &named };
    let language = language(order, offered)?;
    let vendor = match language {
        Language::Ir => return ir::plan(profile, order, &named, caller),
        Language::Openmp => {
            let message =
                "OpenMP makes programs, not code objects\nhint: use the profile's `bin/clang -fopenmp`";
            return Err(PlanError::CannotCompile(message.into()));
        }
        Language::Cuda => Vendor::Nvidia,
        Language::Hip | Language::Opencl => Vendor::Amd,
    };
    if let Some(other) = named.iter().find(|arch| arch.vendor() != vendor) {
        return Err(PlanError::CannotCompile(format!(
            "{language} cannot be compiled for {other} here\nhint: it takes architectures such as {}",
            vendor.example()
        )));
    }
    let mut archs: Vec<_> = vendor.archs_among(offered).cloned().collect();
    archs.sort();
    archs.dedup();
    if archs.is_empty() {
        return Err(PlanError::NoArchitecture(vendor));
    }

    let output = order.output_path(&archs, None, caller)?;
    let mut builder = Builder { profile, order, caller, language, plan: Plan::default() };
    match &archs[..] {
        [arch] => builder.code_object(arch, &output)?,
        _ if language == Language::Hip && order.sources.len() == 1 => {
            builder.clang(builder.device_flags(&archs), order.sources, &output)?;
        }
        _ => builder.bundle(&archs, &output)?,
    }
    let mut plan = builder.plan;
    plan.warnings.dedup();
    plan.invocation.inputs = order.sources.iter().map(|source| caller.absolute(source)).collect();
    Ok(plan)
}

fn language(order: &Order, offered: &[TargetId]) -> Result<Language, PlanError> {
    let has = |vendor| offered.iter().any(|arch| arch.vendor() == vendor);
    let of_source = |source: &PathBuf| match source.extension().and_then(OsStr::to_str) {
        Some("cu") if has(Vendor::Nvidia) || !has(Vendor::Amd) => Ok(Language::Cuda),
        Some("hip" | "cu" | "cpp" | "cc" | "cxx") => Ok(Language::Hip),
        Some("cl" | "clcpp") => Ok(Language::Opencl),
        Some("ll" | "bc") => Ok(Language::Ir),
        _ => Err(PlanError::UnknownLanguage(source.clone())),
    };
    let languages: Vec<_> = order
        .sources
        .iter()
        .map(|source| order.language.map_or_else(|| of_source(source), Ok))
        .collect::<Result<_, _>>()?;
    if languages.iter().any(|other| *other != languages[0]) {
        let message = "the sources of one output are in different languages\nhint: compile each to an output of its own";
        return Err(PlanError::CannotCompile(message.into()));
    }
    Ok(languages[0])
}

struct Builder<'a> {
    profile: &'a Profile,
    order: &'a Order<'a>,
    caller: &'a Caller<'a>,
    language: Language,
    plan: Plan,
}

impl Builder<'_> {
    fn scratch(&self, name: String) -> Result<PathBuf, PlanError> {
        Ok(self.caller.files.scratch_dir().map_err(PlanError::Scratch)?.join(name.replace(':', "_")))
    }

    fn device_flags(&self, archs: &[TargetId]) -> Words {
        let mut words = Words::default();
        if matches!(self.language, Language::Hip | Language::Cuda) {
            words.all(&["-x", self.language.as_str(), "--cuda-device-only", "-c"]);
            archs.iter().for_each(|arch| words.flag(format!("--offload-arch={arch}")));
            if self.language == Language::Hip && archs.len() == 1 {
                words.flag("--no-gpu-bundle-output");
            }
        } else {
            words = direct_flags(&archs[0]);
            let is_opencl_c =
                self.order.sources.iter().all(|source| source.extension() != Some("clcpp".as_ref()));
            if self.language == Language::Opencl && is_opencl_c {
                words.separate("-x", "cl");
            }
        }
        words
    }

    fn code_object(&mut self, arch: &TargetId, output: &Path) -> Result<(), PlanError> {
        let (sources, archs) = (self.order.sources, std::slice::from_ref(arch));
        let mut flags = self.device_flags(archs);
        match self.language {
            Language::Hip if sources.len() > 1 => {
                let mut modules = Vec::new();
                for (index, source) in sources.iter().enumerate() {
                    let module = self.scratch(format!("{arch}-{index}.o"))?;
                    let mut flags = self.device_flags(archs);
                    flags.all(&["-fgpu-rdc", "-emit-llvm"]);
                    self.clang(flags, std::slice::from_ref(source), &module)?;
                    modules.push(module);
                }
                flags = direct_flags(arch);
                flags.all(&["-flto", "-nogpulib", "-Qunused-arguments", "-Wl,-plugin-opt=-amdgpu-internalize-symbols"]);
                // Clang 15 does not tell the linker the target id.
                flags.flag(format!("-Wl,-plugin-opt=mcpu={}", arch.processor));
                if !arch.features.is_empty() {
                    flags.separate("-Xlinker", format!("-plugin-opt=-mattr={}", arch.llvm_features().join(",")));
                }
                self.clang(flags, &modules, output)
            }
            Language::Cuda if sources.len() > 1 => Err(PlanError::CannotCompile(
                "several CUDA sources cannot be linked into one output\nhint: leave out -o, and each gets its own".into(),
            )),
            _ => {
                if output.extension() == Some("ptx".as_ref()) {
                    flags.0.retain(|word| word != "-c");
                    flags.flag("-S");
                }
                self.clang(flags, sources, output)
            }
        }
    }

    fn bundle(&mut self, archs: &[TargetId], output: &Path) -> Result<(), PlanError> {
        let mut images = Vec::new();
        for arch in archs {
            let image = self.scratch(format!("{arch}.co"))?;
            self.code_object(arch, &image)?;
            images.push((arch, image));
        }
        let invocation = &mut self.plan.invocation;
        invocation.steps.push(bundle::step(self.profile, &images, output)?);
        for last in &mut invocation.outputs {
            (last.path, last.archs) = (self.caller.absolute(output), archs.to_vec());
        }
        Ok(())
    }

    /// Adds one call of clang. Its output stands as the plan's, until a later call's replaces it.
    fn clang(&mut self, mut words: Words, inputs: &[PathBuf], output: &Path) -> Result<(), PlanError> {
        words.flag("-O3");
        let given = super::CommandLine::parse(self.order.clang_args.to_vec());
        let others =
            given.args.into_iter().filter(|arg| !matches!(arg.name.as_str(), "--offload-arch=" | "-mcpu="));
        words.0.extend(others.flat_map(|arg| arg.words));
        words.separate("-o", output);
        words.flag("--");
        // A name that starts with `@` would be taken for a response file.
        let as_input = |input: &PathBuf| {
            if input.as_os_str().as_encoded_bytes().starts_with(b"@") {
                Path::new(".").join(input)
            } else {
                input.clone()
            }
        };
        words.0.extend(inputs.iter().map(|input| as_input(input).into()));
        let compiler =
            if matches!(self.language, Language::Hip | Language::Cuda) { "clang++" } else { "clang" };
        let next = super::plan(self.profile, compiler, &words.0, self.caller)?;

        let plan = &mut self.plan;
        if plan.invocation.steps.is_empty() {
            *plan = next;
        } else {
            plan.invocation.steps.extend(next.invocation.steps);
            plan.invocation.policy.explicit.extend(next.invocation.policy.explicit);
            plan.invocation.side_outputs.extend(next.invocation.side_outputs);
            plan.invocation.outputs = next.invocation.outputs;
        }
        Ok(())
    }
}

fn direct_flags(arch: &TargetId) -> Words {
    Words(vec![
        format!("--target={}", arch.vendor().triple()).into(),
        format!("{}{arch}", arch.vendor().processor_flag()).into(),
    ])
}
