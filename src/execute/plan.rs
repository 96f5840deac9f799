//! Carries out what the driver planned, for a shim or for `gpushim compile`.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitStatus;

use super::ExecuteError;
use crate::formats::shell;
use crate::model::invocation::Step;
use crate::model::profile::Profile;
use crate::plan::Plan;

pub fn carry_out(profile: &Profile, plan: &Plan) -> Result<ExitStatus, ExecuteError> {
    for warning in &plan.warnings {
        say!("gpushim: warning: {warning}");
    }
    if is_logging() {
        let dropped = plan.dropped_variables.join(" ".as_ref());
        let mut log = [b"gpushim: dropped from the environment: ", dropped.as_bytes(), b"\n"].concat();
        for step in &plan.invocation.steps {
            log.extend([b"gpushim: running ", &shell::join(words_of(step))[..], b"\n"].concat());
        }
        let _ = io::stderr().write_all(&log);
    }
    let outcome =
        super::dependencies::amending(profile, &plan.rules, || super::execute(profile, &plan.invocation));
    if !outcome.as_ref().is_ok_and(ExitStatus::success) {
        super::vanished::explain(&profile.lock);
    }
    outcome
}

pub fn is_logging() -> bool {
    env::var_os("GPUSHIM_LOG").is_some_and(|level| !matches!(level.as_bytes(), b"" | b"0" | b"off"))
}

/// The steps as lines for a POSIX shell, each with its whole environment.
pub fn shell_script(plan: &Plan, scratch: Option<&Path>) -> Vec<u8> {
    let line = |step: &Step| {
        let variables =
            plan.invocation.env.iter().map(|(name, value)| [name.as_os_str(), value].join("=".as_ref()));
        // `env` would take such a program for one more variable.
        let has_equals = step.program.as_os_str().as_bytes().contains(&b'=');
        let launcher = ["/bin/sh", "-c", r#"exec "$0" "$@""#].into_iter().filter(move |_| has_equals);
        let words = ["env", "-i"]
            .map(OsString::from)
            .into_iter()
            .chain(variables)
            .chain(launcher.map(OsString::from))
            .chain(words_of(step));
        [shell::join(words), b"\n".into()].concat()
    };
    let make_scratch = |dir: &Path| [b"mkdir -p ", &shell::join([dir.into()])[..], b"\n"].concat();
    scratch.map(make_scratch).into_iter().chain(plan.invocation.steps.iter().map(line)).flatten().collect()
}

fn words_of(step: &Step) -> impl Iterator<Item = OsString> {
    [step.program.clone().into()].into_iter().chain(step.args.iter().cloned())
}
