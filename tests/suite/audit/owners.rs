//! Files are attributed to every manager's packages, as they were at the time of the compile.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::components::{need, need_debians_hip};
use crate::support::nix::Store;
use crate::support::project::{Audit, Project};
use crate::support::rpm::RpmRoot;
use crate::support::spack::Site;
use crate::support::workspace::{Run, Workspace, assert_mentions};

/// Reaches the header as a module would give it, and through a link whose name says nothing.
fn audit_using(project: &Project, header: &Path, output: &str) -> Audit {
    let link = project.outside(&format!("link-{output}"));
    symlink::symlink_dir(header.parent().unwrap(), &link).unwrap();
    project.write("user.c", format!("#include <{}>\nint {output};\n", header.file_name().unwrap().display()));
    project.clang(&format!("-c user.c -o {output}")).env("CPATH", link).succeeds();
    project.audit(output)
}

/// Installs one header, in place of any other version.
pub fn install_with_conda(project: &Project, name: &str, version: &str) -> PathBuf {
    let record = json!({ "name": name, "version": version, "build": "h0_1", "depends": [], "files": ["include/blas.h"] });
    let prefix = project.outside("env");
    let _ = fs::remove_dir_all(&prefix);
    project.write(prefix.join(format!("conda-meta/library-{version}-h0_1.json")), record.to_string());
    project.write(prefix.join("include/blas.h"), format!("// {version}\n"))
}

#[apply(test!)]
fn a_record_keeps_its_package_through_an_upgrade_and_a_removal() {
    let project = Project::new();
    let header = install_with_conda(&project, "blas", "1.0");
    let before = audit_using(&project, &header, "old");
    assert_eq!((before.foreign(), &before.package("blas")["files"]), (vec!["blas"], &json!([header])));
    assert_mentions(
        &project.gpushim(["audit", "--deny-foreign", "old"]).fails(),
        &["foreign: blas@1.0 (conda)"],
    );

    install_with_conda(&project, "blas", "2.0");
    assert_eq!(audit_using(&project, &header, "new").package("blas")["version"], "2.0");
    fs::remove_dir_all(project.outside("env")).unwrap();
    let differences = project.gpushim(["diff", "old", "new"]).outcome();
    assert_mentions(
        &differences.stdout,
        &["~ package blas@1.0 (conda) -> blas@2.0 (conda)\n~ file ", "user.c: ", "~ variable CPATH"],
    );
    assert_eq!((differences.code, differences.stdout.lines().count()), (Some(1), 3));
    assert_eq!(project.audit("old").0, before.0);
}

#[apply(test!)]
fn a_spack_prefix_and_a_nix_store_path_are_known_without_being_sources() {
    let (project, store) = (Project::new(), Store::toolchain());
    let installed = Site::metadata(&project, "0.23", "plain").package("hip");
    let header = project.write(installed.prefix.unwrap().join("include/extra.h"), "// extra\n");
    let audit = audit_using(&project, &header, "by_spack");
    assert_eq!((audit.foreign(), &audit.package("hip")["id"]), (vec!["hip"], &json!(installed.hash)));

    let path = store.package("glibc.dev").canonicalize().unwrap();
    project.clang("-c main.c -include").arg(path.join("include/stdc-predef.h")).succeeds();
    let audit = project.audit("main.o");
    let package = audit.packages().iter().find(|package| package["manager"] == "nix").unwrap();
    assert_eq!((&package["id"], &package["foreign"]), (&json!(path), &json!(true)));
}

#[apply(test!)]
fn a_file_under_a_spack_external_belongs_to_its_system_package() {
    need_debians_hip();
    let workspace = Workspace::new();
    let site = Site::metadata(&workspace, "0.23", "external-usr");
    let profile = workspace.outside("profile");
    let mut assemble =
        workspace.gpushim(["assemble", "--no-check", "--lang=opencl", "--offload-arch=gfx90a"]);
    assemble.arg("--from").arg(site.env()).arg("-o").arg(&profile).succeeds();
    let project = Project::with(workspace, profile);
    project.compile("kernel.cl -o kernel.co").succeeds();
    let audit = project.audit("kernel.co");
    assert_eq!(audit.package("rocm-device-libs")["manager"], "dpkg");
    assert_eq!(
        audit.package_names(|package| package["manager"] != "dpkg" || package["foreign"] == true),
        [""; 0]
    );
}

#[apply(test!)]
fn a_system_library_outside_the_profile_is_foreign_and_a_loose_file_is_unowned() {
    need(&["/usr/share/doc/strace/copyright"]);
    let project = Project::new();
    let loose = project.write(project.outside("loose/loose.h"), "// loose\n");
    let audit = audit_using(&project, &loose, "loose");
    assert!(audit.names("unowned").contains(&"loose.h") && audit.names("sources") == ["user.c"]);
    project.gpushim(["audit", "--deny-foreign", "--deny-incomplete", "loose"]).succeeds();

    project.write("data.s", ".incbin \"/bin/../share/doc/strace/copyright\"\n");
    project.clang("-c data.s").succeeds();
    assert_eq!(project.audit("data.o").foreign(), ["strace"]);
    assert_mentions(
        &project.gpushim(["audit", "data.o"]).succeeds(),
        &["FOREIGN", "/usr/share/doc/strace/copyright"],
    );
}

#[apply(test!)]
fn rpm_names_the_owner_of_a_file_in_a_source_of_the_profile() {
    need_debians_hip();
    let workspace = Workspace::new();
    let root = RpmRoot::new(&workspace);
    root.install(
        "blas-devel",
        "Version: 3\nEpoch: 2\nBuildArch: noarch",
        "mkdir opt; echo // >opt/blas.h",
        "/opt/*",
    );
    workspace.write(root.path("usr/lib/os-release"), "NAME=\"Rocky Linux\"\nID=\"rocky\"\n");
    let (root, profile) = (root.dir, workspace.outside("profile"));
    let mut assemble = workspace.gpushim([
        "assemble",
        "--no-check",
        "--lang=opencl",
        "--offload-arch=gfx90a",
        "--from=system",
    ]);
    assemble.arg("--from").arg(&root).arg("-o").arg(&profile).succeeds();

    let project = Project::with(workspace, profile);
    project.write(
        "kernel.cl",
        format!("#include \"{}/opt/blas.h\"\nkernel void nothing() {{}}\n", root.display()),
    );
    project.compile("kernel.cl -o kernel.co").succeeds();
    assert_eq!(project.audit("kernel.co").package("blas-devel")["id"], "blas-devel-2:3-1.el9.noarch");
    fs::remove_dir_all(root).unwrap();
    let bill = project.gpushim(["audit", "--format", "cyclonedx", "kernel.co"]).succeeds();
    assert_mentions(
        &bill,
        &["pkg:rpm/rocky/blas-devel@3-1.el9?arch=noarch&epoch=2", "pkg:deb/debian/clang-15@"],
    );
}
