//! One file per command: wiring, printing and exit status.

mod inspect;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Assemble one LLVM GPU toolchain from Nix, Spack and system packages, compile through it, and
/// audit what each compile used.
#[derive(Parser)]
#[command(name = "gpushim", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Inspect(inspect::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Inspect(args) => inspect::run(args),
        }
    }
}

pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
