use std::fs;

use super::Project;
use crate::support::components::{component, need_landlock};
use crate::support::oracles::{self, inspect, offload_image, readelf, readelf_cubin};
use crate::support::profiles;
use crate::support::workspace::{Run, assert_mentions};

const RUNTIMES: &str = "/usr/lib/llvm-19/lib";

/// Clang 19 with the AMD runtime as one bitcode file under a misleading name, and no runtime for NVIDIA's sm_80.
fn with_loose_runtimes() -> Project {
    let [libraries, cuda] = ["conda/lib/amdgcn/bitcode", "cuda"].map(component);
    let dir = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("loose-runtimes");
    fs::create_dir_all(&dir).unwrap();
    let amd = dir.join("libomptarget-amdgcn-gfx906.bc");
    fs::copy(format!("{RUNTIMES}/libomptarget-amdgpu-gfx90a.bc"), &amd).unwrap();
    let args = [
        "--use=clang=clang-19",
        "--lang=openmp",
        &format!("--use=device-libs={}", libraries.display()),
        &format!("--from={}", cuda.display()),
        &format!("--use=openmp-amdgcn={}", amd.display()),
        &format!("--use=openmp-nvptx={RUNTIMES}/libomptarget-nvptx-sm_90.bc"),
    ];
    Project::with(profiles::shared("loose-openmp", &args), 19)
}

#[track_caller]
fn assert_has_kernel(project: &Project, arch: &str) {
    let workspace = &project.workspace;
    let section = oracles::section(workspace, "program", ".llvm.offloading");
    let image = offload_image(workspace, section, arch);
    let read =
        if arch.starts_with("gfx") { readelf(workspace, &image) } else { readelf_cubin(workspace, &image) };
    assert!(read["kernels"].to_string().contains("_main_l"), "{read}");
    assert!(!oracles::undefined_symbols(workspace, &image).concat().contains("__kmpc"));
    let found = inspect(workspace, "program");
    oracles::assert_agrees(found.iter().find(|object| object["arch"] == arch).unwrap(), &read);
}

#[apply(test!)]
fn one_command_targets_both_vendors_whatever_library_path_holds() {
    let project = Project::on(19);
    for name in ["libomptarget-nvptx-sm_80.bc", "libomptarget-amdgpu-gfx942.bc", "libomptarget.devicertl.a"] {
        project.workspace.write(format!("../decoy/{name}"), "not a runtime");
    }
    let mut build = project.cc("-fopenmp --offload-arch=gfx942,sm_80 -O2 squares.c -o program");
    build.env("LIBRARY_PATH", project.workspace.outside("decoy")).succeeds();
    assert_has_kernel(&project, "gfx942");
    assert_has_kernel(&project, "sm_80");

    let mut run = project.workspace.command(project.workspace.path("program"));
    assert_eq!(run.env("OMP_TARGET_OFFLOAD", "disabled").succeeds(), "5559680 on the host\n");
}

#[apply(test!)]
fn a_triple_alone_takes_the_profiles_architecture() {
    need_landlock();
    let project = Project::on(19);
    let flags = "-fopenmp -fopenmp-targets=amdgcn-amd-amdhsa -O2";
    project.cc(&format!("{flags} -c squares.c")).succeeds();
    project.cc(&format!("{flags} squares.o -o program")).env("GPUSHIM_HERMETIC", "strict").succeeds();
    assert_has_kernel(&project, "gfx90a");
}

#[apply(test!)]
fn each_vendors_runtime_is_overridden_by_itself_and_known_by_its_content() {
    let project = with_loose_runtimes();
    project.cc("-fopenmp --offload-arch=gfx90a,sm_90 -O2 squares.c -o program").succeeds();
    assert_has_kernel(&project, "gfx90a");
    assert_has_kernel(&project, "sm_90");

    for (arch, role, other) in [("gfx906", "amdgcn", "nvptx"), ("sm_80", "nvptx", "amdgcn")] {
        let message = project.cc(&format!("-fopenmp --offload-arch={arch} -c squares.c")).fails();
        assert_mentions(&message, &[arch, &format!("--use openmp-{role}=")]);
        assert!(!message.contains(other), "{message}");
    }
    let own = format!("--libomptarget-nvptx-bc-path={RUNTIMES}/libomptarget-nvptx-sm_80.bc");
    project.cc(&format!("-fopenmp --offload-arch=sm_80 -c squares.c {own}")).succeeds();
    assert_eq!(inspect(&project.workspace, "squares.o")[0]["arch"], "sm_80");
}

#[apply(test!)]
fn without_a_runtime_only_nogpulib_compiles() {
    let project = Project::on(22);
    project.workspace.write(
        "runtime.c",
        "#pragma omp declare target\nint one(void) { return 1; }\n#pragma omp end declare target\n",
    );
    for (arch, role) in [("gfx90a", "openmp-amdgcn"), ("sm_80", "openmp-nvptx")] {
        let compile = format!("-fopenmp --offload-arch={arch} -c runtime.c");
        assert_mentions(&project.cc(&compile).fails(), &[arch, &format!("--use {role}=")]);
        project.cc(&compile).arg("-nogpulib").succeeds();
        assert_eq!(inspect(&project.workspace, "runtime.o")[0]["arch"], arch);
    }
}

#[apply(test!)]
fn llvm_15_offloads_with_its_own_runtime() {
    let [root, cuda] = ["openmp15/usr/lib/llvm-15/lib", "cuda"].map(component);
    let pins = ["amdgcn", "nvptx", "runtime"].map(|role| format!("--use=openmp-{role}={}", root.display()));
    // CUDA 12 is too new for this clang to be chosen, but OpenMP needs only its ptxas and libdevice.
    let use_cuda = format!("--use=cuda={}", cuda.display());
    let profile =
        profiles::shared("openmp15", &["--use=clang=clang-15", &use_cuda, &pins[0], &pins[1], &pins[2]]);
    let project = Project::with(profile, 15);
    project
        .workspace
        .write("k.c", "int main(void) {\nint x = 1;\n#pragma omp target map(x)\nx = 0;\nreturn x;\n}\n");
    for arch in ["gfx90a", "sm_80"] {
        project.cc(&format!("-fopenmp --offload-arch={arch} -O2 k.c -o program")).succeeds();
        let found = inspect(&project.workspace, "program");
        assert_eq!(found[0]["arch"], arch);
        assert!(found[0]["kernels"].to_string().contains("_main_l3"), "{}", found[0]);
    }
}
