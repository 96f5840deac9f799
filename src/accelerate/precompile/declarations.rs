//! Gathers from clang's syntax tree what each function refers to, and what belongs to the other side.

use std::collections::{HashMap, HashSet};

use super::ast::{self, Node};
use super::scopes::{self, Decl, Kind, NAMED_BY_TYPEDEF, Visitor};
use super::text::words;

/// What clang defers in a function for both sides, beside references to the other side.
struct Unsupported {
    nodes: &'static [&'static str],
    types: &'static [&'static str],
}

const ON_GPU: Unsupported = Unsupported {
    nodes: &["GCCAsmStmt", "AsmLabelAttr", "CXXThrowExpr", "CXXTryStmt", "VAArgExpr"],
    types: &["__float128", "__ibm128", "_BitInt"],
};

const ON_HOST: Unsupported = Unsupported {
    nodes: &["GCCAsmStmt", "AsmLabelAttr", "CUDASharedAttr"],
    types: if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        &["__bf16"]
    } else {
        &["__bf16", "_Float16", "_BitInt"]
    },
};

/// What some code refers to. Constructors and destructors are only known by their classes' names.
#[derive(Clone, Default)]
pub struct Uses {
    pub functions: Vec<u64>,
    pub others: Vec<u64>,
    /// Each with the text that has its constructor's signature.
    pub constructed: Vec<(ast::Class, String)>,
    pub destroyed: Vec<ast::Class>,
    /// The classes of braced lists.
    pub listed: Vec<ast::Class>,
    pub has_unsupported: bool,
    pub has_new: bool,
    pub has_default_argument: bool,
    pub has_default_initializer: bool,
}

impl Uses {
    fn is_empty(&self) -> bool {
        self.functions.len() + self.others.len() + self.constructed.len() + self.destroyed.len() == 0
            && !(self.has_unsupported
                || self.has_new
                || self.has_default_argument
                || self.has_default_initializer)
    }

    fn add(&mut self, more: Self) {
        self.functions.extend(more.functions);
        self.others.extend(more.others);
        self.constructed.extend(more.constructed);
        self.destroyed.extend(more.destroyed);
        self.listed.extend(more.listed);
        self.has_unsupported |= more.has_unsupported;
        self.has_new |= more.has_new;
        self.has_default_argument |= more.has_default_argument;
        self.has_default_initializer |= more.has_default_initializer;
    }
}

/// Functions that some code must not use.
#[derive(Default)]
pub struct Forbidden {
    pub ids: HashSet<u64>,
    /// The signatures, by the class's name.
    pub constructors: HashMap<String, Vec<String>>,
    pub destructors: HashSet<String>,
}

impl Forbidden {
    pub fn add(&mut self, function: &Decl) {
        self.ids.insert(function.id);
        if function.is_trivial && function.is_generated || !function.is_referenced {
            return;
        }
        let name = function.name.clone();
        match function.kind {
            Kind::Constructor => self.constructors.entry(name).or_default().push(function.signature.clone()),
            Kind::Destructor => drop(self.destructors.insert(name)),
            _ => {}
        }
    }

    fn name_by_typedef(&mut self, name: &str) {
        let signatures = self.constructors.get(NAMED_BY_TYPEDEF).cloned();
        self.constructors.extend(signatures.map(|signatures| (name.into(), signatures)));
        if self.destructors.contains(NAMED_BY_TYPEDEF) {
            self.destructors.insert(name.into());
        }
    }

    pub fn is_in(&self, uses: &Uses) -> bool {
        let constructs = |(class, text): &(ast::Class, String)| {
            let is_called =
                |signatures: &Vec<String>| signatures.iter().any(|signature| text.contains(signature));
            match class.is_certain {
                true => self.constructors.get(&class.name).is_some_and(is_called),
                false => self.constructors.values().any(is_called),
            }
        };
        let destroys = |class: &ast::Class| {
            self.destructors.contains(&class.name) || !class.is_certain && !self.destructors.is_empty()
        };
        uses.functions.iter().chain(&uses.others).any(|id| self.ids.contains(id))
            || uses.constructed.iter().any(constructs)
            || uses.destroyed.iter().any(destroys)
    }
}

pub struct Function {
    pub decl: Decl,
    pub uses: Uses,
    pub default_arguments: Uses,
}

