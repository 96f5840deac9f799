//! `gpushim gc`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use indicatif::HumanBytes;
use rustix::fs::{Access, access};

use super::ProfileArg;
use crate::audit::expiry;
use crate::profile::{self, Generations};
use crate::sys::dir;
use crate::sys::store::Store;
use crate::sys::sweep::{Limits, Sweeper};

/// Remove old audit records, cache entries and profile generations
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim gc
  gpushim gc -p ~/profiles/rocm
  gpushim gc --max-age 30d --max-size 200M
  gpushim gc --dry-run --max-age 1y")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArg,
    /// Remove records and cache entries that are older; a replaced generation stays for a day at most
    #[arg(long, value_name = "AGE", default_value = "180d", value_parser = humantime::parse_duration)]
    max_age: Duration,
    /// Then remove the oldest until the records fit in this, and the caches too; K, M and G are powers of 1024
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = parse_size)]
    max_size: u64,
    /// Only say how much would be removed
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let limits = Limits { age: args.max_age, bytes: args.max_size };
    let mut retired = Sweeper::new(args.dry_run);
    let spared = generations(&args.profile)?.map_or(0, |found| found.sweep(limits.age, &mut retired));
    let mut records = Sweeper::new(args.dry_run);
    for store in Store::existing() {
        expiry::expire(&store, limits, &mut records);
    }
    let mut caches = Sweeper::new(args.dry_run);
    if let Some(root) = dir::user_cache() {
        caches.trim_cache(&root, limits);
    }

    let verb = if args.dry_run { "would remove" } else { "removed" };
    let mut status = ExitCode::SUCCESS;
    let swept = [("audit records", records), ("caches", caches), ("generations", retired)];
    for (kind, Sweeper { files, bytes, failures, .. }) in swept {
        writeln!(io::stdout(), "{kind}: {verb} {files} entries, {}", HumanBytes(bytes))?;
        if let Some((path, cause)) = failures.first() {
            eprintln!("error: cannot remove {} of them, such as {}: {cause}", failures.len(), path.display());
            status = ExitCode::FAILURE;
        }
    }
    if spared > 0 {
        eprintln!("note: kept {spared} of the replaced generations, which a compile may still be using");
    }
    Ok(status)
}

/// A profile that was not named may well be the site's, which is not this user's to tidy.
fn generations(arg: &ProfileArg) -> Result<Option<Generations>> {
    if let Some(named) = &arg.profile {
        return Ok(Some(Generations::of(named)?));
    }
    let found = profile::locate(None).and_then(|path| Generations::of(&path).ok());
    Ok(found.filter(|found| access(found.home.as_std_path(), Access::WRITE_OK).is_ok()))
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_start().to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|name| ["", "B", "IB"].iter().any(|end| unit == format!("{name}{end}")));
    let bytes = power
        .zip(number.parse::<u64>().ok())
        .and_then(|(power, number)| number.checked_mul(1 << (10 * power)));
    bytes.ok_or("expected a whole number and a unit, such as 500M or 2G")
}
