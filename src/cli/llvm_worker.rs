//! `gpushim llvm-worker`: the child process in which gpushim calls a profile's libLLVM.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::num::ParseIntError;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::formats::gpu_code;
use crate::llvm::{self, Llvm, LlvmError};
use crate::model::ir_job::{Emit, IrJob, Library, Optimisation};
use crate::model::target::TargetId;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Print `FILE: DIAGNOSTIC` for each bitcode file that the library cannot parse
    Read(Inputs),
    /// Verify, link, optimise and emit IR for one architecture
    Compile(Compile),
    /// Copy PTX, so that ptxas may optimise it although it has debug information
    OptimisablePtx { input: PathBuf, output: PathBuf },
}

#[derive(clap::Args)]
struct Inputs {
    #[arg(long)]
    libllvm: PathBuf,
    /// Say why the library cannot be used, besides exiting with 3
    #[arg(long)]
    verbose: bool,
    files: Vec<PathBuf>,
}

#[derive(clap::Args)]
struct Compile {
    #[command(flatten)]
    inputs: Inputs,
    #[arg(long)]
    output: PathBuf,
    #[arg(long)]
    emit: Emit,
    #[arg(long)]
    target: TargetId,
    #[arg(long, default_value = "")]
    features: String,
    #[arg(long)]
    optimisation: Optimisation,
    #[arg(long, value_name = "NAME=NUMBER", value_parser = module_flag)]
    flag: Vec<(String, u32)>,
    #[arg(long, num_args = 2, value_names = ["PREFIX", "FILE"])]
    library: Vec<OsString>,
    #[arg(long)]
    llvm_option: Vec<String>,
}

fn module_flag(text: &str) -> Result<(String, u32), ParseIntError> {
    let (name, number) = text.split_once('=').unwrap_or((text, ""));
    Ok((name.to_owned(), number.parse()?))
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.task {
        Task::Read(inputs) => read(&inputs.load(), &inputs.files),
        Task::Compile(options) => compile(&options.inputs.load(), options),
        Task::OptimisablePtx { input, output } => {
            let edited = gpu_code::without_debug_target(&fs::read(input)?);
            fs::write(&output, edited).with_context(|| format!("cannot write {}", output.display()))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

impl Inputs {
    fn load(&self) -> Llvm {
        Llvm::load(&self.libllvm, self.verbose)
    }
}

fn read(loaded: &Llvm, files: &[PathBuf]) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for error in files.iter().filter_map(|file| loaded.read(file).err()) {
        // Further lines only quote the file.
        writeln!(io::stdout(), "{}", without_severity(&error).lines().next().unwrap_or_default())?;
        status = ExitCode::FAILURE;
    }
    Ok(status)
}

fn compile(loaded: &Llvm, options: Compile) -> Result<ExitCode> {
    let libraries = options.library.chunks_exact(2).map(|pair| Library {
        prefix: pair[0].to_string_lossy().into_owned(),
        path: Path::new(&pair[1]).to_owned(),
    });
    let job = IrJob {
        inputs: options.inputs.files,
        output: options.output,
        emit: options.emit,
        target: options.target,
        features: options.features,
        optimisation: options.optimisation,
        flags: options.flag,
        libraries: libraries.collect(),
        llvm_options: options.llvm_option,
    };
    llvm::compile(loaded, &job).map_err(|error| anyhow::Error::msg(without_severity(&error)))?;
    Ok(ExitCode::SUCCESS)
}

/// LLVM's parser writes `FILE:LINE:COLUMN: error: CAUSE`.
fn without_severity(error: &LlvmError) -> String {
    error.to_string().replacen(": error: ", ": ", 1)
}
