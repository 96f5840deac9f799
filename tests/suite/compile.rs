//! `gpushim compile` and the clang shims, judged by LLVM's own tools.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::components::{component, need_debians_hip};
use crate::support::profiles::{self, HIP_KERNEL, OPENCL_KERNEL};
use crate::support::project::Project;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn with_kernels() -> Project {
    let project = Project::new();
    project.write("wave.hip", HIP_KERNEL);
    project.write("wave.cl", OPENCL_KERNEL);
    project
}

/// No HIP, and no default architecture.
fn opencl_only() -> PathBuf {
    profiles::shared("opencl-only", &["--use=clang=clang-15", "--lang=opencl"])
}

#[apply(test!)]
fn one_architecture_gives_a_bare_code_object_with_sin_linked_in() {
    let project = with_kernels();
    for source in ["wave.hip", "wave.cl"] {
        project.compile(&format!("{source} --offload-arch gfx90a:xnack+")).succeeds();
        let dump =
            project.command("llvm-readelf-15").args(["-h", "--notes", "--dyn-syms", "wave.co"]).succeeds();
        assert_mentions(&dump, &["DYN (Shared object file)", "amdgcn-amd-amdhsa--gfx90a:xnack+", "wave.kd"]);
        assert_eq!(dump.matches(" UND ").count(), 1, "only the null symbol is undefined:\n{dump}");
        let found = &project.gpushim(["inspect", "--json", "wave.co"]).json()["code_objects"][0];
        assert_eq!((&found["arch"], &found["kernels"][0]["name"]), (&"gfx90a:xnack+".into(), &"wave".into()));
    }
}

#[apply(test!)]
fn several_architectures_give_a_bundle() {
    let project = with_kernels();
    for source in ["wave.hip", "wave.cl"] {
        project.compile(&format!("{source} --offload-arch gfx1030 --offload-arch gfx906:xnack-")).succeeds();
        let mut bundler = project.command("/usr/lib/llvm-15/bin/clang-offload-bundler");
        let listed = bundler.args(["-list", "-type=o", "-input=wave.co"]).succeeds();
        assert_mentions(
            &listed,
            &["hipv4-amdgcn-amd-amdhsa--gfx1030", "hipv4-amdgcn-amd-amdhsa--gfx906:xnack-"],
        );
        assert!(!listed.contains("gfx90a"), "the profile's default is replaced: {listed}");
    }
}

#[apply(test!)]
fn the_printed_command_makes_the_same_file() {
    let project = with_kernels();
    let args = "wave.cl --offload-arch gfx906,gfx90a -- -DQUOTED='$x\"";
    let script = project.compile(&format!("--print-command {args}")).env("TMPDIR", project.home()).succeeds();
    assert!(!project.path("wave.co").exists());
    project.command("sh").args(["-ec", &script]).succeeds();
    let by_script = fs::read(project.path("wave.co")).unwrap();
    project.compile(args).succeeds();
    assert!(by_script == fs::read(project.path("wave.co")).unwrap());
}

#[apply(test!)]
fn mistakes_are_named_before_clang_runs() {
    let project = with_kernels();
    let (profile, without_default) = (project.profile.clone(), opencl_only());
    project.write("notes.txt", "");
    let cases: [(&Path, &str, &[&str]); 9] = [
        (&profile, "wave.cl -- -o other.co", &["before the `--`"]),
        (&profile, "wave.hip --offload-arch gfx942", &["clang-15", "does not support gfx942", "gfx90a"]),
        (&profile, "wave.hip --offload-arch sm_80", &["hip cannot be compiled for sm_80"]),
        (&profile, "absent.hip", &["cannot read absent.hip"]),
        (&profile, "notes.txt", &["--lang"]),
        (&profile, "wave.cl -o ./wave.cl", &["is one of the inputs"]),
        (&without_default, "wave.cl", &["no GPU architecture", "--offload-arch=gfx90a"]),
        (&without_default, "wave.hip --offload-arch gfx90a", &["has no hip", "gpushim why hip"]),
        (Path::new("/usr"), "wave.cl", &["no profile at /usr", "gpushim assemble"]),
    ];
    for (profile, args, parts) in cases {
        let mut compile = project.gpushim(["compile"]);
        assert_mentions(&compile.args(args.split(' ')).env("GPUSHIM_PROFILE", profile).fails(), parts);
        assert!(!project.path("wave.co").exists());
    }
    assert_eq!(fs::read_to_string(project.path("wave.cl")).unwrap(), OPENCL_KERNEL);
}

