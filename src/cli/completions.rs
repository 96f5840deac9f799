//! `gpushim completions`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim completions bash > ~/.local/share/bash-completion/completions/gpushim
  gpushim completions fish > ~/.config/fish/completions/gpushim.fish")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "gpushim", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
