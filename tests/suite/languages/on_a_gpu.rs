//! The programs are always built. They are run only where there is an NVIDIA GPU.

use std::process::Command;

use super::Project;
use crate::support::components::skip;
use crate::support::oracles::inspect;
use crate::support::workspace::Run;

/// The first one's architecture.
fn nvidia_gpu() -> Option<String> {
    let asked =
        Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]).output();
    let printed = String::from_utf8(asked.ok().filter(|asked| asked.status.success())?.stdout).ok()?;
    Some(format!("sm_{}", printed.lines().next()?.trim().replace('.', "")))
}

#[test]
fn a_cuda_and_an_openmp_program_give_the_right_sum() {
    let Some(project) = Project::on(19) else { return };
    let gpu = nvidia_gpu();
    let arch = gpu.as_deref().unwrap_or("sm_90");
    project.cxx(&format!("--offload-arch={arch} -O2 squares.cu -lcudart -o with-cuda")).succeeds();
    project.cc(&format!("-fopenmp --offload-arch={arch} -O2 squares.c -o with-openmp")).succeeds();
    let sum: u32 = (0..256).map(|number| number * number).sum();
    let programs = [("with-cuda", format!("{sum}\n")), ("with-openmp", format!("{sum} on the GPU\n"))];

    let workspace = &project.workspace;
    for (program, expected) in programs {
        let code = inspect(workspace, program);
        assert!(code.iter().any(|object| object["arch"] == arch && object["kind"] == "cubin"), "{code:?}");
        assert!(!workspace.command("ldd").arg(program).succeeds().contains("not found"));
        if gpu.is_some() {
            // The driver may be reachable only through the user's environment.
            let mut run = Command::new(workspace.path(program));
            assert_eq!(run.env("OMP_TARGET_OFFLOAD", "mandatory").succeeds(), expected);
        }
    }
    if gpu.is_none() {
        skip("both programs were built, but there is no NVIDIA GPU to run them on");
    }
}