#[derive(Default)]
pub struct Class {
    pub name: String,
    pub members: Uses,
    /// For a closure that captures a reference or `this`, the function that makes it.
    pub captures_from: Option<u64>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Base {
    pub of: String,
    pub name: String,
    pub is_virtual: bool,
}

/// What has been seen of an open declaration.
#[derive(Default)]
struct Seen {
    /// A function's body, or a class's fields and bases with their initializers.
    uses: Uses,
    default_arguments: Uses,
    captures_reference: bool,
}

#[derive(Default)]
pub struct Declarations {
    pub is_for_gpu: bool,
    seen: Vec<Seen>,
    /// This side's, unless they are dependent or have nothing to judge.
    pub functions: Vec<Function>,
    pub classes: HashMap<u64, Class>,
    pub bases: HashSet<Base>,
    pub declared: HashSet<u64>,
    pub other_side: Forbidden,
    /// Variables that are the host's unless the function around them is the GPU's.
    pub host_variables: Vec<(u64, Option<u64>)>,
    /// The names of a class, and of a base whose constructors it has.
    pub inherited_constructors: Vec<(String, String)>,
    pub kernels: HashSet<u64>,
    /// Clang refers to `operator delete` without saying so. This is whether one is the other side's alone.
    pub has_wrong_member_delete: bool,
    pub has_own_global_delete: bool,
    /// The functions and variables that are template arguments, by their own names and by their specializations'
    /// addresses. Where they are used, the tree has only one of those words.
    template_arguments: HashMap<String, Vec<u64>>,
    last_typedef: String,
    /// The next node is what a `delete` destroys.
    is_deleting: bool,
    /// The next node is a template's argument.
    is_in_argument: bool,
    has_trivial_abi: bool,
}

impl Visitor for Declarations {
    fn visit(&mut self, node: &Node, open: &[Decl]) {
        self.seen.resize_with(open.len(), Seen::default);
        self.declared.extend(scopes::opened_by(node, open).filter(|it| it.is_function()).map(|it| it.id));
        match node.kind {
            "TrivialABIAttr" => self.has_trivial_abi = true,
            "TypedefDecl" | "TypeAliasDecl" => {
                words(node.head()).last().unwrap_or_default().clone_into(&mut self.last_typedef)
            }
            "CXXRecord" if node.details == "''" => self.other_side.name_by_typedef(&self.last_typedef),
            _ => {}
        }
        self.note_in_parent(node, open);
        if open.last().is_some_and(|decl| !decl.is_dependent) {
            self.note_uses(node, open);
        }
    }

    fn close(&mut self, decl: &Decl, open: &[Decl]) {
        let Some(seen) = self.seen.pop().filter(|_| !decl.is_dependent) else { return };
        if decl.is_function() {
            self.close_function(decl, seen, open);
        } else if decl.kind == Kind::Variable && decl.is_static && !decl.is_device && self.is_for_gpu {
            self.host_variables.push((decl.id, decl.enclosing));
        } else if decl.kind == Kind::Class {
            let captures_from = decl.enclosing.filter(|_| seen.captures_reference);
            let Uses { functions, others, destroyed, .. } = &seen.uses;
            if captures_from.is_some() || functions.len() + others.len() + destroyed.len() > 0 {
                self.classes
                    .insert(decl.id, Class { name: decl.name.clone(), members: seen.uses, captures_from });
            }
        }
    }
}

impl Declarations {
    pub fn new(is_for_gpu: bool) -> Self {
        Self { is_for_gpu, ..Self::default() }
    }

    fn note_in_parent(&mut self, node: &Node, open: &[Decl]) {
        let is_argument = node.kind == "TemplateArgument" && node.details.starts_with("decl");
        let is_argument = std::mem::replace(&mut self.is_in_argument, is_argument);
        let Some((index, is_child)) = scopes::around(node, open) else { return };
        let parent = &open[index];
        match node.kind {
            _ if is_argument => {
                for word in [node.type_name().into(), format!("{:#x}", parent.id)] {
                    self.template_arguments.entry(word).or_default().push(node.id);
                }
            }
            "constructed" | "nominated" if parent.kind == Kind::Class => {
                self.inherited_constructors.push((parent.name.clone(), node.type_name().into()))
            }
            "FieldDecl" if is_child => {
                self.seen[index].captures_reference |=
                    node.details.ends_with("&'") || node.details.contains("(&)")
            }
            "CXXThisExpr" if is_child && parent.kind == Kind::Lambda => {
                self.classes.entry(parent.class).or_default().captures_from = parent.enclosing;
            }
            _ if is_base(node) && !parent.is_dependent => self.bases.extend(node.class().map(|base| Base {
                of: parent.name.clone(),
                name: base.name,
                is_virtual: node.kind == "virtual",
            })),
            _ => {}
        }
    }

