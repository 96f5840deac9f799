//! The audit as one page, with no script and nothing to fetch.

use std::io::{self, Write};

use super::{count, escaped, file_name, graph, roles, sections, shown, summary};
use crate::audit::{Audit, UsedPackage};
use crate::report::abbreviated;

const STYLE: &str = include_str!("page.css");
/// A list of at most this many lines starts unfolded.
const SHORT: usize = 10;

pub fn write(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    let title = escaped(&match audit.subjects.as_slice() {
        [only] => format!("Audit of {}", file_name(&only.path)),
        several => format!("Audit of {}", count(several.len(), "output")),
    });
    let verdict = if audit.has_foreign() || !audit.is_complete() { "foreign" } else { "" };
    writeln!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{STYLE}</style>
<h1>{title}</h1>
<p class="{verdict}">{}</p>"#,
        escaped(&summary(audit))
    )?;
    graph::write_svg(out, audit)?;
    writeln!(out, "<h2>Packages</h2>")?;
    for (number, used) in audit.packages.iter().enumerate() {
        write_package(out, number, used)?;
    }
    writeln!(out, r#"<h2 id="outputs">Outputs and other files</h2>"#)?;
    let outputs = audit.subjects.iter().map(|subject| shown(&subject.path)).collect();
    for (heading, lines) in [("Outputs", outputs)].into_iter().chain(sections(audit)) {
        let open = if lines.len() <= SHORT { " open" } else { "" };
        writeln!(
            out,
            "<details{open}><summary><b>{heading}</b> <small>{}</small></summary><ul>",
            lines.len()
        )?;
        for line in lines {
            writeln!(out, "<li>{}</li>", escaped(&line))?;
        }
        writeln!(out, "</ul></details>")?;
    }
    writeln!(out, "</html>")
}

fn write_package(out: &mut impl Write, number: usize, used: &UsedPackage) -> io::Result<()> {
    let package = &used.package;
    let (attributes, role) =
        if used.foreign { (r#" class="foreign" open"#, "foreign".into()) } else { ("", roles(used)) };
    let [name, version, id] = [&package.name, &package.version, &package.id].map(|text| escaped(text));
    let files = count(used.files.len(), "file");
    writeln!(
        out,
        "<details{attributes}><summary><b>{name}</b> {version} <small>{}, {files}</small> <i>{role}</i></summary>",
        package.manager
    )?;
    // A link to something inside the fold unfolds it.
    writeln!(out, r#"<p id="package-{number}">{id}</p><ul>"#)?;
    for (path, hashes) in &used.files {
        let executed = used.executed.contains(path).then_some("executed");
        let notes: Vec<_> = hashes.iter().map(|hash| abbreviated(hash)).chain(executed).collect();
        writeln!(out, "<li>{} <small>{}</small></li>", escaped(&shown(path)), escaped(&notes.join(" ")))?;
    }
    writeln!(out, "</ul></details>")
}
