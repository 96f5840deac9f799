//! Odd names, metadata that points elsewhere, loops, and input past the limits of docs/limits.md.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::support::components::need_landlock;
use crate::support::lock::package_of;
use crate::support::oracles::readelf;
use crate::support::profiles::{HIP_KERNEL, OPENCL_KERNEL};
use crate::support::small::{Small, children, within};
use crate::support::workspace::{Run, Workspace, assert_mentions};

const ODD: &str = "it's \"é\" $HOME `id` #1 \\;";

fn capped(command: &Command) -> Command {
    within("--data=1000000000", command)
}

#[apply(test!)]
fn odd_names_work_from_assemble_to_audit() {
    need_landlock();
    let small = Small::new();
    let workspace = &small.workspace;
    let dir = workspace.path(ODD);
    let (profile, libs) = (dir.join(ODD), dir.join(format!("{ODD} libs")));
    fs::create_dir_all(dir.join("tmp")).unwrap();
    fs::rename(&small.libs, &libs).unwrap();
    let here = |command: &mut Command| {
        command
            .current_dir(&dir)
            .env("HOME", &dir)
            .env("TMPDIR", dir.join("tmp"))
            .env("GPUSHIM_PROFILE", &profile);
        command.succeeds()
    };
    let mut assemble =
        workspace.gpushim(["assemble", "--lang=hip,opencl", "--use=clang=clang-15", "--offload-arch=gfx90a"]);
    here(assemble.arg(format!("--use=device-libs={}", libs.display())));

    let latin1 = |suffix: &str| dir.join(OsStr::from_bytes(&[b"caf\xe9 $x'", suffix.as_bytes()].concat()));
    fs::write(latin1(".cl"), OPENCL_KERNEL).unwrap();
    fs::write(latin1(".hip"), HIP_KERNEL).unwrap();
    here(workspace.gpushim(["compile"]).arg(latin1(".cl")).arg("-o").arg(latin1(".co")));
    assert_eq!(
        readelf(workspace, workspace.write("copy.co", fs::read(latin1(".co")).unwrap()))["arch"],
        "gfx90a"
    );
    let mut shim = workspace.command(profile.join("bin/clang++"));
    here(shim.arg("-c").arg(latin1(".hip")).env("GPUSHIM_HERMETIC", "strict"));
    for output in [".co", ".o"].map(latin1) {
        assert_mentions(&here(workspace.gpushim(["inspect"]).arg(&output)), &["gfx90a", "wave"]);
        let audit =
            here(workspace.gpushim(["audit", "--deny-foreign", "--deny-incomplete", "--files"]).arg(&output));
        assert_mentions(&audit, &["caf\u{fffd} $x'.", libs.join("ocml.bc").to_str().unwrap()]);
    }
    for command in ["verify", "why", "gc"] {
        here(&mut workspace.gpushim([command]));
    }
    assert_mentions(&small.assemble("gfx90a").arg("-o").arg(latin1("")).fails(), &["not valid UTF-8"]);
}

#[apply(test!)]
fn no_name_in_metadata_places_a_file_and_dependency_cycles_end() {
    let small = Small::new();
    let workspace = &small.workspace;
    let prefix = workspace.outside("conda");
    fs::create_dir_all(prefix.join("conda-meta")).unwrap();
    fs::rename(&small.libs, prefix.join("bitcode")).unwrap();
    let victim = workspace.write("../victim/ocml.bc", "mine");
    let mut files: Vec<_> = children(&prefix.join("bitcode"))
        .iter()
        .map(|file| file.strip_prefix(&prefix).unwrap().to_owned())
        .collect();
    files.extend(["../victim/ocml.bc".into(), victim.clone(), "bitcode/../../victim/new.bc".into()]);
    let name = "../../../victim/$(touch ran)";
    let records = [
        json!({"name": name, "version": "../..", "build": "/", "files": files, "depends": ["other"]}),
        json!({"name": "other", "version": "1", "build": "0", "depends": ["other", name]}),
    ];
    for (index, record) in records.iter().enumerate() {
        fs::write(prefix.join(format!("conda-meta/{index}.json")), record.to_string()).unwrap();
    }
    let others = || {
        let mut find = workspace.command("find");
        find.args([
            "..",
            "(",
            "-name",
            ".gpushim*",
            "-o",
            "-name",
            "home",
            ")",
            "-prune",
            "-o",
            "-type",
            "f,l",
        ]);
        find.args(["-printf", "%p %s %T@\n"]).succeeds()
    };
    let before = others();
    let lock = capped(small.assemble_without_libs().args(["--json", "--from"]).arg(&prefix)).json();
    assert_eq!(package_of(&lock, "device-libs")["name"], name);
    workspace.gpushim(["verify"]).succeeds();
    assert_eq!(others(), before);

    // Nor do the places in a lock decide anything.
    workspace
        .write("../home/edited.lock", lock.to_string().replace("\"amdgcn/bitcode/", "\"../../../victim/"));
    workspace.gpushim(["assemble", "--no-check", "--locked", "../home/edited.lock"]).succeeds();
    assert_eq!(others(), before);
}

