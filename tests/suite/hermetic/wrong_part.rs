//! The ways in which plain clang exits 0 with another installation's part. Through a profile, each
//! gives the profile's part or an error that names the intruder.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::components::need;
use crate::support::project::{Project, SYSTEM_BITCODE};
use crate::support::spack::lay_part;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const SYSTEM_HIP: &str = "/usr/include/hip";
const SYSTEM_RUNTIME: &str = "/usr/lib/x86_64-linux-gnu/libamdhip64.so";
/// Reads a header of HIP's and of clang's, the device libraries and lld, yet compiles quickly.
const SMALL: &str = "#include <stddef.h>\n#include <hip/hip_version.h>\nextern \"C\" __attribute__((device)) float __ocml_sin_f32(float);\n\
                     __attribute__((device, used)) float wave(float x) { return __ocml_sin_f32(x); }\n";
const COMPILE_SMALL: &str = "-nogpuinc -c small.hip";

/// Clang 19 with each part in a prefix of its own, on a machine that also has Debian's HIP.
fn scattered(archs: &[&str]) -> Project {
    let workspace = Workspace::new();
    need(&[SYSTEM_HIP, SYSTEM_RUNTIME, SYSTEM_BITCODE]);
    for part in ["clang-19", "lld-19", "device-libs-15", "hip-5.2"] {
        lay_part(part, &workspace.outside(part));
    }
    fs::remove_file(workspace.outside("hip-5.2/include/hip/hip_profile.h")).unwrap();
    let mut assemble = workspace.gpushim(["assemble", "--no-check", "--from", "system", "--lang", "hip"]);
    for (role, path) in [
        ("clang", "clang-19/bin/clang"),
        ("resource-dir", "/usr/lib/llvm-19/lib/clang/19"),
        ("lld", "lld-19"),
        ("device-libs", "device-libs-15"),
        ("hip", "hip-5.2"),
        ("hip-runtime", "hip-5.2"),
    ] {
        assemble.arg("--use").arg(format!("{role}={}", workspace.outside(path).display()));
    }
    let profile = workspace.outside("profile");
    assemble.args(["--code-object-version", "4"]).args(archs).arg("-o").arg(&profile).succeeds();
    workspace.write("small.hip", SMALL);
    Project::with(workspace, profile)
}

/// Puts a program in place that leaves the file `ran` if anything runs it.
fn plant_tool(project: &Project, path: PathBuf) {
    project.write("planted", format!("#!/bin/sh\n: > '{}'\n", project.path("ran").display()));
    project.command("install").arg("-D").arg("planted").arg(path).succeeds();
}

/// The command must make the same object as `expected`, from the profile's parts alone.
#[track_caller]
fn assert_undisturbed(project: &Project, command: &mut Command, expected: &[u8]) {
    command.succeeds();
    assert!(fs::read(project.path("small.o")).unwrap() == expected, "{command:?} changed the object");
    let audit = project.audit("small.o");
    for part in ["lld-19", "device-libs-15", "hip-5.2/include"] {
        assert!(audit.has_file_below(project.outside(part)), "{part} was not used");
    }
    for place in
        [SYSTEM_HIP.into(), SYSTEM_BITCODE.into(), project.outside("clang-19/lib"), project.outside("other")]
    {
        assert!(!audit.has_file_below(&place), "{} was used", place.display());
    }
    assert!(!project.path("ran").exists() && audit.is_complete());
}

