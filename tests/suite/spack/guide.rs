//! The commands of docs/spack.md, as they are written.

use std::fs;
use std::os::unix::fs::symlink;

use super::real_spack::RealSpack;
use super::{hip_version_check, lock_of, owner};
use crate::support::components::checkout;
use crate::support::guide;
use crate::support::spack::Site;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn write_project(workspace: &Workspace) {
    fs::copy(checkout("examples/saxpy.hip"), workspace.path("saxpy.hip")).unwrap();
    workspace.write("Makefile", "saxpy.o: saxpy.hip\n\t$(HIPCXX) -c saxpy.hip\n");
}

#[apply(test!)]
fn the_commands_that_do_not_run_spack_work() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "1.0", "plain");
    symlink(site.env(), workspace.path("my-env")).unwrap();
    write_project(&workspace);
    let mut steps = guide::steps("docs/spack.md");
    steps.retain(|step| step.script.lines().all(|line| line.starts_with("gpushim ")));
    let output: String = steps.iter().map(|step| step.run(guide::bash(&workspace))).collect();
    assert_mentions(&output, &["llvm-amdgpu", "gfx90a", "saxpy"]);
    assert_eq!(owner(&lock_of(workspace.path(".gpushim")), "hip"), site.package("hip").hash);
}

#[apply(test!)]
fn every_command_works_under_a_real_spack() {
    let spack = RealSpack::bare();
    let workspace = &spack.workspace;
    workspace.write("my-env/spack.yaml", "spack:\n  specs: [saxpy amdgpu_target=gfx90a]\n");
    spack.run(&["-e", "my-env", "install"]).succeeds();
    write_project(workspace);
    hip_version_check(workspace, "5.7");

    // In one shell, since the page activates an environment and goes on in it.
    let script: String = guide::steps("docs/spack.md").into_iter().map(|step| step.script).collect();
    let script = script.replace("spack/spack_repo/gpushim", spack.repository());
    spack.shell(&script).env("checkout", checkout("").canonicalize().unwrap()).succeeds();
    for output in ["saxpy.co", "saxpy.o", "from-package.o"] {
        let found = workspace.gpushim(["inspect", "--json", output]).json();
        assert_eq!(found["code_objects"][0]["arch"], "gfx90a", "{output}");
    }
}
