//! Finding the compiles behind a file that was linked, archived, copied, stripped or edited.

use crate::support::components::need;
use crate::support::project::Project;
use crate::support::workspace::{Run, assert_mentions};

fn write_functions(project: &Project, names: &[&str]) {
    for name in names {
        project.write(format!("{name}.c"), format!("int {name}(void) {{ return 1; }}\n"));
    }
}

#[apply(test!)]
fn a_program_leads_back_through_archives_and_libraries_even_once_installed() {
    need(&["/usr/bin/patchelf"]);
    let project = Project::new();
    write_functions(&project, &["packed", "shared", "thin"]);
    project.write("main.c", "int packed(void), shared(void), thin(void);\nint main(void) { return packed() + shared() + thin(); }\n");
    project.shell(
        "$CC -g -c packed.c thin.c; ar rcs libpacked.a packed.o; ar rcsT libthin.a thin.o; rm packed.o
         $CC -shared -fPIC shared.c -o libshared.so
         $CC -S main.c; $CC main.s -L. -lpacked -lthin -lshared -o app
         install -Ds app ../prefix/bin/renamed; patchelf --set-rpath /a/much/longer/path/than/before ../prefix/bin/renamed
         strip -g libpacked.a",
    );
    for (file, found_by) in [("app", "content"), ("../prefix/bin/renamed", "code")] {
        let audit = project.audit(file);
        assert!(audit.is_complete(), "{}", audit.0["reasons"]);
        assert_eq!(audit.0["outputs"][0]["found_by"], found_by);
        assert_eq!(
            audit.names("sources"),
            ["libthin.a", "main.c", "main.s", "packed.c", "shared.c", "thin.c"]
        );
    }
    for archive in ["libpacked.a", "libthin.a"] {
        let audit = project.audit(archive);
        assert!(audit.is_complete() && audit.0["outputs"][0]["found_by"] == "members");
    }
    let audit = project.audit(".");
    assert_eq!(audit.0["outputs"].as_array().unwrap().len(), 5, "{}", audit.0["outputs"]);
    assert!(audit.is_complete());
}

#[apply(test!)]
fn an_input_without_a_record_is_unknown_and_never_left_out() {
    let project = Project::new();
    write_functions(&project, &["by_gcc", "ours", "unrecorded"]);
    project.shell(
        "gcc -c by_gcc.c; $CC -c ours.c; ar rcs libmixed.a by_gcc.o ours.o
         GPUSHIM_HERMETIC=off $CC -c unrecorded.c; $CC main.c unrecorded.o libmixed.a -o app",
    );
    let audit = project.audit("app");
    assert!(!audit.is_complete());
    assert_eq!(audit.names("unknown"), ["libmixed.a(by_gcc.o)", "unrecorded.o"]);
    assert_eq!(audit.names("sources"), ["main.c", "ours.c"]);
    assert_mentions(
        &project.gpushim(["audit", "app"]).succeeds(),
        &["Unknown", "libmixed.a(by_gcc.o)", "incomplete"],
    );
    project.gpushim(["audit", "--deny-incomplete", "app"]).fails();
    assert_mentions(
        &project.gpushim(["audit", "--deny-foreign", "app"]).outcome().stderr,
        &["warning: ", "incomplete"],
    );

    let failure = |path: &str| project.gpushim(["audit", "ours.o", path]).fails();
    assert_mentions(&failure("unrecorded.o"), &["unrecorded.o has no audit record", "hint: "]);
    assert_mentions(&failure("absent"), &["cannot read absent"]);
    project.shell("mkdir empty; mkfifo pipe empty/pipe; ln -s loop empty/loop; : > nothing");
    assert_mentions(&failure("empty"), &["empty holds no object"]);
    assert_mentions(&failure("pipe"), &["not a regular file"]);
    assert_mentions(&failure("nothing"), &["nothing has no audit record"]);
}

