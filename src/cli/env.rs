//! `gpushim env`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::options::ProfileArg;
use crate::profile;
use crate::report::env::{self, Shell};

/// Print the variables that put a profile in front, for a shell or as a modulefile
#[derive(clap::Args)]
#[command(after_help = "Examples:
  eval \"$(gpushim env)\"
  gpushim env --shell fish | source
  gpushim env -p /sw/profiles/rocm --shell lua > /sw/modulefiles/rocm/gpushim.lua")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArg,
    /// The language to print them in
    #[arg(long, value_enum, default_value = "bash")]
    shell: Shell,
    /// Print them as data: {"set": {NAME: value}, "prepend": {NAME: [directory]}}
    #[arg(long, conflicts_with = "shell")]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let variables = profile::variables(args.profile.profile.as_deref())?;
    let text = if args.json { profile::to_json(&variables) } else { env::script(&variables, args.shell) };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
