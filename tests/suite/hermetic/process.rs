//! A watched compile looks to its caller like plain clang, also when it is interrupted or killed.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::components::need_landlock;
use crate::support::project::{Project, files_below};
use crate::support::workspace::{Run, assert_mentions};

const PLAIN_CLANG: &str = "/usr/lib/llvm-15/bin/clang";
const MODES: [&str; 3] = ["guard", "strict", "off"];

#[apply(test!)]
fn statuses_streams_and_response_files_are_plain_clangs() {
    need_landlock();
    let project = Project::new();
    project.write("wrong.c", "int f() { return x; }\n");
    project.write("warns.c", "#warning careful\n");
    project.write("a name.c", "int value = VALUE;\n");
    project.write("outer.rsp", "-E -P @inner.rsp\r\n");
    project.write("inner.rsp", "\"a name.c\" '-DVALUE=1 + 2'\n");
    let calls = [
        "-c wrong.c",
        "-c warns.c -o /dev/null",
        "-c absent.c",
        "-E -P -x c -",
        "-x c - -S -o - -fno-ident",
        "@outer.rsp",
        "-c wrong.c -fcolor-diagnostics",
    ];
    for (args, mode) in calls.iter().flat_map(|args| MODES.map(|mode| (args, mode))) {
        let run = |command: &mut Command| {
            let outcome = command.stdin(File::open(project.path("main.c")).unwrap()).outcome();
            (outcome.code, outcome.stdout, outcome.stderr)
        };
        let expected = run(project.command(PLAIN_CLANG).args(args.split(' ')));
        assert_eq!(run(project.clang(args).env("GPUSHIM_HERMETIC", mode)), expected, "{args} under {mode}");
    }
    assert!(project.records().is_empty() && !Path::new("/dev/null").is_file());

    project.write(project.outside("far.rsp"), "-c -x c - -o piped.o");
    project.shell("cat main.c | GPUSHIM_HERMETIC=strict $CC @../far.rsp");
    assert_eq!(project.audit("piped.o").names("unknown"), ["standard input"]);
}

#[apply(test!)]
fn a_terminal_gets_colours() {
    need_landlock();
    let project = Project::new();
    project.write("warns.c", "#warning careful\n");
    let on_terminal =
        |compiler: &str| project.shell(&format!("TERM=xterm script -qec '{compiler} -c warns.c' /dev/null"));
    let expected = on_terminal(PLAIN_CLANG);
    assert_mentions(&expected, &["\x1b[0;1;35m"]);
    for mode in MODES {
        assert_eq!(on_terminal(&format!("GPUSHIM_HERMETIC={mode} \"$CC\"")), expected);
    }
}

/// A shim in a process group of its own, whose `cc1` is stuck reading a pipe.
struct Stuck {
    shim: Child,
    pipe: File,
}

impl Stuck {
    fn start(project: &Project, mode: &str) -> Self {
        project.shell("rm -f pipe.h; mkfifo pipe.h; mkdir -p ../tmp");
        let mut command =
            project.clang("-fno-integrated-cc1 -fno-crash-diagnostics -c main.c -include pipe.h");
        command.env("GPUSHIM_HERMETIC", mode).env("TMPDIR", project.outside("tmp"));
        let shim = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
        // This returns once cc1 has opened the other end.
        let mut pipe = File::options().write(true).open(project.path("pipe.h")).unwrap();
        pipe.write_all(b"\n").unwrap();
        Self { shim, pipe }
    }

    /// The live processes of the group, each with its parent.
    fn processes(&self) -> Vec<(Pid, Pid)> {
        let read = |entry: fs::DirEntry| {
            let status = fs::read_to_string(entry.path().join("stat")).ok()?;
            let fields: Vec<_> = status.rsplit(") ").next()?.split(' ').collect();
            let pid = |text: &str| Pid::from_raw(text.parse().ok()?);
            (fields[0] != "Z" && fields[2] == self.shim.id().to_string())
                .then_some((pid(entry.file_name().to_str()?)?, pid(fields[1])?))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect()
    }

    /// The shim is generation 0, the driver 1 and cc1 2.
    fn process(&self, generation: usize) -> Pid {
        let processes = self.processes();
        (0..generation).fold(Pid::from_child(&self.shim), |parent, _| {
            processes.iter().find(|process| process.1 == parent).unwrap().0
        })
    }

    fn assert_all_gone(&self) {
        let start = Instant::now();
        while !self.processes().is_empty() {
            assert!(start.elapsed() < Duration::from_secs(20), "{:?} live on", self.processes());
            sleep(Duration::from_millis(20));
        }
    }
}

fn assert_nothing_made(project: &Project) {
    assert!(!project.path("main.o").exists() && project.records().is_empty());
}

#[apply(test!)]
fn ctrl_c_and_termination_leave_no_process_no_file_and_no_record() {
    need_landlock();
    let project = Project::new();
    for (mode, signal) in MODES.iter().flat_map(|mode| [(mode, Signal::INT), (mode, Signal::TERM)]) {
        let mut stuck = Stuck::start(&project, mode);
        // A terminal signals the whole group, and a batch system may signal its own child alone.
        let send = if signal == Signal::INT || *mode == "off" { kill_process_group } else { kill_process };
        send(stuck.process(0), signal).unwrap();
        assert_eq!(stuck.shim.wait().unwrap().signal(), Some(signal.as_raw()), "{mode}");
        stuck.assert_all_gone();
        assert_nothing_made(&project);
        assert_eq!(fs::read_dir(project.outside("tmp")).unwrap().count(), 0);
        assert_eq!(files_below(&project.dir()).len(), 3, "{:?}", files_below(&project.dir()));
    }
}

#[apply(test!)]
fn a_killed_compiler_leaves_no_process_and_no_record() {
    let project = Project::new();
    for generation in [2, 1, 0] {
        let mut stuck = Stuck::start(&project, "guard");
        kill_process(stuck.process(generation), Signal::KILL).unwrap();
        let status = stuck.shim.wait().unwrap();
        // The driver reports the death of its own child as a failure.
        assert!(!status.success() && (generation == 2 || status.signal() == Some(Signal::KILL.as_raw())));
        if generation == 0 {
            stuck.pipe = File::open("/dev/null").unwrap();
        }
        stuck.assert_all_gone();
        assert_nothing_made(&project);
    }
}
