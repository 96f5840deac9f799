use std::fs;

use super::{Project, WAVEFRONT_SIZE};
use crate::support::oracles::{self, outline, readelf, undefined_symbols};
use crate::support::workspace::Run;

const ARCHS: &str = "--offload-arch=gfx1030 --offload-arch=gfx90a:xnack+";
/// Clang 15's new driver cannot link HIP.
const DRIVERS: [(u32, &str); 5] = [
    (15, ""),
    (19, "--no-offload-new-driver"),
    (19, "--offload-new-driver"),
    (22, "--no-offload-new-driver"),
    (22, "--offload-new-driver"),
];

const PROGRAM: &str = "#include <hip/hip_runtime.h>
extern \"C\" __global__ void wave(float *x) { x[threadIdx.x] = sin(x[0]); }
int main(int count, char **) {
    if (count > 1) wave<<<1, 1>>>(nullptr);
}
";

#[apply(test!)]
fn a_program_has_code_that_comgr_reads_and_finds_the_profiles_runtime() {
    for (llvm, version) in [(15, 4), (19, 5), (22, 6)] {
        let project = Project::on(llvm);
        let workspace = &project.workspace;
        workspace.write("wave.hip", PROGRAM);
        project.cxx("-O2 wave.hip -o wave").args((llvm == 22).then_some(WAVEFRONT_SIZE)).succeeds();
        let code = project.hip_code("wave");
        assert_eq!(outline(&code), ["gfx90a: wave"]);
        assert_eq!(code[0]["code_object_version"], version);
        let images = oracles::hip_images(workspace, llvm, "wave");
        assert_eq!(undefined_symbols(workspace, &images[0]), [""; 0]);
        let comgr = oracles::comgr_library(version);

        oracles::assert_agrees(&code[0], &oracles::comgr(workspace, &comgr, &images)[0]);

        let loaded = workspace.command("ldd").arg("wave").succeeds();
        let runtime =
            loaded.lines().find(|line| line.contains("libamdhip64")).unwrap().split(' ').nth(2).unwrap();
        let ours = project.profile.join("lib/libamdhip64.so");
        assert_eq!(fs::canonicalize(runtime).unwrap(), ours.canonicalize().unwrap());
        assert!(!runtime.contains("generations"), "{runtime} goes when `gc` runs");
    }
}

#[apply(test!)]
fn objects_go_into_shared_and_static_libraries() {
    let expected = ["gfx1030: first", "gfx90a:xnack+: first"];
    for (llvm, driver) in DRIVERS {
        let project = Project::on(llvm);
        let compress = if llvm > 15 { "--offload-compress" } else { "" };
        project.hip_object("first", &format!("{ARCHS} {driver} {compress}"));
        project.cxx(&format!("--hip-link {driver} -shared first.o -o libfirst.so")).succeeds();
        assert_eq!(outline(&project.hip_code("libfirst.so")), expected, "{llvm} {driver}");
        let section = oracles::section(&project.workspace, "libfirst.so", ".hip_fatbin");
        assert_eq!(fs::read(section).unwrap().starts_with(b"CCOB"), llvm > 15, "{llvm} {driver}");

        project.workspace.command("ar").args(["rcs", "libstatic.a", "first.o"]).succeeds();
        project.cxx(&format!("--hip-link {driver} main.cpp -Wl,-u,first -L. -lstatic -o program")).succeeds();
        assert_eq!(outline(&project.hip_code("program")), expected, "{llvm} {driver}");
    }
}

const CALLER: &str = "#include \"bare.hip\"
__attribute__((device)) int answer();
extern \"C\" __attribute__((global)) void ask(int *out) { *out = answer(); }
";
const CALLEE: &str = "__attribute__((device)) int answer() { return 42; }\n";

#[apply(test!)]
fn relocatable_device_code_is_linked_across_files_and_archives() {
    let expected = ["gfx1030: ask fill", "gfx90a:xnack+: ask fill"];
    for (llvm, driver) in DRIVERS {
        let project = Project::on(llvm);
        project.workspace.write("caller.hip", CALLER);
        project.workspace.write("callee.hip", CALLEE);
        let flags = format!("-fgpu-rdc {ARCHS} {driver}");
        project.cxx(&format!("{flags} -nogpuinc -O1 -c caller.hip callee.hip")).succeeds();
        project.cxx("-c main.cpp").succeeds();
        project.workspace.command("ar").args(["rcs", "libcallee.a", "callee.o"]).succeeds();
        project.cxx(&format!("{flags} --hip-link main.o caller.o -L. -lcallee -o program")).succeeds();
        assert_eq!(outline(&project.hip_code("program")), expected, "{llvm} {driver}");
    }
}

#[apply(test!)]
fn a_static_library_can_carry_device_code_that_is_already_linked() {
    let project = Project::on(19);
    project.hip_object("first", "-fgpu-rdc");
    project.cxx("-fgpu-rdc --hip-link --emit-static-lib first.o -o libfirst.a").succeeds();
    project.cxx("main.cpp -Wl,-u,first libfirst.a -lamdhip64 -o program").succeeds();
    assert_eq!(outline(&project.hip_code("program")), ["gfx90a: first"]);
}

#[apply(test!)]
fn compile_links_several_sources_into_one_code_object() {
    for project in [15, 19, 22].map(Project::on) {
        let workspace = &project.workspace;
        workspace.write("caller.hip", CALLER);
        workspace.write("callee.hip", CALLEE);
        project
            .compile("caller.hip callee.hip -o k.co --offload-arch gfx90a:xnack+,gfx1030 -- -nogpuinc")
            .succeeds();
        let images = oracles::unbundle(workspace, project.llvm, "k.co");
        let read = Vec::from_iter(images.iter().map(|image| readelf(workspace, image)));
        assert_eq!(outline(&read), ["gfx1030: ask fill", "gfx90a:xnack+: ask fill"]);
        assert_eq!(undefined_symbols(workspace, &images[0]), [""; 0]);
    }
}
