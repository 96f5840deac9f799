//! What gpushim 0.1 stored must open in every later release. Add samples; never rewrite them.
//! The profile's lists were cut short, and its shim left out.

use std::fs;

use serde_json::json;

use crate::support::components::{checkout, need};
use crate::support::lock::package_of;
use crate::support::profiles::OPENCL_KERNEL;
use crate::support::project::{Audit, SYSTEM_BITCODE};
use crate::support::small::children;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn sample() -> Workspace {
    let workspace = Workspace::new();
    workspace.command("cp").arg("-rT").arg(checkout("tests/fixtures/stored/format-1")).arg(".").succeeds();
    workspace.write("profile/libexec/gpushim-shim", "");
    workspace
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
