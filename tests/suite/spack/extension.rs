//! `spack gpushim`, under a real Spack.

use std::fs;

use super::real_spack::RealSpack;
use super::{hip_version_check, lock_of, owner};
use crate::support::components::checkout;
use crate::support::project::Audit;
use crate::support::workspace::{Run, assert_mentions};

#[apply(test!)]
fn it_works_on_the_environment_and_notices_when_that_changes() {
    let spack = RealSpack::with_gpushim();
    let workspace = &spack.workspace;
    workspace.write("my env/spack.yaml", "spack:\n  specs: [saxpy amdgpu_target=gfx90a]\n  view: false\n");
    // A store that is in no configuration file.
    let store = format!("config:install_tree:root:{}", workspace.outside("hidden").display());
    let in_env = |words: &[&str]| spack.run(&[&["-c", &store, "-e", "my env"], words].concat());
    assert_mentions(&in_env(&["gpushim", "assemble"]).fails(), &["no spack.lock", "install"]);
    in_env(&["install"]).succeeds();

    in_env(&["gpushim", "assemble", "--no-check", "--offload-arch", "gfx908"]).succeeds();
    let lock = lock_of(workspace.path("my env/.gpushim"));
    assert_eq!(owner(&lock, "hip"), in_env(&["find", "--format={hash}", "hip"]).succeeds().trim());

    hip_version_check(workspace, "5.7");
    in_env(&["gpushim", "run", "--", "gpushim", "compile", "check.hip", "-o", "check.co"]).succeeds();
    assert_eq!(
        workspace.gpushim(["inspect", "--json", "check.co"]).json()["code_objects"][0]["arch"],
        "gfx908"
    );
    let audit = Audit(in_env(&["gpushim", "audit", "check.co", "--deny-foreign", "--format=json"]).json());
    assert!(audit.has_package("hip") && audit.has_package("llvm-amdgpu"), "{}", audit.0);

    workspace.write("my env/spack.yaml", "spack:\n  specs: [hip ^llvm-amdgpu+assertions]\n  view: false\n");
    in_env(&["install"]).succeeds();
    let refusal = in_env(&["gpushim", "run", "--", "true"]).fails();
    assert_mentions(&refusal, &["llvm-amdgpu@5.7.1", "spack gpushim assemble"]);
}

#[apply(test!)]
fn it_works_on_a_spec_and_passes_on_words_and_status() {
    let spack = RealSpack::with_gpushim();
    spack.run(&["install", "saxpy", "amdgpu_target=gfx90a"]).succeeds();

    // The first `run` assembles, and keeps that out of stdout.
    let script = r#"printf '%s\n' "$GPUSHIM_PROFILE" "$CMAKE_PREFIX_PATH" "$@"; exit 7"#;
    let words =
        ["gpushim", "run", "saxpy", "^hip@5.7", "--", "sh", "-c", script, "sh", "-p", "--help", "--", "a b"];
    let outcome = spack.run(&words).outcome();
    assert_eq!(outcome.code, Some(7), "{}", outcome.stderr);
    let [profile, prefixes, ref rest @ ..] = outcome.stdout.lines().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(rest, ["-p", "--help", "--", "a b"]);
    assert_eq!(owner(&lock_of(profile), "clang"), spack.find("hash", "llvm-amdgpu"));
    assert!(prefixes.starts_with(profile) && prefixes.contains(&spack.find("prefix", "comgr")), "{prefixes}");

    spack.run(&["gpushim", "assemble", "hip", "--no-check", "-o", "here"]).succeeds();
    let chosen =
        spack.run(&["gpushim", "run", "hip", "-p", "here", "--", "printenv", "GPUSHIM_PROFILE"]).succeeds();
    assert_eq!(
        fs::canonicalize(chosen.trim()).unwrap(),
        spack.workspace.path("here").canonicalize().unwrap()
    );
}

#[apply(test!)]
fn it_explains_itself_and_wrong_usage() {
    let spack = RealSpack::with_gpushim();
    assert_mentions(&spack.run(&["gpushim", "--help"]).succeeds(), &["spack gpushim run", "examples"]);
    assert_mentions(&spack.run(&["gpushim", "assemble", "--help"]).succeeds(), &["--offload-arch"]);
    for words in [&["gpushim"][..], &["gpushim", "frobnicate"], &["gpushim", "run", "make"]] {
        let outcome = spack.run(words).outcome();
        assert_eq!(outcome.code, Some(2), "{words:?}");
        assert_mentions(&outcome.stderr, &["usage: spack gpushim"]);
    }
    assert_mentions(&spack.run(&["gpushim", "assemble"]).fails(), &["no Spack environment", "hint"]);
    assert_mentions(&spack.run(&["gpushim", "assemble", "hip"]).fails(), &["hip", "no installed packages"]);
    assert_mentions(&spack.run(&["gpushim", "audit", "build/absent.co"]).fails(), &["build/absent.co"]);
}

#[apply(test!)]
fn it_uses_nothing_that_a_later_spack_has_moved() {
    let spack = RealSpack::with_gpushim();
    spack.workspace.write("env/spack.yaml", "spack:\n  specs: [hip@5.7.1, gpushim]\n  view: false\n");
    spack.run(&["-e", "env", "install"]).succeeds();
    let script = checkout("tests/fixtures/spack/renamed.py");
    for specs in [&[][..], &["hip"]] {
        let mut assemble = spack.run(&["-e", "env", "python", script.to_str().unwrap(), "assemble"]);
        let lock = assemble.args(specs).args(["--no-check", "--json"]).json();
        assert_eq!(owner(&lock, "hip"), spack.find("hash", "hip"));
    }
}
