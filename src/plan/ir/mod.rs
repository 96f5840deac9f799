//! `compile` for LLVM IR: the profile's libLLVM generates the code, or else its clang.

mod error;
mod job;
mod libraries;
mod options;
mod steps;
mod targets;

use std::path::{Path, PathBuf};

pub use self::error::IrError;
use self::options::Options;
use self::steps::optimisable_ptx_step;
use super::arguments::CommandLine;
use super::call::Call;
use super::code_object::Order;
use super::{Caller, Plan, PlanError, bundle, environment, policy};
use crate::formats::ir::{self, Module};
use crate::model::invocation::{Invocation, Output};
use crate::model::ir_job::{Emit, Optimisation};
use crate::model::profile::Profile;
use crate::model::target::{TargetId, Vendor};

struct Input {
    path: PathBuf,
    module: Module,
}

/// What holds for every architecture of one output.
struct Planner<'a> {
    profile: &'a Profile,
    inputs: Vec<Input>,
    options: Options,
    vendor: Vendor,
    /// Of AMD code objects.
    version: Option<u32>,
    scratch: PathBuf,
}

/// `named` are the architectures on the command line.
pub fn plan(
    profile: &Profile,
    order: &Order,
    named: &[TargetId],
    caller: &Caller,
) -> Result<Plan, PlanError> {
    let mut line = CommandLine::read(order.clang_args, caller)?;
    let warnings = super::targets::translate_old_spellings(&mut line);
    let options = Options::of(&line, order.output)?;
    let inputs = order.sources.iter().map(|path| read(path, caller)).collect::<Result<Vec<_>, _>>()?;
    let archs = targets::architectures(&profile.lock, &inputs, named)?;
    if archs.len() > 1 && (options.stops_at().is_some() || options.is_relocatable) {
        return Err(IrError::OneArchitecture.into());
    }
    let vendor = archs[0].vendor();
    let version = match vendor {
        Vendor::Amd => targets::code_object_version(&profile.lock, &inputs, options.code_object_version)?,
        Vendor::Nvidia => None,
    };
    let output = order.output_path(&archs, options.extension(vendor), caller)?;
    let is_stdout = output == Path::new("-");
    let output = caller.absolute(if is_stdout { "/dev/stdout".into() } else { output });

    let sources = CommandLine::parse(
        ["-xir".into(), "--".into()].into_iter().chain(order.sources.iter().map(Into::into)),
    );
    line.args.extend(sources.args);
    let scratch = caller.files.scratch_dir().map_err(PlanError::Scratch)?;
    let policy = policy::of(&Call::new(line, false), caller)?;
    let environment = environment::filter(profile, caller, policy.mode);

    let planner = Planner { profile, inputs, options, vendor, version, scratch };
    let mut invocation = Invocation {
        env: environment.variables,
        inputs: order.sources.iter().map(|source| caller.absolute(source)).collect(),
        policy,
        ..planner.steps(&archs, &output, &caller.program)?
    };
    if !is_stdout {
        invocation.outputs.push(Output {
            path: output,
            is_host_link: false,
            archs,
            code_object_version: version,
        });
    }
    Ok(Plan { invocation, warnings, dropped_variables: environment.dropped, ..Plan::default() })
}

fn read(path: &Path, caller: &Caller) -> Result<Input, IrError> {
    let unreadable = |cause: String| IrError::Unreadable { file: path.into(), cause };
    let absolute = caller.absolute(path);
    if !caller.files.is_regular_file(&absolute) {
        return Err(unreadable("it is read more than once, and so must be a regular file".into()));
    }
    let bytes = caller.files.read(&absolute).map_err(|cause| unreadable(cause.to_string()))?;
    Ok(Input {
        path: path.into(),
        module: ir::describe(&bytes).map_err(|cause| unreadable(cause.to_string()))?,
    })
}

impl Planner<'_> {
    fn optimises_despite_debug_info(&self) -> bool {
        self.vendor == Vendor::Nvidia
            && self.options.optimisation() != Optimisation::None
            && self.inputs.iter().any(|input| input.module.has_debug_info)
    }

    fn steps(&self, archs: &[TargetId], output: &Path, worker: &Path) -> Result<Invocation, PlanError> {
        let (mut jobs, mut images, mut finishing) = (Vec::new(), Vec::new(), Vec::new());
        for (index, arch) in archs.iter().enumerate() {
            let temporary = |extension: &str| self.scratch.join(format!("{index}.{extension}"));
            let image = if archs.len() == 1 { output.into() } else { temporary("image") };
            let (emit, generated) = match (self.options.stops_at(), self.vendor) {
                (Some(emit), _) => (emit, image.clone()),
                (None, Vendor::Amd) if self.options.is_relocatable => (Emit::Object, image.clone()),
                (None, Vendor::Amd) => (Emit::Object, temporary("o")),
                (None, Vendor::Nvidia) => (Emit::Assembly, temporary("ptx")),
            };
            if emit == Emit::Assembly && self.optimises_despite_debug_info() {
                let marked = temporary("debug.ptx");
                finishing.push(optimisable_ptx_step(worker, &marked, &generated));
                jobs.push(self.job(arch, emit, marked)?);
            } else {
                jobs.push(self.job(arch, emit, generated.clone())?);
            }
            if generated != image {
                finishing.push(self.image_step(arch, &generated, &image)?);
            }
            images.push((arch, image));
        }
        if images.len() > 1 {
            finishing.push(bundle::step(self.profile, &images, output)?);
        }

        let by_clang = [self.clang_steps(&jobs), finishing.clone()].concat();
        let Some(libllvm) = self.profile.lock.clang().and_then(|clang| clang.libllvm.as_ref()) else {
            return Ok(Invocation { steps: by_clang, ..Invocation::default() });
        };
        let by_worker = jobs.iter().map(|job| self.worker_step(worker, libllvm.as_ref(), job));
        Ok(Invocation {
            steps: by_worker.chain(finishing).collect(),
            fallback: by_clang,
            ..Invocation::default()
        })
    }
}
