//! Fails each of the shim's own file system calls in turn, as SQLite's tests do, in a compile that reads
//! foreign headers. `GPUSHIM_TEST_FAULTS=all` tries every call with every error; otherwise a sample.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use proptest::sample::subsequence;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::small::{Small, under};
use crate::support::workspace::{Run, Workspace};

/// All that take a path or a descriptor, but for `close`, which the kernel always carries out, and the
/// calls on the tracer's own descriptors.
const CALLS: &str = "%file,%fstat,read,pread64,write,getdents64,lseek,mmap,getcwd,pipe2";
const SAMPLE: usize = 10;

/// The `nth` call of this name.
#[derive(Debug, Clone)]
struct Call {
    name: String,
    nth: usize,
    line: String,
}

impl Call {
    /// `EACCES` and `ENOENT` are lies, which look like facts about a file.
    fn errors(&self) -> &'static [&'static str] {
        match self.name.as_str() {
            "openat" | "open" => &["EIO", "EMFILE", "EACCES", "ENOENT"],
            "write" | "mkdir" | "mkdirat" => &["ENOSPC"],
            "mmap" => &["ENOMEM"],
            "pipe2" => &["EMFILE"],
            "read" | "pread64" | "getdents64" | "lseek" => &["EIO"],
            _ => &["EIO", "ENOENT"],
        }
    }
}

struct Scene {
    workspace: Workspace,
    /// The user's records and caches before each trial.
    saved_home: PathBuf,
}

impl Scene {
    /// `main.c` reads a header of a conda package, and one of another HIP that no package owns.
    fn new(is_warm: bool) -> Self {
        let Small { workspace, .. } = Small::assembled();
        let package = json!({ "name": "blas", "version": "1", "build": "0", "depends": [], "files": ["include/blas.h"] });
        workspace.write(workspace.outside("env/conda-meta/blas-1-0.json"), package.to_string());
        workspace.write(workspace.outside("env/include/blas.h"), "int blas;\n");
        for header in ["hip_runtime.h", "hip_runtime_api.h", "hip_version.h"] {
            workspace.write(format!("other/hip/{header}"), "int hip;\n");
        }
        workspace.write("main.c", "#include <blas.h>\n#include <hip/hip_version.h>\n");
        workspace.write("first.c", "");
        // A file that may still be being written is not cached.
        thread::sleep(Duration::from_millis(2100));
        let scene = Self { saved_home: workspace.outside("saved"), workspace };
        if is_warm {
            scene.workspace.command(".gpushim/bin/clang").args(["-c", "first.c"]).succeeds();
        }
        scene.copy(&scene.workspace.home(), &scene.saved_home);
        scene
    }

    fn copy(&self, from: &Path, to: &Path) {
        let _ = fs::remove_dir_all(to);
        self.workspace.command("cp").arg("-a").args([from, to]).succeeds();
    }

    fn user(&self, mut command: Command) -> Command {
        command.env("TMPDIR", self.workspace.home());
        command
    }

    fn compile(&self) -> Command {
        let _ = fs::remove_file(self.workspace.path("main.o"));
        let mut compile = self.user(self.workspace.command(self.workspace.path(".gpushim/bin/clang")));
        compile
            .args(["-c", "main.c", "-I../env/include", "-Iother"])
            .env("GPUSHIM_ALLOW", self.workspace.path("other"));
        compile
    }

    /// What the audit holds, if it calls itself complete.
    fn evidence(&self) -> Option<Value> {
        let outcome = self
            .user(self.workspace.gpushim(["audit", "--format=json", "--deny-incomplete", "main.o"]))
            .outcome();
        let audit: Value = serde_json::from_str(&outcome.stdout).unwrap();
        let kept =
            ["packages", "foreign_files", "sources", "unowned", "sha256"].map(|key| audit[key].clone());
        (outcome.code == Some(0)).then(|| json!(kept))
    }

