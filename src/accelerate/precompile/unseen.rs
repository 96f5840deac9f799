//! Finds the GPU's functions that name a host variable where the syntax tree does not show it: inside a type, as in
//! `int a[size(table)]`. The name is then more often in the function's preprocessed text than in its tree.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, BufRead};

use super::ast::{Node, Position, UNNAMED};
use super::blocks::{Block, each_block};
use super::preprocessed::hash;
use super::scopes::{self, Decl, Kind, Visitor};
use super::text::{around, is_word_char, words};

/// A head with one of these is a statement's, whatever functions it names.
const STATEMENTS: [&str; 5] = ["if", "for", "while", "switch", "return"];

/// In its headers' paths. They have words such as `value` everywhere, and bind no constant reference to a user's variable.
const STANDARD_LIBRARY: &str = "/include/c++/";
const CLAUSES: [&str; 2] = ["noexcept", "requires"];

#[derive(Default)]
struct Body {
    /// As `names_in` finds it in the function's head.
    name: String,
    /// Each place where the tree has a host variable's name, whatever it stands for. Some code is printed twice.
    shown: HashSet<(String, (usize, usize))>,
}

impl Body {
    fn is_named_in(&self, head: &str) -> bool {
        names_in(head).any(|name| name == self.name)
    }

    fn hides_one_of(&self, mentions: &[String]) -> bool {
        let count = |name| mentions.iter().filter(|other| *other == name).count();
        mentions.iter().any(|name| count(name) > self.shown.iter().filter(|(other, _)| other == name).count())
    }
}

struct Variable {
    id: u64,
    is_global: bool,
}

#[derive(Default)]
pub struct Unseen {
    open: Vec<Body>,
    /// The host's that something uses, by name.
    variables: HashMap<String, Vec<Variable>>,
    /// The depth of a default argument, a default initializer or a binding, whose text is elsewhere.
    borrowed_from: Option<usize>,
    /// The GPU's, by their opening braces. Instantiations share one, and so do all that one macro makes.
    bodies: BTreeMap<Position, Vec<Body>>,
    /// For every function, a hash of its name and of the file and the line of that brace.
    places: HashSet<u64>,
}

impl Unseen {
    /// The opening braces of those functions, or why they cannot be told.
    pub fn suspects(&self, preprocessed: impl BufRead) -> io::Result<Result<Vec<Position>, &'static str>> {
        let is_lent = Cell::new(false);
        let visit_statement = |statement: Block| is_lent.set(is_lent.get() || self.lends_a_name(statement));
        let (mut suspects, mut written, mut made) = (Vec::new(), BTreeSet::new(), Vec::new());
        let visit = |Block { file, line, head, mentions }: Block| {
            visit_statement(Block { file, line, head, mentions: &[] });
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
        let is_paired = each_block(preprocessed, |word| self.is_sought(word), visit, visit_statement)?;

        // The other functions have their braces in a macro, and only their names say where it was used.
        for (brace, bodies) in self.bodies.iter().filter(|(brace, _)| !written.contains(brace)) {
            let is_suspect = |body: &Body| {
                made.iter().any(|(head, mentions)| body.is_named_in(head) && body.hides_one_of(mentions))
            };
            suspects.extend(bodies.iter().any(is_suspect).then(|| brace.clone()));
        }
        Ok(match (is_paired, is_lent.get()) {
            (false, _) => Err("their braces cannot be paired"),
            (_, true) => Err("an alias, a constraint or a `noexcept` names a host variable"),
            _ => Ok(suspects),
        })
    }

    fn is_sought(&self, name: &str) -> bool {
        self.variables.get(name).is_some_and(|all| !all.is_empty())
    }

    /// Whether a declaration has a host variable's name in a part that clang counts as the code of its first user.
    fn lends_a_name(&self, Block { file, head, mentions, .. }: Block) -> bool {
        if file.contains(STANDARD_LIBRARY) {
            return false;
        }
        let is_global =
            |word: &str| self.variables.get(word).is_some_and(|all| all.iter().any(|it| it.is_global));
        let has = |keyword| words(head).any(|word| word == keyword);
        let is_template = || has("template") && (has("using") || has("concept"));
        let mut clauses = CLAUSES.iter().flat_map(|keyword| around(head.as_bytes(), keyword));
        mentions.iter().any(|name| is_global(name)) && is_template()
            || clauses.any(|(_, after)| words(clause(&head[head.len() - after.len()..])).any(is_global))
    }
}

/// What belongs to the `noexcept` or `requires` before `text`.
fn clause(text: &str) -> &str {
    let (mut parentheses, mut angles) = (0, 0);
    let end = text.char_indices().find(|&(at, c)| {
        parentheses += i32::from(c == '(') - i32::from(c == ')');
        angles += i32::from(parentheses == 0) * (i32::from(c == '<') - i32::from(c == '>'));
        let is_joined = || {
            let before = text[..at].trim_end_matches(is_word_char).trim_end();
            before.is_empty() || ["&&", "||", "::"].iter().any(|sign| before.ends_with(sign))
        };
        is_word_char(c) && parentheses <= 0 && angles <= 0 && !is_joined()
    });
    &text[..end.map_or(text.len(), |(at, _)| at)]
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
        // A member of a static union that has no name.
        if node.kind == "IndirectFieldDecl" && open.last().is_none_or(|decl| decl.kind != Kind::Class) {
            let name = words(node.head()).last().unwrap_or_default();
            self.variables
                .entry(name.into())
                .or_default()
                .push(Variable { id: node.id, is_global: open.is_empty() });
        }
        // The standard library's constants, such as `strong_ordering::less`, are for both sides. Only their definitions say so.
        let is_standard = node.start.as_ref().is_some_and(|at| at.file.contains(STANDARD_LIBRARY));
        if let Some(decl) = scopes::opened_by(node, open).filter(|_| is_standard) {
            let earlier = self.variables.get_mut(&decl.name);
            earlier.into_iter().for_each(|all| all.retain(|it| Some(it.id) != node.previous));
        }
        let is_borrowed = matches!(node.kind, "CXXDefaultArgExpr" | "CXXDefaultInitExpr" | "BindingDecl");
        self.borrowed_from =
            self.borrowed_from.filter(|depth| *depth < node.depth).or(is_borrowed.then_some(node.depth));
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
        let is_written = self.borrowed_from.is_none() && !open[function].is_defaulted;
        if let Some(name) = name.filter(|name| is_written && self.is_sought(name)) {
            for Body { shown, .. } in &mut self.open[..=function] {
                // A member's initializer has no place.
                shown.insert((name.into(), node.place.unwrap_or((0, shown.len()))));
            }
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
            let variable = Variable { id: decl.id, is_global: decl.enclosing.is_none() };
            self.variables.entry(decl.name.clone()).or_default().push(variable);
        } else if let Some(brace) = decl.start.as_ref().filter(|_| decl.is_function() && !decl.is_defaulted) {
            self.places.insert(hash((&*body.name, &*brace.file, brace.line)));
            if decl.is_on(true) && !decl.is_dependent {
                self.bodies.entry(brace.clone()).or_default().push(body);
            }
        }
    }
}
