//! What gpushim 0.1 stored must open in every later release. Add samples; never rewrite them.
//!
//! `format-1` is small: its profile's lists were cut short. `0.1.0` is as that release wrote it in
//! `/opt/sample/project`, less the profile's shim, and its `printed` is what the release said of it.

use std::fs;

use serde_json::{Value, json};

use crate::support::components::{checkout, need, need_debians_hip};
use crate::support::lock::{lock_of, package_of};
use crate::support::nix::PROGRAMS;
use crate::support::oracles::{assert_agrees, hip_images, readelf};
use crate::support::profiles::{HIP_KERNEL, OPENCL_KERNEL};
use crate::support::project::{Audit, Project, SYSTEM_BITCODE};
use crate::support::small::children;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn sample() -> Workspace {
    let workspace = Workspace::new();
    workspace.command("cp").arg("-rT").arg(checkout("tests/fixtures/stored/format-1")).arg(".").succeeds();
    workspace.write("profile/libexec/gpushim-shim", "");
    workspace
}

fn released_sample() -> Workspace {
    let workspace = Workspace::new();
    let script =
        r#"cp -rT "$0" .; mkdir profile; tar -C profile -xf profile.tar.xz; cp "$1" profile/libexec"#;
    let mut unpack = workspace.command("sh");
    unpack.args(["-ec", script]).arg(checkout("tests/fixtures/stored/0.1.0")).arg(PROGRAMS[1]).succeeds();
    workspace
}

/// Asserts that a command prints all that the release did. It may print further keys.
#[track_caller]
fn assert_prints_as_released(workspace: &Workspace, args: &str, file: &str) {
    let mut command = workspace.gpushim(args.split(' '));
    let printed = command.env("XDG_STATE_HOME", workspace.path("state")).succeeds();
    let printed = printed.replace(workspace.dir().to_str().unwrap(), "/opt/sample/project");
    let released = fs::read_to_string(workspace.path("printed").join(file)).unwrap();
    let [printed, released] = [printed, released].map(|text| serde_json::from_str::<Value>(&text).unwrap());
    assert_agrees(&printed, &released);
}

/// They hold a link, an archive, foreign and unowned files, a name that is not UTF-8 and a refused trace.
#[apply(test!)]
fn the_releases_records_give_the_audit_that_it_gave() {
    assert_prints_as_released(&released_sample(), "audit --format=json linked.o untraced.s", "audit.json");
}

#[apply(test!)]
fn the_releases_profile_explains_itself_and_sets_its_variables_as_it_did() {
    let workspace = released_sample();
    assert_prints_as_released(&workspace, "why --json -p profile", "why.json");
    assert_prints_as_released(&workspace, "env --json -p profile", "env.json");
}

#[apply(test!)]
fn the_releases_profile_still_compiles_and_links_hip() {
    need_debians_hip();
    let workspace = released_sample();
    let profile = workspace.path("profile");
    let project = Project::with(workspace, profile);
    project.write("wave.hip", HIP_KERNEL);
    // The gpushim that assembled it is gone, so the shim asks the one on PATH for owners.
    let path = std::path::Path::new(PROGRAMS[0]).parent().unwrap();
    project.shim("hipcc", "--offload-arch=gfx1030 wave.hip main.c -o app").env("PATH", path).succeeds();
    assert_eq!(readelf(&project, &hip_images(&project, 15, "app")[0])["arch"], "gfx1030");
    let audit = project.audit("app");
    assert!(audit.is_complete(), "{}", audit.0["reasons"]);
    assert_eq!(audit.package("libamdhip64-dev")["roles"], json!(["hip"]));
}

#[apply(test!)]
fn the_releases_gpushim_toml_asks_for_what_it_locked() {
    need_debians_hip();
    let workspace = released_sample();
    let released = lock_of(workspace.path("profile"));
    let lock = workspace.gpushim(["assemble", "--dry-run", "--json"]).json();
    for key in ["languages", "offload_archs", "settings"] {
        assert_agrees(&lock[key], &released[key]);
    }
    for role in released["components"].as_object().unwrap().keys() {
        assert_eq!(package_of(&lock, role)["name"], package_of(&released, role)["name"], "{role}");
    }
}

