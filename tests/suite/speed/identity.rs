//! Outputs, diagnostics, depfiles and audits under the flags that builds use.

use super::{PROGRAM, clangxx, compare, effects, filler, plainly, same};
use crate::support::components::{component, need, need_debians_hip, need_landlock};
use crate::support::profiles::{self, HIP_KERNEL};
use crate::support::project::Project;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const ALL: &str = "<hip/hip_runtime.h> <iostream> <vector>";

#[apply(test!)]
fn a_program_is_the_same_in_every_mode_and_under_each_flag() {
    let project = Project::new();
    project.write("a b#$.hip", PROGRAM);
    project.write("main.hip", PROGRAM);
    let flags = "-O2 -Wall -DSCALE=3";
    assert_eq!(same(&project, 2, &format!("{flags} -c main.hip -MD")).used(), [ALL; 2]);

    // Each of these shares the headers that are now there.
    let audited = |mut command: std::process::Command| {
        let state = tempfile::tempdir_in(project.home()).unwrap();
        let (_, log) = effects(&project, command.env("XDG_STATE_HOME", state.path()));
        let audit =
            project.gpushim(["audit", "--format=json", "out"]).env("XDG_STATE_HOME", state.path()).json();
        let parts = ["complete", "packages", "unowned", "sources"].map(|key| audit[key].clone());
        (parts, log.used().len())
    };
    let command = || clangxx(&project, &format!("{flags} -c main.hip"));
    let (expected, _) = audited(plainly(command()));
    assert_eq!(audited(command()), (expected, 2));

    let (linked, log) = compare(&project, 1, || {
        let mut command = clangxx(&project, &format!("{flags} -MD -MP -MF out.d -fcolor-diagnostics"));
        command.arg("a b#$.hip").env("GPUSHIM_HERMETIC", "off");
        command
    });
    assert_mentions(&linked.stderr, &["unused variable", "\x1b["]);
    assert_eq!((linked.code, log.used()), (Some(0), vec![ALL; 2]));

    project.write("forced.h", "#undef SCALE\n#define SCALE 5\n");
    same(&project, 1, &format!("{flags} -include forced.h -c main.hip -MMD"));
}

#[apply(test!)]
fn unoptimised_code_is_the_same_with_each_clang() {
    for profile in [profiles::debian(), profiles::llvm19(), profiles::llvm22()] {
        let project = Project::with(Workspace::new(), profile);
        project.write("main.hip", PROGRAM);
        // Clang 22 no longer defines what HIP 5 reads. The others define the same.
        let args = "-O0 -D__AMDGCN_WAVEFRONT_SIZE=64 --offload-device-only -c main.hip -MD -MP -MF out.d";
        assert_eq!(same(&project, 2, args).used(), [ALL]);
    }
}

#[apply(test!)]
fn debug_information_and_bitcode_are_compiled_plainly() {
    let project = Project::new();
    project.write("kernel.hip", "__attribute__((device)) void wait() { asm(\"s_nop 0\"); }");
    project.write("big.h", filler("big"));
    let flags = "-nogpuinc -nogpulib -O1 -include big.h -c kernel.hip";
    assert!(same(&project, 2, &format!("-g {flags}")).0.is_empty());
    // The host's pass writes no bitcode.
    assert_eq!(same(&project, 2, &format!("-fgpu-rdc {flags}")).used(), [""]);
}

#[apply(test!)]
fn cxx20_is_the_same_unless_the_source_could_see_modules() {
    for profile in [profiles::debian(), profiles::llvm19(), profiles::llvm22()] {
        let project = Project::with(Workspace::new(), profile);
        let overloads =
            "inline int side() { return 0; }\n__attribute__((device)) inline int side() { return 1; }";
        project.write("big.h", format!("#pragma once\n{}{overloads}\nstruct module;\n", filler("big")));
        let code = "#include \"big.h\"\n__attribute__((host, device)) int f() { return side(); }\n";
        project.write("main.hip", code);
        let args = "-nogpuinc -nogpulib -std=c++20 -O1 -c main.hip";
        assert_eq!(same(&project, 2, args).used(), ["\"big.h\""; 2]);
        project.write("main.hip", format!("{code}module m();\n"));
        assert!(compare(&project, 1, || clangxx(&project, args)).1.used().is_empty());
        project.write(
            "asks.h",
            format!("#pragma once\n{}const int ON = __has_feature(modules);\n", filler("asks")),
        );
        project.write("main.hip", "#include \"asks.h\"\nint on = ON;\n");
        assert!(same(&project, 2, &format!("{args} -DASKS")).used().is_empty());
        // As libstdc++ 16 does.
        let tests = "#if __cpp_modules\nconst int ON = __cpp_modules;\n#else\nconst int ON = 0;\n#endif\n";
        project.write("asks.h", format!("#pragma once\n{}{tests}", filler("tests")));
        assert_eq!(same(&project, 2, &format!("{args} -DTESTS")).used(), ["\"asks.h\""; 2]);
    }
}

#[apply(test!)]
fn eigen_is_the_same() {
    need(&["/usr/include/eigen3"]);
    let project = Project::new();
    project
        .write("main.hip", "#include <hip/hip_runtime.h>\n#include <Eigen/Core>\nfloat f(Eigen::Vector3f v) { return v(Eigen::last); }\n");
    let log = same(&project, 2, "-O0 --offload-host-only -I/usr/include/eigen3 -c main.hip");
    assert_eq!(log.used(), ["<hip/hip_runtime.h> <Eigen/Core>"]);
}

#[apply(test!)]
fn libcxx_is_the_same() {
    need_debians_hip();
    let library = format!("--use=cxx-stdlib={}", component("libcxx15/usr/lib/llvm-15").display());
    let profile = profiles::shared(
        "libcxx",
        &["--use=clang=clang-15", "--lang=hip", "--offload-arch=gfx90a", &library],
    );
    let project = Project::with(Workspace::new(), profile);
    project.write("main.hip", HIP_KERNEL);
    assert_eq!(same(&project, 2, "-std=c++17 -O1 -c main.hip").used(), ["<hip/hip_runtime.h>"; 2]);
}

#[apply(test!)]
fn cuda_is_the_same() {
    let profile = profiles::llvm19();
    let project = Project::with(Workspace::new(), profile);
    let code = "__global__ void k(float *x) { assert(x); *x = sinf(*x); }\nvoid f() { k<<<1, 1>>>(0); }";
    project.write("kernel.cu", format!("#include <cassert>\n#include <map>\n{code}"));
    let log = same(&project, 2, "-O2 -c kernel.cu -MD");
    assert!(log.used().len() == 2 && log.used().iter().all(|used| used.ends_with("<map>")), "{log:?}");
}

#[apply(test!)]
fn compile_is_the_same_under_strict_and_reports_errors_as_clang_does() {
    need_landlock();
    let project = Project::new();
    let command = || {
        let mut command = project.compile("kernel.hip -o out");
        command.env("GPUSHIM_HERMETIC", "strict");
        command
    };
    project.write("kernel.hip", HIP_KERNEL);
    let (effects, log) = compare(&project, 2, command);
    assert_eq!((effects.code, log.used()), (Some(0), vec!["<hip/hip_runtime.h>"]));

    project.write("kernel.hip", format!("{HIP_KERNEL}void f() {{ hipMalloc(1); }}"));
    let (effects, log) = compare(&project, 1, command);
    assert_mentions(&effects.stderr, &["no matching function", "hip_runtime_api.h"]);
    assert_eq!((effects.code, log.used()), (Some(1), vec![]));
}
