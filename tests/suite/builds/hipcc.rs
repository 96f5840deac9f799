//! The hipcc, hipconfig and HIPCXX shims, against Debian's hipcc over the same clang and HIP.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{BARE_KERNEL, through};
use crate::support::components::{component, need};
use crate::support::oracles::{hip_images, readelf, section, unbundle};
use crate::support::profiles;
use crate::support::workspace::{Run, Workspace, assert_mentions};

struct Both {
    workspace: Workspace,
    profile: PathBuf,
}

impl Both {
    fn new() -> Self {
        need(&["/usr/bin/hipcc"]);
        Self { workspace: Workspace::new(), profile: profiles::debian() }
    }

    fn ours(&self, line: &str) -> Command {
        self.command(self.profile.join("bin"), line)
    }

    /// It has no default architecture on a machine without a GPU.
    fn debians(&self, line: &str) -> Command {
        let mut command = self.command("/usr/bin".into(), line);
        command.env("HCC_AMDGPU_TARGET", "gfx90a");
        command
    }

    fn command(&self, bin: PathBuf, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = self.workspace.command(bin.join(words.next().unwrap()));
        command.args(words);
        command
    }

    fn archs(&self, file: &str) -> Vec<String> {
        let images = hip_images(&self.workspace, 15, file);
        images.iter().map(|image| readelf(&self.workspace, image)["arch"].as_str().unwrap().into()).collect()
    }
}

/// What decides the code in each compiler job that `-###` prints.
fn decisions(command: &mut Command) -> Vec<Vec<String>> {
    let outcome = command.arg("-###").outcome();
    assert_eq!(outcome.code, Some(0), "{command:?}\n{}", outcome.stderr);
    let jobs =
        outcome.stderr.lines().filter_map(shlex::split).filter(|job| job.iter().any(|word| word == "-cc1"));
    let describe = |job: Vec<String>| {
        let valued = job.windows(2).filter(|pair| ["-x", "-D", "-target-cpu", "-mllvm"].contains(&&*pair[0]));
        let level = job.iter().filter(|word| word.starts_with("-O")).cloned();
        let mut found: Vec<_> = valued.map(|pair| pair.join(" ")).chain(level).collect();
        found.sort();
        found.dedup();
        found
    };
    let jobs: Vec<_> = jobs.map(describe).collect();
    assert!(!jobs.is_empty(), "{command:?}\n{}", outcome.stderr);
    jobs
}

#[apply(test!)]
fn flags_and_variables_give_the_jobs_that_debians_hipcc_gives() {
    let both = Both::new();
    for name in ["a.cpp", "a.cc", "a.cxx", "a.cu", "a.hip", "a.c"] {
        both.workspace.write(name, "");
    }
    let cases = [
        ("a.cpp a.cc", None),
        ("a.cxx -O1", None),
        ("a.cu -O0", None),
        ("a.c", None),
        ("-x c++ a.cpp", None),
        ("a.hip --amdgpu-target=gfx908,gfx1030 --offload-arch=gfx906", None),
        ("a.hip --amdhsa-code-object-version=3", None),
        ("a.hip -use_fast_math --hipcc-func-supp", None),
        ("a.hip --genco", None),
        ("a.hip", Some(("HCC_AMDGPU_TARGET", "gfx900,gfx1030"))),
        ("a.hip --offload-arch=gfx908", Some(("HCC_AMDGPU_TARGET", "gfx900"))),
        ("a.cpp", Some(("HIP_COMPILE_CXX_AS_HIP", "0"))),
        ("a.hip", Some(("HIPCC_COMPILE_FLAGS_APPEND", "-O1 '-DTEXT=a b'"))),
        ("a.hip -O2", Some(("HIPCC_COMPILE_FLAGS_APPEND", "-O1"))),
        ("a.hip", Some(("HIPCC_LINK_FLAGS_APPEND", "-DFOR_LINKS"))),
    ];
    for (args, variable) in cases {
        let line = format!("hipcc -c {args}");
        let expected = decisions(both.debians(&line).envs(variable));
        assert_eq!(decisions(both.ours(&line).envs(variable)), expected, "{line} {variable:?}");
    }
}

#[apply(test!)]
fn genco_gives_the_machine_code_that_debians_hipcc_gives() {
    let both = Both::new();
    both.workspace.write("wave.cpp", profiles::HIP_KERNEL);
    let line = "hipcc --genco wave.cpp -o wave.co";
    let code = |mut command: Command| {
        command.succeeds();
        fs::read(section(&both.workspace, &unbundle(&both.workspace, 15, "wave.co")[0], ".text")).unwrap()
    };
    assert_eq!(code(both.ours(&format!("{line} -parallel-jobs=4"))), code(both.debians(line)));
}

