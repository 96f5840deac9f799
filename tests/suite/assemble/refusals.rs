//! Toolchains that clang would fail on obscurely are refused, with the package named.

use std::fs;

use super::{assemble, copy_of_bitcode};
use crate::support::components::{component, debian_testing, need_debians_hip};
use crate::support::project::SYSTEM_BITCODE;
use crate::support::spack::Site;
use crate::support::workspace::{Run, Workspace, assert_mentions};

#[track_caller]
fn assert_refused(workspace: &Workspace, args: &str, parts: &[&str]) {
    let refusal = assemble(workspace, args).fails();
    assert_mentions(&refusal, parts);
    assert_mentions(&refusal, &["\nhint: "]);
    assert_eq!(fs::read_dir(workspace.dir()).unwrap().count(), 0, "something was left behind");
}

#[apply(test!)]
fn parts_of_another_llvm() {
    let libraries = component("conda/lib/amdgcn/bitcode");
    let workspace = Workspace::new();
    let newer_bitcode = format!("--use clang=clang-15 --use device-libs={}", libraries.display());
    assert_refused(&workspace, &newer_bitcode, &["rocm-device-libs@6.4.3", "LLVM 19, which clang 15"]);
    assert_refused(&workspace, "--use clang=clang-19 --use lld=lld-15", &["lld-15", "[llvm-major]"]);
    assert_refused(
        &workspace,
        "--use clang=clang-19 --use offload-bundler=clang-tools-22",
        &["clang-tools-22", "[llvm-major]"],
    );

    let mixed = copy_of_bitcode(&workspace, SYSTEM_BITCODE, "hip.bc");
    fs::copy(libraries.join("hip.bc"), mixed.join("hip.bc")).unwrap();
    assert_refused(
        &workspace,
        &format!("--use clang=clang-15 --use device-libs={}", mixed.display()),
        &["LLVM 19, which clang 15"],
    );
}

#[apply(test!)]
fn incomplete_or_damaged_device_libraries() {
    need_debians_hip();
    let workspace = Workspace::new();
    let request = |left_out, more| {
        let copy = copy_of_bitcode(&workspace, SYSTEM_BITCODE, left_out);
        (
            format!("--use clang=clang-15 --use device-libs={} --offload-arch gfx90a {more}", copy.display()),
            copy,
        )
    };
    assert_refused(
        &workspace,
        &request("opencl", "--lang hip").0,
        &["no opencl.bc", "bitcode-without-opencl"],
    );
    assert_refused(
        &workspace,
        &request("oclc_isa_version_90a", "").0,
        &["no oclc_isa_version library for gfx90a"],
    );
    assert_refused(
        &workspace,
        &request("oclc_abi_version_500", "--code-object-version 5").0,
        &["no oclc_abi_version_500.bc"],
    );

    // Its producer and its target still read well; only LLVM can tell.
    let (args, copy) = request("asanrtl", "--lang opencl");
    let mut bytes = fs::read(copy.join("ockl.bc")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 4096].fill(0xff);
    fs::write(copy.join("ockl.bc"), bytes).unwrap();
    assert_refused(&workspace, &args, &["cannot read the bitcode", "ockl.bc"]);
}

#[apply(test!)]
fn a_bundler_without_llvm_objcopy() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "0.23", "plain");
    let prefixes = site.found().into_iter().filter_map(|package| package.prefix);
    prefixes
        .filter(|prefix| prefix.starts_with(&site.dir))
        .for_each(|prefix| _ = fs::remove_file(prefix.join("bin/llvm-objcopy")));
    let refusal = assemble(&workspace, "--lang hip --from").arg(site.env()).fails();
    assert_mentions(&refusal, &["no usable llvm", "llvm-objcopy"]);
}

#[apply(test!)]
fn old_hip_headers_under_clang_22() {
    let libraries = debian_testing();
    let workspace = Workspace::new();
    let request = format!(
        "--use clang=clang-22 --use device-libs={} --lang hip --offload-arch gfx90a",
        libraries.display()
    );
    assert_refused(&workspace, &request, &["libamdhip64-dev", "__AMDGCN_WAVEFRONT_SIZE"]);
    let insisting = format!("{request} --use hip=libamdhip64-dev");
    let told = [
        "self-test for hip",
        "\n  /usr/include/hip/",
        "no longer defines",
        "likely cause is libamdhip64-dev",
    ];
    assert_refused(&workspace, &insisting, &told);
}

#[apply(test!)]
fn architectures_that_a_part_lacks() {
    let libraries = component("conda/lib/amdgcn/bitcode");
    let workspace = Workspace::new();
    assert_refused(
        &workspace,
        "--offload-arch gfx999",
        &["clang-19", "does not know gfx999", "--offload-arch"],
    );
    assert_refused(&workspace, "--offload-arch sm_80", &["no usable", "cuda"]);
    let openmp = format!("--use device-libs={} --lang openmp --offload-arch gfx909", libraries.display());
    assert_refused(&workspace, &openmp, &["libomp-19-dev", "no runtime for gfx909"]);
    let misspelt = assemble(&workspace, "--offload-arch mi250").outcome();
    assert_eq!(misspelt.code, Some(2));
    assert_mentions(&misspelt.stderr, &["`mi250` is not a GPU architecture", "gfx90a"]);
}

#[apply(test!)]
fn use_is_never_reinterpreted() {
    need_debians_hip();
    let workspace = Workspace::new();
    assert_refused(&workspace, "--use clang=clang-15@14", &["no package that matches `clang-15@14`"]);
    assert_refused(&workspace, "--use lld=clang-15", &["no package that matches `clang-15`", "ld.lld"]);
    assert_refused(&workspace, "--use hip=/usr/share/doc", &["/usr/share/doc, given for hip, does not hold"]);
    assert_refused(&workspace, "--use hip=./absent", &["cannot find that path"]);
    assert_refused(&workspace, "--use clang=/usr/bin/true", &["does not say that it is clang"]);
    assert_refused(&workspace, "--use lld=lld-15 --use lld=lld-19", &["both `lld-15` and `lld-19`"]);
    fs::create_dir(workspace.path("lld-15")).unwrap();
    assert_mentions(&assemble(&workspace, "--use lld=lld-15").fails(), &["could mean a package or the path"]);
}

#[apply(test!)]
fn a_source_without_metadata_or_without_a_clang() {
    let cuda = component("cuda");
    let workspace = Workspace::new();
    assert_refused(&workspace, "--from /usr/lib/llvm-15", &["holds no package metadata", "--use ROLE=PATH"]);
    assert_refused(
        &workspace,
        &format!("--from {}", cuda.display()),
        &["no package holds the clang program", "--from"],
    );
}

#[apply(test!)]
fn a_place_that_build_tools_would_misread() {
    let workspace = Workspace::new();
    for name in ["a:b", "a\nb"] {
        assert_mentions(&assemble(&workspace, "-o").arg(name).fails(), &[name, "another place with -o"]);
    }
}
