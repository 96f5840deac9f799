//! Which parts are chosen, and what is said of them.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{assemble, copy_of_bitcode};
use crate::support::components::{checkout, component, need, need_debians_hip};
use crate::support::lock::{lock_of, package_of, path_of};
use crate::support::profiles::{self, HIP_KERNEL, OPENCL_KERNEL};
use crate::support::project::SYSTEM_BITCODE;
use crate::support::spack::{Site, lay_part};
use crate::support::workspace::{Run, Workspace, assert_mentions};

#[apply(test!)]
fn the_main_job_needs_no_source_on_debian() {
    need_debians_hip();
    let workspace = Workspace::new();
    let made = assemble(&workspace, "--offload-arch gfx90a").outcome();
    assert_eq!(made.code, Some(0), "{}", made.stderr);
    assert_mentions(&made.stdout, &["ROLE", "PACKAGE", "VERSION", "SOURCE", "rocm-device-libs"]);
    assert_mentions(&made.stderr, &["no cuda", "is assembled: hip, opencl, ir for gfx90a"]);

    // Only LLVM 15 has device libraries here, and dpkg is the judge of who owns each part.
    let lock = lock_of(workspace.path(".gpushim"));
    assert_eq!(package_of(&lock, "clang")["name"], "clang-15");
    for role in ["clang", "lld", "llvm", "offload-bundler", "hip", "hip-runtime", "linker"] {
        let owner = Command::new("dpkg-query").arg("-S").arg(path_of(&lock, role)).succeeds();
        assert_eq!(owner.split(':').next().unwrap(), package_of(&lock, role)["name"]);
    }

    fs::create_dir(workspace.path("below")).unwrap();
    let mut compile = workspace.gpushim(["compile", "-o", "../saxpy.co"]);
    compile.arg(checkout("examples/saxpy.hip")).current_dir(workspace.path("below")).succeeds();
    assert_mentions(&workspace.gpushim(["inspect", "saxpy.co"]).succeeds(), &["gfx90a", "saxpy"]);
    assert_mentions(&assemble(&workspace, "--offload-arch gfx90a").outcome().stderr, &["is up to date"]);
}

#[apply(test!)]
fn why_gives_each_place_once_and_each_candidate_its_rule() {
    let profile = profiles::debian();
    let workspace = Workspace::new();
    let why = |role: &[&str]| workspace.gpushim(["why", "-p"]).arg(&profile).args(role).succeeds();
    assert_eq!(why(&[]).matches("system (").count(), 1);
    assert_mentions(&why(&[]), &["\nclang\n", "\ncuda\n  no package holds ptxas"]);
    let lld = why(&["lld"]);
    assert_mentions(&lld, &["chosen       lld-15", "rejected     lld-19", "[llvm-major] it is from LLVM 19"]);
    assert!(!lld.contains("libamdhip64"));
}

#[apply(test!)]
fn the_id_depends_on_the_request_but_not_on_the_place_or_the_order_of_sources() {
    need(&["/usr/lib/llvm-19/bin/clang"]);
    let workspace = Workspace::new();
    let cuda = format!("--from {}", component("cuda").display());
    let lock =
        |args: String| assemble(&workspace, &format!("--json --no-check --lang cuda {args}")).succeeds();
    let first = lock(format!("{cuda} --from system --offload-arch sm_80 -o one"));
    assert_eq!(first, lock(format!("--from system {cuda} {cuda} --offload-arch sm_80 -o deep/er/two")));
    assert_eq!(first, fs::read_to_string(workspace.path("deep/er/two/gpushim.lock")).unwrap());
    let id = |lock: &str| serde_json::from_str::<Value>(lock).unwrap()["id"].clone();
    assert_ne!(id(&first), id(&lock(format!("{cuda} --from system --offload-arch sm_90 --dry-run"))));
    assert!(!workspace.path(".gpushim").exists());
}