#[apply(test!)]
fn it_links_c_objects_and_sources_with_the_runtime() {
    let both = Both::new();
    both.workspace.write("lib.c", "int new = 0;\n");
    both.workspace
        .write("object.c", "int hipRuntimeGetVersion(int *); void f(int *v) { hipRuntimeGetVersion(v); }\n");
    both.workspace.write("main.cpp", "#ifdef __HIP__\nint main() {}\n#endif\n");
    both.ours("hipcc -Werror --offload-arch=gfx908 -c object.c").succeeds();
    let mut link = both.ours("hipcc -Werror -nogpuinc main.cpp object.o lib.c -o program");
    link.env("HIPCC_LINK_FLAGS_APPEND", "-Wl,-Map=program.map").env("HIPCC_VERBOSE", "7");
    assert_mentions(
        &link.succeeds(),
        &["HIP_PLATFORM=amd\n", "hipcc-args: -Werror", "hipcc-cmd: ", "-x hip main.cpp"],
    );
    assert_mentions(&fs::read_to_string(both.workspace.path("program.map")).unwrap(), &["libamdhip64.so"]);
    both.workspace.command("./program").succeeds();
}

#[apply(test!)]
fn device_code_links_across_objects_and_archives() {
    let both = Both::new();
    both.workspace.write("one.cpp", "__attribute__((device)) int one() { return 1; }\n");
    let main = "#include <hip/hip_runtime.h>\n__device__ int one();\n__global__ void k(int *x) { *x = one(); }\nint main() {}\n";
    both.workspace.write("main.cpp", main);
    for line in [
        "hipcc -fgpu-rdc -nogpuinc -c one.cpp",
        "hipcc -fgpu-rdc -c main.cpp",
        "llvm-ar rcs libone.a one.o",
        "hipcc -fgpu-rdc main.o one.o -o from-objects",
        "hipcc -fgpu-rdc libone.a main.o -o from-archive",
        "hipcc -fgpu-rdc --emit-static-lib main.o one.o -o libwhole.a",
        "hipcc libwhole.a -o from-static-lib",
    ] {
        both.ours(line).env("HCC_AMDGPU_TARGET", "gfx1030").succeeds();
    }
    for program in ["from-objects", "from-archive", "from-static-lib"] {
        assert_eq!(both.archs(program), ["gfx1030"], "{program}");
    }
}

#[apply(test!)]
fn toolchain_paths_in_its_variables_are_dropped_and_other_headers_are_kept() {
    let other = component("debian13/usr");
    let both = Both::new();
    both.workspace.write("extra dir/extra.h", "");
    both.workspace
        .write("a.cpp", "#include <extra.h>\n#include <hip/hip_version.h>\nminor HIP_VERSION_MINOR KEPT\n");
    let flags = format!(
        "--rocm-path={0} --hip-path={0} -I{0}/include -B /missing -I 'extra dir' -DKEPT=yes",
        other.display()
    );
    let mut command = both.ours("hipcc -E -nogpuinc --cuda-host-only a.cpp");
    assert_mentions(&command.env("HIPCC_COMPILE_FLAGS_APPEND", flags).succeeds(), &["minor 2 yes"]);
    for cut_short in ["-DA='b", "-I"] {
        let message = command.env("HIPCC_COMPILE_FLAGS_APPEND", cut_short).fails();
        assert_mentions(&message, &["HIPCC_COMPILE_FLAGS_APPEND"]);
    }
}

#[apply(test!)]
fn questions_get_the_answers_that_debians_programs_give() {
    let both = Both::new();
    let shared = ["--version", "-v", "--platform", "-P", "--compiler", "-c", "--runtime", "-r", "-rPcn"];
    for line in
        shared.map(|option| format!("hipconfig {option}")).into_iter().chain(["hipcc --short-version".into()])
    {
        assert_eq!(both.ours(&line).succeeds(), both.debians(&line).succeeds(), "{line}");
    }
    let head = |mut command: Command| command.succeeds().lines().take(2).collect::<String>();
    assert_eq!(head(both.ours("hipcc --version")), head(both.debians("hipcc --version")));
    assert_eq!(head(both.ours("hipconfig")), head(both.debians("hipconfig")));

    let root = both.profile.to_str().unwrap();
    for option in ["--path", "-p", "--rocmpath", "-R"] {
        assert_eq!(both.ours(&format!("hipconfig {option}")).env("ROCM_PATH", "/usr").succeeds(), root);
    }
    assert_eq!(both.ours("hipconfig --hipclangpath").succeeds(), format!("{root}/llvm/bin"));
    assert_eq!(both.ours("hipconfig -l").succeeds(), format!("{root}/llvm/bin"));
    assert_mentions(&both.ours("hipconfig --vers1on").fails(), &["--vers1on", "--help"]);
    assert_mentions(&both.ours("hipcc -c a.cpp").env("HIP_PLATFORM", "nvidia").fails(), &["HIP_PLATFORM"]);
}

