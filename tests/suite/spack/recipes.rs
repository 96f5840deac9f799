//! The recipes in `spack/`. All but the first test need a real Spack.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::real_spack::RealSpack;
use super::{hip_version_check, list_and_warnings, lock_of, owner, packages};
use crate::support::components::checkout;
use crate::support::project::Audit;
use crate::support::workspace::{GPUSHIM, Run, assert_mentions};

#[apply(test!)]
fn both_repositories_hold_the_same_recipes_for_this_version() {
    let recipes = |repo: &str| {
        let entries = fs::read_dir(checkout(repo).join("packages")).unwrap().flatten();
        let mut found = Vec::from_iter(entries.map(|entry| {
            (
                entry.file_name().into_string().unwrap(),
                entry.path().join("package.py").canonicalize().unwrap(),
            )
        }));
        found.sort();
        found
    };
    let hyphenated = recipes("spack/spack_repo/gpushim").into_iter().map(|(name, file)| {
        assert!(!name.contains('-'), "Spack 1.0 needs the name of a Python module");
        (name.replace('_', "-"), file)
    });
    assert_eq!(recipes("spack/repo-0.23"), Vec::from_iter(hyphenated));

    let recipe = fs::read_to_string(checkout("spack/repo-0.23/packages/gpushim/package.py")).unwrap();
    assert_mentions(&recipe, &[concat!("version(\"", env!("CARGO_PKG_VERSION"), "\")")]);
    assert_mentions(&recipe, &[concat!("rust@", env!("CARGO_PKG_RUST_VERSION"), ":1\"")]);
}

#[apply(test!)]
fn the_shipped_environment_resolves_to_releases_with_the_real_recipes() {
    let spack = RealSpack::with_real_recipes();
    spack.workspace.write("gpu/spack.yaml", fs::read(checkout("spack/spack.yaml")).unwrap());
    spack.run(&["compiler", "find"]).succeeds();
    spack.run(&["-e", "gpu", "concretize"]).succeeds();
    let (described, _) = list_and_warnings(&mut packages(&spack.workspace, "gpu/spack.lock"));
    let is_branch = |version: &str| ["master", "main", "develop", "nightly"].contains(&version);
    assert_eq!(described.iter().find(|package| is_branch(&package.version)), None);
    for names in [&["hip"][..], &["llvm-amdgpu"], &["rust", "gpushim-rust"]] {
        assert!(described.iter().any(|package| names.contains(&&*package.name)), "{names:?}");
    }
}

#[apply(test!)]
fn a_profile_in_a_build_cache_works_in_another_store() {
    let spack = RealSpack::with_gpushim();
    let workspace = &spack.workspace;
    spack.run(&["install", "gpushim-profile", "amdgpu_target=gfx90a"]).succeeds();
    let profile = || Path::new(&spack.find("prefix", "gpushim-profile")).join("profile");
    let (hash, built) = (format!("/{}", spack.find("hash", "gpushim-profile")), lock_of(profile()));
    assert_eq!(owner(&built, "clang"), spack.find("hash", "llvm-amdgpu"));
    assert_eq!(built["languages"], json!(["hip", "opencl", "ir"]));
    let deep = || workspace.gpushim(["verify", "--deep", "-p"]).arg(profile()).outcome();
    let before = deep().stdout;
    assert!(!before.contains("(spack"), "{before}");
    // No part of the profile, so only Spack's manifest knows it.
    let stray = Path::new(&spack.find("prefix", "comgr")).join("share/parts/comgr");
    fs::write(&stray, "changed").unwrap();
    assert_mentions(&deep().stdout, &["comgr@5.7.1", "share/parts/comgr"]);
    fs::write(&stray, "").unwrap();

    spack.run(&["mirror", "add", "--unsigned", "cache"]).arg(workspace.outside("cache")).succeeds();
    spack.run(&["buildcache", "push", "--update-index", "cache", &hash]).succeeds();

    let move_store = |from: &str, to: &str| {
        fs::remove_dir_all(workspace.outside(from)).unwrap();
        spack
            .run(&["config", "add", &format!("config:install_tree:root:{}", workspace.outside(to).display())])
            .succeeds();
    };
    let check = hip_version_check(workspace, "5.7");
    let assert_works = |store: &str| {
        let profile = profile();
        assert!(profile.starts_with(workspace.outside(store)));
        assert_eq!(lock_of(&profile)["id"], built["id"]);
        workspace.gpushim(["verify", "-p"]).arg(&profile).succeeds();
        workspace.gpushim(["compile", "-p"]).args([&profile, &check]).succeeds();
    };

    move_store("store", "two");
    spack.run(&["install", "--cache-only", &hash]).succeeds();
    assert_works("two");

    // This command calls none of a recipe's hooks, so the first use has to mend the profile.
    move_store("two", "three");
    spack.run(&["buildcache", "install", "--unsigned", "--otherarch", &hash]).succeeds();
    spack.run(&["install", "my-solver", &format!("^{hash}")]).succeeds();
    assert_works("three");
    let audit =
        Audit(spack.run(&["gpushim", "audit", "my-solver", "--deny-foreign", "--format=json"]).json());
    assert!(audit.has_package("hip") && audit.has_package("llvm-amdgpu"), "{}", audit.0);
}

