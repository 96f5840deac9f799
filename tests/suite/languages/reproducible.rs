use std::fs;

use super::{Project, WAVEFRONT_SIZE};
use crate::support::workspace::Run;

/// The static kernel puts the unit's id into the output, and `__FILE__` and `-g` its paths.
const SOURCE: &str = "#include <hip/hip_runtime.h>
static __device__ const char *place = __FILE__;
static __global__ void wave(float *x) { x[0] = sin(x[0]) + *place; }
void launch() { wave<<<1, 1>>>(nullptr); }
";

/// The same lock, assembled into a directory of the new project's own.
fn elsewhere(project: &Project) -> Project {
    let mut other = Project::with(project.profile.clone(), project.llvm);
    other.profile = other.workspace.outside("a longer name/profile");
    let mut assemble = other.workspace.gpushim(["assemble", "--no-check", "--locked"]);
    assemble.arg(project.profile.join("gpushim.lock")).arg("-o").arg(&other.profile).succeeds();
    other
}

#[apply(test!)]
fn outputs_do_not_depend_on_where_the_profile_and_the_checkout_are() {
    for first in [15, 19, 22].map(Project::on) {
        let projects = [elsewhere(&first), first];
        let mut outputs = vec!["a.o", "first.o", "libk.so", "k.co", "ir.co"];
        for project in &projects {
            let path = |name: &str| project.workspace.path(name);
            project.workspace.write("src/a.hip", SOURCE);
            project.workspace.write("k.ll", "define amdgpu_kernel void @k() {\n  ret void\n}\n");
            project
                .cxx("-fPIC -g -O1 -c")
                .args((project.llvm == 22).then_some(WAVEFRONT_SIZE))
                .arg(path("src/a.hip"))
                .arg("-o")
                .arg(path("a.o"))
                .succeeds();
            project.hip_object("first", "-fgpu-rdc");
            // Bitcode keeps the source's path as it was given, but the link does not.
            project.cxx("-nogpuinc -fgpu-rdc -fPIC -g -c -o second.o").arg(path("bare.hip")).succeeds();
            project.cxx("-fgpu-rdc --hip-link -shared a.o first.o second.o -o libk.so").succeeds();
            project.compile("-o k.co").arg(path("bare.hip")).args(["--", "-g", "-nogpuinc"]).succeeds();
            project.compile("-o ir.co").arg(path("k.ll")).succeeds();
            if project.llvm > 15 {
                project.cxx("-nogpuinc -xcuda -c -o cuda.o").arg(path("bare.hip")).succeeds();
                outputs.push("cuda.o");
            }
        }
        let differs = |name: &&str| {
            let [left, right] =
                projects.each_ref().map(|project| fs::read(project.workspace.path(name)).unwrap());
            left != right
        };
        outputs.retain(differs);
        assert_eq!(outputs, [""; 0], "LLVM {}", projects[0].llvm);
    }
}

#[apply(test!)]
fn the_users_own_id_and_prefix_map_are_kept() {
    let project = Project::on(19);
    let printed =
        project.cxx("-### -nogpuinc -c bare.hip -cuid=mine -ffile-prefix-map=/src=/there").outcome().stderr;
    let ids = printed.split(' ').filter(|word| word.contains("-cuid="));
    assert!(ids.clone().count() > 0 && ids.into_iter().all(|id| id.contains("mine")), "{printed}");
    assert!(!printed.contains(&format!("prefix-map={}", project.workspace.dir().display())), "{printed}");
}