#[apply(test!)]
fn the_flags_that_it_prints_serve_a_host_compiler() {
    let both = Both::new();
    both.workspace.write(
        "a.c",
        "#include <hip/hip_runtime_api.h>\nint main(void) { int v; hipRuntimeGetVersion(&v); }\n",
    );
    let script = "gcc $(hipconfig --cpp_config) -MD -c a.c; amdclang $(hipcc --cxxflags) $(hipconfig -C) -c a.c -o b.o; \
                  gcc a.o $(hipcc --ldflags) -lamdhip64 -Wl,--trace";
    let linked = through(&both.workspace, &both.profile, &["sh", "-ec", script]).succeeds();
    assert_mentions(&linked, &[both.profile.join("lib/libamdhip64.so").to_str().unwrap()]);
}

#[apply(test!)]
fn hipcxx_is_hipcc_to_a_makefile_and_clang_to_cmake() {
    let both = Both::new();
    both.workspace.write("a.cpp", BARE_KERNEL);
    let jobs = |line| decisions(&mut both.ours(line));
    assert_eq!(jobs("hip-clang++ --genco a.cpp"), jobs("hipcc --genco a.cpp"));
    assert_eq!(jobs("hip-clang++ -c a.cpp"), jobs("hipcc -c a.cpp"));
    assert_eq!(jobs("hip-clang++ -x hip -c a.cpp"), jobs("amdclang++ -x hip -c a.cpp"));
}

#[apply(test!)]
fn an_appended_runtime_does_not_replace_the_profiles() {
    let both = Both::new();
    both.workspace.write("main.c", "int hipInit(unsigned); int main(void) { return hipInit(0); }\n");
    both.workspace.write("other.c", "int hipInit(unsigned flags) { return 0; }\n");
    let other = both.workspace.outside("other");
    fs::create_dir(&other).unwrap();
    both.workspace
        .command("gcc")
        .args(["-shared", "other.c", "-o"])
        .arg(other.join("libamdhip64.so"))
        .succeeds();
    let flags = format!("-Wl,-L,{0},-rpath={0} {0}/libamdhip64.so -Xlinker -Map=main.map", other.display());
    both.ours("hipcc main.c").env("HIPCC_LINK_FLAGS_APPEND", flags).succeeds();
    let map = fs::read_to_string(both.workspace.path("main.map")).unwrap();
    assert!(map.contains("libamdhip64.so") && !map.contains(other.to_str().unwrap()));
}

#[apply(test!)]
fn an_rdc_archive_links_under_any_name_and_in_any_place() {
    let both = Both::new();
    both.workspace
        .write("one.cpp", "__attribute__((device)) int one() { return 1; }\nint host() { return 0; }\n");
    let main = "#include <hip/hip_runtime.h>\n__device__ int one();\nint host();\n\
        __global__ void k(int *x) { *x = one(); }\nint main() { return host(); }\n";
    both.workspace.write("main.cpp", main);
    both.workspace.write("list", "one.a\n");
    for line in ["-nogpuinc -c one.cpp", "-c main.cpp"] {
        both.ours(&format!("hipcc -fgpu-rdc {line}")).succeeds();
    }
    assert_mentions(
        &both.ours("hipcc main.o one.o").fails(),
        &["main.o has relocatable GPU code", "-fgpu-rdc"],
    );
    for name in ["one.a", "libone.lo"] {
        both.workspace.command("ar").args(["rcs", name, "one.o"]).succeeds();
    }
    for inputs in ["one.a main.o", "main.o libone.lo", "main.o -Xlinker one.a", "main.o @list"] {
        let line = format!("hipcc -fgpu-rdc {inputs} -o program");
        // It looks for the bundler on PATH.
        let debians = both.debians(&line).env("PATH", "/usr/lib/llvm-15/bin:/usr/bin").outcome();
        assert!(debians.code == Some(0) || inputs.contains('@'), "{inputs}: {}", debians.stderr);
        both.ours(&line).succeeds();
        assert_eq!(both.archs("program"), ["gfx90a"], "{inputs}");
    }
}

#[apply(test!)]
fn a_dropped_setting_is_named_when_the_call_fails() {
    let both = Both::new();
    both.workspace.write("main.c", "int missing(void); int main(void) { return missing(); }\n");
    let run = |line| {
        let mut command = both.ours(line);
        command
            .env("HIPCC_LINK_FLAGS_APPEND", "--gcc-toolchain=/opt/gcc")
            .env("COMPILER_PATH", "/opt/bin")
            .outcome()
    };
    assert_mentions(
        &run("hipcc main.c").stderr,
        &["`--gcc-toolchain=/opt/gcc`", "cxx-stdlib", "COMPILER_PATH"],
    );
    assert_eq!(run("hipcc -shared -fPIC main.c").stderr, "");
}
