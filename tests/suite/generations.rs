//! `gpushim gc` on a profile's generations.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::support::profiles::OPENCL_KERNEL;
use crate::support::small::{Small, backdate};
use crate::support::workspace::{Run, assert_mentions};

#[apply(test!)]
fn a_generation_goes_once_nothing_can_be_using_it() {
    let small = Small::assembled();
    let workspace = &small.workspace;
    let gc = |flags: &[&str]| workspace.gpushim(["gc"]).args(flags).succeeds();
    let first = small.generation();
    backdate(&first, 1000);
    gc(&["--max-age=0s"]);
    assert!(first.exists(), "it is the profile");

    // It waits for its source, so it is still running on the first generation after the switch.
    let mut compile = workspace.command(workspace.path(".gpushim/bin/clang"));
    compile.args(["--target=amdgcn-amd-amdhsa", "-xcl", "-", "-o", "slow.co"]);
    let mut compile = compile.stdin(Stdio::piped()).spawn().unwrap();
    small.assemble("gfx908").succeeds();
    assert_mentions(&workspace.gpushim(["gc", "--max-age=0s"]).outcome().stderr, &["kept 1 of the replaced"]);
    backdate(&first, 25);
    gc(&[]);
    compile.stdin.take().unwrap().write_all(OPENCL_KERNEL.as_bytes()).unwrap();
    assert!(compile.wait().unwrap().success());

    symlink(&first, workspace.path("previous")).unwrap();
    gc(&[]);
    fs::remove_file(workspace.path("previous")).unwrap();
    assert_mentions(&gc(&["--dry-run"]), &["generations: would remove 1 entries"]);
    backdate(&first, 2);
    gc(&[]);
    assert!(first.exists(), "a compile on another machine may be using it");
    assert_mentions(&gc(&["--max-age=1h"]), &["generations: removed 1 entries"]);
    assert_eq!(small.generations(), [small.generation()]);
    assert_eq!(small.compiled_arch(), "gfx908");
    assert!(small.libs.join("ocml.bc").exists(), "links are not followed");
}

#[apply(test!)]
fn only_generations_and_abandoned_staging_directories_go() {
    let small = Small::assembled();
    let (workspace, current) = (&small.workspace, small.generation());
    let make = |name: &str| {
        let dir = workspace.write(format!(".gpushim-generations/{name}/file"), "").with_file_name("");
        backdate(&dir, 1000);
        dir
    };
    let (notes, abandoned, staging) = (make("notes"), make(".gpushim-tmp-killed"), make(".gpushim-tmp-busy"));
    backdate(&staging, 0);
    let link = current.with_file_name("0123456789ab-01234567");
    symlink(&notes, &link).unwrap();
    symlink(".gpushim", workspace.path("alias")).unwrap();
    workspace.gpushim(["gc", "-p", "alias"]).succeeds();
    assert!(!abandoned.exists() && staging.exists() && link.join("file").exists());

    fs::remove_file(workspace.path(".gpushim")).unwrap();
    backdate(&current, 25);
    workspace.gpushim(["gc", "-p", ".gpushim"]).succeeds();
    assert!(!current.exists() && notes.join("file").exists());
    assert_mentions(&workspace.gpushim(["gc", "-p", "wave.cl"]).fails(), &["no profile at wave.cl"]);
}