#[apply(test!)]
fn a_users_rocm_path_withdraws_the_profiles_hip() {
    let project = Project::new();
    let (profile, other) = (&project.profile, component("debian13/usr"));
    project.write("version.cpp", "#include <hip/hip_version.h>\nHIP_VERSION_MINOR\n");
    let minor = |flag: String| {
        project.shim("clang++", &format!("-E -P version.cpp {flag}")).succeeds().trim().to_owned()
    };
    assert_eq!(minor(format!("--rocm-path={}", profile.display())), "2");
    assert_eq!(minor(format!("--rocm-path={}", other.display())), "7");
    assert_eq!(minor(format!("--rocm-path={} --rocm-path={}", other.display(), profile.display())), "2");
    assert_eq!(minor(format!("--rocm-path={} --hip-path={}", other.display(), profile.display())), "2");
    assert_eq!(minor(format!("--hip-path={}", other.display())), "7");
    assert_eq!(minor(format!("-I{}/include", other.display())), "7");
}

#[apply(test!)]
fn libraries_from_variables_are_found_behind_the_profiles_parts() {
    let project = Project::new();
    let module = project.outside("module");
    project.write(module.join("answer.h"), "extern \"C\" int answer();\n");
    project.write(module.join("hip/hip_version.h"), "#error not the profile's\n");
    project.write("answer.c", "int answer(void) { return 42; }\n");
    project.command("gcc").args(["-shared", "answer.c", "-o"]).arg(module.join("libanswer.so")).succeeds();
    project.write(
        "main.cpp",
        "#include <answer.h>\n#include <hip/hip_version.h>\nint main() { return answer(); }\n",
    );

    let dir = module.display().to_string();
    let by_modules = [("CPATH", dir.clone()), ("LIBRARY_PATH", dir.clone()), ("LD_RUN_PATH", dir.clone())];
    let by_nix = [
        ("NIX_CFLAGS_COMPILE", format!("-frandom-seed=x -isystem {dir}")),
        ("NIX_LDFLAGS", format!("-L{dir}")),
    ];
    for variables in [&by_modules[..], &by_nix] {
        project.shim("clang++", "main.cpp -lanswer").envs(variables.to_vec()).succeeds();
        assert_eq!(project.command(project.path("a.out")).outcome().code, Some(42));
    }
}

