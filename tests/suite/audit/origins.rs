//! Every input has an origin: it is followed, or called unknown, and never taken for another file.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::owners::install_with_conda;
use crate::support::components::{checkout, need};
use crate::support::project::{Audit, Project};
use crate::support::workspace::{Run, Workspace, assert_mentions};

/// With `user.c`, which includes a header of the conda package `blas`.
fn project() -> Project {
    let project = Project::new();
    let header = install_with_conda(&project, "blas", "1.0");
    project.write("user.c", format!("#include \"{}\"\nint user(void) {{ return 1; }}\n", header.display()));
    project
}

#[apply(test!)]
fn text_from_an_earlier_compile_is_followed() {
    let project = project();
    for (number, script) in [
        "$CC -E user.c > a.i; $CC -c a.i",
        "$CC -E -P user.c > b.c; $CC -c b.c",
        "$CC -E -P user.c -o ../c.h; $CC -c main.c -include ../c.h",
        "$CC -S -emit-llvm user.c -o - > d.ll; $CC -c -x ir - < d.ll",
        "$CC -x c-header user.c -o e.pch; $CC -c main.c -include-pch e.pch",
        "$CC -c -x c /dev/fd/5 5< user.c",
    ]
    .iter()
    .enumerate()
    {
        project.shell(&format!("{script} -o {number}.o"));
        let audit = project.audit(format!("{number}.o"));
        assert!(audit.is_complete(), "{script}: {}", audit.0["reasons"]);
        assert_eq!(audit.foreign(), ["blas"], "{script}");
    }
}

#[apply(test!)]
fn what_cannot_be_followed_is_unknown() {
    let project = project();
    for (number, (script, unknown)) in [
        ("$CC -E user.c | $CC -c -x cpp-output -", "standard input"),
        ("cat user.c | $CC -c -x c /dev/stdin", "standard input"),
        ("cat user.c | $CC -c main.c -include /dev/fd/5 5<&0", "5"),
        ("cp user.c gone; exec 6< gone; rm gone; $CC -c -x c /dev/fd/6", "6"),
        ("mkfifo fifo.c; cat user.c > fifo.c & $CC -c fifo.c", "fifo.c"),
        ("gcc -E user.c > a.c; $CC -c a.c", "a.c"),
        ("gcc -E -P user.c > b.i; $CC -c b.i", "b.i"),
        ("gcc -S user.c -o c.s; $CC -c c.s", "c.s"),
        ("$CC -S -emit-llvm user.c; echo >> user.ll; $CC -c user.ll", "user.ll"),
    ]
    .iter()
    .enumerate()
    {
        project.shell(&format!("{script} -o {number}.o"));
        let audit = project.audit(format!("{number}.o"));
        assert_eq!((audit.names("unknown"), audit.is_complete()), (vec![*unknown], false), "{script}");
    }
    project.shell("$CC -c -x c - -o empty.o < /dev/null");
    assert!(project.audit("empty.o").is_complete());
    project.shell("$CC -S -emit-llvm main.c; $CC -O2 -S -emit-llvm ./main.ll -o main.ll");
    project.shell("$CC -E -P user.c -o all.h; $CC -E -P main.c -include all.h -o all.h");
    for file in ["main.ll", "all.h"] {
        assert_mentions(&project.audit(file).0["reasons"].to_string(), &["was overwritten"]);
    }
    project.shell("for round in 1 2; do $CC -fuse-ld=lld main.c -o app; done");
    assert!(project.audit("app").is_complete());
}

#[apply(test!)]
fn a_package_is_not_the_project_because_the_compile_runs_inside_it() {
    need(&["/usr/include/zlib.h"]);
    let project = project();
    project.shell("$CC -x c-header /usr/include/zlib.h -o z.pch; cd ../env/include; $CC -x c-header blas.h -o ../../project/blas.pch");
    assert_eq!(project.audit("z.pch").foreign(), ["zlib1g-dev"]);
    assert_eq!(project.audit("blas.pch").foreign(), ["blas"]);
}

#[apply(test!)]
fn no_owner_is_remembered_only_until_the_database_changes() {
    let project = project();
    let list_files = |files| {
        let record =
            json!({ "name": "blas", "version": "1.0", "build": "h0_1", "depends": [], "files": files });
        project.write(project.outside("env/conda-meta/library-1.0-h0_1.json"), record.to_string());
    };
    list_files(json!([]));
    // Long enough for the answer to be cached.
    sleep(Duration::from_millis(2100));
    project.shell("$CC -c user.c");
    assert!(project.audit("user.o").names("unowned").contains(&"blas.h"));
    list_files(json!(["include/blas.h"]));
    project.shell("$CC -c user.c");
    assert_eq!(project.audit("user.o").foreign(), ["blas"]);
}

