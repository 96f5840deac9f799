//! CMake projects through a profile, on a machine that has a ROCm of its own in /usr.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{BARE_KERNEL, assemble, remove_old_generations, through};
use crate::support::components::{checkout, need};
use crate::support::guide;
use crate::support::oracles::{hip_images, offload_image, readelf};
use crate::support::profiles;
use crate::support::small::Small;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const PROGRAM: &str =
    "#include <hip/hip_runtime.h>\n__global__ void fill(int *x) { *x = 1; }\nint main() {}\n";

fn project(languages: &str, body: &str) -> Workspace {
    need(&["/usr/bin/cmake", "/usr/bin/ninja", "/usr/lib/llvm-15/bin/clang", "/usr/include/hip"]);
    let workspace = Workspace::new();
    let head = format!("cmake_minimum_required(VERSION 3.21)\nproject(test LANGUAGES {languages})\n");
    workspace.write("CMakeLists.txt", head + body);
    workspace
}

fn cmake(workspace: &Workspace, profile: impl AsRef<Path>, args: &[&str]) -> Command {
    let mut command = through(workspace, profile.as_ref(), &["cmake", "-Werror=dev", "-B", "build"]);
    command.args(args);
    command
}

/// Without the profile's variables, which a configured directory must not need.
fn build(workspace: &Workspace) -> Command {
    let mut command = workspace.command("cmake");
    command.args(["--build", "build"]);
    command
}

fn archs(workspace: &Workspace, file: &str) -> Vec<String> {
    let arch = |image| readelf(workspace, image)["arch"].as_str().unwrap().to_owned();
    hip_images(workspace, 15, file).into_iter().map(arch).collect()
}

#[apply(test!)]
fn the_guide_works_as_written() {
    let workspace = project("NONE", "");
    for file in ["CMakeLists.txt", "saxpy.hip"] {
        fs::copy(checkout("examples").join(file), workspace.path(file)).unwrap();
    }
    let page = fs::read_to_string(checkout("docs/cmake.md")).unwrap();
    assert_mentions(&page, &[&fs::read_to_string(workspace.path("CMakeLists.txt")).unwrap()]);
    let output = guide::follow("docs/cmake.md", || guide::bash(&workspace));
    assert_mentions(&output, &["none foreign"]);
    assert_eq!(archs(&workspace, "build/saxpy"), ["gfx1030"]);
}

#[apply(test!)]
fn a_build_directory_follows_the_profile_and_outlives_its_generations() {
    let body = "find_package(hip REQUIRED)\nfind_library(RUNTIME amdhip64 REQUIRED)\n\
                add_executable(app main.hip)\ntarget_link_libraries(app ${RUNTIME})\n";
    let workspace = project("HIP", body);
    workspace.write("main.hip", PROGRAM);
    assemble(&workspace, &[]);
    cmake(&workspace, ".gpushim", &[]).succeeds();
    let outcome = build(&workspace).outcome();
    assert_mentions(&outcome.stderr, &["no GPU architecture is given"]);

    assemble(&workspace, &["--offload-arch=gfx90a:xnack+"]);
    remove_old_generations(&workspace);
    build(&workspace).succeeds();
    assert_eq!(archs(&workspace, "build/app"), ["gfx90a:xnack+"]);
    assemble(&workspace, &["--offload-arch=gfx90a:xnack+"]);
    assert!(!build(&workspace).succeeds().contains("Building"));
    workspace.command("build/app").succeeds();

    let mut search = workspace.command("grep");
    search.args(["-rl", "gpushim-generations", "build", "--exclude=*.log", "--exclude=*.yaml"]);
    assert_eq!(search.outcome().stdout, "");
}

#[apply(test!)]
fn architectures_from_the_user_or_the_project_are_kept_when_the_profile_has_none() {
    let body = "add_library(given a.hip)\nset(CMAKE_HIP_ARCHITECTURES gfx906)\nadd_library(own a.hip)\n";
    let workspace = project(
        "HIP",
        &format!("add_compile_options(-nogpuinc --cuda-device-only --no-gpu-bundle-output)\n{body}"),
    );
    let profile = profiles::shared("no-default", &["--use=clang=clang-15"]);
    workspace.write("a.hip", BARE_KERNEL);
    cmake(&workspace, profile, &["-GNinja", "-DCMAKE_HIP_ARCHITECTURES=gfx908"]).succeeds();
    build(&workspace).succeeds();
    for (target, arch) in [("given", "gfx908"), ("own", "gfx906")] {
        assert_eq!(readelf(&workspace, format!("build/CMakeFiles/{target}.dir/a.hip.o"))["arch"], arch);
    }
}

