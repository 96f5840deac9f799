//! The diagnostics that clang holds back until the end of a compile, and that a precompiled header forgets.
//!
//! An inline function may do what this side cannot, such as call a host function from the GPU. That is an
//! error only if code for this side uses the function. So each function that may be such a one is
//! precompiled with a *trap*: a call, never executed, to a template that has the same kind of error.
//! Templates are instantiated by the real compile, so clang's own check then finds whether a trap is
//! reached. If one is, the pass is compiled again plainly. A trap too many costs only that time.

use std::collections::HashSet;
use std::mem;

use super::declarations::{Class, Declarations, Forbidden, Function, Uses};
use super::scopes::{Decl, Kind};

/// It goes just inside a function's opening brace.
pub const TRAP: &str = "if(0)::__gpushim_trap<0>();";

/// Comes before every other header.
pub fn trap_header(is_for_gpu: bool) -> String {
    let other_side = if is_for_gpu { "__host__" } else { "__device__" };
    format!(
        "#pragma clang system_header\n\
         __attribute__(({other_side})) void __gpushim_other_side();\n\
         template <int> __attribute__((__host__, __device__)) inline void __gpushim_trap() {{ __gpushim_other_side(); }}\n"
    )
}

/// The functions that need a trap.
pub fn suspects(mut all: Declarations) -> Vec<Decl> {
    for (id, enclosing) in mem::take(&mut all.host_variables) {
        if enclosing.is_none_or(|function| all.other_side.ids.contains(&function)) {
            all.other_side.ids.insert(id);
        }
    }
    all.inherited_constructors.dedup();
    for (class, base) in all.inherited_constructors.iter().filter(|(class, base)| class != base) {
        let inherited = all.other_side.constructors.get(base).cloned().unwrap_or_default();
        all.other_side.constructors.entry(class.clone()).or_default().extend(inherited);
    }
    let judge = Judge::new(&all);
    all.functions.iter().filter(|it| judge.needs_trap(it)).map(|it| it.decl.clone()).collect()
}

struct Judge<'a> {
    all: &'a Declarations,
    /// Default arguments and initializers count as the code of whoever leaves them out.
    wrong_defaults: Forbidden,
    wrongly_initialized: HashSet<&'a str>,
    /// A destructor also destroys the virtual bases of its bases.
    with_wrong_virtual_base: HashSet<&'a str>,
}

impl<'a> Judge<'a> {
    fn new(all: &'a Declarations) -> Self {
        let mut judge = Self {
            all,
            wrong_defaults: Forbidden::default(),
            wrongly_initialized: HashSet::new(),
            with_wrong_virtual_base: HashSet::new(),
        };
        // One default argument may leave out another.
        while let Some(function) = all.functions.iter().find(|it| {
            !judge.wrong_defaults.ids.contains(&it.decl.id)
                && (judge.is_wrong(&it.default_arguments) || judge.leaves_out_wrongly(&it.default_arguments))
        }) {
            judge.wrong_defaults.add(&function.decl);
        }
        let classes = all.classes.values().filter(|class| judge.has_wrong_initializer(class));
        judge.wrongly_initialized = classes.map(|class| &*class.name).collect();
        let known = &mut judge.with_wrong_virtual_base;
        while let Some(base) = all.bases.iter().find(|base| {
            !known.contains(&*base.of)
                && (base.is_virtual && all.other_side.destructors.contains(&base.name)
                    || known.contains(&*base.name))
        }) {
            known.insert(&base.of);
        }
        judge
    }

    fn is_wrong(&self, uses: &Uses) -> bool {
        let Declarations { other_side, declared, kernels, .. } = self.all;
        other_side.is_in(uses)
            || uses.functions.iter().any(|id| !declared.contains(id) || kernels.contains(id))
    }

    fn leaves_out_wrongly(&self, uses: &Uses) -> bool {
        uses.has_default_argument && self.wrong_defaults.is_in(uses)
    }

    fn has_wrong_initializer(&self, class: &Class) -> bool {
        let members = Uses { destroyed: Vec::new(), ..class.members.clone() };
        self.is_wrong(&members) || self.leaves_out_wrongly(&members)
    }

    fn needs_trap(&self, Function { decl, uses, .. }: &Function) -> bool {
        let (all, class) = (self.all, self.all.classes.get(&decl.class));
        let own_class = class.filter(|_| decl.kind == Kind::Constructor);
        let initializes_wrongly = uses.has_default_initializer
            && (own_class.is_some_and(|class| self.has_wrong_initializer(class))
                || uses.listed.iter().any(|class| self.wrongly_initialized.contains(&*class.name)));
        let has_wrong_member = |class: &Class| {
            self.is_wrong(&Uses { destroyed: class.members.destroyed.clone(), ..Uses::default() })
        };
        let destroys_wrongly = decl.kind == Kind::Destructor
            && (class.is_some_and(has_wrong_member) || self.with_wrong_virtual_base.contains(&*decl.name));
        let deletes_wrongly = (all.has_wrong_member_delete || !all.has_own_global_delete)
            && (uses.has_new || decl.kind == Kind::Destructor && decl.is_virtual);
        let captures_wrongly = all.is_for_gpu
            && class.and_then(|class| class.captures_from).is_some_and(|id| all.other_side.ids.contains(&id));
        let is_unsupported = uses.has_unsupported && decl.is_on(!all.is_for_gpu) && !decl.is_kernel;
        initializes_wrongly
            || self.leaves_out_wrongly(uses)
            || !decl.is_inferred()
                && (self.is_wrong(uses)
                    || deletes_wrongly
                    || destroys_wrongly
                    || captures_wrongly
                    || is_unsupported)
    }
}
