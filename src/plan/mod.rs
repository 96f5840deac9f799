//! Turns a profile and a compiler's arguments into commands, their environment and a policy. Pure.

mod arguments;
mod bundle;
mod call;
mod caller;
pub mod code_object;
mod environment;
mod error;
mod flags;
mod for_builds;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod hipcc;
mod ir;
pub mod jobs;
mod pins;
mod policy;
pub mod precompile;
mod reproducible;
mod requirements;
mod split;
mod targets;
mod words;

use std::ffi::OsString;
use std::path::Path;

pub use self::arguments::CommandLine;
use self::call::{Call, Phase};
pub use self::caller::{Caller, Files};
use self::environment::InheritedPaths;
pub use self::error::PlanError;
pub use self::for_builds::Rules;
use self::pins::Pins;
use self::targets::Targets;
use self::words::Words;
use crate::model::invocation::{Invocation, Output, Policy, Step};
use crate::model::profile::Profile;

#[derive(Default)]
pub struct Plan {
    pub invocation: Invocation,
    pub warnings: Vec<String>,
    /// The variables that the compile does not get.
    pub dropped_variables: Vec<OsString>,
    pub rules: Rules,
}

/// `compiler` is `clang` or `clang++`.
pub fn plan(
    profile: &Profile,
    compiler: &str,
    args: &[OsString],
    caller: &Caller,
) -> Result<Plan, PlanError> {
    let mut line = CommandLine::read(args, caller)?;
    let mut warnings = targets::translate_old_spellings(&mut line);
    for_builds::settle_paths_of_the_profile(&mut line, profile, caller);
    let mut call = Call::new(line, compiler == "clang++");
    warnings.extend(for_builds::excuse_cmakes_probe(&mut call, &profile.lock));
    let reported = for_builds::as_reported(profile, &call, caller);
    let profile = reported.as_ref().unwrap_or(profile);
    let parts = split::by_unit(&call, &reproducible::units(&call, profile), caller)?;
    let policy = policy::of(&call, caller)?;
    let environment = environment::filter(profile, caller, policy.mode);
    let mut invocation = Invocation {
        command_line: [compiler.into()].into_iter().chain(args.iter().cloned()).collect(),
        env: environment.variables,
        through_link: reported
            .as_ref()
            .filter(|_| call.phase != Phase::Query)
            .map(|link| link.dir.clone().into()),
        ..Invocation::default()
    };

    // The front end takes none of the driver's flags, and a cut-short flag would take ours as its value.
    if call.line.is_cut_short
        || args.first().is_some_and(|first| first.as_encoded_bytes().starts_with(b"-cc1"))
    {
        invocation.steps.push(Step {
            program: profile.tool(compiler).into(),
            args: call.line.words(),
            ..Step::default()
        });
    } else {
        let targets = Targets::of(&call, &profile.lock)?;
        requirements::check(&call, &targets, &profile.lock)?;
        for part in parts.as_deref().unwrap_or(std::slice::from_ref(&call)) {
            let args = arguments_for(part, profile, &policy, caller)?;
            let is_separable = jobs::are_separable(part, caller);
            invocation.steps.push(Step { program: profile.tool(compiler).into(), args, is_separable });
        }
        let inputs = call.inputs.iter().filter(|input| input.path != Path::new("-"));
        invocation.inputs = inputs.map(|input| caller.absolute(&input.path)).collect();
        invocation.outputs = outputs(&call, &targets, profile, caller);
        invocation.side_outputs = call.depfiles().iter().map(|depfile| caller.absolute(depfile)).collect();
    }
    invocation.policy = policy;
    Ok(Plan { invocation, warnings, dropped_variables: environment.dropped, rules: Rules::of(&call, caller) })
}

fn arguments_for(
    call: &Call,
    profile: &Profile,
    policy: &Policy,
    caller: &Caller,
) -> Result<Vec<OsString>, PlanError> {
    let targets = &Targets::of(call, &profile.lock)?;
    let inherited = &InheritedPaths::of(call, caller, policy.mode);
    let pins = Pins { profile, call, targets, caller, inherited };
    let mut after = pins.search_paths()?;
    after.0.extend(reproducible::flags(call, profile, &policy.project, caller).0);

    // Without this, clang resolves the link that it is called by, and uses the tools at the far end.
    let mut words = Words(vec!["-no-canonical-prefixes".into()]);
    if profile.lock.accepts("--no-default-config") {
        words.flag("--no-default-config");
    }
    let quietly = |words: &mut Words, ours: Words| match profile.lock.accepts("--start-no-unused-arguments") {
        _ if ours.0.is_empty() => {}
        true => words.0.extend(
            [vec!["--start-no-unused-arguments".into()], ours.0, vec!["--end-no-unused-arguments".into()]]
                .concat(),
        ),
        false => words.0.extend(ours.0.into_iter().chain(["-Qunused-arguments".into()])),
    };
    quietly(&mut words, pins.defaults());
    words.0.extend(call.line.words());
    quietly(&mut words, after);
    Ok(words.0)
}

fn outputs(call: &Call, targets: &Targets, profile: &Profile, caller: &Caller) -> Vec<Output> {
    let is_checked = call.phase >= Phase::Object && !call.is_host_only();
    // A link of objects takes the version that they were compiled for.
    let default_version = profile.lock.code_object_version().filter(|_| call.sources().next().is_some());
    let output = |path| Output {
        path: caller.absolute(path),
        is_host_link: call.is_host_link(),
        archs: targets.archs.iter().filter(|_| is_checked).cloned().collect(),
        code_object_version: targets
            .asked_version
            .or(default_version)
            .filter(|_| is_checked && call.builds_for_device()),
    };
    call.output_paths().into_iter().map(output).collect()
}
