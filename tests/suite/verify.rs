//! `gpushim verify`, after packages and profiles were changed behind its back.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::components::need_user_namespaces;
use crate::support::nix::{Release, Store};
use crate::support::oracles::readelf;
use crate::support::project::SYSTEM_BITCODE;
use crate::support::rpm::RpmRoot;
use crate::support::small::{Small, backdate, under};
use crate::support::spack::Site;
use crate::support::workspace::{Run, Workspace, assert_mentions};

/// `PACKAGE KIND FILE-NAME` for each problem. The exit status must agree with them.
fn problems(workspace: &Workspace, flags: &[&str]) -> Vec<String> {
    let outcome = workspace.gpushim(["verify", "--json"]).args(flags).outcome();
    let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let packages = report["packages"].as_array().unwrap().iter();
    let groups = packages.map(|package| (package["name"].as_str().unwrap(), &package["problems"]));
    let mut found = Vec::new();
    for (name, problems) in groups.chain([("profile", &report["profile"])]) {
        for problem in problems.as_array().unwrap() {
            let file = problem["path"].as_str().unwrap_or_default().rsplit('/').next().unwrap();
            found.push(format!("{name} {} {file}", problem["kind"].as_str().unwrap()).trim().to_owned());
        }
    }
    assert_eq!(
        (outcome.code, report["intact"] == true),
        (Some(i32::from(!found.is_empty())), found.is_empty())
    );
    found.sort();
    found
}

/// Keeps the size and the modification time.
fn flip_a_byte(path: &Path) {
    let (mut bytes, modified) = (fs::read(path).unwrap(), path.metadata().unwrap().modified().unwrap());
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
    File::open(path).unwrap().set_modified(modified).unwrap();
}

#[apply(test!)]
fn a_plain_path_is_a_package_whose_files_are_watched() {
    let small = Small::new();
    let (workspace, libs) = (&small.workspace, &small.libs);
    let lock = small.assemble("gfx90a").arg("--json").json();
    let package = &lock["components"]["device-libs"]["package"];
    assert_eq!((package["manager"].as_str(), package["prefix"].as_str()), (Some("path"), libs.to_str()));
    assert_eq!(small.compiled_arch(), "gfx90a");
    assert_mentions(
        &workspace.gpushim(["audit", "--format=json", "now.co"]).succeeds(),
        &[package["id"].as_str().unwrap()],
    );

    workspace.command("touch").arg(libs.join("hip.bc")).succeeds();
    assert_eq!(workspace.gpushim(["verify"]).succeeds(), "");
    flip_a_byte(&libs.join("ocml.bc"));
    fs::remove_file(libs.join("ockl.bc")).unwrap();
    assert_eq!(problems(workspace, &[]), ["unmanaged changed ocml.bc", "unmanaged missing ockl.bc"]);
    let text = workspace.gpushim(["verify"]).outcome();
    assert_mentions(&text.stdout, &["the device-libs:", &format!("changed   {}/ocml.bc", libs.display())]);
    assert_mentions(&text.stderr, &["in 1 of its", "hint: "]);
    fs::remove_dir_all(libs).unwrap();
    assert_eq!(problems(workspace, &[]), ["unmanaged collected"]);
}