#[apply(test!)]
fn older_device_libraries_are_taken_by_use_with_a_warning() {
    need_debians_hip();
    let workspace = Workspace::new();
    let request = "--use clang=clang-19 --lang opencl --offload-arch gfx90a";
    assert_mentions(
        &assemble(&workspace, request).fails(),
        &["rocm-device-libs", "LLVM 15, older than clang 19", "--use device-libs="],
    );
    let made =
        assemble(&workspace, &format!("{request} --use device-libs={SYSTEM_BITCODE} --no-check")).outcome();
    assert_eq!(made.code, Some(0));
    assert_mentions(&made.stderr, &["warning: device-libs rocm-device-libs", "LLVM 15"]);
}

#[apply(test!)]
fn a_version_is_pinned_only_when_the_libraries_cannot_serve_the_default() {
    let libraries = component("conda/lib/amdgcn/bitcode");
    let workspace = Workspace::new();
    workspace.write("wave.cl", OPENCL_KERNEL);
    let without_five = copy_of_bitcode(&workspace, &libraries, "oclc_abi_version_500");
    for (dir, version, is_pinned) in [(libraries, 5, false), (without_five, 4, true)] {
        let request = format!("--lang opencl --offload-arch gfx90a --use device-libs={}", dir.display());
        let made = assemble(&workspace, &request).outcome();
        assert_eq!(
            made.stderr.contains("pinned code object version 4: clang's default is 5"),
            is_pinned,
            "{}",
            made.stderr
        );
        let command = workspace.gpushim(["compile", "wave.cl", "--print-command"]).succeeds();
        assert_eq!(command.contains("-mcode-object-version"), is_pinned);
        workspace.gpushim(["compile", "wave.cl"]).succeeds();
        let header = workspace.command("llvm-readelf-19").args(["-h", "wave.co"]).succeeds();
        let abi_byte = header.lines().find(|line| line.contains("ABI Version")).unwrap();
        assert!(abi_byte.ends_with(&(version - 2).to_string()), "{header}");
    }
}

#[apply(test!)]
fn a_missing_lld_stops_only_what_needs_one() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "0.23", "plain");
    let prefixes = site.found().into_iter().filter_map(|package| package.prefix);
    for prefix in prefixes.filter(|prefix| prefix.starts_with(&site.dir)) {
        ["bin/lld", "bin/ld.lld"].into_iter().for_each(|lld| _ = fs::remove_file(prefix.join(lld)));
    }
    let request = |lang| {
        let mut command = assemble(&workspace, &format!("--offload-arch gfx90a --lang {lang}"));
        command.arg("--from").arg(site.env());
        command
    };
    assert_mentions(&request("hip").fails(), &["no usable lld", "--from system"]);
    request("ir").succeeds();
    workspace.write("wave.cl", OPENCL_KERNEL);
    workspace.gpushim(["compile", "wave.cl", "-o", "wave.s", "--", "-S"]).succeeds();
    assert_mentions(&fs::read_to_string(workspace.path("wave.s")).unwrap(), &["gfx90a", "s_endpgm"]);
    assert_mentions(&workspace.gpushim(["compile", "wave.cl"]).fails(), &["needs ld.lld", "--use lld="]);
}

#[apply(test!)]
fn an_unmanaged_clang_brings_its_tree_but_not_a_gcc_without_headers() {
    let workspace = Workspace::new();
    let tree = workspace.outside("self-built");
    let parts = ["clang-15", "llvm-15", "lld-15", "device-libs-15", "hip-5.7"];
    parts.iter().for_each(|part| lay_part(part, &tree));
    let gcc = tree.join("lib/gcc/x86_64-linux-gnu/99");
    fs::create_dir_all(&gcc).unwrap();
    fs::copy("/usr/lib/gcc/x86_64-linux-gnu/12/crtbegin.o", gcc.join("crtbegin.o")).unwrap();
    workspace.write("wave.hip", HIP_KERNEL);
    let plain = workspace
        .command(tree.join("bin/clang++"))
        .args(["-include", "cmath", "-fsyntax-only", "-xc++", "-"])
        .fails();
    assert_mentions(&plain, &["'cmath' file not found"]);

    let request = format!(
        "--use clang={} --lang hip --offload-arch gfx90a --no-check --json",
        tree.join("bin/clang").display()
    );
    let lock = assemble(&workspace, &request).json();
    for role in ["clang", "resource-dir", "lld", "device-libs", "hip"] {
        assert!(path_of(&lock, role).starts_with(&tree), "{role}");
    }
    assert_eq!(package_of(&lock, "cxx-stdlib")["name"], "libstdc++-12-dev");
    assert_mentions(
        &workspace.gpushim(["why", "cxx-stdlib"]).succeeds(),
        &["GCC 99 is installed without its C++ headers"],
    );
    workspace.gpushim(["compile", "wave.hip"]).succeeds();
}

