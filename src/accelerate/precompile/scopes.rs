//! Walks clang's syntax tree, and knows at each node which declarations are open and which side they are on.

use std::collections::HashSet;
use std::io::{self, BufRead};

use super::ast::{self, Node, Position, Reader};
use super::text::words;

/// Older clangs give no name to the constructors and the destructor of a class that only a typedef names.
pub const NAMED_BY_TYPEDEF: &str = "(typedef)";

/// Gathers one kind of fact.
pub trait Visitor {
    /// `open` ends with the node's own declaration, if it is one.
    fn visit(&mut self, node: &Node, open: &[Decl]);

    /// Only now is its side known, since clang prints attributes last.
    fn close(&mut self, decl: &Decl, open: &[Decl]);
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Function,
    Constructor,
    Destructor,
    Class,
    Template,
    TemplateParameter,
    Parameter,
    Field,
    Variable,
    Lambda,
    /// A lambda's body, which is printed a second time.
    Repeat,
    #[default]
    Other,
}

#[derive(Clone, Default)]
pub struct Decl {
    pub kind: Kind,
    pub depth: usize,
    pub id: u64,
    pub name: String,
    pub signature: String,
    /// Of a member, or the closure of a lambda.
    pub class: u64,
    /// The function that it is inside.
    pub enclosing: Option<u64>,
    pub is_dependent: bool,
    /// A specialization of a class or a variable, or a part of one.
    pub is_instantiated: bool,
    has_pattern: bool,
    is_host: bool,
    pub is_device: bool,
    pub is_kernel: bool,
    /// Implicit or defaulted, and with no side given.
    pub is_generated: bool,
    /// Implicit or defaulted, whatever its side.
    pub is_defaulted: bool,
    /// Constructors, destructors and assignments.
    pub is_special: bool,
    pub is_virtual: bool,
    pub is_pure: bool,
    pub is_trivial: bool,
    pub is_referenced: bool,
    /// Of a variable: for more than its type or its constant value.
    pub is_used: bool,
    pub is_static: bool,
    pub is_inline: bool,
    /// A function has none without a body.
    pub start: Option<Position>,
}

impl Decl {
    pub fn is_function(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Constructor | Kind::Destructor)
    }

    /// Of a class, whose next word clang prints in the name's place.
    pub fn is_unnamed(&self) -> bool {
        self.name == "definition"
    }

    /// Clang infers such a function's side from its class's members.
    pub fn is_inferred(&self) -> bool {
        self.is_generated && self.is_special
    }

    pub fn is_on(&self, gpu: bool) -> bool {
        match (self.is_kernel, self.is_host, self.is_device) {
            (true, ..) => true,
            (_, false, false) => self.is_generated || !gpu,
            (_, is_host, is_device) => {
                if gpu {
                    is_device
                } else {
                    is_host
                }
            }
        }
    }
}

/// The index of the innermost declaration around `node`, and whether `node` is its child.
pub fn around(node: &Node, open: &[Decl]) -> Option<(usize, bool)> {
    let index = open.iter().rposition(|decl| decl.depth < node.depth)?;
    Some((index, open[index].depth + 2 == node.depth))
}

/// The declaration that `node` opens.
pub fn opened_by<'a>(node: &Node, open: &'a [Decl]) -> Option<&'a Decl> {
    open.last().filter(|decl| decl.depth == node.depth)
}

pub fn walk(mut dump: impl BufRead, visitors: &mut [&mut dyn Visitor]) -> io::Result<()> {
    let (mut reader, mut line, mut scopes) = (Reader::default(), Vec::new(), Scopes::default());
    while dump.read_until(b'\n', &mut line)? > 0 {
        if let Some(node) = reader.node(String::from_utf8_lossy(&line).trim_end()) {
            scopes.close_down_to(node.depth, visitors);
            if scopes.open.last().is_none_or(|decl| decl.kind != Kind::Repeat) {
                scopes.note_in_parent(&node);
                scopes.open_decl(&node);
                visitors.iter_mut().for_each(|visitor| visitor.visit(&node, &scopes.open));
            }
        }
        line.clear();
    }
    scopes.close_down_to(0, visitors);
    Ok(())
}

#[derive(Default)]
struct Scopes {
    open: Vec<Decl>,
    dependent_classes: HashSet<u64>,
}

impl Scopes {
    fn close_down_to(&mut self, depth: usize, visitors: &mut [&mut dyn Visitor]) {
        while let Some(decl) = self.open.pop_if(|decl| decl.depth >= depth) {
            visitors.iter_mut().for_each(|visitor| visitor.close(&decl, &self.open));
        }
    }