#[apply(test!)]
fn damage_to_the_profile_is_found_and_assemble_mends_it() {
    let small = Small::assembled();
    let (workspace, generation) = (&small.workspace, small.generation());
    // As an earlier release would have made it: without one of today's links.
    let inventory = generation.join("inventory.json");
    let mut earlier: Value = serde_json::from_slice(&fs::read(&inventory).unwrap()).unwrap();
    earlier["placed"].as_object_mut().unwrap().remove("llvm/bin").unwrap();
    fs::write(&inventory, earlier.to_string()).unwrap();
    fs::remove_file(generation.join("llvm/bin")).unwrap();
    assert_eq!(problems(workspace, &[]), [""; 0]);

    fs::remove_file(generation.join("amdgcn/bitcode/ocml.bc")).unwrap();
    workspace
        .command("ln")
        .args(["-sf", "/bin/true"])
        .arg(generation.join("toolchain/bin/ld.lld"))
        .succeeds();
    flip_a_byte(&generation.join("libexec/gpushim-shim"));
    let expected = ["profile changed gpushim-shim", "profile changed ld.lld", "profile missing ocml.bc"];
    assert_eq!(problems(workspace, &[]), expected);
    small.assemble("gfx90a").succeeds();
    assert_eq!(problems(workspace, &[]), [""; 0]);

    for file in ["inventory.json", "gpushim.lock"] {
        fs::write(small.generation().join(file), "{").unwrap();
        assert_mentions(&workspace.gpushim(["verify"]).fails(), &[file, "is damaged", "gpushim assemble"]);
        small.assemble("gfx90a").succeeds();
        assert_eq!(problems(workspace, &[]), [""; 0]);
    }
}

#[apply(test!)]
fn a_toolchain_from_rpm_compiles_and_is_checked_against_its_database() {
    let small = Small::new();
    let mut assemble = small.assemble_without_libs();
    let workspace = small.workspace;
    let root = RpmRoot::new(&workspace);
    let install = |name, preamble, script: &str| {
        root.install(
            name,
            preamble,
            &format!("mkdir -p opt/rocm/amdgcn; cd opt/rocm; {script}"),
            "/opt/rocm/*",
        );
    };
    install("rocm-core", "Version: 5.2.3", "echo 5.2.3 >release");
    install("rocm-bitcode", "Version: 5.2.3\nRequires: rocm-core", &format!("cp -r {SYSTEM_BITCODE} amdgcn"));
    assemble.args(["--json", "--from"]).arg(&root.dir);
    let package = assemble.json()["components"]["device-libs"]["package"].take();
    let query = ["--query", "--queryformat", "%{VERSION}-%{RELEASE}", "rocm-bitcode"];
    assert_eq!(
        (&package["manager"], &package["version"]),
        (&"rpm".into(), &root.rpm().args(query).succeeds().into())
    );

    workspace.gpushim(["compile", "wave.cl", "--offload-arch=gfx908", "-o", "wave.co"]).succeeds();
    assert_eq!(readelf(&workspace, "wave.co")["arch"], "gfx908");
    let audit = workspace.gpushim(["audit", "--format=json", "--deny-foreign", "wave.co"]).json();
    let used = audit["packages"].as_array().unwrap().iter().find(|used| used["id"] == package["id"]).unwrap();
    assert_mentions(
        &used["files"].to_string(),
        &[root.path("opt/rocm/amdgcn/bitcode/ocml.bc").to_str().unwrap()],
    );

    // No compile reads this file, so only rpm's own digest tells.
    flip_a_byte(&root.path("opt/rocm/release"));
    assert_eq!(problems(&workspace, &[]), [""; 0]);
    let mut deep = problems(&workspace, &["--deep"]);
    deep.retain(|problem| problem.starts_with("rocm-"));
    assert_eq!(deep, ["rocm-core damaged"]);

    root.rpm().args(["--erase", "--justdb", "--nodeps", "rocm-core", "rocm-bitcode"]).succeeds();
    fs::remove_dir_all(workspace.outside("rpmbuild-rocm-core")).unwrap();
    install("rocm-core", "Version: 6.0.0", "echo 6.0.0 >release");
    assert_eq!(problems(&workspace, &[]), ["rocm-bitcode collected", "rocm-core replaced"]);
}

#[apply(test!)]
fn spack_packages_are_checked_against_their_hashes_and_manifests() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "1.0", "plain");
    let mut assemble = workspace.gpushim(["assemble", "--no-check", "--json", "--lang=hip", "--from"]);
    let lock = assemble.arg(site.env()).json();
    let hip = Path::new(lock["components"]["hip"]["package"]["prefix"].as_str().unwrap());
    assert_eq!(problems(&workspace, &[]), [""; 0]);

    fs::write(hip.join("include/hip/patch.h"), "").unwrap();
    assert_eq!(problems(&workspace, &[]), ["hip added patch.h"]);
    let spec = hip.join(".spack/spec.json");
    fs::write(&spec, fs::read_to_string(&spec).unwrap().replacen("linux", "minix", 1)).unwrap();
    fs::write(site.prefix("rocm-core").join("patch"), "").unwrap();
    let report = workspace.gpushim(["verify", "--deep"]).outcome().stdout;
    assert_mentions(
        &report,
        &[&format!("{} does not match its DAG hash", spec.display()), "/patch was added"],
    );
}

