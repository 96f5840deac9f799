//! `gpushim packages`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::model::version::Version;
use crate::report::packages::{self as report, Listed};
use crate::sources::Sources;

/// List the packages that sources hold
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim packages --from ./my-spack-env
  gpushim packages --from spack.lock --json
  gpushim packages --from ./result --from system")]
pub struct Args {
    /// `system`; a Spack, Nix, conda or Python path; a ROCm or CUDA tree; `nix:INSTALLABLE`; or a Spack
    /// environment's name [default: gpushim.toml's, else what the shell has active, else the machine's]
    #[arg(long, value_name = "SOURCE")]
    from: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let sources = Sources::open(&super::config::sources(args.from)?)?.all;
    for warning in sources.iter().flat_map(|source| source.warnings()) {
        eprintln!("warning: {warning}");
    }
    let mut entries: Vec<_> = sources.iter().flat_map(|source| source.entries()).collect();
    // Where a lock describes a package that a store holds, the installed one is kept.
    entries.sort_by_key(|entry| (entry.package.manager, &entry.package.id, !entry.installed, &entry.package));
    entries.dedup_by(|later, first| later.package.is(&first.package));
    entries.sort_by_cached_key(|entry| (&entry.package.name, Version::find_in(&entry.package.version)));

    let packages: Vec<_> = entries
        .iter()
        .map(|entry| Listed { package: &entry.package, installed: entry.installed, external: entry.external })
        .collect();
    if args.json {
        writeln!(io::stdout(), "{:#}", serde_json::json!({ "packages": packages }))?;
    } else {
        report::write_text(&mut io::stdout(), &packages)?;
    }
    Ok(ExitCode::SUCCESS)
}
