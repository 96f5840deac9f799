//! What a precompiled header forgets about variables: their turn among the initializers, that an initializer
//! was no constant, and that the host uses one of the GPU's.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::ast::{Node, Position};
use super::scopes::{self, Decl, Kind, Visitor};
use super::text::words;

/// With only these and literals, a variable's address is a constant.
const PLAIN_NODES: [&str; 7] = [
    "DeclRefExpr",
    "MemberExpr",
    "ArraySubscriptExpr",
    "ParenExpr",
    "InitListExpr",
    "ImplicitValueInitExpr",
    "ConstantExpr",
];
/// The same for operators and casts, as their lines name them.
const PLAIN_OPERATIONS: &str = "prefix '&'|prefix '-'|' '+'|' '*'|' '/'|ToPointerDecay>|<NoOp>|<BitCast>|<NullToPointer>|\
    <IntegralCast>|<IntegralToFloating>|<FloatingCast>|<DerivedToBase (";

const NEVER: usize = usize::MAX;

/// What has been seen of an open declaration.
#[derive(Default)]
struct Seen {
    previous: Option<u64>,
    is_constexpr: bool,
    is_const: bool,
    is_extern: bool,
    has_initializer: bool,
    /// Such as `std::move`, whose body clang never instantiates.
    is_builtin: bool,
    /// Such a variable is registered whoever uses it, or never.
    is_managed_or_shared: bool,
    code: Code,
}

/// An initializer or a body, without what is not evaluated.
#[derive(Default)]
struct Code {
    variables: Vec<u64>,
    members: Vec<u64>,
    callees: Vec<u64>,
    /// Whether it does more than take addresses.
    computes: bool,
    /// Whether it may read memory that it does not name.
    is_opaque: bool,
    /// Whether it names a parameter, `this` or a variable that is not `const`.
    varies: bool,
    /// The classes of its braced lists.
    listed: Vec<String>,
}

impl Code {
    fn named(&self) -> Vec<u64> {
        [&self.variables[..], &self.callees].concat()
    }

    fn names_something(&self) -> bool {
        self.is_opaque || !self.variables.is_empty() || !self.callees.is_empty()
    }

    fn add(&mut self, inner: Self) {
        self.variables.extend(inner.variables);
        self.members.extend(inner.members);
        self.callees.extend(inner.callees);
        self.computes |= inner.computes;
        self.is_opaque |= inner.is_opaque;
        self.varies |= inner.varies;
    }
}

/// A variable that is initialized at run time, but only emitted if it is used.
#[derive(Clone)]
pub struct Late {
    pub at: Position,
    pub name: String,
    pub was_declared_before: bool,
}

#[derive(Default)]
pub struct Variables {
    is_for_gpu: bool,
    is_relocatable: bool,
    seen: Vec<Seen>,
    /// The next name is that of a function that is called.
    is_calling: bool,
    pure_functions: HashSet<u64>,
    thread_locals: HashSet<u64>,
    /// The classes whose default initializers name something. Older clangs do not print these where they are used.
    computing_classes: HashSet<String>,
    /// Those outside functions whose initializers compute, each with what it calls.
    computed: Vec<(Late, Vec<u64>)>,
    registered_on_use: HashSet<u64>,
    used_by_host: HashSet<u64>,
    /// Constants and `constexpr` functions as they were declared before any definition, each with its earlier declaration.
    undefined: HashMap<u64, Option<u64>>,
    /// For those that got one, how many variables had been `evaluated` by then.
    defined_at: HashMap<u64, usize>,
    /// The `constexpr` functions that have bodies, each with what it names.
    evaluable: Vec<(u64, Vec<u64>)>,
    /// What each variable names whose value clang tries to work out at once.
    evaluated: Vec<Vec<u64>>,
}

impl Variables {
    pub fn new(is_for_gpu: bool, is_relocatable: bool) -> Self {
        Self { is_for_gpu, is_relocatable, ..Self::default() }
    }

    /// With a call that is not pure, clang emits one in its turn or works out its value.
    pub fn late(&self) -> Vec<Late> {
        let is_pure = |callees: &[u64]| callees.iter().all(|id| self.pure_functions.contains(id));
        self.computed.iter().filter(|(_, callees)| is_pure(callees)).map(|(late, _)| late.clone()).collect()
    }

    /// Whether the host's object would leave one unregistered, or register it by another name.
    /// On the GPU's side, a trial compile shows the same.
    pub fn forgets_a_use_by_the_host(&self) -> bool {
        !self.is_for_gpu && !self.registered_on_use.is_disjoint(&self.used_by_host)
    }

    /// Whether one was no constant for want of a definition. Clang would try again, and might then have it.
    pub fn evaluates_too_early(&self) -> bool {
        let defined_at = |id: &u64| (*id, self.defined_at.get(id).copied().unwrap_or(NEVER));
        let mut ready_at = HashMap::<_, _>::from_iter(self.undefined.keys().map(defined_at));
        let latest = |ready_at: &HashMap<u64, usize>, named: &[u64]| {
            named.iter().filter_map(|id| ready_at.get(id).copied()).max()
        };
        let mut has_changed = true;
        while mem::take(&mut has_changed) {
            for (id, named) in &self.evaluable {
                if let Some(time) = latest(&ready_at, named).filter(|time| Some(time) > ready_at.get(id)) {
                    ready_at.insert(*id, time);
                    has_changed = true;
                }
            }
        }
        let is_early = |(index, named): (usize, &Vec<u64>)| latest(&ready_at, named) > Some(index);
        self.evaluated.iter().enumerate().any(is_early)
    }

