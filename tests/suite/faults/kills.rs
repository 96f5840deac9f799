//! SIGKILL at chosen system calls, which strace delivers.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::support::small::{Small, backdate, under};
use crate::support::workspace::Run;

const RENAMES: &str = "?rename,renameat,?renameat2";

/// Kills the command as it enters the `nth` of these calls. False if it ended before that.
fn is_killed_at(calls: &str, nth: usize, command: &Command) -> bool {
    let (trace, inject) = (format!("--trace={calls}"), format!("--inject={calls}:signal=KILL:when={nth}"));
    let output = under(&["strace", "--output=/dev/null", &trace, &inject], command).output().unwrap();
    let is_killed = output.status.signal() == Some(libc::SIGKILL);
    assert!(is_killed || output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    is_killed
}

#[apply(test!)]
fn a_killed_assemble_leaves_the_previous_profile_or_the_new_one() {
    let small = Small::assembled();
    let (workspace, previous) = (&small.workspace, small.generation());
    let assemble = small.assemble("gfx908");
    let midway = [("?mkdir,mkdirat", 3), ("?symlink,symlinkat", 1), ("?symlink,symlinkat", 60), ("write", 2)];
    for (calls, nth) in midway {
        assert!(is_killed_at(calls, nth, &assemble), "{calls} {nth}");
        assert_eq!(small.generation(), previous);
    }
    // Everything that becomes visible does so by a rename, and the switch is one of the last.
    let mut kills = 0;
    for calls in ["?renameat,?renameat2", "?rename"] {
        for nth in 1.. {
            if !is_killed_at(calls, nth, &assemble) {
                break;
            }
            kills += 1;
            workspace.gpushim(["verify"]).succeeds();
        }
        assert_eq!(small.compiled_arch(), "gfx908");
        let made = small.generation();
        workspace.command("ln").arg("-sfn").arg(&previous).arg(".gpushim").succeeds();
        std::fs::remove_dir_all(made).unwrap();
    }
    assert!(kills >= 3, "{kills}");
    assert_eq!(small.compiled_arch(), "gfx90a");

    small.generations().iter().for_each(|dir| backdate(dir, 25));
    workspace.gpushim(["gc"]).succeeds();
    assert_eq!(small.generations(), [previous]);
}

#[apply(test!)]
fn a_killed_compile_leaves_a_whole_record_or_none() {
    let small = Small::assembled();
    let mut kills = 0;
    for calls in [RENAMES, "write", "?mkdir,mkdirat"] {
        for nth in [1, 3] {
            let state = small.workspace.outside(&format!("state {calls} {nth}"));
            let mut compile = small.compile("wave.co");
            kills += usize::from(is_killed_at(calls, nth, compile.env("XDG_STATE_HOME", &state)));
            let mut audit = small.workspace.gpushim(["audit", "--deny-incomplete", "wave.co"]);
            let outcome = audit.env("XDG_STATE_HOME", &state).outcome();
            assert!(
                outcome.code == Some(0) || outcome.stderr.contains("no audit record"),
                "{}",
                outcome.stderr
            );
            compile.succeeds();
            audit.succeeds();
        }
    }
    assert!(kills >= 4, "{kills}");
}

#[apply(test!)]
fn a_killed_gc_leaves_no_half_generation_and_the_next_one_finishes() {
    let small = Small::assembled();
    let (workspace, old) = (&small.workspace, small.generation());
    small.assemble("gfx908").succeeds();
    small.compile("wave.co").succeeds();
    workspace.command("cp").arg("-a").arg(&old).arg("saved").succeeds();
    let gc = || workspace.gpushim(["gc"]);
    for (calls, nth) in [(RENAMES, 1), ("unlinkat", 1), ("unlinkat", 20), ("unlinkat", 90)] {
        workspace.command("cp").arg("-aT").arg("saved").arg(&old).succeeds();
        backdate(&old, 25);
        assert!(is_killed_at(calls, nth, &gc()), "{calls} {nth}");
        if old.exists() {
            workspace.gpushim(["verify", "-p"]).arg(&old).succeeds();
        }
        small.generations().iter().for_each(|dir| backdate(dir, 25));
        gc().succeeds();
        assert_eq!(small.generations(), [small.generation()]);
    }
    workspace.gpushim(["audit", "--deny-incomplete", "wave.co"]).succeeds();

    let mut expire = workspace.gpushim(["gc", "--max-age=0s"]);
    while is_killed_at("?unlink,unlinkat", 2, &expire) {
        let audit = workspace.gpushim(["audit", "wave.co"]).outcome();
        assert!(audit.code == Some(0) || audit.stderr.contains("no audit record"), "{}", audit.stderr);
    }
    expire.succeeds();
    assert_eq!(small.compiled_arch(), "gfx908");
}