#[apply(test!)]
fn offload_tools_are_taken_from_beside_clang_when_the_bundler_is_alone() {
    need_debians_hip();
    let workspace = Workspace::new();
    let (clang, bundler) = (workspace.outside("clang"), workspace.outside("bundler"));
    lay_part("clang-15", &clang);
    fs::create_dir_all(bundler.join("bin")).unwrap();
    fs::rename(clang.join("bin/clang-offload-bundler"), bundler.join("bin/clang-offload-bundler")).unwrap();
    let pins = format!("--use clang={} --use offload-bundler={}", clang.display(), bundler.display());
    assemble(&workspace, &format!("--from system --lang hip --no-check {pins}")).succeeds();

    for (tool, home) in [
        ("clang-offload-bundler", &bundler),
        ("clang-offload-packager", &clang),
        ("clang-linker-wrapper", &clang),
    ] {
        let mut ask = workspace.command(workspace.path(".gpushim/bin/clang"));
        let found = ask.arg(format!("-print-prog-name={tool}")).succeeds();
        assert_eq!(fs::canonicalize(found.trim_end()).unwrap(), home.join("bin").join(tool));
    }
}

#[apply(test!)]
fn a_repeated_assemble_notices_a_changed_file() {
    need_debians_hip();
    let workspace = Workspace::new();
    let libraries = copy_of_bitcode(&workspace, SYSTEM_BITCODE, "asanrtl");
    let request = format!("--lang opencl --no-check --json --use device-libs={}", libraries.display());
    let id = || assemble(&workspace, &request).json()["id"].clone();
    let first = id();
    assert_eq!(first, id());
    fs::copy(libraries.join("oclc_daz_opt_on.bc"), libraries.join("oclc_daz_opt_off.bc")).unwrap();
    assert_ne!(first, id());
}

#[apply(test!)]
fn packages_that_link_to_one_program_stay_apart() {
    let workspace = Workspace::new();
    let sites = ["0.23", "1.0"].map(|version| Site::installed(&workspace, version, "plain"));
    let [first, second] = &sites;
    for site in [first, second] {
        let clang = site.prefix("llvm-amdgpu").join("bin/clang");
        fs::remove_file(&clang).unwrap();
        std::os::unix::fs::symlink("/usr/lib/llvm-15/bin/clang", clang).unwrap();
    }
    for site in [first, second] {
        let hash = site.package("llvm-amdgpu").hash;
        let mut command =
            assemble(&workspace, &format!("--dry-run --json --lang opencl --use clang=/{hash}"));
        let lock = command.arg("--from").arg(first.env()).arg("--from").arg(second.env()).json();
        assert_eq!(package_of(&lock, "clang")["id"], hash);
    }
}

#[apply(test!)]
fn assembling_in_place_again_loses_no_file_of_the_users() {
    need_debians_hip();
    let workspace = Workspace::new();
    let mut again = assemble(&workspace, "--lang opencl --no-check --in-place -o profile");
    again.succeeds();
    again.arg("--offload-arch=gfx906").succeeds();
    let mine = workspace.write("profile/bin/mine", "");
    assert_mentions(&again.arg("--offload-arch=gfx908").fails(), &["bin/mine", "left alone"]);
    assert!(mine.exists());
}
