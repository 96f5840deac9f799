//! What differs between two audited outputs, one line each.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::{shown, visible};
use crate::audit::difference::{Differences, FileChange};
use crate::report::abbreviated;

pub fn write(out: &mut impl Write, differences: &Differences) -> io::Result<()> {
    for change in &differences.packages {
        let line = match change {
            (Some(a), Some(b)) => format!("~ package {a} -> {b}"),
            (Some(a), None) => format!("- package {a}"),
            (None, Some(b)) => format!("+ package {b}"),
            (None, None) => continue,
        };
        writeln!(out, "{}", visible(&line))?;
    }
    for FileChange { path, package, a, b } in &differences.files {
        let file =
            shown(path) + &package.map(|package| visible(&format!(" of {package}"))).unwrap_or_default();
        match (a, b) {
            (Some(a), Some(b)) => writeln!(out, "~ file {file}: {} -> {}", short(a), short(b)),
            (Some(_), None) => writeln!(out, "- file {file}"),
            (None, _) => writeln!(out, "+ file {file}"),
        }?;
    }
    Ok(())
}

fn short(hashes: &BTreeSet<String>) -> String {
    hashes.iter().map(|hash| abbreviated(hash)).collect::<Vec<_>>().join(", ")
}