#[apply(test!)]
fn gpu_code_is_recognised_in_a_library_that_another_compiler_linked() {
    let project = Project::new();
    project.write("bare.hip", "extern \"C\" int hipLaunchKernel(const void *, struct dim3, struct dim3, void **, unsigned long, void *);\nstruct dim3 { unsigned x, y, z; };\n__attribute__((global)) void bare(int *x) { *x = 1; }\n");
    project.shell("$CC -nogpuinc -fPIC -c bare.hip; gcc -shared bare.o -o libbare.so");
    let audit = project.audit("libbare.so");
    assert_eq!(audit.0["outputs"][0]["found_by"], "gpu-code");
    assert_eq!((audit.names("sources"), audit.names("unknown")), (vec!["bare.hip"], vec!["libbare.so"]));
}

#[apply(test!)]
fn of_two_compiles_with_the_same_bytes_the_latest_for_the_path_wins_or_else_both() {
    let project = Project::new();
    project.shell(
        "echo '// one' > one.h; echo '// two' > two.h
         for round in 1 2; do $CC -c main.c -include one.h -o a.o; done; cp a.o copy.o",
    );
    assert_eq!(project.audit("copy.o").names("ambiguous"), [""; 0], "a repeated compile is the same compile");

    project.shell("$CC a.o -o app; $CC -c main.c -include two.h -o b.o; cmp a.o b.o");
    assert_eq!(project.audit("a.o").names("sources"), ["main.c", "one.h"]);
    assert_eq!(project.audit("b.o").names("sources"), ["main.c", "two.h"]);
    let audit = project.audit("copy.o");
    assert_eq!(
        (audit.names("sources"), audit.names("ambiguous")),
        (vec!["main.c", "one.h", "two.h"], vec!["copy.o"])
    );

    project.shell("$CC -c main.c -include two.h -o a.o");
    assert_eq!(project.audit("a.o").names("sources"), ["main.c", "two.h"]);
    assert_eq!(project.audit("app").names("sources"), ["main.c", "one.h"], "it was linked before that");
}

#[apply(test!)]
fn an_output_that_clang_names_itself_is_recorded() {
    let project = Project::new();
    project.write("empty.hip", "");
    project.shell("mkdir out; cd out; $CC -nogpuinc --cuda-device-only -c ../empty.hip");
    let audit = project.audit("out");
    assert!(audit.is_complete() && audit.names("sources") == ["empty.hip"]);
}

#[apply(test!)]
fn a_call_that_writes_nothing_does_not_claim_an_older_file() {
    let project = Project::new();
    project.shell("gcc main.c; $CC -Wl,--version main.c");
    assert!(project.path("a.out").exists() && project.records().is_empty());
}

#[apply(test!)]
fn diff_passes_over_a_moved_checkout_and_names_an_added_package() {
    let project = Project::new();
    project.shell(
        "mkdir moved; cp main.c moved; $CC -c main.c -o a.o; $CC -c moved/main.c -o b.o
         $CC -c main.c -include errno.h -o c.o",
    );
    assert_eq!(project.gpushim(["diff", "a.o", "b.o"]).succeeds(), "");
    assert_mentions(&project.gpushim(["diff", "a.o", "c.o"]).outcome().stdout, &["+ package libc6-dev@"]);
    assert_mentions(&project.gpushim(["diff", "c.o", "a.o"]).outcome().stdout, &["- package libc6-dev@"]);
}

#[apply(test!)]
fn a_ccache_hit_is_found() {
    need(&["/usr/bin/ccache"]);
    let project = Project::new();
    let statistics = project
        .shell("ccache $CC -c main.c -o a.o; rm a.o; ccache $CC -c main.c -o b.o; ccache --print-stats");
    assert_mentions(&statistics, &["direct_cache_hit\t1"]);
    let audit = project.audit("b.o");
    assert!(audit.is_complete() && audit.names("sources") == ["main.c"]);
}