    fn note_constant(&mut self, decl: &Decl, seen: &Seen) {
        if decl.is_function() && decl.start.is_some() {
            self.evaluable.extend(seen.code.names_something().then(|| (decl.id, seen.code.named())));
        } else if !seen.has_initializer && !decl.is_defaulted && !seen.is_builtin {
            self.undefined.insert(decl.id, seen.previous);
            return;
        }
        let mut earlier = seen.previous;
        while let Some(id) = earlier.filter(|id| self.defined_at.insert(*id, self.evaluated.len()).is_none())
        {
            earlier = self.undefined.get(&id).copied().flatten();
        }
    }

    fn note_code(&mut self, node: &Node) {
        let Some(Seen { code, .. }) = self.seen.last_mut() else { return };
        if matches!(node.kind, "DeclRefExpr" | "MemberExpr") {
            let is_callee = mem::take(&mut self.is_calling);
            let is_variable =
                [" Var 0x", " VarTemplateSpecialization 0x"].iter().any(|it| node.details.contains(it));
            let target = node.target().filter(|_| !node.details.contains("non_odr_use_"));
            code.callees.extend(target.filter(|_| is_callee));
            code.variables.extend(target.filter(|_| is_variable));
            code.members.extend(target.filter(|_| node.kind == "MemberExpr"));
            code.computes |= is_variable && node.details.ends_with("&'")
                || target.is_some_and(|id| self.thread_locals.contains(&id));
            code.varies |=
                target.is_some() && (is_variable && !node.is_const() || node.details.contains(" ParmVar 0x"));
        }
        match node.kind {
            "CXXThisExpr" => code.varies = true,
            "UnaryOperator" => code.is_opaque |= node.details.contains("prefix '*'"),
            "InitListExpr" | "CXXParenListInitExpr" => {
                code.listed.extend(node.class().map(|class| class.name))
            }
            "CXXDefaultInitExpr" => {
                code.is_opaque |= code.listed.iter().any(|class| self.computing_classes.contains(class))
            }
            kind => self.is_calling |= kind.ends_with("CallExpr"),
        }
        code.computes = code.computes || computes(node);
    }

    fn close_variable(&mut self, decl: &Decl, seen: &Seen) {
        if decl.is_device {
            let depends_on_use = decl.is_inline || self.is_relocatable && !seen.is_extern;
            self.registered_on_use.extend((depends_on_use && !seen.is_managed_or_shared).then_some(decl.id));
        } else if decl.is_static && seen.is_const && !decl.is_instantiated {
            self.note_constant(decl, seen);
        }
        let Some(at) = decl.start.clone().filter(|_| !seen.is_constexpr && seen.code.names_something())
        else {
            return;
        };
        if !self.is_for_gpu && decl.enclosing.is_none() && seen.code.computes {
            let late = Late { at, name: decl.name.clone(), was_declared_before: seen.previous.is_some() };
            self.computed.push((late, seen.code.callees.clone()));
        }
        if (decl.is_static || seen.is_const) && !seen.code.varies {
            self.evaluated.push(seen.code.named());
        }
    }
}

fn computes(node: &Node) -> bool {
    let is_plain_operation = || {
        PLAIN_OPERATIONS.split('|').any(|it| node.details.contains(it)) && !node.details.contains("virtual ")
    };
    (node.kind.ends_with("Expr") || node.kind.ends_with("Operator"))
        && !node.kind.contains("Literal")
        && !PLAIN_NODES.contains(&node.kind)
        && !is_plain_operation()
}

impl Visitor for Variables {
    fn visit(&mut self, node: &Node, open: &[Decl]) {
        self.seen.resize_with(open.len(), Seen::default);
        let (Some(decl), Some(seen)) = (open.last().filter(|decl| !decl.is_dependent), self.seen.last_mut())
        else {
            return;
        };
        if scopes::opened_by(node, open).is_none() {
            seen.is_managed_or_shared |= matches!(node.kind, "HIPManagedAttr" | "CUDASharedAttr");
            seen.is_builtin |= node.kind == "BuiltinAttr";
            self.note_code(node);
            return;
        }
        seen.previous = node.previous;
        if decl.is_function() {
            seen.is_constexpr = words(node.head()).any(|word| word == "constexpr");
        } else if decl.kind == Kind::Variable {
            seen.is_constexpr = node.has_flag("constexpr") || node.has_flag("constinit");
            seen.is_const = node.is_const();
            seen.is_extern = node.has_flag("extern");
            seen.has_initializer =
                ["cinit", "callinit", "listinit", "parenlistinit"].iter().any(|it| node.has_flag(it));
            self.thread_locals
                .extend((node.has_flag("tls") || node.has_flag("tls_dynamic")).then_some(decl.id));
        }
    }

    fn close(&mut self, decl: &Decl, open: &[Decl]) {
        let Some(seen) = self.seen.pop().filter(|_| !decl.is_dependent) else { return };
        match decl.kind {
            Kind::Variable => self.close_variable(decl, &seen),
            Kind::Field if seen.code.names_something() => {
                self.computing_classes.extend(open.last().map(|class| class.name.clone()))
            }
            _ if decl.is_function() => {
                self.pure_functions.extend(decl.is_pure.then_some(decl.id));
                if seen.is_constexpr {
                    self.note_constant(decl, &seen);
                }
            }
            _ => {}
        }

        match self.seen.last_mut().filter(|_| !decl.is_function()) {
            Some(Seen { code, .. })
                if matches!(decl.kind, Kind::Variable | Kind::Parameter | Kind::Lambda) =>
            {
                code.add(seen.code)
            }
            // Clang takes all that is outside a function for the host's.
            _ if !decl.is_function() || decl.is_on(false) && !decl.is_kernel => {
                self.used_by_host.extend(seen.code.variables.into_iter().chain(seen.code.members))
            }
            _ => {}
        }
    }
}
