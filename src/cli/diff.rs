//! `gpushim diff`

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use camino::Utf8Path;

use crate::audit::difference::Differences;
use crate::audit::{self, Audit};
use crate::model::inventory::Inventory;
use crate::model::lock::Lock;
use crate::profile;
use crate::report;

/// Show what differs between two profiles or locks, or between the compiles of two outputs
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if they differ.

Examples:
  gpushim diff ~/profiles/rocm-6.3 ~/profiles/rocm-6.4
  gpushim diff <(git show HEAD:gpushim.lock) gpushim.lock
  gpushim diff good/solver bad/solver")]
pub struct Args {
    /// A profile, a lock, or an output or build directory that `audit` takes
    a: PathBuf,
    /// Another
    b: PathBuf,
}

enum Side {
    Toolchain(Box<Lock>, Option<Inventory>),
    Output,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let lines = match (side(&args.a)?, side(&args.b)?) {
        (Side::Toolchain(a, files_of_a), Side::Toolchain(b, files_of_b)) => {
            let mut lines = report::diff::of_locks(&a, &b);
            lines.extend(
                files_of_a.zip(files_of_b).iter().flat_map(|(a, b)| report::diff::of_inventories(a, b)),
            );
            lines
        }
        (Side::Output, Side::Output) => {
            let (a, b) = (audited(&args.a)?, audited(&args.b)?);
            report::diff::of_outputs(&Differences::between(&a, &b))
        }
        (first, _) => {
            let (toolchain, other) =
                if matches!(first, Side::Output) { (args.b, args.a) } else { (args.a, args.b) };
            bail!(
                "{} is a profile or a lock, and {} is neither\nhint: give two profiles or locks, or two outputs",
                toolchain.display(),
                other.display()
            )
        }
    };
    lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))?;
    Ok(if lines.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn side(path: &Path) -> Result<Side> {
    if profile::is_profile(path) {
        let profile = profile::open(path)?;
        let inventory = profile::read_inventory(&profile)?;
        Ok(Side::Toolchain(profile.lock.into(), Some(inventory)))
    } else if is_lock(path).with_context(|| format!("cannot read {}", path.display()))? {
        Ok(Side::Toolchain(profile::read_lock(<&Utf8Path>::try_from(path)?)?.into(), None))
    } else {
        Ok(Side::Output)
    }
}

/// No output is JSON, and none comes through a pipe, which can be read only once.
fn is_lock(path: &Path) -> io::Result<bool> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || path.extension().is_some_and(|extension| extension == "lock") {
        return Ok(!metadata.is_dir());
    }
    let mut head = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut head)?;
    Ok(String::from_utf8_lossy(&head).trim_start_matches('\u{feff}').trim_start().starts_with('{'))
}

fn audited(path: &Path) -> Result<Audit> {
    let paths = [path.to_owned()];
    let audit = audit::of_paths(&paths)?;
    audit::require_records(&audit, &paths)?;
    if !audit.is_complete() {
        eprintln!("warning: the audit of {} is incomplete, so a difference may not show", path.display());
    }
    Ok(audit)
}
