//! The program behind a profile's `bin/`. It dispatches on its own name and never resolves.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};

use crate::accelerate::Accelerator;
use crate::execute::{self, Disk};
use crate::model::profile::{HIP_COMPILER, SHIM, SHIM_NAMES};
use crate::plan::{self, hipcc};
use crate::sys::machine;

pub fn main() -> ExitCode {
    match dispatch() {
        Ok(status) => execute::exit_like(status),
        Err(error) => {
            let _ = writeln!(io::stderr(), "gpushim: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Whether this process was started through a profile.
pub fn is_shim() -> bool {
    machine::own_program().is_ok_and(|program| program.ends_with(SHIM))
}

fn dispatch() -> Result<ExitStatus> {
    let mut args = env::args_os();
    let called_as = args.next().unwrap_or_default();
    let name = Path::new(&called_as).file_name().unwrap_or_default().to_string_lossy();
    let args: Vec<OsString> = args.collect();

    // The kernel resolved the profile's link once, so a compile never sees two generations.
    let program = machine::own_program().context("cannot find this program's own path")?;
    let Some(generation) = program.ancestors().nth(2).filter(|_| is_shim()) else {
        bail!("this program only runs as part of a profile\nhint: `gpushim assemble` makes one");
    };
    let profile = crate::profile::open(generation)?;
    let disk = Disk::default();
    let caller = disk.caller().context("cannot find the current directory")?;
    let line = || caller.command_line(&args);
    let clang = |name, line| {
        plan::compiler(&profile, name, line, &caller)
            .map(|invocation| (name, (String::new(), Some(invocation))))
    };
    let hipcc = |line| hipcc::translate(&profile, line, &caller).map(|translation| ("hipcc", translation));
    let (compiler, (printed, invocation)) = match &*name {
        "clang" | "amdclang" => clang("clang", line()?)?,
        "clang++" | "amdclang++" => clang("clang++", line()?)?,
        "hipcc" => hipcc(line()?)?,
        HIP_COMPILER => match line()? {
            line if hipcc::is_meant_for_clang(&line) => clang("clang++", line)?,
            line => hipcc(line)?,
        },
        "hipconfig" => ("hipconfig", (hipcc::hipconfig(&profile, &args, &caller)?, None)),
        "rocm_agent_enumerator" => ("rocm_agent_enumerator", (hipcc::agents(&profile.lock), None)),
        _ => bail!("there is no shim named {name}\nhint: call it as one of {}", SHIM_NAMES.join(", ")),
    };
    io::stdout().write_all(printed.as_bytes())?;
    io::stdout().flush()?;
    let Some(mut invocation) = invocation else { return Ok(ExitStatus::default()) };
    invocation.command_line = [compiler.into()].into_iter().chain(args).collect();
    Ok(execute::carry_out(&profile, &invocation, &Accelerator::new(&profile, &invocation)?)?)
}
