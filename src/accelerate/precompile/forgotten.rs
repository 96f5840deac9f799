//! What a precompiled header forgets about classes and attributes: how many lambdas have been numbered,
//! which private fields are unused so far, and what later declarations are checked against.

use std::collections::{HashMap, HashSet};

use super::ast::{Node, Position};
use super::scopes::{self, Decl, Kind, Visitor};
use super::text::words;

/// How their names end. Clang compares later sections and type tags with a table that it does not store.
const ATTRIBUTES: [&str; 2] = ["SectionAttr", "TypeTagForDatatypeAttr"];

/// What has been seen of an open class or method.
#[derive(Default)]
struct Seen {
    is_in_private_part: bool,
    private_fields: Vec<u64>,
    friends: Option<Vec<String>>,
    /// Whether this method is one that has to be defined somewhere, and the names of a class's that are not yet.
    needs_body: bool,
    undefined: Vec<String>,
}

#[derive(Default)]
pub struct Forgotten {
    seen: Vec<Seen>,
    pub has_attribute: bool,
    /// Lambdas and classes that go by their positions.
    pub unnamed_types: Vec<Position>,
    /// The closures outside functions, each with whether it is at file scope.
    scoped_closures: Vec<(u64, bool)>,
    /// The closures of lambdas that are no part of a type, each with whether it is in an inline variable.
    written_closures: HashMap<u64, bool>,
    with_private_fields: Vec<(Decl, Seen)>,
    members_used: HashSet<u64>,
    /// The class and the name of each method that is defined outside it.
    defined_outside: HashSet<(u64, String)>,
}

impl Forgotten {
    /// Whether a lambda is numbered in a scope that a source can add lambdas to: the file's, or a template's.
    /// Clang would count from zero again, and give two lambdas one symbol.
    pub fn shares_lambda_numbers(&self) -> bool {
        self.scoped_closures.iter().any(|(id, is_at_file_scope)| {
            self.written_closures.get(id).is_none_or(|is_inline| *is_at_file_scope && !is_inline)
        })
    }

    /// The classes that a source could complete, and then be warned of an unused private field in.
    /// Each comes with the signs by which it would do so.
    pub fn open_classes(&self) -> Vec<(Position, Vec<String>)> {
        let has_unused =
            |(_, seen): &&(Decl, Seen)| seen.private_fields.iter().any(|it| !self.members_used.contains(it));
        let with_signs = |(class, seen): &(Decl, Seen)| {
            let mut signs = match &seen.friends {
                Some(friends) => [&friends[..], std::slice::from_ref(&class.name)].concat(),
                None => vec![format!("{}::", class.name)],
            };
            // The class may go by another name. All its methods must be defined, so the rarest name will do.
            let undefined = seen
                .undefined
                .iter()
                .filter(|name| !self.defined_outside.contains(&(class.id, (*name).clone())));
            signs.extend(undefined.max_by_key(|name| name.len()).map(|name| format!("::{name}")));
            Some((class.start.clone()?, signs))
        };
        self.with_private_fields.iter().filter(has_unused).filter_map(with_signs).collect()
    }

    fn note_in_class(&mut self, node: &Node, open: &[Decl]) {
        let Some((index, is_child)) = scopes::around(node, open) else { return };
        let (class, seen) = (&open[index], &mut self.seen[index]);
        match node.kind {
            "FriendDecl" if is_child => {
                seen.friends.get_or_insert_default().extend(node.class().map(|class| class.name))
            }
            "FunctionDecl" | "CXXMethodDecl"
                if node.depth == class.depth + 4 && class.kind == Kind::Class =>
            {
                seen.friends
                    .iter_mut()
                    .for_each(|friends| friends.extend(words(node.head()).last().map(Into::into)))
            }
            "AccessSpecDecl" if is_child => seen.is_in_private_part = node.details.ends_with("private"),
            "FieldDecl" if is_child => seen.private_fields.extend(seen.is_in_private_part.then_some(node.id)),
            _ => {}
        }
    }

    /// Clang lists a closure twice: in its lambda, and in the scope that it belongs to.
    fn note_unnamed(&mut self, node: &Node, class: &Decl, outer: &[Decl]) {
        self.unnamed_types.extend(node.start.clone());
        if outer.last().is_some_and(|parent| parent.kind == Kind::Lambda) {
            if outer.iter().all(|decl| decl.kind != Kind::TemplateParameter) {
                self.written_closures.insert(class.id, outer.iter().any(|decl| decl.is_inline));
            }
        } else if class.enclosing.is_none() && words(node.details).any(|word| word == "implicit") {
            self.scoped_closures.push((class.id, node.depth == 1));
        }
    }
}

impl Visitor for Forgotten {
    fn visit(&mut self, node: &Node, open: &[Decl]) {
        self.seen.resize_with(open.len(), Seen::default);
        self.has_attribute |= ATTRIBUTES.iter().any(|name| node.kind.ends_with(name));
        if node.kind == "MemberExpr" && !open.iter().any(|decl| decl.is_defaulted) {
            self.members_used.extend(node.target());
        }
        self.note_in_class(node, open);
        let (Some(decl), Some(seen)) = (scopes::opened_by(node, open), self.seen.last_mut()) else { return };
        if decl.kind == Kind::Class {
            let tag = words(node.details).find(|word| matches!(*word, "struct" | "class" | "union"));
            seen.is_in_private_part = tag == Some("class");
            if decl.is_unnamed() {
                self.note_unnamed(node, decl, &open[..open.len() - 1]);
            }
        } else if node.kind == "CXXMethodDecl" && !node.head().contains(" operator") {
            // Others name a static one with its class all the time.
            seen.needs_body =
                !["pure", "delete", "static"].iter().any(|flag| node.has_flag(flag)) && node.parent.is_none();
            self.defined_outside.extend(node.parent.map(|class| (class, decl.name.clone())));
        }
    }

    fn close(&mut self, decl: &Decl, _: &[Decl]) {
        let Some(seen) = self.seen.pop().filter(|_| !decl.is_dependent) else { return };
        if seen.needs_body && decl.start.is_none() {
            self.seen.last_mut().into_iter().for_each(|class| class.undefined.push(decl.name.clone()));
        } else if decl.kind == Kind::Class && !seen.private_fields.is_empty() {
            self.with_private_fields.push((decl.clone(), seen));
        }
    }
}
