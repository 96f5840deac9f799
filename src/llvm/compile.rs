//! From IR files to one object, PTX file or optimised module.

use std::ffi::{CString, c_int};
use std::fs;
use std::path::Path;

use inkwell::OptimizationLevel;
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::{FlagBehavior, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    CodeModel, FileType, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple,
};
use llvm_sys::support::LLVMParseCommandLineOptions;

use super::input::{LlvmError, parse, text};
use super::{exits, forwarders, libraries};
use crate::model::ir_job::{Emit, IrJob, Optimisation};
use crate::model::target::Vendor;

/// Proof that a libLLVM is loaded, which every call of inkwell needs.
pub struct Llvm(());

impl Llvm {
    /// Ends the process with `UNUSABLE_LIBLLVM`, now or at a later call, if the library cannot serve.
    pub fn load(library: &Path, verbose: bool) -> Self {
        exits::while_loading(verbose);
        forwarders::open(library);
        exits::once_loaded();
        Self(())
    }

    /// Parses the whole file, function bodies included.
    pub fn read(&self, path: &Path) -> Result<(), LlvmError> {
        parse(&Context::create(), path).map(drop)
    }
}

pub fn compile(_loaded: &Llvm, job: &IrJob) -> Result<(), LlvmError> {
    set_options(&job.llvm_options);
    let machine = target_machine(job)?;
    let context = Context::create();
    let module = read_inputs(&context, &machine, job)?;
    for (name, value) in job.flags.iter().filter(|(name, _)| module.get_flag(name).is_none()) {
        let value = context.i32_type().const_int((*value).into(), false);
        module.add_basic_value_flag(name, FlagBehavior::Override, value);
    }
    libraries::link_needed(&context, &module, &machine, &job.libraries)?;
    add_features(&context, &module, &job.features);

    let options = PassBuilderOptions::create();
    // As `opt` and clang do; the C API leaves it off.
    options.set_loop_slp_vectorization(job.optimisation.vectorises());
    module.run_passes(&format!("default<O{}>", job.optimisation), &machine, options)?;

    let output = match job.emit {
        Emit::Object => machine.write_to_memory_buffer(&module, FileType::Object)?,
        Emit::Assembly => machine.write_to_memory_buffer(&module, FileType::Assembly)?,
        Emit::Bitcode => module.write_bitcode_to_memory(),
        Emit::Ir => return write(job, module.print_to_string().to_bytes()),
    };
    write(job, output.as_slice())
}

fn write(job: &IrJob, bytes: &[u8]) -> Result<(), LlvmError> {
    fs::write(&job.output, bytes).map_err(|cause| LlvmError::Io { path: job.output.clone(), cause })
}

/// LLVM reports an option that it does not know, and exits.
fn set_options(options: &[String]) {
    let words = ["-mllvm"].into_iter().chain(options.iter().map(String::as_str));
    let words: Vec<CString> = words.filter_map(|word| CString::new(word).ok()).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    // SAFETY: the pointers are to C strings that outlive the call.
    unsafe { LLVMParseCommandLineOptions(pointers.len() as c_int, pointers.as_ptr(), c"".as_ptr()) };
}

fn target_machine(job: &IrJob) -> Result<TargetMachine, LlvmError> {
    let vendor = job.target.vendor();
    match vendor {
        Vendor::Amd => Target::initialize_amd_gpu(&InitializationConfig::default()),
        Vendor::Nvidia => Target::initialize_nvptx(&InitializationConfig::default()),
    }
    let level = match job.optimisation {
        Optimisation::None => OptimizationLevel::None,
        Optimisation::Less => OptimizationLevel::Less,
        Optimisation::Default | Optimisation::Small | Optimisation::Smallest => OptimizationLevel::Default,
        Optimisation::Aggressive => OptimizationLevel::Aggressive,
    };
    let triple = TargetTriple::create(vendor.triple());
    let (processor, features) = (&job.target.processor, &job.features);
    Target::from_triple(&triple)?
        .create_target_machine(&triple, processor, features, level, RelocMode::PIC, CodeModel::Default)
        .ok_or_else(|| LlvmError::Diagnostic(format!("this LLVM cannot generate code for {}", job.target)))
}

fn read_inputs<'a>(
    context: &'a Context,
    machine: &TargetMachine,
    job: &IrJob,
) -> Result<Module<'a>, LlvmError> {
    let mut whole = None;
    for path in &job.inputs {
        let module = parse(context, path)?;
        libraries::retarget(&module, machine);
        module
            .verify()
            .map_err(|message| LlvmError::Invalid { path: path.clone(), diagnostic: text(&message) })?;
        match &whole {
            None => whole = Some(module),
            Some(whole) => libraries::link(whole, module)?,
        }
    }
    Ok(whole.unwrap_or_else(|| context.create_module("")))
}

/// A function's own list of features replaces the target machine's, so it must repeat them.
fn add_features(context: &Context, module: &Module, features: &str) {
    const KEY: &str = "target-features";
    if features.is_empty() {
        return;
    }
    for function in module.get_functions() {
        if let Some(own) = function.get_string_attribute(AttributeLoc::Function, KEY) {
            let merged = format!("{},{features}", text(own.get_string_value()));
            function.add_attribute(AttributeLoc::Function, context.create_string_attribute(KEY, &merged));
        }
    }
}
