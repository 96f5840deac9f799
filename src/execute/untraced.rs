//! Evidence without tracing: clang's own lists of the headers that it read and the jobs that it ran.
//! A variable asks for the headers, so the command stays as it is and keeps its own depfile; and
//! unlike a depfile, that list covers the pass of every architecture.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{fs, io};

use super::{gpu_part, libraries};
use crate::model::role::Role;
use crate::plan::jobs::words_of;
use crate::sys::child;
use crate::sys::trace::Trace;

/// `why` says what stopped the tracer. Without a scratch directory the headers go unrecorded.
pub fn run(mut command: Command, scratch: Option<&Path>, why: &str) -> io::Result<(ExitStatus, Trace)> {
    let job_log = job_log(&command);
    let header_list = scratch.map(|dir| dir.join("headers"));
    if let Some(list) = &header_list {
        command.env("CC_PRINT_HEADERS", "1").env("CC_PRINT_HEADERS_FILE", list);
    }
    let status = child::run(&mut command)?;

    let mut trace = Trace::default();
    for header in headers(&header_list.and_then(|list| fs::read(list).ok()).unwrap_or_default()) {
        add(&mut trace, &header, false);
    }
    let own = [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_owned).collect();
    for job in jobs(&job_log).iter().chain([&own]) {
        add_job(&mut trace, job);
    }
    trace.gaps.insert(format!(
        "tracing was refused ({why}), so only clang's own lists of headers and jobs were recorded"
    ));
    Ok((status, trace))
}

/// `CC_PRINT_OPTIONS` would save this call, but it takes the jobs out of what `-v` prints.
fn job_log(command: &Command) -> Vec<u8> {
    let name = Path::new(command.get_program()).file_name().and_then(OsStr::to_str);
    if name.and_then(gpu_part::tool) != Some(Role::Clang) {
        return Vec::new();
    }
    let mut dry_run = Command::new(command.get_program());
    dry_run.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = dry_run.arg("-###").args(command.get_args()).stdin(Stdio::null()).output();
    output.map(|output| output.stderr).unwrap_or_default()
}

/// One path a line, with `\` before `\` and `"`.
pub fn headers(list: &[u8]) -> Vec<PathBuf> {
    let unescape = |line: &[u8]| {
        let mut bytes = line.iter().copied();
        let next = || bytes.next().and_then(|byte| if byte == b'\\' { bytes.next() } else { Some(byte) });
        OsString::from_vec(std::iter::from_fn(next).collect()).into()
    };
    list.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(unescape).collect()
}

/// One job a line, each word in double quotes as for a shell, among other lines.
pub fn jobs(log: &[u8]) -> Vec<Vec<OsString>> {
    let lines = log.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b" \""));
    lines.filter_map(words_of).collect()
}

fn add_job(trace: &mut Trace, job: &[OsString]) {
    let Some((program, args)) = job.split_first() else { return };
    add(trace, program.as_ref(), true);
    libraries::named_by(args).iter().for_each(|library| add(trace, library, false));
    for (before, arg) in job.iter().zip(args) {
        match before.to_str() {
            Some("-o" | "-MF" | "-dependency-file") => {
                Path::new(arg).canonicalize().into_iter().for_each(|path| trace.add_written(path));
            }
            Some("-main-file-name" | "-MT" | "-MQ" | "-dynamic-linker" | "-soname") => {}
            _ => add(trace, arg.as_ref(), false),
        }
    }
}

fn add(trace: &mut Trace, path: &Path, executed: bool) {
    if let Ok(name) = path::absolute(path) {
        trace.add_by_name(name, executed);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn names_come_back_as_clang_had_them(words in prop::collection::vec("[a-c \"'$#é\\\\]{1,8}", 1..5)) {
            let escaped = words.iter().map(|word| word.replace('\\', "\\\\").replace('"', "\\\""));
            let list: String = escaped.clone().map(|word| word + "\n").collect();
            prop_assert_eq!(headers(list.as_bytes()), words.iter().map(PathBuf::from).collect::<Vec<_>>());
            let line: String = escaped.map(|word| format!(" \"{}\"", word.replace('$', "\\$"))).collect();
            let log = format!("clang version 19\n{line}\n");
            prop_assert_eq!(jobs(log.as_bytes()), [words.iter().map(OsString::from).collect::<Vec<_>>()]);
        }
    }
}
