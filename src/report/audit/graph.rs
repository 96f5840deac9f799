//! The SVG of the HTML page: packages on the left, and the outputs that they went into on the right.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::html::escaped;
use super::{file_name, shown};
use crate::audit::{Audit, Subject};

const WIDTH: usize = 960;
const NODE_WIDTH: usize = 340;
const ROW: usize = 28;
/// What fits a node, in its fixed-width font.
const MAX_LABEL: usize = 44;

pub fn write(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    // Outputs with the same packages share a node, which keeps a thousand objects readable.
    let mut groups: BTreeMap<_, Vec<&Subject>> = BTreeMap::new();
    for subject in &audit.subjects {
        groups.entry(&subject.packages).or_default().push(subject);
    }
    let height = ROW * audit.packages.len().max(groups.len());
    let middle = |row: usize, rows: usize| height * (2 * row + 1) / (2 * rows);
    let (left, centre, right) = (NODE_WIDTH, WIDTH / 2, WIDTH - NODE_WIDTH);
    writeln!(
        out,
        r#"<svg viewBox="0 0 {WIDTH} {height}" aria-label="Packages and the outputs that used them">"#
    )?;
    for (number, used) in audit.packages.iter().enumerate() {
        let from = middle(number, audit.packages.len());
        writeln!(
            out,
            r##"<a href="#package-{number}" class="{}">"##,
            if used.foreign { "foreign" } else { "" }
        )?;
        for (row, _) in groups.keys().enumerate().filter(|(_, packages)| packages.contains(&number)) {
            let to = middle(row, groups.len());
            writeln!(out, r#"<path d="M{left} {from}C{centre} {from} {centre} {to} {right} {to}"/>"#)?;
        }
        let label = format!("{} {}", used.package.name, used.package.version);
        write_node(out, (0, from), &label, &used.package.to_string())?;
        writeln!(out, "</a>")?;
    }
    for (row, subjects) in groups.values().enumerate() {
        let first = file_name(&subjects[0].path);
        let label =
            if subjects.len() == 1 { first } else { format!("{} outputs: {first}, ...", subjects.len()) };
        writeln!(out, r##"<a href="#outputs" class="output">"##)?;
        write_node(out, (right, middle(row, groups.len())), &label, &shown(&subjects[0].path))?;
        writeln!(out, "</a>")?;
    }
    writeln!(out, "</svg>")
}

fn write_node(out: &mut impl Write, (x, y): (usize, usize), label: &str, title: &str) -> io::Result<()> {
    let is_long = label.chars().count() > MAX_LABEL;
    let label: String =
        label.chars().take(MAX_LABEL - usize::from(is_long)).chain(is_long.then_some('…')).collect();
    writeln!(out, "<title>{}</title>", escaped(title))?;
    writeln!(out, r#"<rect x="{}" y="{}" width="{}" height="22" rx="4"/>"#, x + 1, y - 11, NODE_WIDTH - 2)?;
    writeln!(out, r#"<text x="{}" y="{}">{}</text>"#, x + 9, y + 4, escaped(&label))
}