    /// Without `--follow-forks`, strace sees the thread that observes, judges and records.
    fn traced(&self, inject: Option<String>) -> (Option<i32>, String) {
        self.copy(&self.saved_home, &self.workspace.home());
        let log = self.workspace.outside("calls");
        let (trace, output) = (format!("--trace={CALLS}"), format!("--output={}", log.display()));
        let strace: Vec<_> =
            ["timeout", "60", "strace", &trace, &output].into_iter().chain(inject.as_deref()).collect();
        (
            under(&strace, &self.compile()).outcome().code,
            String::from_utf8_lossy(&fs::read(log).unwrap()).into(),
        )
    }
}

fn calls_in(log: &str) -> Vec<Call> {
    let mut counts = HashMap::new();
    let number = |line: &str| {
        let name = line.split_once('(').filter(|(name, _)| !name.contains(' '))?.0.to_owned();
        let nth = *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        Some(Call { name, nth, line: line.into() })
    };
    log.lines()
        .filter_map(number)
        .filter(|call| call.name != "execve" && !call.line.contains("MAP_ANONYMOUS"))
        .collect()
}

fn fail_each_call(is_warm: bool) {
    let scene = Scene::new(is_warm);
    let (code, log) = scene.traced(None);
    let healthy = scene.evidence().expect("the audit is complete");
    assert_eq!((code, healthy[1][0]["role"].as_str()), (Some(0), Some("hip")));
    assert!(
        healthy[0].as_array().unwrap().iter().any(|used| used["name"] == "blas" && used["foreign"] == true)
    );

    let mut calls = calls_in(&log);
    if !is_warm {
        // Up to the record, the calls are those of the other test.
        calls.drain(..calls.iter().position(|call| call.line.contains("/state/gpushim")).unwrap());
    }
    let mut faults: Vec<_> =
        calls.iter().flat_map(|call| call.errors().iter().map(|error| (call.clone(), error))).collect();
    if env::var_os("GPUSHIM_TEST_FAULTS").is_none_or(|which| which != "all") {
        // Half are from the calls that the foreign headers depend on.
        let (near, far) = faults
            .into_iter()
            .partition(|(call, _)| ["blas", "/hip"].iter().any(|it| call.line.contains(it)));
        let runner = &mut TestRunner::deterministic();
        let sample = |all: Vec<_>| subsequence(all, SAMPLE / 2).new_tree(runner).unwrap().current();
        faults = [near, far].into_iter().flat_map(sample).collect();
    }
    let mut tally = BTreeMap::<_, usize>::new();
    for (Call { name, nth, .. }, error) in &faults {
        let (code, log) = scene.traced(Some(format!("--inject={name}:error={error}:when={nth}")));
        let mut verdict = match (code, log.contains("(INJECTED)")) {
            (_, false) => "not reached",
            (Some(124), _) => "WRONG: hung",
            (Some(1), _) if scene.workspace.path("main.o").exists() => "WRONG: failed, and left its output",
            (Some(0), _) => match scene.evidence() {
                None => "incomplete",
                Some(evidence) if evidence == healthy => "audited in full",
                Some(_) => "WRONG: complete, with other evidence",
            },
            _ => "failed",
        };
        scene.compile().succeeds();
        if scene.evidence().as_ref() != Some(&healthy) {
            verdict = "WRONG: the next compile";
        }
        if verdict.starts_with("WRONG") {
            println!("{verdict}: {:?}", log.lines().find(|line| line.contains("(INJECTED)")));
        }
        *tally.entry(verdict).or_default() += 1;
    }
    println!("{} faults in {} calls: {tally:?}", faults.len(), calls.len());
    assert!(tally.keys().all(|verdict| !verdict.starts_with("WRONG")), "{tally:?}");
    assert!(tally.get("not reached").unwrap_or(&0) * 5 <= faults.len(), "{tally:?}");
}

#[apply(test!)]
fn no_failed_call_gives_a_wrong_audit_in_a_first_compile() {
    fail_each_call(false);
}

#[apply(test!)]
fn no_failed_call_gives_a_wrong_audit_once_the_toolchain_is_cached() {
    fail_each_call(true);
}