#[apply(test!)]
fn response_files_work_however_they_were_saved() {
    let project = Project::new();
    project.write("a b.hip", "__attribute__((global)) void NAME() {}\n");
    project.write("inner.rsp", "-DNAME=named\r\n");
    let text = "\u{feff}-nogpuinc --cuda-device-only -S -o out.s\r\n@inner.rsp \"a b.hip\" --offload-arch=gfx906\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        project.write("args.rsp", bytes);
        let mut through_a_pipe = project.command("bash");
        through_a_pipe.args(["-c", r#""$0" @<(cat args.rsp)"#]).arg(project.profile.join("bin/clang++"));
        for mut command in [project.shim("clang++", "@args.rsp"), through_a_pipe] {
            command.succeeds();
            let assembly = fs::read_to_string(project.path("out.s")).unwrap();
            assert_mentions(&assembly, &["named", "gfx906"]);
            assert!(!assembly.contains("gfx90a"));
            fs::remove_file(project.path("out.s")).unwrap();
        }
    }
    project.write("loop.rsp", "@loop.rsp");
    assert_mentions(&project.shim("clang++", "@loop.rsp").fails(), &["loop.rsp", "includes itself"]);
}

#[apply(test!)]
fn the_pins_cause_no_warning_and_queries_need_no_architecture() {
    need_debians_hip();
    let project = Project::with(Workspace::new(), opencl_only());
    project.write("main.cpp", "#include <string>\nint main() { return std::to_string(1).size(); }\n");
    for args in ["-Werror -c main.cpp", "-Werror main.o", "-Werror -fsyntax-only -- main.cpp"] {
        let outcome = project.shim("clang++", args).outcome();
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "{args}");
    }
    assert_mentions(&project.shim("clang++", "--version").succeeds(), &["clang version 15"]);
    assert_mentions(&project.shim("clang++", "main.cpp -o").fails(), &["argument to '-o' is missing"]);
}

#[apply(test!)]
fn a_precompiled_header_is_recorded_under_its_own_name() {
    let project = Project::new();
    project.write("api.h", "int api(void);\n");
    project.clang("api.h -o api.pch").env("LD_RUN_PATH", "/opt").succeeds();
    project.clang("-c api.h").succeeds();
    assert_eq!(project.audit("api.h.gch").names("sources"), ["api.h"]);
}

#[apply(test!)]
fn a_search_directory_below_the_link_means_one_generation() {
    let project = Project::new();
    let jobs = project.clang("-### -c main.c -isystem").arg(project.profile.join("include")).outcome().stderr;
    assert!(jobs.contains("-cc1") && !jobs.contains(project.profile.to_str().unwrap()), "{jobs}");
}

#[apply(test!)]
fn a_module_replaces_a_system_library_but_not_the_c_library() {
    let project = Project::new();
    project.write("answer.c", "int answer(void) { return 42; }\n");
    project.write("use.c", "int answer(void); int main(void) { return answer(); }\n");
    project
        .shell("mkdir module libc; gcc -shared answer.c -o module/libcrypt.so; echo broken > libc/libm.so");
    let mut link = project.clang("use.c -lcrypt -lm -lamdhip64");
    let libraries = std::env::join_paths(["libc", "module"].map(|dir| project.path(dir))).unwrap();
    link.env("LIBRARY_PATH", libraries).env("LD_RUN_PATH", project.path("module")).succeeds();
    assert_eq!(project.command(project.path("a.out")).outcome().code, Some(42));
}

#[apply(test!)]
fn a_users_openmp_runtime_for_amd_is_read() {
    let profile = profiles::llvm19();
    let project = Project::with(Workspace::new(), profile);
    project.write("target.c", "void f(int x) {\n#pragma omp target\nx++;\n}\n");
    fs::copy("/usr/lib/llvm-19/lib/libomptarget-amdgpu-gfx90a.bc", project.path("mine.bc")).unwrap();
    project
        .clang("-c target.c -fopenmp --offload-arch=gfx90a --libomptarget-amdgpu-bc-path=mine.bc")
        .succeeds();
    assert!(project.audit("target.o").files().contains(&project.path("mine.bc")));
}

#[apply(test!)]
fn an_output_that_cannot_be_written_is_a_failure() {
    let project = crate::support::project::Project::new();
    project.write("k.ll", "define amdgpu_kernel void @k() {\n  ret void\n}\n");
    for source in ["k.ll", "kernel.cl"] {
        let full = std::fs::File::create("/dev/full").unwrap();
        assert_mentions(&project.compile(&format!("{source} -o -")).stdout(full).fails(), &["No space left"]);
        assert_mentions(&project.compile(&format!("{source} -o /dev/full")).fails(), &["No space left"]);
        assert!(project.compile(&format!("{source} -o -")).succeeds().starts_with("\x7fELF"));
    }
}