#[apply(test!)]
fn symlink_loops_end() {
    let small = Small::new();
    let workspace = &small.workspace;
    symlink("loop", workspace.path("loop")).unwrap();
    for args in [
        &["packages", "--from=loop"][..],
        &["inspect", "loop"],
        &["audit", "loop"],
        &["diff", "loop", "loop"],
    ] {
        assert_mentions(&capped(&workspace.gpushim(args)).fails(), &["loop", "symbolic links"]);
    }
    assert_mentions(&capped(small.assemble("gfx90a").arg("--use=hip=./loop")).fails(), &["symbolic links"]);
    assert_mentions(&capped(&workspace.gpushim(["verify", "-p", "loop"])).fails(), &["symbolic links"]);

    // Directories that all lead to each other hold endlessly many paths.
    let headers = workspace.outside("lib/clang/15.0.6/include");
    fs::create_dir_all(&headers).unwrap();
    workspace
        .command("cp")
        .arg("-rT")
        .arg("/usr/lib/llvm-15/lib/clang/15.0.6/include")
        .arg(&headers)
        .succeeds();
    for (from, to) in (0..12).flat_map(|from| (0..12).map(move |to| (from, to))) {
        fs::create_dir_all(headers.join(format!("web/{from}"))).unwrap();
        symlink(format!("../{to}"), headers.join(format!("web/{from}/{to}"))).unwrap();
    }
    symlink("loop", headers.join("loop")).unwrap();
    capped(small.assemble("gfx90a").arg(format!("--use=resource-dir={}/..", headers.display()))).succeeds();
    capped(&workspace.gpushim(["verify"])).succeeds();
}

#[apply(test!)]
fn input_past_a_limit_is_refused_quickly() {
    let workspace = Workspace::new();
    let huge = |name: &str| File::create(workspace.write(name, "")).unwrap().set_len(64 << 30).unwrap();
    let refused = |args: &[&str], cause| assert_mentions(&capped(&workspace.gpushim(args)).fails(), &[cause]);
    for name in ["conda/conda-meta/a.json", "root/var/lib/dpkg/status", "env/spack.lock", "gpushim.lock"] {
        huge(name);
    }
    for source in ["conda", "root", "env"] {
        refused(&["packages", "--from", source], "limit of 1 GiB");
    }
    for lock in ["gpushim.lock", "/dev/zero"] {
        refused(&["assemble", "--locked", lock], "limit of 256 MiB");
    }

    let nested = "[".repeat(200_000);
    workspace.write("gpushim.lock", format!(r#"{{"format": 1, "unknown": {nested}"#));
    refused(&["diff", "gpushim.lock", "gpushim.lock"], "gpushim.lock is damaged");
    workspace.write("env/spack.lock", format!(r#"{{"_meta": {{"lockfile-version": {nested}"#));
    refused(&["packages", "--from=env"], "recursion limit");
    let laughs = (1..30).map(|level| format!("  - &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    for view in [nested.clone(), format!("\n  - &a0 x\n{}", String::from_iter(laughs))] {
        workspace.write("env/spack.yaml", format!("spack:\n  view: {view}"));
        workspace.write(
            "env/spack.lock",
            r#"{"_meta": {"lockfile-version": 5}, "roots": [], "concrete_specs": {}}"#,
        );
        refused(&["packages", "--from=env"], "spack.yaml");
    }
    workspace.write("gpushim.toml", format!("from = {nested}"));
    refused(&["assemble"], "gpushim.toml");
    huge("gpushim.toml");
    refused(&["assemble"], "limit of 1 GiB");
}

#[apply(test!)]
fn response_files_past_a_limit_are_refused() {
    let small = Small::assembled();
    small.workspace.write("again", "@again @again");
    File::create(small.workspace.path("huge")).unwrap().set_len(64 << 30).unwrap();
    for (file, cause) in [("@again", "includes itself"), ("@huge", "limit of 1 GiB")] {
        assert_mentions(&capped(small.compile("wave.co").arg(file)).fails(), &[cause]);
    }
}
