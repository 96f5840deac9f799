//! Compiles on a machine that refuses tracing, Landlock or the state directory.

use std::fs;

use crate::support::components::need_landlock;
use crate::support::project::{Project, SYSTEM_BITCODE};
use crate::support::workspace::{Run, assert_mentions};

#[apply(test!)]
fn without_tracing_clangs_own_lists_are_recorded_and_the_audit_says_so() {
    let project = Project::new();
    project.write("device only.h", "");
    project.write(
        "bare.hip",
        "#ifdef __HIP_DEVICE_COMPILE__\n#include \"device only.h\"\n#endif\n#include <errno.h>\n",
    );
    for (facility, reason) in [("seccomp", "not permitted"), ("listener", "another seccomp listener")] {
        let outcome = project.clang_without(facility, "-nogpuinc -c bare.hip -MD").outcome();
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
        let audit = project.audit("bare.o");
        assert!(!audit.is_complete());
        assert_mentions(&audit.0["reasons"].to_string(), &["tracing was refused", reason]);
        assert_eq!(audit.names("sources"), ["bare.hip", "device only.h"]);
        assert!(audit.has_file_below(SYSTEM_BITCODE) && audit.has_file_below("/usr/include/errno.h"));
        assert_eq!(audit.package("lld-15")["foreign"], false);
        assert_mentions(&fs::read_to_string(project.path("bare.d")).unwrap(), &["errno.h"]);
    }
    let untraced = fs::read(project.path("bare.o")).unwrap();
    project.clang("-nogpuinc -c bare.hip -MD").succeeds();
    assert!(fs::read(project.path("bare.o")).unwrap() == untraced && project.audit("bare.o").is_complete());

    // CMake reads the link line that -v prints.
    project.shell("$CC -c main.c; ar rcs libmain.a main.o");
    assert_mentions(&project.clang_without("seccomp", "-v -L. -lmain -o app").outcome().stderr, &["crti.o"]);
    assert_eq!(project.audit("app").names("sources"), ["main.c"]);
    project.clang_without("seccomp", "-Wl,-L,.,-l,:libmain.a -s -o exact").succeeds();
    assert!(project.audit("exact").files().contains(&project.path("libmain.a")));
}

#[apply(test!)]
fn a_container_that_only_filters_reading_memory_still_gets_a_full_trace() {
    let project = Project::new();
    project.clang_without("process_vm_readv", "-c main.c").succeeds();
    let audit = project.audit("main.o");
    assert!(audit.is_complete() && audit.names("sources") == ["main.c"]);
}

#[apply(test!)]
fn strict_refuses_to_run_without_landlock_or_tracing() {
    need_landlock();
    let project = Project::new();
    for (facility, need) in [("landlock", "needs Landlock"), ("seccomp", "needs tracing")] {
        let message = project.clang_without(facility, "-c main.c").env("GPUSHIM_HERMETIC", "strict").fails();
        assert_mentions(&message, &[need, "hint: GPUSHIM_HERMETIC=guard"]);
        assert!(!project.path("main.o").exists());
    }
    project.clang_without("landlock", "-c main.c").succeeds();
    assert!(project.audit("main.o").is_complete());
}

#[apply(test!)]
fn with_a_read_only_home_the_compile_succeeds_and_the_audit_says_so() {
    need_landlock();
    let project = Project::new();
    let temporary = project.outside("tmp");
    project.shell("mkdir ../tmp; chmod a-w ../home");
    let compile = |mode: &str| {
        let mut command = project.clang_without("override", "-c main.c");
        let outcome = command.env("TMPDIR", &temporary).env("GPUSHIM_HERMETIC", mode).outcome();
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        outcome.stderr
    };
    assert_eq!(compile("guard"), "");
    assert!(!project.state().exists());
    let audit = project.gpushim(["audit", "--format", "json", "main.o"]).env("TMPDIR", &temporary).json();
    assert_eq!(audit["complete"], false);
    assert_mentions(
        &audit.to_string(),
        &["state directory could not be written", "Permission denied", "clang-15"],
    );
    assert_mentions(&compile("strict"), &["warning: ", "XDG_STATE_HOME"]);

    project.shell("rm -r ../tmp/*; chmod a-w ../tmp");
    assert_mentions(&compile("guard"), &["warning: ", "has no audit record"]);
}
