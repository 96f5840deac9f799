//! Finds the GPU's functions that name a host variable where the syntax tree does not show it: inside a type, as in
//! `int a[size(table)]`. The name is then in the function's preprocessed text, and stands for nothing else there.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead};

use super::ast::{Node, Position};
use super::preprocessed::each_line;
use super::scopes::{self, Decl, Kind, Visitor};
use super::text::words;

#[derive(Default)]
struct Body {
    last_line: usize,
    /// The host variables' names that stand for something else in it, such as a parameter.
    shadowed: HashSet<String>,
}

#[derive(Default)]
pub struct Unseen {
    open: Vec<Body>,
    /// Of the host's variables that something uses.
    names: HashSet<String>,
    ids: HashSet<u64>,
    /// By their opening braces.
    bodies: BTreeMap<Position, Body>,
}

impl Unseen {
    /// The opening braces of those functions.
    pub fn suspects(&self, preprocessed: impl BufRead) -> io::Result<Vec<Position>> {
        let mut suspects = Vec::new();
        each_line(preprocessed, |file, line, text| {
            for name in words(text).filter(|word| self.names.contains(*word)) {
                let at = |line| Position { file: file.into(), line, column: 0 };
                let around = self.bodies.range(at(0)..at(line.saturating_add(1)));
                let naming =
                    around.filter(|(_, body)| line <= body.last_line && !body.shadowed.contains(name));
                suspects.extend(naming.map(|(brace, _)| brace.clone()));
            }
        })?;
        Ok(suspects)
    }
}

impl Visitor for Unseen {
    fn visit(&mut self, node: &Node, open: &[Decl]) {
        self.open.resize_with(open.len(), Body::default);
        let Some(function) = open.iter().rposition(Decl::is_function) else { return };
        if node.kind == "CompoundStmt" && node.start == open[function].start {
            self.open[function].last_line = node.last_line;
        }
        let name = match scopes::opened_by(node, open) {
            Some(decl) if !decl.is_static => words(node.head()).last(),
            None if node.target().is_some_and(|id| !self.ids.contains(&id)) => node.target_name(),
            _ => None,
        };
        if let Some(name) = name.filter(|name| self.names.contains(*name)) {
            self.open[..=function].iter_mut().for_each(|body| _ = body.shadowed.insert(name.into()));
        }
    }

    fn close(&mut self, decl: &Decl, _: &[Decl]) {
        let Some(body) = self.open.pop().filter(|_| !decl.is_dependent) else { return };
        if decl.kind == Kind::Variable
            && decl.is_static
            && decl.is_used
            && !decl.is_device
            && decl.enclosing.is_none()
        {
            self.names.insert(decl.name.clone());
            self.ids.insert(decl.id);
        } else if decl.is_function() && decl.is_on(true) && !decl.is_defaulted {
            self.bodies.extend(decl.start.clone().map(|brace| (brace, body)));
        }
    }
}
