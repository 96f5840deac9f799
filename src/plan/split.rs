//! One call with several HIP or CUDA sources as several calls, since `-cuid` holds for a whole call.

use std::ffi::OsString;

use super::arguments::{Arg, CommandLine};
use super::call::{Call, Input, Offload, Phase};
use super::caller::Caller;
use super::error::PlanError;

/// These name further outputs after the sources or the program, which a split would change.
const BOUND_TO_ONE_CALL: &[&str] =
    &["-MD", "-MMD", "-MJ", "-save-temps", "-gsplit-dwarf", "--coverage", "-ftime-trace"];

/// `None` where the call has to stay whole. It then keeps clang's own ids.
pub fn by_unit(call: &Call, units: &[&Input], caller: &Caller) -> Result<Option<Vec<Call>>, PlanError> {
    let links = call.phase == Phase::Link && !call.is_device_only() && !call.line.has_any(BOUND_TO_ONE_CALL);
    let compiles = matches!(call.phase, Phase::Assembly | Phase::Object) && !call.line.has("-o");
    if units.len() < 2 || !(links || compiles) {
        return Ok(None);
    }
    let part = |words: Vec<OsString>| Call::new(CommandLine::parse(words), call.is_cxx);
    let args = || call.line.args.iter().enumerate();
    let only = |input: &Input, is_kept: &dyn Fn(&Arg) -> bool| -> Vec<OsString> {
        let kept = args().filter(|(at, arg)| if arg.is_input() { *at == input.at } else { is_kept(arg) });
        kept.flat_map(|(_, arg)| arg.words.clone()).collect()
    };
    if compiles {
        return Ok(Some(call.inputs.iter().map(|input| part(only(input, &|_| true))).collect()));
    }

    let scratch = caller.files.scratch_dir().map_err(PlanError::Scratch)?;
    let object = |at: usize| OsString::from(scratch.join(format!("{at}.o")));
    let quiet = OsString::from("-Qunused-arguments");
    let mut calls = Vec::new();
    for source in call.sources() {
        let mut words = only(source, &|arg| !matches!(arg.name.as_str(), "-o" | "--emit-static-lib"));
        words.extend([quiet.clone(), "-c".into(), "-o".into(), object(source.at)]);
        calls.push(part(words));
    }
    let is_source = |at| call.sources().any(|source| source.at == at);
    let link = args()
        .filter(|(_, arg)| arg.name != "-x")
        .flat_map(|(at, arg)| if is_source(at) { vec![object(at)] } else { arg.words.clone() });
    let hip_link = (call.offload == Some(Offload::Hip)).then(|| "--hip-link".into());
    calls.push(part(link.chain(hip_link).chain([quiet]).collect()));
    Ok(Some(calls))
}
