//! `gpushim owner`, through which a shim learns who owns the files that its profile does not know.

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use camino::Utf8PathBuf;

use crate::sources::Owners;

/// Read a JSON list of real paths, and print a list of their packages, with null for a file of none
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// Sources to ask, besides the system and those found around each file
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let paths: Vec<Utf8PathBuf> =
        serde_json::from_reader(io::stdin().lock()).context("stdin is not a JSON list of paths")?;
    let mut owners = Owners::new(&args.sources);
    let answers: Result<Vec<_>, _> = paths.iter().map(|path| owners.owner(path)).collect();
    let answers = answers.map_err(anyhow::Error::msg)?;
    serde_json::to_writer(io::stdout().lock(), &answers)?;
    Ok(ExitCode::SUCCESS)
}