#[apply(test!)]
fn files_that_differ_only_in_what_the_linker_reads_get_no_record_of_each_other() {
    need(&["/usr/bin/patchelf"]);
    let project = Project::new();
    let start = "void a(void), b(void); extern int e[];";
    for (ours, theirs) in [
        ("void f(void) { a(); b(); }", "void f(void) { b(); a(); }"),
        ("int *p = e + 1;", "int *p = e + 2;"),
        ("int z[4], y = 1;", "int z[8], y = 1;"),
        ("int w = 1;", "__attribute__((weak)) int w = 1;"),
        ("__attribute__((constructor)) void g(void) { a(); }", "void g(void) { a(); }"),
    ] {
        project.write("x.c", format!("{start} {ours}\n"));
        project.shell(
            "$CC -O2 -g -c x.c; strip -g x.o -o gnu.o; /usr/lib/llvm-15/bin/llvm-strip -g x.o -o llvm.o",
        );
        project.write("x.c", format!("{start} {theirs}\n"));
        project.shell("clang-15 -O2 -c x.c -o other.o; strip -g other.o");
        project.gpushim(["audit", "--deny-incomplete", "gnu.o", "llvm.o"]).succeeds();
        assert_mentions(&project.gpushim(["audit", "other.o"]).fails(), &["has no audit record"]);
    }
    // The same code from another source, and a program that was given another library.
    project.shell("$CC main.c -o app; $CC -c main.c; cp main.c twin.c; clang-15 -c twin.c; patchelf --add-needed libz.so.1 app");
    for file in ["twin.o", "app"] {
        assert_mentions(&project.gpushim(["audit", file]).fails(), &["has no audit record"]);
    }
}

/// The first release recorded `calls.o`. `swapped.o` has the same code, with its two calls exchanged.
#[apply(test!)]
fn a_fingerprint_of_the_first_release_is_not_trusted_for_relocations() {
    need(&["/usr/lib/llvm-15/bin/clang"]);
    let workspace = Workspace::new();
    workspace.command("cp").arg("-rT").arg(checkout("tests/fixtures/audit/relocations")).arg(".").succeeds();
    let script =
        "for name in calls swapped; do clang-15 -c $name.s; done; cp calls.o stripped.o; strip -g stripped.o";
    workspace.command("sh").args(["-ec", script]).succeeds();
    let audit = |file| {
        let mut audit = workspace.gpushim(["audit", "--format=json", file]);
        Audit(serde_json::from_str(&audit.env("XDG_STATE_HOME", workspace.dir()).outcome().stdout).unwrap())
    };
    assert!(audit("calls.o").is_complete());
    assert_eq!(audit("swapped.o").0["outputs"][0]["found_by"], json!(null));
    let stripped = audit("stripped.o");
    assert_eq!(
        (&stripped.0["outputs"][0]["found_by"], stripped.names("sources")),
        (&json!("code"), vec!["calls.s"])
    );
    assert_mentions(&stripped.0["reasons"].to_string(), &["leaves out relocations"]);
}

#[apply(test!)]
fn flags_from_the_environment_and_from_response_files_are_shown() {
    let project = Project::new();
    project.write("flags.rsp", "-DFROM_FILE -Wall\n");
    project.shim("hipcc", "-c main.c -o a.o").succeeds();
    project
        .shim("hipcc", "-c main.c -o b.o @flags.rsp")
        .env("HIPCC_COMPILE_FLAGS_APPEND", "-ffast-math")
        .succeeds();
    project.write("flags.rsp", "");
    let differences = project.gpushim(["diff", "a.o", "b.o"]).outcome().stdout;
    assert_mentions(
        &differences,
        &["+ flag -ffast-math", "+ flag -DFROM_FILE", "+ variable HIPCC_COMPILE_FLAGS_APPEND"],
    );
    assert!(!differences.contains("-Wall") && !differences.contains("-o "), "{differences}");
    for format in ["--format=json", "--format=slsa"] {
        let document = project.gpushim(["audit", format, "b.o"]).succeeds();
        assert_mentions(&document, &["\"-DFROM_FILE\"", "\"HIPCC_COMPILE_FLAGS_APPEND\": \"-ffast-math\""]);
    }
}
