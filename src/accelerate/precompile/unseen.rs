//! Finds the GPU's functions that name a host variable where the syntax tree does not show it: inside a type, as in
//! `int a[size(table)]`. The name is then more often in the function's preprocessed text than in its tree.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, BufRead};

use super::ast::{Node, Position, UNNAMED};
use super::blocks::{Block, each_block};
use super::preprocessed::hash;
use super::scopes::{self, Decl, Kind, Visitor};
use super::text::{is_word_char, words};

/// A head with one of these is a statement's, whatever functions it names.
const STATEMENTS: [&str; 5] = ["if", "for", "while", "switch", "return"];

#[derive(Default)]
struct Body {
    /// As `names_in` finds it in the function's head.
    name: String,
    /// Each time that the tree has a host variable's name, whatever it stands for.
    shown: Vec<String>,
}

impl Body {
    fn is_named_in(&self, head: &str) -> bool {
        names_in(head).any(|name| name == self.name)
    }

    fn hides_one_of(&self, mentions: &[String]) -> bool {
        let count = |names: &[String], name| names.iter().filter(|other| *other == name).count();
        mentions.iter().any(|name| count(mentions, name) > count(&self.shown, name))
    }
}

#[derive(Default)]
pub struct Unseen {
    open: Vec<Body>,
    /// Of the host's variables that something uses.
    names: HashSet<String>,
    /// The GPU's, by their opening braces. Instantiations share one, and so do all that one macro makes.
    bodies: BTreeMap<Position, Vec<Body>>,
    /// For every function, a hash of its name and of the file and the line of that brace.
    places: HashSet<u64>,
}

impl Unseen {
    /// The opening braces of those functions. `None` if the text cannot be followed.
    pub fn suspects(&self, preprocessed: impl BufRead) -> io::Result<Option<Vec<Position>>> {
        let (mut suspects, mut written, mut made) = (Vec::new(), BTreeSet::new(), Vec::new());
        let visit = |Block { file, line, head, mentions }: Block| {
            let at = |column| Position { file: file.into(), line, column };
            for (brace, bodies) in self.bodies.range(at(0)..at(usize::MAX)) {
                suspects.extend(bodies.iter().any(|body| body.hides_one_of(mentions)).then(|| brace.clone()));
                written.extend(bodies.iter().any(|body| body.is_named_in(head)).then_some(brace));
            }
            let is_written = |name| self.places.contains(&hash((name, file, line)));
            if !mentions.is_empty() && !names_in(head).any(is_written) {
                made.push((head.to_owned(), mentions.to_vec()));
            }
        };
        let is_paired = each_block(preprocessed, |word| self.names.contains(word), visit)?;

        // The other functions have their braces in a macro, and only their names say where it was used.
        for (brace, bodies) in self.bodies.iter().filter(|(brace, _)| !written.contains(brace)) {
            let is_suspect = |body: &Body| {
                made.iter().any(|(head, mentions)| body.is_named_in(head) && body.hides_one_of(mentions))
            };
            suspects.extend(bodies.iter().any(is_suspect).then(|| brace.clone()));
        }
        Ok(is_paired.then_some(suspects))
    }
}

/// The names of the functions that `head` may start. A lambda, or an operator of a class with no name, is `UNNAMED`.
fn names_in(head: &str) -> impl Iterator<Item = &str> {
    let is_function = head.contains('(') && !words(head).any(|word| STATEMENTS.contains(&word));
    let may_follow_captures = |c| is_word_char(c) || "({<-[".contains(c);
    let is_lambda = head.split(']').skip(1).any(|after| after.trim_start().starts_with(may_follow_captures));
    let is_unnamed = is_lambda || words(head).any(|word| word == "operator");
    words(head).filter(move |_| is_function).chain(is_unnamed.then_some(UNNAMED))
}

impl Visitor for Unseen {
    fn visit(&mut self, node: &Node, open: &[Decl]) {
        self.open.resize_with(open.len(), Body::default);
        let Some(function) = open.iter().rposition(Decl::is_function) else { return };
        let opened = scopes::opened_by(node, open);
        if let Some(decl) = opened.filter(|decl| decl.is_function()) {
            // The tree calls a conversion by its type, which the text may spell otherwise.
            self.open[function].name = match words(node.head()).any(|word| word == "operator") {
                true if open.iter().rfind(|it| it.kind == Kind::Class).is_some_and(Decl::is_unnamed) => {
                    UNNAMED
                }
                true => "operator",
                false => &decl.name,
            }
            .into();
        }
        let name = match node.kind {
            "DeclRefExpr" | "MemberExpr" | "CXXCtorInitializer" => node.target_name(),
            _ => opened.and_then(|_| words(node.head()).last()),
        };
        if let Some(name) = name.filter(|name| self.names.contains(*name)) {
            self.open[..=function].iter_mut().for_each(|body| body.shown.push(name.into()));
        }
    }

    fn close(&mut self, decl: &Decl, _: &[Decl]) {
        let Some(body) = self.open.pop() else { return };
        if decl.kind == Kind::Variable
            && decl.is_static
            && decl.is_used
            && !decl.is_device
            && !decl.is_dependent
        {
            self.names.insert(decl.name.clone());
        } else if let Some(brace) = decl.start.as_ref().filter(|_| decl.is_function() && !decl.is_defaulted) {
            self.places.insert(hash((&*body.name, &*brace.file, brace.line)));
            if decl.is_on(true) && !decl.is_dependent {
                self.bodies.entry(brace.clone()).or_default().push(body);
            }
        }
    }
}
