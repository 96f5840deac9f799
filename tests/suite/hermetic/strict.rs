//! `strict`: the kernel admits only what is declared.

use std::fs;
use std::process::Command;

use crate::support::components::{need, need_landlock};
use crate::support::project::Project;
use crate::support::workspace::{Run, assert_mentions};

fn strict(mut command: Command) -> Command {
    need_landlock();
    command.env("GPUSHIM_HERMETIC", "strict");
    command
}

#[apply(test!)]
fn declared_compiles_give_the_same_bytes_and_the_same_audit() {
    let project = Project::new();
    project
        .write("one.hip", "#include <hip/hip_runtime.h>\n__global__ void one(float *x) { *x = sinf(*x); }\n");
    let commands = || [project.compile("kernel.cl -o kernel.co"), project.clang("one.hip main.c -o ../app")];
    let results = || {
        ["kernel.co", "../app"]
            .map(|output| (fs::read(project.path(output)).unwrap(), project.audit(output).files()))
    };
    commands().into_iter().for_each(|mut command| _ = command.succeeds());
    let guarded = results();
    commands().into_iter().for_each(|command| _ = strict(command).succeeds());
    for ((bytes, files), (guarded_bytes, guarded_files)) in results().into_iter().zip(guarded) {
        assert_eq!(files, guarded_files);
        assert!(bytes == guarded_bytes);
    }
    assert_eq!(project.audit("../app").0["compiles"][0]["hermetic"], "strict");
}

#[apply(test!)]
fn a_refusal_names_the_file_its_package_and_the_flag_that_admits_it() {
    // Its directory also holds the files of declared packages.
    const UNDECLARED: &str = "/usr/bin/strace-log-merge";
    need(&[UNDECLARED]);
    let project = Project::new();
    project.write("data.s", format!(".incbin \"{UNDECLARED}\"\n"));
    let message = strict(project.clang("-c data.s")).fails();
    assert_mentions(&message, &["Could not find incbin", "from strace@", &format!("--allow {UNDECLARED}")]);
    assert!(!project.path("data.o").exists() && project.records().is_empty());

    strict(project.clang("-c data.s")).env("GPUSHIM_ALLOW", UNDECLARED).succeeds();
    assert_eq!(project.audit("data.o").foreign(), ["strace"]);
}

#[apply(test!)]
fn only_the_command_line_opens_a_directory() {
    let project = Project::new();
    let dir = project.outside("it's mine");
    let header = project.write(dir.join("mine.h"), "#error read\n");
    project.write("by_name.c", "#include <mine.h>\n");
    project.write("by_path.c", format!("#include \"{}\"\n", header.display()));
    let message = strict(project.clang("-c by_path.c")).fails();
    assert_mentions(
        &message,
        &["Permission denied", "from no package", &format!("--allow \"{}\"", header.display())],
    );
    assert_mentions(
        &strict(project.clang("-c by_name.c")).env("CPATH", &dir).fails(),
        &["'mine.h' file not found"],
    );

    project.write(&header, "");
    strict(project.clang("-c by_name.c -I")).arg(&dir).succeeds();
    project.clang("-c by_name.c").env("CPATH", &dir).succeeds();
    // The kernel lets this one through, since it lies beside the output.
    assert_mentions(
        &strict(project.clang("-c by_path.c -o")).arg(dir.join("out.o")).fails(),
        &["strict mode refused", "mine.h"],
    );
    assert!(!dir.join("out.o").exists());
}

#[apply(test!)]
fn an_ordinary_error_is_not_blamed_on_strict_mode() {
    let project = Project::new();
    project.write("wrong.hip", "wrong\n");
    for args in ["-c -nogpuinc wrong.hip", "main.c -lmissing"] {
        assert_eq!(strict(project.clang(args)).fails(), project.clang(args).fails());
    }
}

#[apply(test!)]
fn the_steps_of_one_call_can_read_each_others_files() {
    let project = Project::new();
    project.write("one.hip", "int one() { return 0; }\n");
    project.write("two.hip", "int one();\nint main() { return one(); }\n");
    strict(project.clang("-nogpuinc one.hip two.hip -o app")).succeeds();
    strict(project.compile("kernel.cl --offload-arch gfx906,gfx90a")).succeeds();
    assert!(project.audit("app").is_complete() && project.audit("kernel.co").is_complete());
}

#[apply(test!)]
fn a_path_that_is_only_text_admits_nothing() {
    need(&["/usr/bin/strace"]);
    let project = Project::new();
    project.write("data.s", ".incbin \"/usr/bin/strace\"\n");
    let message = strict(project.clang("-c data.s -ffile-compilation-dir=/usr -Wp,-DPREFIX=/usr")).fails();
    assert_mentions(&message, &["--allow /usr/bin/strace"]);
}
