//! The speed-ups change nothing but time. The oracle is clang's own driver, which runs when both are off.

mod always;
mod borrowing;
mod cache;
mod forgotten;
mod generated;
mod identity;
mod leading;
mod parallel;
mod wrong_side;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::project::{Project, files_below};
use crate::support::workspace::Run;

/// With a warning, a lambda, a string, an assertion and static initialisation, whose order could show.
const PROGRAM: &str = r#"#include <hip/hip_runtime.h>
#include <iostream>
#include <vector>
#ifndef SCALE
#define SCALE 2
#endif
template <typename F> __global__ void apply(float *x, F f) {
    assert(x);
    x[threadIdx.x] = f(sinf(x[0]));
}
std::vector<float> values(3);
int main() {
    int unused;
    apply<<<1, 1>>>(values.data(), [] __device__(float y) { return y * SCALE; });
    std::cout << __FILE__;
}
"#;

/// Flags for a quick pass, which reads none of the toolchain's headers.
const BARE_HOST: &str = "-nogpuinc -nogpulib -std=c++17 -O1 --offload-host-only -c";
const BARE_GPU: &str = "-nogpuinc -nogpulib -std=c++17 -O1 --offload-device-only -S";

/// Enough declarations to be worth precompiling. They can be repeated.
fn filler(name: &str) -> String {
    (0..700).map(|index| format!("int {name}_declaration_{index}(int);\n")).collect()
}

/// All that a compile leaves behind and says.
#[derive(PartialEq)]
struct Effects {
    code: Option<i32>,
    stdout: String,
    stderr: String,
    output: Option<Vec<u8>>,
    depfile: Option<String>,
}

/// What `GPUSHIM_LOG` said about precompiled headers: each action, and the includes after clang's own.
#[derive(Debug)]
struct Log(Vec<(String, String)>);

impl Log {
    fn of(stderr: &str) -> Self {
        let lines = stderr.lines().filter_map(|line| line.strip_prefix("gpushim: "));
        let pairs = lines.filter_map(|line| {
            line.split_once(" precompiled headers: clang's own").or(line.split_once("precompiling, since"))
        });
        Self(pairs.map(|(action, includes)| (action.into(), includes.trim().into())).collect())
    }

    fn all(&self, wanted: &str) -> Vec<&str> {
        self.0.iter().filter(|(action, _)| action == wanted).map(|(_, includes)| includes.as_str()).collect()
    }

    /// One item for each pass that was compiled with precompiled headers.
    fn used(&self) -> Vec<&str> {
        self.all("using")
    }
}

fn plainly(mut command: Command) -> Command {
    command.env("GPUSHIM_PRECOMPILE", "0").env("GPUSHIM_JOBS", "1");
    command
}

/// The command is to write `out`, and may write `out.d`.
fn effects(project: &Project, command: &mut Command) -> (Effects, Log) {
    for name in ["out", "out.d"] {
        let _ = fs::remove_file(project.path(name));
    }
    let outcome = command.env("GPUSHIM_LOG", "1").outcome();
    let clangs = outcome.stderr.split_inclusive('\n').filter(|line| !line.starts_with("gpushim: "));
    // Here lld names a temporary file.
    let clangs = clangs.filter(|line| !line.starts_with(">>> referenced by"));
    let effects = Effects {
        code: outcome.code,
        stdout: outcome.stdout,
        stderr: clangs.collect(),
        output: fs::read(project.path("out")).ok(),
        depfile: fs::read_to_string(project.path("out.d")).ok(),
    };
    (effects, Log::of(&outcome.stderr))
}

/// Compiles plainly and then `runs` times with the speed-ups, and gives the last log.
#[track_caller]
fn compare(project: &Project, runs: usize, command: impl Fn() -> Command) -> (Effects, Log) {
    let (expected, mut log) = effects(project, &mut plainly(command()));
    assert!(log.0.is_empty());
    for _ in 0..runs {
        let mut command = command();
        let (mut found, last) = effects(project, command.env("GPUSHIM_JOBS", "3"));
        assert_eq!(found.stderr, expected.stderr, "{command:?}");
        if found.code != Some(0) {
            // Which passes got as far as writing it depends on their timing, and no output goes with it.
            found.depfile.clone_from(&expected.depfile);
        }
        assert_eq!(found.depfile, expected.depfile, "{command:?}");
        assert!(found == expected, "{command:?} differs: {last:?}");
        log = last;
    }
    (expected, log)
}

/// As `compare`, for a call of the profile's clang++ that must succeed.
#[track_caller]
fn same(project: &Project, runs: usize, args: &str) -> Log {
    let (effects, log) = compare(project, runs, || clangxx(project, args));
    assert!(effects.code == Some(0) && effects.output.is_some(), "{args}\n{}", effects.stderr);
    log
}

fn always(mut command: Command) -> Command {
    command.env("GPUSHIM_PRECOMPILE", "always");
    command
}

fn clangxx(project: &Project, args: &str) -> Command {
    let mut command = project.command(project.profile.join("bin/clang++"));
    command.args(args.split_whitespace()).args(["-o", "out"]);
    command
}

fn cached(project: &Project, name: &str) -> Vec<PathBuf> {
    let files = files_below(&project.home().join(".cache/gpushim/precompiled"));
    files.into_iter().filter(|file| file.ends_with(name)).collect()
}
