//! What containers and batch systems hand down: namespaces, resource limits and signal settings.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use crate::support::components::{need, need_nix_sandbox, need_user_namespaces};
use crate::support::project::Project;
use crate::support::small::under;
use crate::support::workspace::{Run, assert_mentions};

const FOREIGN: &str = "/usr/share/doc/strace/copyright";

/// With `data.s`, which takes in a file of a package that the profile does not have.
fn project() -> Project {
    need(&[FOREIGN]);
    let project = Project::new();
    project.write("data.s", format!(".incbin \"{FOREIGN}\"\n"));
    project
}

#[track_caller]
fn assert_complete_and_foreign(project: &Project, output: &str) {
    let audit = project.audit(output);
    assert!(audit.is_complete(), "{}", audit.0["reasons"]);
    assert_eq!(audit.foreign(), ["strace"]);
}

#[apply(test!)]
fn a_call_that_starts_more_programs_than_it_may_have_descriptors_is_traced_in_full() {
    let project = project();
    project.shell("for n in $(seq 24); do : > $n.s; done; ulimit -n 24; $CC [0-9]*.s main.c data.s -o app");
    assert_complete_and_foreign(&project, "app");
}

#[apply(test!)]
fn at_any_descriptor_limit_a_compile_fails_or_its_audit_does() {
    let project = project();
    for limit in 4..14 {
        let script = format!("rm -f data.o; ulimit -n {limit}; exec $CC -c data.s");
        let mut compile = project.command("sh");
        if compile.args(["-c", &script]).env("CC", project.profile.join("bin/clang")).outcome().code
            == Some(0)
        {
            project.gpushim(["audit", "--deny-foreign", "--deny-incomplete", "data.o"]).fails();
        } else {
            assert!(!project.path("data.o").exists(), "{limit}");
        }
    }
    project.shell("$CC -c data.s");
    assert_complete_and_foreign(&project, "data.o");
}

#[apply(test!)]
fn a_record_past_the_file_size_limit_does_not_fail_the_compile() {
    let project = Project::new();
    let outcome =
        under(&["prlimit", "--fsize=2048"], project.clang("-c main.c").env("TMPDIR", project.home()))
            .outcome();
    assert_eq!(outcome.code, Some(0));
    assert_mentions(&outcome.stderr, &["File too large", "has no audit record"]);
}

#[apply(test!)]
fn inherited_signal_settings_and_closed_streams_change_nothing() {
    let project = project();
    for settings in ["--ignore-signal", "--block-signal"] {
        under(&["env", settings], &project.clang("main.c data.s -o app")).succeeds();
        assert_complete_and_foreign(&project, "app");
        fs::remove_file(project.path("app")).unwrap();
    }
    let mut run = project.gpushim(["run", "-p"]);
    run.arg(&project.profile).args(["clang", "-c", "data.s"]);
    let outcome = under(&["env", "--ignore-signal=CHLD"], &run).outcome();
    assert_eq!(outcome.code, Some(0));
    assert_mentions(&outcome.stderr, &["1 compile used", "foreign: strace"]);
    project.shell("$CC -c data.s -o closed.o <&- >&- 2>&-");
    assert_complete_and_foreign(&project, "closed.o");

    // The command takes the signal back, and dies by it.
    let mut run = project.gpushim(["run", "-p"]);
    run.arg(&project.profile).args(["env", "--default-signal=TERM", "sh", "-c", "kill $$"]);
    assert_eq!(under(&["env", "--block-signal=TERM"], &run).status().unwrap().signal(), Some(libc::SIGTERM));
}

#[apply(test!)]
fn a_namespace_gives_a_full_trace_or_says_why_not() {
    need_nix_sandbox();
    let project = project();
    project.shell("unshare -Urmpf --mount-proc $CC -c data.s -o own.o");
    assert_complete_and_foreign(&project, "own.o");
    for script in
        ["unshare -Urpf $CC -c data.s", "unshare -Urm sh -ec 'mount -t tmpfs none /proc; $CC -c data.s'"]
    {
        project.shell(&format!("rm -f data.o; {script}"));
        let audit = project.audit("data.o");
        assert_mentions(&audit.0["reasons"].to_string(), &["tracing was refused", "/proc is missing"]);
        assert_eq!(audit.names("sources"), ["data.s"]);
    }
}

#[apply(test!)]
fn a_tool_with_mounts_of_its_own_makes_the_audit_incomplete() {
    need_user_namespaces();
    let project = Project::new();
    project.write("script", "#!/bin/sh\nPATH=/usr/bin exec unshare -Urm ld \"$@\"\n");
    project.shell("install script linker; $CC main.c --ld-path=$PWD/linker -o app");
    assert_mentions(&project.audit("app").0["reasons"].to_string(), &["changed its mounts"]);
}

#[apply(test!)]
fn a_directory_that_was_mounted_over_makes_the_audit_incomplete() {
    need_user_namespaces();
    let project = Project::new();
    project.write("below/hidden.c", "int hidden;\n");
    project.shell(
        "cd below; unshare -Urm sh -ec 'mount -t tmpfs none $PWD; $CC -c ./hidden.c -o $HOME/hidden.o'",
    );
    let audit = project.audit(project.home().join("hidden.o"));
    assert_mentions(&audit.0["reasons"].to_string(), &["below cannot be reached by its path"]);
}

#[apply(test!)]
fn a_damaged_package_database_gives_a_reason_and_is_not_remembered() {
    need_user_namespaces();
    let project = project();
    for (number, damage) in
        ["echo garbage > bad; mount --bind bad /var/lib/dpkg/status", "mount -t tmpfs none /var/lib/dpkg"]
            .iter()
            .enumerate()
    {
        project.shell(&format!("unshare -Urm sh -ec '{damage}; $CC -c data.s -o {number}.o'"));
        assert_mentions(
            &project.audit(format!("{number}.o")).0["reasons"].to_string(),
            &["owners are not known"],
        );
    }
    project.shell("$CC -c data.s");
    assert_complete_and_foreign(&project, "data.o");
}