#[apply(test!)]
fn a_profile_and_its_lock_open() {
    let workspace = sample();
    assert_eq!(workspace.gpushim(["diff", "profile", "profile/gpushim.lock"]).succeeds(), "");
    assert_mentions(
        &workspace.gpushim(["why", "-p", "profile", "clang"]).succeeds(),
        &["clang-15", "15.0.6"],
    );
    workspace.write("wave.cl", OPENCL_KERNEL);
    let command = workspace.gpushim(["compile", "-p", "profile", "--print-command", "wave.cl"]).succeeds();
    assert_mentions(&command, &["profile/toolchain/bin/clang", "gfx90a:xnack+", "-mcode-object-version=4"]);
    // Its packages and links are not here.
    let report = workspace.gpushim(["verify", "-p", "profile"]).outcome().stdout;
    assert_mentions(&report, &["missing   toolchain/bin/clang", "the device-libs:\n  missing"]);
    let refusal = workspace.gpushim(["assemble", "--locked", "profile/gpushim.lock"]).fails();
    assert_mentions(&refusal, &["put its files back at /opt/sample/project/bitcode"]);
}

#[apply(test!)]
fn a_gpushim_toml_means_what_it_meant() {
    need(&["/usr/lib/llvm-15/bin/clang", SYSTEM_BITCODE]);
    let workspace = sample();
    workspace.command("cp").args(["-r", SYSTEM_BITCODE, "bitcode"]).succeeds();
    let lock = workspace.gpushim(["assemble", "--dry-run", "--json"]).json();
    assert_eq!([&lock["languages"], &lock["offload_archs"]], [&json!(["opencl"]), &json!(["gfx90a:xnack+"])]);
    assert_eq!(lock["settings"]["code_object_version"], 4);
    assert_eq!(lock["settings"]["keep_env"], json!(["SITE_*"]));
    assert_eq!(package_of(&lock, "clang")["name"], "clang-15");
    assert_eq!(lock["components"]["device-libs"]["path"], json!(workspace.path("bitcode")));
}

#[apply(test!)]
fn an_audit_record_opens() {
    let workspace = sample();
    let mut audit =
        workspace.gpushim(["audit", "--format=json", "--deny-foreign", "--deny-incomplete", "wave.ll"]);
    let audit = Audit(audit.env("XDG_STATE_HOME", workspace.path("state")).json());
    assert_eq!(
        (audit.packages().len(), &audit.package("clang-15")["files"]),
        (18, &json!(["/usr/lib/llvm-15/bin/clang"]))
    );
}

#[apply(test!)]
fn a_newer_format_is_refused_whatever_it_holds() {
    let workspace = sample();
    let record = children(&workspace.path("state/gpushim/records")).remove(0);
    for file in [record, workspace.path("profile/gpushim.lock")] {
        fs::write(file, r#"{"format": 99, "content": [], "components": "elsewhere"}"#).unwrap();
    }
    let refuses = |args: &[&str], file| {
        let refusal = workspace.gpushim(args).env("XDG_STATE_HOME", workspace.path("state")).fails();
        assert_mentions(&refusal, &[file, "format 99", "upgrade gpushim"]);
    };
    refuses(&["audit", "wave.ll"], "records/");
    refuses(&["verify", "-p", "profile"], "gpushim.lock");
    refuses(&["compile", "-p", "profile", "wave.ll"], "gpushim.lock");
    refuses(&["diff", "profile", "profile"], "gpushim.lock");
    refuses(&["assemble", "--locked", "profile/gpushim.lock"], "gpushim.lock");
    workspace.write("gpushim.toml", "format = 99\n[new]\n");
    refuses(&["assemble"], "gpushim.toml");
}