#[apply(test!)]
fn nix_paths_are_checked_against_their_nar_hashes_and_go_with_their_generation() {
    let small = Small::new();
    let workspace = &small.workspace;
    let store = Store::new(workspace, Release::V2_8);
    workspace.write("libs/README", "no compile reads this");
    workspace.command("cp").arg("-r").arg(&small.libs).arg("libs/bitcode").succeeds();
    let added = store.command(workspace, "nix-store").args(["--add", "libs"]).succeeds();
    let path = Path::new(added.trim());
    let assemble =
        || small.assemble_without_libs().arg(format!("--use=device-libs={}", path.display())).succeeds();
    let collect = || store.command(workspace, "nix-store").arg("--gc").succeeds();
    let of_nix =
        |flags| problems(workspace, flags).into_iter().filter(|problem| problem.starts_with("libs "));
    assemble();
    collect();
    assert_eq!(problems(workspace, &[]), [""; 0]);

    workspace.command("chmod").arg("u+w").arg(path.join("README")).succeeds();
    flip_a_byte(&path.join("README"));
    store.command(workspace, "nix-store").arg("--verify-path").arg(path).fails();
    assert_eq!(Vec::from_iter(of_nix(&["--deep"])), ["libs damaged"]);

    let first = small.generation();
    workspace.command("cp").arg("-a").arg(&first).arg("unrooted").succeeds();
    small.assemble("gfx90a").succeeds();
    collect();
    assert!(path.exists(), "a replaced generation may still be in use");
    backdate(&first, 25);
    workspace.gpushim(["gc"]).succeeds();
    collect();
    assert!(!path.exists());
    assert_eq!(Vec::from_iter(of_nix(&["-p", "unrooted"])), ["libs collected"]);
}

#[apply(test!)]
fn what_cannot_be_read_is_never_taken_as_intact() {
    need_user_namespaces();
    let small = Small::new();
    let workspace = &small.workspace;
    let headers = workspace.outside("hip/include/hip");
    workspace.command("mkdir").arg("-p").arg(workspace.outside("hip/include")).succeeds();
    workspace.command("cp").args(["-r", "/usr/include/hip"]).arg(&headers).succeeds();
    let mut assemble = small.assemble("gfx90a");
    assemble
        .args(["--lang=hip", "--use=llvm=/usr/lib/llvm-15", "--use=offload-bundler=/usr/lib/llvm-15"])
        .arg(format!("--use=hip={}", headers.display()))
        .succeeds();

    let hide_database =
        ["unshare", "-Urm", "sh", "-ec", r#"mount --bind /etc/passwd /var/lib/dpkg/status; "$@""#, "sh"];
    let outcome = under(&hide_database, &workspace.gpushim(["verify"])).outcome();
    assert_eq!(outcome.code, Some(1));
    assert_mentions(&outcome.stdout, &["unreadable", "/var/lib/dpkg/status"]);

    // It can be searched, so a compiler would read its files. An unmapped user has no override.
    fs::set_permissions(headers.join("amd_detail"), Permissions::from_mode(0o311)).unwrap();
    assert_mentions(&under(&["unshare", "-U"], &assemble).fails(), &["amd_detail", "Permission denied"]);
    let report = under(&["unshare", "-U"], &workspace.gpushim(["verify"])).outcome().stdout;
    fs::set_permissions(headers.join("amd_detail"), Permissions::from_mode(0o755)).unwrap();
    assert_mentions(&report, &["unreadable", "amd_detail: Permission denied"]);
}
