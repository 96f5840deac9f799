//! `gpushim compile`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use super::ProfileArg;
use crate::accelerate::Accelerator;
use crate::clang::CommandLine;
use crate::execute::{self, Disk};
use crate::model::profile::Profile;
use crate::model::target::Architecture;
use crate::plan::{self, CompileRequest, Files};
use crate::roles::Language;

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
    let disk = Disk::default();
    // lld does not notice that a write to a pipe or a device has failed.
    let is_stream =
        |path: &&Path| *path == Path::new("-") || (path.exists() && !path.is_file() && !path.is_dir());
    let stream = args
        .output
        .as_deref()
        .filter(is_stream)
        .filter(|path| !args.print_command && *path != Path::new("/dev/null"));
    let staged = stream.map(|path| {
        disk.scratch_dir().map(|dir| dir.join("output").with_extension(path.extension().unwrap_or_default()))
    });
    let staged = staged.transpose().context("cannot make a temporary directory")?;
    let request = CompileRequest {
        sources,
        output: staged.as_deref().or(args.output.as_deref()),
        language: args.lang,
        archs: &args.offload_arch,
        clang_args,
    };
    let mut invocation = plan::compile(profile, &request, &disk.caller().context(NO_DIRECTORY)?)?;
    invocation.command_line = env::args_os().collect();
    if !args.print_command {
        let status = execute::carry_out(profile, &invocation, &Accelerator::new(profile, &invocation)?)?;
        if let Some((file, stream)) = staged.as_ref().zip(stream).filter(|_| status.success()) {
            copy(file, stream).with_context(|| format!("cannot write {}", stream.display()))?;
        }
        return Ok(status);
    }
    io::stdout().write_all(&execute::shell_script(&invocation))?;
    Ok(ExitStatus::default())
}

fn copy(file: &Path, stream: &Path) -> io::Result<()> {
    let bytes = fs::read(file)?;
    if stream != Path::new("-") {
        return fs::write(stream, bytes);
    }
    io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())
}