    fn note_in_parent(&mut self, node: &Node) {
        let Some(parent) = self.open.last_mut() else { return };
        let is_child = node.depth == parent.depth + 2;
        match node.kind {
            "CUDAHostAttr" | "CUDADeviceAttr" if is_child => {
                *if node.kind == "CUDAHostAttr" { &mut parent.is_host } else { &mut parent.is_device } = true;
                parent.is_generated &= node.details.contains("Implicit");
            }
            "CUDAConstantAttr" | "CUDASharedAttr" | "HIPManagedAttr" if is_child => parent.is_device = true,
            "CUDAGlobalAttr" if is_child => parent.is_kernel = true,
            "PureAttr" | "ConstAttr" if is_child => parent.is_pure = true,
            // A function's `try` has the block as its child.
            "CompoundStmt" if parent.is_function() && parent.start.is_none() => {
                parent.start = node.start.clone()
            }
            _ => {}
        }
    }

    fn open_decl(&mut self, node: &Node) {
        let parent = self.open.last().filter(|parent| parent.depth + 2 == node.depth);
        let kind = match node.kind {
            "FunctionDecl" | "CXXMethodDecl" | "CXXConversionDecl" => Kind::Function,
            "CXXConstructorDecl" => Kind::Constructor,
            "CXXDestructorDecl" => Kind::Destructor,
            "CXXRecordDecl"
            | "ClassTemplateSpecializationDecl"
            | "ClassTemplatePartialSpecializationDecl" => Kind::Class,
            "FunctionTemplateDecl" | "ClassTemplateDecl" => Kind::Template,
            "NonTypeTemplateParmDecl" | "TemplateTypeParmDecl" => Kind::TemplateParameter,
            "ParmVarDecl" => Kind::Parameter,
            "FieldDecl" => Kind::Field,
            "VarDecl" | "VarTemplateSpecializationDecl" | "DecompositionDecl" => Kind::Variable,
            "LambdaExpr" => Kind::Lambda,
            "CompoundStmt" if parent.is_some_and(|parent| parent.kind == Kind::Lambda) => Kind::Repeat,
            _ => return,
        };
        let mut decl = Decl { kind, depth: node.depth, id: node.id, ..Decl::default() };
        decl.enclosing = self.open.iter().rfind(|decl| decl.is_function()).map(|function| function.id);
        let class = self.open.iter().rfind(|decl| decl.kind == Kind::Class).map(|class| class.id);
        decl.class = node.parent.or(class).unwrap_or_default();
        decl.is_dependent = node.kind.contains("Partial")
            || node.parent.is_some_and(|class| self.dependent_classes.contains(&class));
        decl.is_instantiated = node.kind.ends_with("SpecializationDecl");
        if let Some(parent) = self.open.last_mut() {
            decl.is_instantiated |= parent.is_instantiated;
            // A template's first function or class is its pattern, and the rest are instantiations.
            let can_be_pattern = parent.kind == Kind::Template && (decl.is_function() || kind == Kind::Class);
            let is_pattern = can_be_pattern && !std::mem::replace(&mut parent.has_pattern, true);
            decl.is_dependent |= parent.is_dependent || is_pattern;
            if parent.kind == Kind::Lambda && kind == Kind::Class {
                parent.class = node.id;
            }
        }
        if kind == Kind::Class {
            self.dependent_classes.extend(decl.is_dependent.then_some(node.id));
            let mut tagged =
                words(node.details).skip_while(|word| !matches!(*word, "struct" | "class" | "union"));
            decl.name = tagged.nth(1).unwrap_or_default().into();
            decl.start = node.start.clone();
        } else if decl.is_function() {
            let head = node.head();
            let name = head.split_once('~').map_or(words(head).last(), |(_, name)| words(name).next());
            let is_unnamed = head.contains('(') && kind != Kind::Function;
            decl.name = match name.filter(|_| !is_unnamed) {
                _ if head.ends_with("  ") || head.ends_with("~ ") => NAMED_BY_TYPEDEF,
                name => name.unwrap_or(ast::UNNAMED),
            }
            .into();
            decl.is_referenced = words(head).any(|word| word == "used" || word == "referenced");
            let signature = node.type_name();
            let end =
                [" noexcept", " throw", " __attribute__"].iter().filter_map(|it| signature.find(it)).min();
            decl.signature = format!("'{}", &signature[..end.unwrap_or(signature.len())]);
            decl.is_trivial = node.has_flag("trivial");
            decl.is_defaulted = words(head).any(|word| word == "implicit") || node.has_flag("default");
            decl.is_generated = decl.is_defaulted;
            decl.is_special = kind != Kind::Function || head.trim_end().ends_with(" operator=");
            decl.is_virtual = node.has_flag("virtual");
        } else if kind == Kind::Variable {
            decl.name = words(node.head()).last().unwrap_or_default().into();
            decl.start = node.start.clone();
            decl.is_inline = node.has_flag("inline");
            decl.is_used = words(node.head()).any(|word| word == "used");
            decl.is_static = decl.enclosing.is_none() || node.has_flag("static") || node.has_flag("extern");
            decl.enclosing = decl.enclosing.filter(|_| !node.has_flag("extern"));
        }
        self.open.push(decl);
    }
}
