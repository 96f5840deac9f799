//! `gpushim compile`

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};

use super::ProfileArg;
use crate::accelerate::Accelerator;
use crate::clang::CommandLine;
use crate::execute::{self, Disk};
use crate::model::language::Language;
use crate::model::profile::Profile;
use crate::model::target::Architecture;
use crate::plan::{self, CompileRequest};

const NO_DIRECTORY: &str = "cannot find the current directory";

/// Compile to a GPU code object: a bare ELF for one architecture, a bundle for several
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim compile saxpy.hip -o saxpy.co
  gpushim compile kernel.cl --offload-arch gfx90a:xnack+ --offload-arch gfx1030
  gpushim compile kernel.cu --offload-arch sm_90 -o kernel.ptx -- -DTILE=16")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArg,
    /// HIP, OpenCL C, CUDA or LLVM IR. With -o they are linked into one output; without, each gets its own
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// [default: the source's name with .co, .cubin or .fatbin]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Such as gfx90a or sm_90, or `native` for this machine's GPUs [default: the profile's]
    #[arg(long, value_name = "ARCH", value_delimiter = ',')]
    offload_arch: Vec<Architecture>,
    /// hip, opencl, cuda or ir [default: by the file's extension]
    #[arg(long, value_name = "LANG")]
    lang: Option<Language>,
    /// Print the commands instead of running them
    #[arg(long)]
    print_command: bool,
    /// Passed on to clang, after -O3
    #[arg(last = true, value_name = "CLANG_ARGS")]
    clang_args: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let profile = args.profile.open()?;
    for file in args.files.iter().filter(|file| file.as_os_str() != "-") {
        file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
    }
    let clang_args = Disk::default().caller().context(NO_DIRECTORY)?.command_line(&args.clang_args)?;
    if clang_args.has("-o") {
        bail!("-o is among the arguments for clang\nhint: give it before the `--`");
    }
    let mut stems = BTreeSet::new();
    if let Some(second) =
        args.files.iter().find(|file| args.output.is_none() && !stems.insert(file.file_stem()))
    {
        bail!(
            "{} would overwrite another source's output\nhint: compile it by itself, with -o",
            second.display()
        );
    }
    let per_output = if args.output.is_some() { args.files.len() } else { 1 };
    for sources in args.files.chunks(per_output) {
        let status = compile(&profile, sources, &args, &clang_args)?;
        if !status.success() {
            // Tools have their own statuses for a failure. A signal is passed on.
            return Ok(if status.code().is_some() { ExitCode::FAILURE } else { execute::exit_like(status) });
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn compile(
    profile: &Profile,
    sources: &[PathBuf],
    args: &Args,
    clang_args: &CommandLine,
) -> Result<ExitStatus> {
    let request = CompileRequest {
        sources,
        output: args.output.as_deref(),
        language: args.lang,
        archs: &args.offload_arch,
        clang_args,
    };
    let disk = Disk::default();
    let mut invocation = plan::compile(profile, &request, &disk.caller().context(NO_DIRECTORY)?)?;
    invocation.command_line = env::args_os().collect();
    if !args.print_command {
        return Ok(execute::carry_out(profile, &invocation, &Accelerator::new(profile, &invocation)?)?);
    }
    io::stdout().write_all(&execute::shell_script(&invocation))?;
    Ok(ExitStatus::default())
}
