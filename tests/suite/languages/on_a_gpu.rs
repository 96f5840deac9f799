//! Programs for an NVIDIA GPU.

use std::process::Command;

use super::Project;
use crate::support::components::nvidia_gpu;
use crate::support::oracles::inspect;
use crate::support::workspace::Run;

/// Builds `with-cuda` and `with-openmp`.
fn build_programs(arch: &str) -> Project {
    let project = Project::on(19);
    project.cxx(&format!("--offload-arch={arch} -O2 squares.cu -lcudart -o with-cuda")).succeeds();
    project.cc(&format!("-fopenmp --offload-arch={arch} -O2 squares.c -o with-openmp")).succeeds();
    project
}

#[apply(test!)]
fn a_cuda_and_an_openmp_program_hold_a_cubin_and_find_their_libraries() {
    let workspace = build_programs("sm_90").workspace;
    for program in ["with-cuda", "with-openmp"] {
        let code = inspect(&workspace, program);
        assert!(code.iter().any(|object| object["arch"] == "sm_90" && object["kind"] == "cubin"), "{code:?}");
        assert!(!workspace.command("ldd").arg(program).succeeds().contains("not found"));
    }
}

#[apply(test!)]
fn a_cuda_and_an_openmp_program_give_the_right_sum() {
    let workspace = build_programs(&nvidia_gpu()).workspace;
    let sum: u32 = (0..256).map(|number| number * number).sum();
    for (program, place) in [("with-cuda", ""), ("with-openmp", " on the GPU")] {
        // The driver may be reachable only through the user's environment.
        let mut run = Command::new(workspace.path(program));
        assert_eq!(run.env("OMP_TARGET_OFFLOAD", "mandatory").succeeds(), format!("{sum}{place}\n"));
    }
}
