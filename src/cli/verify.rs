//! `gpushim verify`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::ProfileArg;
use crate::profile;
use crate::report;
use crate::verify;

/// Check that a profile and its packages are still as they were assembled
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim verify
  gpushim verify -p ~/profiles/rocm --deep")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArg,
    /// Hash every file again, and check each package against its manager's hashes
    #[arg(long)]
    deep: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let profile = args.profile.open()?;
    let inventory = profile::read_inventory(&profile)?;
    let progress =
        if args.deep { ProgressBar::new(inventory.packages.len() as u64) } else { ProgressBar::hidden() };
    progress.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} packages  {wide_msg}")?);
    progress.tick();
    let verdict = verify::verify(&profile, &inventory, args.deep, |package| {
        progress.set_message(package.name.escape_debug().to_string());
        progress.inc(1);
    });
    progress.finish_and_clear();

    if args.json {
        writeln!(io::stdout(), "{:#}", report::verify::document(&verdict))?;
    } else {
        report::verify::write_text(&mut io::stdout(), &verdict)?;
    }
    eprintln!("{}", report::verify::summary(&verdict));
    Ok(if verdict.is_intact() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