#[apply(test!)]
fn a_profile_without_the_hip_runtime_is_still_identified() {
    let (workspace, profile) = (project("HIP", ""), profiles::llvm22());
    let mut configure = cmake(&workspace, profile, &["-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]);
    assert_mentions(&configure.succeeds(), &["HIP compiler identification is Clang 22"]);
}

#[apply(test!)]
fn find_package_gives_the_profiles_packages_though_the_project_prefers_another_prefix() {
    let body = r#"
        list(APPEND CMAKE_PREFIX_PATH /usr)
        find_package(hip 5.2 REQUIRED)
        find_package(hiprtc REQUIRED)
        find_package(AMDDeviceLibs REQUIRED)
        set(CMAKE_PREFIX_PATH "")
        find_package(amd_comgr REQUIRED)
        find_package(hsa-runtime64 REQUIRED)
        get_target_property(ocml ocml LOCATION)
        message(STATUS "found ${hip_VERSION} for ${GPU_TARGETS} in ${HIP_INCLUDE_DIR} with ${ocml}")
        add_executable(app main.cpp)
        target_link_libraries(app hip::device hiprtc::hiprtc amd_comgr hsa-runtime64::hsa-runtime64)
    "#;
    let (workspace, real) = (project("CXX", body), profiles::debian());
    let profile = workspace.path("my [é] profile");
    std::os::unix::fs::symlink(real, &profile).unwrap();
    workspace.write("main.cpp", PROGRAM);
    let root = profile.display();
    let expected = format!("found 5.2.21153 for gfx90a in {root}/include with {root}/amdgcn/bitcode/ocml.bc");
    assert_mentions(&cmake(&workspace, &profile, &["-GNinja"]).succeeds(), &[&expected]);
    assert!(!fs::read_to_string(workspace.path("build/CMakeCache.txt")).unwrap().contains("_DIR:PATH=/usr"));
    build(&workspace).succeeds();
    assert_eq!(archs(&workspace, "build/app"), ["gfx90a"]);
    assert_mentions(&build(&workspace).succeeds(), &["no work to do"]);
    workspace.command("build/app").succeeds();
}

#[apply(test!)]
fn what_the_profile_lacks_is_never_taken_from_the_machine() {
    let (small, with_hip) = (Small::assembled(), profiles::debian());
    let without_hip = small.workspace.path(".gpushim");
    for (profile, body, message) in [
        (&without_hip, "find_package(hip REQUIRED)", "has no HIP headers"),
        (&without_hip, "find_package(HIP REQUIRED)", "has no HIP headers"),
        (&without_hip, "find_package(hsa-runtime64 REQUIRED)", "has no libhsa-runtime64.so"),
        (&without_hip, "enable_language(HIP)", "has no HIP headers"),
        (&with_hip, "find_package(hip 6.1 REQUIRED)", "has no HIP 6.1, but 5.2"),
        (&with_hip, "find_package(hip 5.1 EXACT REQUIRED)", "has no HIP 5.1, but 5.2"),
    ] {
        let workspace = project("NONE", body);
        assert_mentions(
            &cmake(&workspace, profile, &["-DCMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu"]).fails(),
            &[message],
        );
    }
}

#[apply(test!)]
fn the_older_find_module_builds_marked_sources_as_hip() {
    let body = r#"
        list(APPEND CMAKE_MODULE_PATH "$ENV{ROCM_PATH}/lib/cmake/hip")
        find_package(HIP MODULE REQUIRED)
        set_source_files_properties(main.cpp PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
        hip_add_executable(app main.cpp HIPCC_OPTIONS --amdgpu-target=gfx908 NVCC_OPTIONS -lineinfo)
    "#;
    let (workspace, profile) = (project("NONE", body), profiles::debian());
    workspace.write("main.cpp", PROGRAM);
    cmake(&workspace, profile, &[]).succeeds();
    build(&workspace).succeeds();
    assert_eq!(archs(&workspace, "build/app"), ["gfx908"]);
}

#[apply(test!)]
fn openmp_offloads_to_the_profiles_architecture() {
    let body = "find_package(OpenMP REQUIRED)\nadd_executable(app main.c)\n\
                target_link_libraries(app OpenMP::OpenMP_C)\n\
                set(offload -fopenmp -fopenmp-targets=amdgcn-amd-amdhsa)\n\
                target_compile_options(app PRIVATE ${offload})\ntarget_link_options(app PRIVATE ${offload})\n";
    let profile = profiles::llvm19();
    for generator in ["-GNinja", "-GUnix Makefiles"] {
        let workspace = project("C", body);
        workspace.write(
            "main.c",
            "int main(void) {\nint x = 1;\n#pragma omp target map(x)\nx = 0;\nreturn x;\n}\n",
        );
        cmake(&workspace, &profile, &[generator]).succeeds();
        assert!(
            !fs::read_to_string(workspace.path("build/CMakeCache.txt")).unwrap().contains(".generations")
        );
        build(&workspace).succeeds();
        assert_eq!(readelf(&workspace, offload_image(&workspace, "build/app", "gfx90a"))["arch"], "gfx90a");
        workspace.command("build/app").succeeds();
    }
}
