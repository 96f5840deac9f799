//! `gpushim owner`, through which a shim learns who owns the files that its profile does not know.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Error, Result};
use camino::Utf8PathBuf;
use serde_json::json;

use crate::model::inventory::{OwnerQuery, OwnerReply};
use crate::sources::Owners;
use crate::sys::identity;

/// An answer from a machine without these must not serve one that has them and shares its home.
const SYSTEM_DATABASES: [&str; 2] = ["/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite"];

/// Read a JSON list of real paths, and print a list of their packages, with null for a file of none
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// Sources to ask, besides the system and those found around each file
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Read a shim's query, and say why an owner is not known instead of failing
    #[arg(long)]
    explain: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let started = identity::now();
    let mut owners = Owners::new(&args.sources);
    let reply = if args.explain {
        json!(reply(&mut owners, &serde_json::from_reader(io::stdin().lock())?, started))
    } else {
        let paths: Vec<Utf8PathBuf> =
            serde_json::from_reader(io::stdin().lock()).context("stdin is not a JSON list of paths")?;
        json!(paths.iter().map(|path| owners.owner(path).map_err(Error::msg)).collect::<Result<Vec<_>>>()?)
    };
    let mut out = io::stdout().lock();
    out.write_all(reply.to_string().as_bytes()).and_then(|()| out.flush())?;
    Ok(ExitCode::SUCCESS)
}

fn reply(owners: &mut Owners, query: &OwnerQuery, started: i64) -> OwnerReply {
    let answers: Vec<_> = query.files.iter().map(|path| owners.owner(path)).collect();
    let candidates: HashSet<_> = query.tree_candidates.iter().collect();
    let unowned = query
        .files
        .iter()
        .zip(&answers)
        .filter(|(path, answer)| **answer == Ok(None) && candidates.contains(path));
    // They only save later questions.
    let unowned_trees =
        owners.unowned_trees(&Vec::from_iter(unowned.map(|(path, _)| path.as_path()))).unwrap_or_default();
    let databases = owners.databases().into_iter().chain(SYSTEM_DATABASES.map(Utf8PathBuf::from));
    OwnerReply { owners: answers, unowned_trees, databases: identity::stamps(databases, started) }
}