    fn note_uses(&mut self, node: &Node, open: &[Decl]) {
        let is_deleted = std::mem::replace(&mut self.is_deleting, node.kind == "CXXDeleteExpr");
        let owns = |decl: &Decl| decl.is_function() || decl.kind == Kind::Class;
        let Some(at) = open.iter().rposition(owns).filter(|at| open[*at].id != node.id) else { return };
        let (owner, is_base) = (&mut self.seen[at], is_base(node));
        let uses = match open.get(at + 1).map(|decl| (decl.kind, decl.id)) {
            Some((Kind::Parameter, id)) if id != node.id => &mut owner.default_arguments,
            Some((Kind::Field, _)) => &mut owner.uses,
            _ if open[at].kind == Kind::Class && !is_base => return,
            _ => &mut owner.uses,
        };
        if !self.template_arguments.is_empty() {
            uses.others
                .extend(words(node.details).filter_map(|word| self.template_arguments.get(word)).flatten());
        }

        let is_evaluated = !node.details.contains("non_odr_use_");
        match node.kind {
            // Clang makes an unlisted copy of a builtin for each address space.
            "DeclRefExpr"
                if node.details.contains("'__builtin_") && node.details.contains("address_space") => {}
            "DeclRefExpr" if is_evaluated && node.details.contains(" Function 0x") => {
                uses.functions.extend(node.target())
            }
            "DeclRefExpr" if node.details.contains(" ParmVar 0x") => {}
            "DeclRefExpr" | "MemberExpr" | "CXXNewExpr" | "CXXDeleteExpr" if is_evaluated => {
                uses.others.extend(node.target())
            }
            "CXXConstructExpr" | "CXXTemporaryObjectExpr" => {
                uses.constructed.extend(node.class().map(|class| (class, node.details.into())))
            }
            "InitListExpr" | "CXXParenListInitExpr" => uses.listed.extend(node.class()),
            "CXXDefaultArgExpr" => uses.has_default_argument = true,
            "CXXDefaultInitExpr" => uses.has_default_initializer = true,
            _ => {}
        }
        // The caller destroys a parameter, unless its class says otherwise.
        let is_variable = node.kind.ends_with("Decl") && (node.kind != "ParmVarDecl" || self.has_trivial_abi);
        if node.kind == "CXXBindTemporaryExpr" || is_variable && node.has_flag("destroyed") {
            uses.destroyed.extend(node.class());
        } else if is_base || is_deleted || matches!(node.kind, "CXXCtorInitializer" | "FieldDecl") {
            // Nothing says that these have a destructor, and most arrays are of numbers.
            let details = if is_deleted { node.details.replace(" *'", "'") } else { node.details.into() };
            let class = Node { details: &details, ..Node::default() }.class();
            uses.destroyed.extend(
                class.map(|class| ast::Class { is_certain: !is_deleted || class.is_certain, ..class }),
            );
        }
        // An array's elements and a list's members are destroyed if a later one throws.
        if matches!(node.kind, "CXXConstructExpr" | "InitListExpr") {
            uses.destroyed.extend(node.class().map(|class| ast::Class { is_certain: true, ..class }));
        }
        uses.has_new |= node.kind == "CXXNewExpr";
        let unsupported = if self.is_for_gpu { &ON_GPU } else { &ON_HOST };
        let is_variable_length = |bound: &str| {
            bound.split(']').next().is_some_and(|it| it.parse::<u64>().is_err() && !it.is_empty())
        };
        uses.has_unsupported |= unsupported.nodes.contains(&node.kind)
            || node.kind != "StringLiteral"
                && (unsupported.types.iter().any(|name| node.details.contains(name))
                    || self.is_for_gpu && node.details.split('[').skip(1).any(is_variable_length));
    }

    fn close_function(&mut self, decl: &Decl, seen: Seen, open: &[Decl]) {
        let Seen { mut uses, default_arguments, .. } = seen;
        let is_member = open.last().is_some_and(|class| class.kind == Kind::Class);
        if decl.name == "delete" {
            let is_own = decl.is_on(self.is_for_gpu) && !decl.is_generated;
            self.has_wrong_member_delete |= is_member && !is_own && decl.is_referenced;
            self.has_own_global_delete |= !is_member && (is_own || !self.is_for_gpu);
        }
        self.kernels.extend((decl.is_kernel && self.is_for_gpu).then_some(decl.id));
        // Clang also holds a lambda's default arguments against the function that it is in.
        if let Some(enclosing) = open.iter().rposition(Decl::is_function) {
            self.seen[enclosing].uses.add(default_arguments.clone());
        }
        let Uses { functions, others, constructed, .. } = &default_arguments;
        let has_defaults = functions.len() + others.len() + constructed.len() > 0;
        if !decl.is_on(self.is_for_gpu) {
            self.other_side.add(decl);
        } else if (decl.start.is_some() || has_defaults) && (self.is_for_gpu || !decl.is_kernel) {
            uses.has_unsupported |=
                ON_GPU.types.iter().any(|name| self.is_for_gpu && decl.signature.contains(name));
            // A destructor and a lambda's function can also be wrong by their class.
            if has_defaults || !uses.is_empty() || decl.kind == Kind::Destructor || decl.enclosing.is_some() {
                self.functions.push(Function { decl: decl.clone(), uses, default_arguments });
            }
        }
    }
}

fn is_base(node: &Node) -> bool {
    node.kind.ends_with("public") || matches!(node.kind, "private" | "protected" | "virtual")
}
