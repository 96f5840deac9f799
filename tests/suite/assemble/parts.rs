//! Parts that need more than a link: runtimes that load other libraries, AMD's tools, and the host's.

use std::fs;
use std::os::unix::fs::symlink;

use super::assemble;
use crate::support::components::{component, need};
use crate::support::lock::{lock_of, package_of};
use crate::support::profiles;
use crate::support::project::Project;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const HOST_PROGRAM: &str = "#include <hip/hip_runtime_api.h>\n#include <string>\n\
    int main() { return std::string(hipGetErrorName(hipSuccess)) != \"hipSuccess\"; }\n";

/// conda-forge has HIP's runtime but not its headers.
fn conda_request() -> String {
    let (conda, hip) = (component("conda"), component("debian13/usr/include/hip"));
    format!("--from {} --use hip={} --offload-arch gfx90a --lang hip", conda.display(), hip.display())
}

#[apply(test!)]
fn condas_defaults_pass_the_self_test_and_its_runtime_links_by_the_shims_and_by_gxx() {
    let (request, workspace) = (conda_request(), Workspace::new());
    let lock = assemble(&workspace, &format!("{request} --use hip-runtime=hip-runtime-amd --json")).json();
    for role in ["clang", "device-libs", "hip-runtime", "libc", "cxx-stdlib", "linker"] {
        assert_eq!(package_of(&lock, role)["manager"], "conda", "{role}");
    }
    workspace.write("host.cpp", HOST_PROGRAM);
    let flags = "-D__HIP_PLATFORM_AMD__ -I.gpushim/include host.cpp -L.gpushim/lib -lamdhip64";
    let script = format!(
        ".gpushim/bin/clang++ {flags} -o a && ./a && g++ {flags} -o b && LD_LIBRARY_PATH=.gpushim/lib ./b"
    );
    workspace.command("sh").args(["-ec", &script]).succeeds();
}

#[apply(test!)]
fn a_runtime_that_needs_a_newer_cxx_library_links_its_own() {
    let workspace = Workspace::new();
    let request = format!(
        "{} --use hip-runtime=hip-runtime-amd --use cxx-stdlib=libstdc++-12-dev --no-check",
        conda_request()
    );
    let made = assemble(&workspace, &request).outcome();
    assert_mentions(&made.stderr, &["hip-runtime-amd", "so programs link its own", "libstdc++-12-dev"]);
    assert_eq!(package_of(&lock_of(workspace.path(".gpushim")), "libc")["name"], "libc6-dev");
    workspace.write("host.cpp", HOST_PROGRAM);
    let script = ".gpushim/bin/clang++ -D__HIP_PLATFORM_AMD__ host.cpp -lamdhip64 -o a && ./a";
    workspace.command("sh").args(["-ec", script]).succeeds();
}

#[apply(test!)]
fn any_language_keeps_host_openmp_and_the_assembler() {
    need(&["/usr/lib/llvm-19/lib/libomp.so"]);
    let workspace = Workspace::new();
    assemble(&workspace, "--use clang=clang-19 --lang ir --no-check").succeeds();
    workspace.write("threads.c", "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n");
    let script =
        ".gpushim/bin/clang -fopenmp -fno-integrated-as -g -gdwarf-4 -gsplit-dwarf threads.c -o a && ./a";
    workspace.command("sh").args(["-ec", script]).succeeds();
}

/// AMD's driver takes its tools from its own directory, and OpenMP's device runtime from `../lib`.
#[apply(test!)]
fn amds_tools_and_openmp_runtime_are_where_its_driver_looks_and_an_older_lock_goes_without() {
    need(&["/usr/lib/llvm-19/lib/libomptarget-amdgpu-gfx90a.bc"]);
    let workspace = Workspace::new();
    let bin = workspace.outside("amd/bin");
    fs::create_dir_all(&bin).unwrap();
    fs::copy("/usr/lib/llvm-19/bin/clang-offload-bundler", bin.join("clang-offload-bundler")).unwrap();
    let request =
        format!("--use clang=clang-19 --use offload-bundler={} --lang ir,openmp --no-check", bin.display());
    let request = format!("{request} --use device-libs={}", component("conda/lib/amdgcn/bitcode").display());
    assemble(&workspace, &format!("{request} -o before")).succeeds();

    let tools = ["amd-llvm-spirv", "clang-build-select-link"];
    tools.iter().for_each(|tool| _ = fs::copy("/usr/bin/true", bin.join(tool)).unwrap());
    assemble(&workspace, &request).succeeds();
    let clang = || workspace.command(workspace.path(".gpushim/bin/clang"));
    for tool in tools {
        let found = clang().arg(format!("-print-prog-name={tool}")).succeeds();
        assert_eq!(fs::canonicalize(found.trim()).unwrap(), bin.join(tool));
    }
    let report = clang().arg("--version").succeeds();
    let installed = report.lines().find_map(|line| line.strip_prefix("InstalledDir: ")).unwrap();
    assert_eq!(
        fs::read(format!("{installed}/../lib/libomptarget-amdgpu-gfx90a.bc")).unwrap(),
        fs::read("/usr/lib/llvm-19/lib/libomptarget-amdgpu-gfx90a.bc").unwrap()
    );

    assemble(&workspace, "--locked before/gpushim.lock --no-check -o again").succeeds();
    assert_eq!(lock_of(workspace.path("again"))["id"], lock_of(workspace.path("before"))["id"]);
}

#[apply(test!)]
fn another_libomp_c_library_or_cxx_library_is_an_intruder_until_the_command_line_names_it() {
    let conda = component("conda");
    need(&["/usr/lib/llvm-19/lib/libomp.so"]);
    let project = Project::with(Workspace::new(), profiles::debian());
    assert!(lock_of(&project.profile)["components"].get("openmp-runtime").is_none());
    project.write("libomp.ld", "INPUT(/usr/lib/llvm-19/lib/libomp.so)\n");
    assert_mentions(&project.clang("main.c libomp.ld").fails(), &["libomp", "openmp-runtime"]);
    project.clang("main.c /usr/lib/llvm-19/lib/libomp.so").succeeds();

    let headers = crate::support::project::files_below(&conda.join("lib/gcc"));
    let config = headers
        .iter()
        .find(|file| file.ends_with("bits/os_defines.h"))
        .unwrap()
        .with_file_name("c++config.h");
    let sysroot = conda
        .read_dir()
        .unwrap()
        .map(|dir| dir.unwrap().path().join("sysroot"))
        .find(|dir| dir.exists())
        .unwrap();
    for (role, header) in [("cxx-stdlib", config), ("libc", sysroot.join("usr/include/features.h"))] {
        project.write("other.cpp", format!("#include \"{}\"\n", header.display()));
        assert_mentions(
            &project.shim("clang++", "-w -c other.cpp").fails(),
            &[header.to_str().unwrap(), role],
        );
    }
    project.write("plain.c", "#include <stdio.h>\n");
    project.clang("-c plain.c --sysroot").arg(&sysroot).succeeds();
}

#[apply(test!)]
fn a_file_that_cannot_be_examined_is_named_and_not_taken_for_absent() {
    let workspace = Workspace::new();
    let headers = workspace.outside("include/hip");
    fs::create_dir_all(&headers).unwrap();
    // Even root cannot follow this.
    symlink("x".repeat(300), headers.join("hip_runtime.h")).unwrap();
    let refusal = assemble(&workspace, &format!("--use hip={}", headers.display())).fails();
    assert_mentions(&refusal, &["hip_runtime.h cannot be read: File name too long"]);
}
