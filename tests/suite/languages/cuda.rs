use std::fs;

use super::Project;
use crate::support::components::component;
use crate::support::oracles::{inspect, outline, readelf_cubin};
use crate::support::workspace::{Run, Workspace, assert_mentions};

/// Clang 15 needs headers that CUDA 12 has dropped.
#[apply(test!)]
fn compile_writes_ptx_a_cubin_or_a_fatbin() {
    for project in [19, 22].map(Project::on) {
        let workspace = &project.workspace;
        project.compile("squares.cu -o squares.ptx").succeeds();
        let ptx = fs::read_to_string(workspace.path("squares.ptx")).unwrap();
        assert_mentions(&ptx, &[".version 8.4", ".target sm_90", ".entry squares"]);
        assert!(!ptx.contains(".extern .func"), "libdevice was not linked");

        project.compile("bare.hip --lang cuda -- -nogpuinc").succeeds();
        assert_eq!(outline(&[readelf_cubin(workspace, "bare.cubin")]), ["sm_90: fill"]);
        project.compile("bare.hip --lang cuda --offload-arch sm_80,sm_90a -- -nogpuinc").succeeds();
        assert_eq!(outline(&inspect(workspace, "bare.fatbin")), ["sm_80: fill", "sm_90a: fill"]);
    }
}

#[apply(test!)]
fn an_architecture_that_ptxas_does_not_know_names_its_package() {
    let project = Project::on(22);
    assert_mentions(
        &project.compile("squares.cu --offload-arch sm_120").fails(),
        &["cuda-nvcc-tools", "sm_120"],
    );
}

/// Clang takes the PTX version from cuda.h.
#[apply(test!)]
fn headers_that_are_newer_than_ptxas_are_refused() {
    let cuda = component("cuda");
    let workspace = Workspace::new();
    let root = workspace.outside("cuda");
    fs::create_dir(&root).unwrap();
    let parts = ["bin", "nvvm", "targets/x86_64-linux/include"].map(|part| cuda.join(part));
    workspace.command("cp").arg("-rL").args(parts).arg(&root).succeeds();
    let header = root.join("include/cuda.h");
    fs::write(
        &header,
        fs::read_to_string(&header).unwrap().replace("CUDA_VERSION 12040", "CUDA_VERSION 12050"),
    )
    .unwrap();

    let mut assemble =
        workspace.gpushim("assemble --from=system --lang=cuda --offload-arch=sm_80 --dry-run".split(' '));
    let message = assemble.arg(format!("--use=cuda={}", root.display())).fails();
    assert_mentions(&message, &["ptxas is from CUDA 12.4", "PTX version", "12.5"]);
}