#[apply(test!)]
fn no_neighbour_of_clang_and_no_variable_replaces_a_part() {
    let project = scattered(&["--offload-arch", "gfx90a"]);
    project.clang(COMPILE_SMALL).succeeds();
    let expected = fs::read(project.path("small.o")).unwrap();

    // What lies beside the real clang: an lld, headers, device libraries and a configuration file.
    let (beside, other) = (project.outside("clang-19"), project.outside("other"));
    plant_tool(&project, beside.join("bin/lld"));
    project.write(beside.join("lib/clang/19/include/stddef.h"), "#error beside clang\n");
    project.write(beside.join("bin/clang.cfg"), "--offload-arch=gfx906\n");
    lay_part("device-libs-15", &beside.join("lib/clang/19/lib"));
    assert_mentions(
        &project.command(beside.join("bin/clang")).args(COMPILE_SMALL.split(' ')).fails(),
        &["beside clang"],
    );
    assert_undisturbed(&project, &mut project.clang(COMPILE_SMALL), &expected);

    for part in ["hip-5.2", "device-libs-15"] {
        lay_part(part, &other);
    }
    for tool in ["lld", "ld.lld", "clang-offload-bundler", "llvm-objcopy"] {
        plant_tool(&project, other.join("bin").join(tool));
    }
    let variables = [
        ("HIP_DEVICE_LIB_PATH", SYSTEM_BITCODE.into()),
        ("HIP_PATH", other.clone()),
        ("ROCM_PATH", other.clone()),
        ("CPATH", other.join("include")),
        ("CPLUS_INCLUDE_PATH", other.join("include")),
        ("CCC_OVERRIDE_OPTIONS", "s/gfx90a/gfx906/".into()),
        ("COMPILER_PATH", other.join("bin")),
        ("PATH", other.join("bin")),
    ];
    assert_undisturbed(&project, project.clang(COMPILE_SMALL).envs(variables.clone()), &expected);
    let log = project.clang("-c main.c").envs(variables.clone()).env("GPUSHIM_LOG", "debug").outcome().stderr;
    assert_mentions(&log, &["HIP_DEVICE_LIB_PATH", "CCC_OVERRIDE_OPTIONS"]);

    // With the profile's lld gone, there are still one beside clang and one on PATH.
    fs::remove_dir_all(project.outside("lld-19")).unwrap();
    assert_mentions(&project.clang(COMPILE_SMALL).envs(variables).fails(), &["lld"]);
    assert!(!project.path("ran").exists());
}

#[apply(test!)]
fn gpushim_toml_extends_the_allow_list() {
    let project = Project::new();
    let settings = "from = ['system']\nlang = ['opencl']\noffload-arch = ['gfx90a']\nkeep-env = ['CCC_OVERRIDE_OPTIONS']\n";
    project.write("gpushim.toml", settings);
    project.write("probe.c", "KEPT\n");
    project.gpushim(["assemble", "--no-check"]).succeeds();
    let preprocess = |mut command: Command| {
        command.args(["-E", "-P", "probe.c"]).env("CCC_OVERRIDE_OPTIONS", "+-DKEPT=yes").succeeds()
    };
    assert_eq!(preprocess(project.clang("")), "KEPT\n");
    assert_eq!(preprocess(project.command(project.path(".gpushim/bin/clang"))), "yes\n");
}