#[apply(test!)]
fn a_profile_serves_the_languages_of_its_variants_or_is_not_installed() {
    let spack = RealSpack::with_gpushim();
    spack.provide_parts(&["clang-19", "llvm-19", "lld-19", "device-libs-19", "openmp-19"]);
    spack.run(&["install", "gpushim-profile", "~hip+openmp", "amdgpu_target=gfx90a"]).succeeds();
    let lock = lock_of(Path::new(&spack.find("prefix", "gpushim-profile")).join("profile"));
    assert_eq!(owner(&lock, "openmp-amdgcn"), spack.find("hash", "rocm-openmp-extras"));
    assert!(lock["components"]["hip"].is_null());

    let too_new = spack.run(&["install", "gpushim-profile", "amdgpu_target=gfx942"]).outcome();
    assert_ne!(too_new.code, Some(0));
    assert_mentions(&(too_new.stdout + &too_new.stderr), &["gfx942", "llvm-amdgpu@5.7.1"]);
    spack.find("hash", "gpushim-profile");
}

#[apply(test!)]
fn gpushim_is_built_from_the_checkout() {
    let spack = RealSpack::bare();
    let workspace = &spack.workspace;
    let rust = Command::new("rustc").args(["--print", "sysroot"]).succeeds();
    let external = json!({"spec": "rust@1.89.0", "prefix": rust.trim()});
    let packages = json!({"packages": {"rust": {"externals": [external], "buildable": false}}});
    workspace.write(workspace.home().join(".spack/packages.yaml"), packages.to_string());
    spack.run(&["repo", "add"]).arg(checkout(spack.repository())).succeeds();

    // The dependencies that were compiled for the tests need not be compiled again.
    let target = workspace.outside("target");
    fs::create_dir_all(target.join("debug")).unwrap();
    let compiled = ["deps", "build", ".fingerprint"].map(|name| Path::new(GPUSHIM).with_file_name(name));
    Command::new("cp").arg("-a").args(compiled).arg(target.join("debug")).succeeds();
    let mut install = spack.run(&["install", "gpushim+debug"]);
    install.env("CARGO_HOME", env!("CARGO_HOME")).env("CARGO_NET_OFFLINE", "true");
    install.env("CARGO_TARGET_DIR", target).succeeds();

    let bin = Path::new(&spack.find("prefix", "gpushim")).join("bin");
    let mut assemble = workspace.command(bin.join("gpushim"));
    assemble.args(["assemble", "--from=system", "--lang=opencl", "--offload-arch=gfx90a"]).succeeds();
    assert_eq!(fs::read_dir(bin).unwrap().count(), 2);
}
