//! The audit as a graph, for Graphviz and for the HTML page.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{escaped, file_name, shown, visible};
use crate::audit::{Audit, Subject};

/// From packages, through each compile, to the outputs.
pub fn write_dot(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    writeln!(out, "digraph audit {{\n  rankdir=LR;\n  node [shape=box];")?;
    for (number, used) in audit.packages.iter().enumerate() {
        let (note, style) = if used.foreign { (", foreign", ", color=red, fontcolor=red") } else { ("", "") };
        writeln!(out, "  package{number} [label={}{style}];", quoted(&format!("{}{note}", used.package)))?;
    }
    for (number, compile) in audit.compiles.iter().enumerate() {
        let outputs: Vec<_> = compile.record.outputs.iter().map(|output| file_name(&output.path)).collect();
        writeln!(out, "  compile{number} [label={}, shape=ellipse];", quoted(&outputs.join(", ")))?;
        for package in &compile.packages {
            writeln!(out, "  package{package} -> compile{number};")?;
        }
        for input in &compile.inputs {
            writeln!(out, "  compile{input} -> compile{number};")?;
        }
    }
    for (number, subject) in audit.subjects.iter().enumerate() {
        writeln!(out, "  output{number} [label={}, shape=note];", quoted(&subject.path.to_string_lossy()))?;
        for compile in &subject.compiles {
            writeln!(out, "  compile{compile} -> output{number};")?;
        }
    }
    for (number, name) in audit.unknown.iter().enumerate() {
        writeln!(out, "  unknown{number} [label={}, style=dashed];", quoted(&format!("{name}, unknown")))?;
    }
    writeln!(out, "}}")
}

/// Graphviz expands both backslash escapes and HTML entities in a label.
fn quoted(text: &str) -> String {
    format!("\"{}\"", visible(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}

const WIDTH: usize = 960;
const NODE_WIDTH: usize = 340;
const ROW: usize = 28;
/// What fits a node, in its fixed-width font.
const MAX_LABEL: usize = 44;

/// Packages on the left, and the outputs that they went into on the right.
pub fn write_svg(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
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
