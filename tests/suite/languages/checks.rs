//! Each fault here is one with which plain clang exits 0.

use super::Project;
use crate::support::components::need;
use crate::support::oracles::{inspect, outline};
use crate::support::profiles;
use crate::support::workspace::{Run, Workspace, assert_mentions};

#[apply(test!)]
fn an_rdc_link_that_would_lose_kernels_fails_and_leaves_nothing() {
    for project in [15, 19, 22].map(Project::on) {
        project.hip_object("first", "-fgpu-rdc --offload-arch=gfx908");
        project.hip_object("second", "-fgpu-rdc --offload-arch=gfx90a");
        // With no architecture named, the link takes the profile's gfx90a.
        for link in ["first.o", "first.o --offload-arch=gfx1030", "first.o second.o --offload-arch=gfx90a"] {
            let message = project.cxx(&format!("-fgpu-rdc --hip-link -shared {link} -o libk.so")).fails();
            assert_mentions(&message, &["libk.so", "gfx908", "hint: "]);
            assert!(!project.has("libk.so"), "{} {link}", project.llvm);
        }
    }
}

#[apply(test!)]
fn a_file_without_kernels_and_an_unused_archive_member_are_fine() {
    for project in [15, 22].map(Project::on) {
        project.workspace.write("none.hip", "int main() {}\n");
        project.cxx("-nogpuinc none.hip -o plain").succeeds();
        project.hip_object("unused", "-fgpu-rdc --offload-arch=gfx908");
        project.workspace.command("ar").args(["rcs", "libunused.a", "unused.o"]).succeeds();
        project.cxx("-nogpuinc -fgpu-rdc none.hip -L. -lunused -o program").succeeds();
        assert!(!outline(&inspect(&project.workspace, "program")).concat().contains("unused"));
    }
}

#[apply(test!)]
fn an_openmp_object_linked_for_another_architecture_is_refused() {
    let project = Project::on(19);
    project.cc("-fopenmp --offload-arch=gfx90a -O1 -c squares.c").succeeds();
    let message = project.cc("-fopenmp --offload-arch=gfx942 squares.o -o program").fails();
    assert_mentions(&message, &["has no code for gfx942, only for gfx90a"]);
    assert!(!project.has("program"));

    let message = project.cc("-fopenmp squares.o -lomptarget -o program").fails();
    assert_mentions(&message, &["lost the GPU code of", "squares.o"]);
}

#[apply(test!)]
fn device_libraries_of_an_older_llvm_need_use_and_give_a_warning() {
    let libraries = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
    need(&[libraries, "/usr/lib/llvm-19/bin/clang"]);
    let workspace = Workspace::new();
    let assemble = || {
        let args =
            "assemble --from=system --use=clang=clang-19 --lang=opencl --offload-arch=gfx90a --dry-run";
        workspace.gpushim(args.split(' '))
    };
    assert_mentions(&assemble().fails(), &["rocm-device-libs", "LLVM 15"]);
    let outcome = assemble().arg("--use=device-libs=rocm-device-libs").outcome();
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    assert_mentions(&outcome.stderr, &["warning", "LLVM 15"]);
}

#[apply(test!)]
fn a_code_object_of_another_version_is_removed() {
    let project = Project::on(15);
    let message = project.cxx("-nogpuinc -c bare.hip -mllvm --amdhsa-code-object-version=3").fails();
    assert_mentions(&message, &["bare.o has code object version 3 for gfx90a", "not 4"]);
    assert!(!project.has("bare.o"));
}

#[apply(test!)]
fn a_hip_runtime_that_is_not_the_profiles_is_refused_unless_it_is_named() {
    let profile = profiles::llvm22();
    let project = Project::with(profile, 22);
    project.hip_object("first", "");
    // Without the guard, which would stop it earlier.
    let link = |runtime: &str| {
        let mut command = project.cxx(&format!("main.cpp first.o {runtime} -o program"));
        command.env("GPUSHIM_HERMETIC", "off");
        command
    };
    assert_mentions(
        &link("-lamdhip64").fails(),
        &["uses the HIP runtime libamdhip64.so.5", "--use hip-runtime="],
    );
    assert!(!project.has("program"));
    link("/usr/lib/x86_64-linux-gnu/libamdhip64.so").succeeds();
}
