//! `gpushim completions` and `gpushim man`, both generated from the definition of the command line.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim completions bash > ~/.local/share/bash-completion/completions/gpushim
  gpushim completions fish > ~/.config/fish/completions/gpushim.fish")]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

pub fn completions(args: CompletionsArgs, mut command: clap::Command) -> Result<ExitCode> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "gpushim", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Print the manual page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim man | man -l -
  gpushim man -o ~/.local/share/man/man1")]
pub struct ManArgs {
    /// Write gpushim.1 and each gpushim-COMMAND.1 into DIR
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn man(args: ManArgs, command: clap::Command) -> Result<ExitCode> {
    let command = command.disable_help_subcommand(true);
    match args.output {
        Some(dir) => fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(command, &dir))
            .with_context(|| format!("cannot write manual pages into {}", dir.display()))?,
        None => clap_mangen::Man::new(command).render(&mut io::stdout())?,
    }
    Ok(ExitCode::SUCCESS)
}
