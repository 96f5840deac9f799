//! What the syntax tree of some headers says about precompiling them.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use super::ast::Position;
use super::declarations::Declarations;
use super::deferred::{self, TRAP};
use super::forgotten::Forgotten;
use super::scopes::{self, Visitor};
use super::unseen::Unseen;
use super::variables::Variables;

/// After the name of a variable whose turn among the initializers would be forgotten.
const VARIABLE_TRAP: &str = " [[clang::unavailable]]";

#[derive(Debug)]
pub struct Findings {
    /// Why they must not be precompiled.
    pub refusal: Option<&'static str>,
    /// Each with the text that is there, and the trap to put after it.
    pub traps: BTreeMap<Position, (String, &'static str)>,
    /// The words by which a source could complete a user's class that has an unused private field.
    pub completing: Vec<String>,
    /// Lambdas and classes that go by their positions.
    pub unnamed_types: Vec<Position>,
}

impl Findings {
    /// `is_users` is false for a system header.
    pub fn read(
        dump: impl BufRead,
        preprocessed: impl BufRead,
        is_for_gpu: bool,
        is_relocatable: bool,
        is_users: impl Fn(&Position) -> bool,
    ) -> io::Result<Self> {
        let mut declarations = Declarations::new(is_for_gpu);
        let (mut variables, mut forgotten) =
            (Variables::new(is_for_gpu, is_relocatable), Forgotten::default());
        let mut unseen = Unseen::default();
        let mut visitors: Vec<&mut dyn Visitor> = vec![&mut declarations, &mut variables, &mut forgotten];
        if is_for_gpu {
            visitors.push(&mut unseen);
        }
        scopes::walk(dump, &mut visitors)?;

        let mut suspects = deferred::suspects(declarations);
        suspects.retain(|function| function.start.is_some());
        let late = variables.late();
        let hiding = if is_for_gpu { unseen.suspects(preprocessed)? } else { Ok(Vec::new()) };
        let unclear = hiding.as_ref().err().copied();
        let refusals = [
            // An earlier declaration would have no trap.
            (
                late.iter().any(|it| it.was_declared_before),
                "a variable would lose its turn among the initializers",
            ),
            (suspects.iter().any(|it| it.is_generated), "a generated constructor may call the other side"),
            (forgotten.shares_lambda_numbers(), "the count of their lambdas would be forgotten"),
            (forgotten.has_attribute, "a section or a type tag would be forgotten"),
            (variables.forgets_a_use_by_the_host(), "the host's use of a GPU variable would be forgotten"),
            (variables.evaluates_too_early(), "a constant is used before it is defined"),
        ];
        let braces = suspects.into_iter().filter_map(|it| it.start).chain(hiding.into_iter().flatten());
        let in_functions = braces.map(|brace| (brace, ("{".into(), TRAP)));
        let in_variables = late.into_iter().map(|it| (it.at, (it.name, VARIABLE_TRAP)));
        let open_classes = forgotten.open_classes().into_iter().filter(|(at, _)| is_users(at));
        Ok(Self {
            refusal: unclear.or(refusals.into_iter().find_map(|(holds, reason)| holds.then_some(reason))),
            traps: in_variables.chain(in_functions).collect(),
            completing: open_classes.flat_map(|(_, signs)| signs).collect(),
            unnamed_types: forgotten.unnamed_types,
        })
    }
}
