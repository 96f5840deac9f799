//! The audit as a table.

use std::io::{self, Write};

use super::{roles, sections, shown, summary, visible};
use crate::audit::{Audit, Match};

/// Longer lists are cut short, unless every file is asked for.
const SHOWN: usize = 10;

pub fn write(out: &mut impl Write, audit: &Audit, every_file: bool) -> io::Result<()> {
    let limit = if every_file { usize::MAX } else { SHOWN };
    let subjects = audit.subjects.iter().map(|subject| {
        let note = match subject.found_by {
            None => " (no record)",
            Some(Match::Content | Match::Members) => "",
            Some(Match::Code) => " (changed since its compile, and recognised by its code)",
            Some(Match::GpuCode) => " (only its GPU code has records)",
        };
        format!("{}{note}", shown(&subject.path))
    });
    write_list(out, "Audit of", &subjects.collect::<Vec<_>>(), limit)?;
    if !audit.packages.is_empty() {
        writeln!(out, "{}\n", package_table(audit))?;
    }
    for used in audit.packages.iter().filter(|used| every_file || used.foreign) {
        let heading = format!("{}{}", if used.foreign { "Foreign: " } else { "" }, used.package);
        let files: Vec<_> = used.files.keys().map(|path| shown(path)).collect();
        write_list(out, &visible(&heading), &files, limit)?;
    }
    for (heading, lines) in sections(audit) {
        write_list(out, heading, &lines, limit)?;
    }
    writeln!(out, "{}", summary(audit))
}

fn package_table(audit: &Audit) -> String {
    let mut packages: Vec<_> = audit.packages.iter().collect();
    packages.sort_by_key(|used| (!used.foreign, used.roles.is_empty(), used.roles.first()));
    let rows = packages.into_iter().map(|used| {
        let package = &used.package;
        let role = if used.foreign { "FOREIGN".into() } else { roles(used) };
        let (hash, files) = (package.short_hash().unwrap_or(""), used.files.len().to_string());
        [&package.name, &package.version, package.manager.as_str(), hash, &files, &role].map(str::to_owned)
    });
    crate::report::table(["PACKAGE", "VERSION", "MANAGER", "HASH", "FILES", "ROLE"], rows)
}

fn write_list(out: &mut impl Write, heading: &str, lines: &[String], limit: usize) -> io::Result<()> {
    writeln!(out, "{heading}:")?;
    for line in lines.iter().take(limit) {
        writeln!(out, "  {line}")?;
    }
    if lines.len() > limit {
        writeln!(out, "  and {} more, which --files shows", lines.len() - limit)?;
    }
    writeln!(out)
}