#[apply(test!)]
fn the_systems_hip_is_used_only_when_it_is_asked_for() {
    let project = scattered(&[]);
    assert_mentions(&project.clang(COMPILE_SMALL).fails(), &["--offload-arch"]);
    assert!(!project.path("small.o").exists());
    let clang = |args: &str| project.clang(&format!("--offload-arch=gfx90a {args}"));

    project.write("app.hip", "#include <hip/hip_runtime.h>\n__global__ void nothing() {}\n");
    clang("--hip-link app.hip main.c -o app").succeeds();
    let audit = project.audit("app");
    assert!(
        audit.has_file_below(project.outside("hip-5.2/include/hip/hip_runtime.h"))
            && !audit.has_file_below(SYSTEM_HIP)
    );
    assert!(audit.has_file_below(project.outside("hip-5.2/lib")));
    assert!(!audit.has_file_below(fs::canonicalize(SYSTEM_RUNTIME).unwrap()));

    // Only the system's HIP has this header.
    project.write("mixed.hip", "#include <hip/hip_profile.h>\n");
    let mixed = "--offload-arch=gfx90a -nogpuinc -c mixed.hip -MD";
    let records = project.records();
    for mut command in [project.clang(mixed), project.clang_without("seccomp", mixed)] {
        assert_mentions(
            &command.fails(),
            &["/usr/include/hip/hip_profile.h", "libamdhip64-dev@5.2", "hint: "],
        );
        assert!(!project.path("mixed.o").exists() && !project.path("mixed.d").exists());
    }
    assert_eq!(project.records(), records);
    project.clang(mixed).env("GPUSHIM_HERMETIC", "off").succeeds();

    project.clang(mixed).env("GPUSHIM_ALLOW", SYSTEM_HIP).succeeds();
    assert_eq!(project.audit("mixed.o").foreign(), ["libamdhip64-dev"]);
    assert_mentions(&project.gpushim(["audit", "mixed.o"]).succeeds(), &["by the command line or --allow"]);
    clang(&format!("{COMPILE_SMALL} --rocm-device-lib-path={SYSTEM_BITCODE}")).succeeds();
    assert_eq!(project.audit("small.o").foreign(), ["rocm-device-libs"]);
    assert_mentions(
        &project.gpushim(["audit", "--deny-foreign", "small.o"]).fails(),
        &["rocm-device-libs@5.2"],
    );

    // A copy has no package, and is another toolchain's all the same.
    lay_part("device-libs-15", &project.path("vendored"));
    clang(&format!("{COMPILE_SMALL} --rocm-device-lib-path=vendored/amdgcn/bitcode")).succeeds();
    let audit = project.audit("small.o");
    assert!(audit.is_complete() && audit.names("unowned").contains(&"ocml.bc"));
    assert_eq!(audit.0["foreign_files"][0]["role"], "device-libs");
    project.gpushim(["audit", "--deny-foreign", "small.o"]).fails();
}

#[apply(test!)]
fn a_path_admits_only_what_its_flag_is_for() {
    crate::support::components::need_landlock();
    let project = scattered(&["--offload-arch=gfx90a"]);
    project.write("leak.c", "#include <hip/hip_profile.h>\n");
    project.write("z.c", "#include <zlib.h>\n");
    let compile = |source, flag| project.clang(&format!("-Qunused-arguments -c {source} {flag}"));
    for flag in [
        "-Wl,-rpath,/usr",
        "-L/usr/include/hip",
        "-Wl,-I/usr/include",
        "-iquote/usr/include",
        "-B/usr",
        "-I/usr",
        "--gcc-toolchain=/usr",
        "--cuda-path=/usr",
        "/usr",
    ] {
        assert_mentions(&compile("leak.c", flag).fails(), &["libamdhip64-dev"]);
        assert_mentions(&compile("z.c", flag).env("GPUSHIM_HERMETIC", "strict").fails(), &["zlib1g-dev"]);
    }
    for flag in ["-I/usr/include", "-Xclang -isystem -Xclang /usr/include"] {
        compile("leak.c", flag).succeeds();
        compile("z.c", flag).env("GPUSHIM_HERMETIC", "strict").succeeds();
    }
}

#[apply(test!)]
fn another_static_cxx_library_is_foreign_and_an_openmp_runtime_that_a_library_needs_links() {
    need(&["/usr/lib/llvm-19/lib/libomp.so"]);
    let project = Project::new();
    project.write("new.cpp", "int main() { delete new int; }\n");
    project.write("threads.c", "void f(void) {\n#pragma omp parallel\n;\n}\n");
    project.shell("mkdir ../other; cp $(gcc -print-file-name=libstdc++.a) ../other; clang-19 -fopenmp -fPIC -shared threads.c -o libthreads.so");
    for (flag, is_mixed) in [("", false), ("-L../other", true)] {
        project.shim("clang++", &format!("new.cpp -static-libstdc++ {flag}")).succeeds();
        let verdict = project.gpushim(["audit", "--deny-foreign", "a.out"]).outcome();
        assert_eq!(verdict.stderr.contains("1 file of another"), is_mixed, "{}", verdict.stderr);
    }
    project.clang("main.c -L. -Wl,--no-as-needed -lthreads").succeeds();
    assert!(project.audit("a.out").foreign().contains(&"libomp5-19"));
}
