//! The stored records: small, safe to write in parallel, readable for ever, and checked.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::support::components::{checkout, need};
use crate::support::project::{Audit, Project, files_below};
use crate::support::small::backdate_files_below;
use crate::support::workspace::{Run, Workspace, assert_mentions};

#[apply(test!)]
fn a_parallel_build_records_every_compile_in_little_space() {
    const OBJECTS: usize = 64;
    let project = Project::new();
    let headers: Vec<_> =
        (0..40).map(|number| project.write(format!("include/{number}.h"), "// shared\n")).collect();
    let includes: String =
        headers.iter().map(|header| format!("#include \"{}\"\n", header.display())).collect();
    for number in 0..OBJECTS {
        project
            .write(format!("unit{number}.c"), format!("#include <stdio.h>\n{includes}int unit{number};\n"));
    }
    project.write("Makefile", "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) $^ -o $@\n");
    // A file that may still be being written is not shared.
    sleep(Duration::from_millis(2100));
    project.shell("mkdir ../journal; GPUSHIM_JOURNAL=../journal make -j8");

    let audit = project.audit("app");
    assert!(audit.is_complete(), "{}", audit.0["reasons"]);
    assert_eq!(audit.names("sources").len(), OBJECTS + 1 + headers.len());
    assert_eq!(audit.0["compiles"].as_array().unwrap().len(), OBJECTS + 2);
    let names = |files: Vec<PathBuf>| {
        files.iter().map(|file| file.file_name().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    assert_eq!(names(files_below(&project.outside("journal"))), names(project.records()));
    let bytes: u64 = files_below(&project.state()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes < 4000 * OBJECTS as u64, "{bytes} bytes");
}

#[apply(test!)]
fn a_first_compile_asks_for_no_owner_of_the_files_that_describe_the_machine() {
    need(&["/usr/bin/strace"]);
    let project = Project::new();
    project.write("main.c", "#include <stdio.h>\n");
    let log = project.shell("strace -e trace=%process -o /dev/stdout $CC -c main.c");
    assert!(!log.contains("CLONE_VFORK"), "{log}");
    let audit = project.audit("main.o");
    assert!(audit.is_complete() && audit.has_package("base-files") && audit.foreign().is_empty());
    assert_eq!(audit.names("unowned"), ["ld.so.cache"]);
}

#[apply(test!)]
fn a_second_compile_asks_for_no_owner_and_reads_no_toolchain_file() {
    need(&["/usr/bin/strace"]);
    let project = Project::new();
    project.write("main.c", "#include <stdio.h>\n");
    sleep(Duration::from_millis(2100));
    project.shell("$CC -c main.c; echo 'int edited;' >> main.c");
    // Without -f this is the thread that writes the record.
    let log = project.shell("strace -e trace=openat,%process -o /dev/stdout $CC -c main.c");
    let opened = log.lines().filter(|line| !line.contains("O_PATH"));
    for line in opened {
        assert!(
            !["stdio.h", "libLLVM", "inventory.json", "CLONE_VFORK"].iter().any(|sign| line.contains(sign)),
            "{line}"
        );
    }
    assert!(project.audit("main.o").has_file_below("/usr/include/stdio.h"));
}

#[apply(test!)]
fn a_damaged_record_or_list_is_reported_and_compiling_again_mends_it() {
    let project = Project::new();
    project.shell("$CC -c main.c");
    let intact = project.audit("main.o").files();
    for part in ["records", "shared"] {
        for file in files_below(&project.state().join(part)) {
            // Still well-formed, so only its hash can tell.
            let text = fs::read_to_string(&file).unwrap();
            fs::write(&file, text.replace("main", "evil").replace("clang-15", "clang-16")).unwrap();
        }
        let outcome = project.gpushim(["audit", "--format", "json", "main.o"]).outcome();
        assert_eq!(outcome.code, Some(1));
        assert_mentions(&outcome.stderr, &[&format!("gpushim/{part}/"), "is damaged", "hint: "]);
        assert_mentions(&outcome.stdout, &["\"complete\": false"]);
        project.shell("$CC -c main.c");
        assert_eq!(project.audit("main.o").files(), intact);
    }
}

/// The sample was written by the first release. It is never to be regenerated.
fn workspace_with_sample() -> Workspace {
    let workspace = Workspace::new();
    let mut copy = workspace.command("cp");
    copy.arg("-rT").arg(checkout("tests/fixtures/audit/format-1")).arg(workspace.home()).succeeds();
    workspace
}

fn audit_sample(workspace: &Workspace, format: &str) -> Command {
    let mut audit = workspace.gpushim(["audit", "--format", format, "../home/sample.s"]);
    audit.env("XDG_STATE_HOME", workspace.home());
    audit
}

#[apply(test!)]
fn records_of_format_1_still_open() {
    let workspace = workspace_with_sample();
    let audit = Audit(audit_sample(&workspace, "json").json());
    assert!(audit.is_complete());
    assert_eq!(audit.names("sources"), ["sample.c"]);
    assert_eq!(audit.names("intermediates"), ["sample.bc"]);
    assert_eq!(audit.package("clang-15")["roles"], serde_json::json!(["clang"]));
    assert_eq!(audit.foreign(), ["blas"]);
    // It does not say which distribution compiled, so this machine's stands in.
    assert_mentions(&audit_sample(&workspace, "spdx").succeeds(), &["pkg:deb/debian/clang-15@"]);
}

#[apply(test!)]
fn a_newer_record_is_refused_and_gc_leaves_what_it_may_need() {
    let workspace = workspace_with_sample();
    let state = workspace.home().join("gpushim");
    for record in files_below(&state.join("records")) {
        fs::write(record, r#"{"format": 2, "content": "unforeseen"}"#).unwrap();
    }
    assert_mentions(&audit_sample(&workspace, "json").fails(), &["has format 2", "upgrade gpushim"]);
    let before = files_below(&state);
    backdate_files_below(&state, 24);
    workspace.gpushim(["gc"]).env("XDG_STATE_HOME", workspace.home()).succeeds();
    assert_eq!(files_below(&state), before);
}

#[apply(test!)]
fn a_call_that_overwrites_its_own_input_makes_the_audit_incomplete() {
    let project = Project::new();
    project.shell("$CC -S -emit-llvm main.c; $CC -O2 -S -emit-llvm main.ll -o main.ll");
    let audit = project.audit("main.ll");
    assert!(!audit.is_complete());
    assert_mentions(&audit.0["reasons"].to_string(), &["main.ll was overwritten by the call that read it"]);
}
