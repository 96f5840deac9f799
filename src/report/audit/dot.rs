//! The audit as a Graphviz graph, from packages through each compile to the outputs.

use std::io::{self, Write};

use super::{file_name, visible};
use crate::audit::Audit;

pub fn write(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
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
