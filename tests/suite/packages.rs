//! `gpushim packages` on dpkg, rpm and conda, against each manager's own listing.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::components::{component, need, need_micromamba};
use crate::support::rpm::RpmRoot;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn packages(workspace: &Workspace, sources: &[&Path]) -> Command {
    let mut command = workspace.gpushim(["packages", "--json"]);
    for source in sources {
        command.arg("--from").arg(source);
    }
    command
}

/// `MANAGER NAME VERSION ID` for each package, sorted.
fn listed(command: &mut Command) -> Vec<String> {
    let row = |package: &serde_json::Value| {
        ["manager", "name", "version", "id"].map(|key| package[key].as_str().unwrap()).join(" ")
    };
    sorted(command.json()["packages"].as_array().unwrap().iter().map(row))
}

fn sorted(rows: impl Iterator<Item = impl Into<String>>) -> Vec<String> {
    let mut rows: Vec<_> = rows.map(Into::into).collect();
    rows.sort();
    rows
}

fn small_rpm_root(workspace: &Workspace) -> RpmRoot<'_> {
    let root = RpmRoot::new(workspace);
    root.install(
        "tool",
        "Version: 1.10\nEpoch: 2\nRequires: (data or other)",
        "mkdir opt; echo a >'opt/a é'",
        "/opt/*",
    );
    root.install("data", "Version: 3\nBuildArch: noarch", "", "");
    root
}

#[apply(test!)]
fn the_system_is_the_default_and_agrees_with_dpkg_query() {
    need(&["/usr/bin/dpkg-query"]);
    let workspace = Workspace::new();
    let format = "${db:Status-Status} dpkg ${Package} ${Version} ${Package}_${Version}_${Architecture}\n";
    let query = workspace.command("dpkg-query").args(["-W", "-f", format]).succeeds();
    let expected = sorted(query.lines().filter_map(|line| line.strip_prefix("installed ")));
    assert_eq!(listed(&mut packages(&workspace, &[])), expected);
    assert_eq!(listed(&mut packages(&workspace, &["system".as_ref(), "/".as_ref()])), expected);

    let text = workspace.gpushim(["packages"]).succeeds();
    assert_eq!(text.lines().count(), expected.len() + 1);
    assert!(text.lines().skip(1).map(|line| line.split(' ').next()).is_sorted());
}

#[apply(test!)]
fn both_forms_of_rpm_database_agree_with_rpm() {
    let workspace = Workspace::new();
    let root = small_rpm_root(&workspace);
    let query = root.rpm().args(["-qa", "--qf", "rpm %{NAME} %{EVR} %{NEVRA}\n"]).succeeds();
    assert_mentions(&query, &["tool 2:1.10-1.el9"]);
    // The name means something to a URI and to rpm's macros, and must stay a name.
    let moved = workspace.outside("%{name} ?#é");
    let without_rpm = || packages(&workspace, &[&moved]).env("PATH", "/nonexistent").outcome();

    fs::rename(&root.dir, &moved).unwrap();
    assert_eq!(listed(&mut packages(&workspace, &[&moved])), sorted(query.lines()));
    assert_eq!(without_rpm().code, Some(0));

    fs::rename(&moved, &root.dir).unwrap();
    root.convert_to_berkeley_db();
    fs::rename(&root.dir, &moved).unwrap();
    assert_eq!(listed(&mut packages(&workspace, &[&moved])), sorted(query.lines()));
    assert_mentions(&without_rpm().stderr, &["error: ", "needs an `rpm` on PATH"]);

    let database = moved.join("var/lib/rpm");
    fs::rename(database.join("Packages"), database.join("Packages.db")).unwrap();
    assert_mentions(&packages(&workspace, &[&moved]).fails(), &["Packages.db through the `rpm` program"]);
    assert!(!database.join("rpmdb.sqlite").exists());
}

#[apply(test!)]
fn rpm_owns_a_root_where_dpkg_is_a_guest_and_damage_is_reported() {
    let workspace = Workspace::new();
    let root = small_rpm_root(&workspace);
    let managers = || sorted(listed(&mut packages(&workspace, &[&root.dir])).iter().map(|row| &row[..3]));
    let status =
        |name| format!("Package: {name}\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n");
    workspace.write(root.path("var/lib/dpkg/status"), status("guest"));
    assert_eq!(managers(), ["rpm", "rpm"]);
    workspace.write(root.path("var/lib/dpkg/status"), status("dpkg"));
    assert_eq!(managers(), ["dpk"]);
    workspace.write(root.path("var/lib/dpkg/status"), "Package: dpkg\nrubbish\n");
    assert_mentions(&packages(&workspace, &[&root.dir]).fails(), &["var/lib/dpkg/status", "line 2"]);
    fs::remove_dir_all(root.path("var/lib/dpkg")).unwrap();

    let database = root.path("var/lib/rpm/rpmdb.sqlite");
    let truncate = "UPDATE Packages SET blob = substr(blob, 1, 100) WHERE hnum = 1";
    workspace.command("sqlite3").arg(&database).arg(truncate).succeeds();
    let outcome = packages(&workspace, &[&root.dir]).outcome();
    assert_mentions(&outcome.stderr, &["warning: ", "header 1 is damaged"]);
    assert_mentions(&outcome.stdout, &["data-3-1.el9.noarch"]);
    fs::write(&database, "not a database").unwrap();
    assert_mentions(
        &packages(&workspace, &[&root.dir]).fails(),
        &["rpmdb.sqlite is not a readable rpm database"],
    );
}

#[apply(test!)]
fn a_conda_prefix_agrees_with_micromamba_however_it_is_reached() {
    need_micromamba();
    let prefix = component("conda");
    let workspace = Workspace::new();
    let mut list = workspace.command("micromamba");
    list.env("PATH", std::env::var_os("PATH").unwrap()).args(["list", "--json", "--prefix"]).arg(&prefix);
    let list = list.json();
    let row = |package: &serde_json::Value| {
        ["name", "version", "dist_name"]
            .iter()
            .fold("conda".to_owned(), |row, key| row + " " + package[key].as_str().unwrap())
    };
    let expected = sorted(list.get("packages").unwrap_or(&list).as_array().unwrap().iter().map(row));

    let link = workspace.path("rocm-9.9");
    symlink::symlink_dir(&prefix, &link).unwrap();
    assert_eq!(listed(&mut packages(&workspace, &[&link, &prefix])), expected);
    assert_eq!(listed(packages(&workspace, &[]).env("CONDA_PREFIX", &link)), expected);
    assert_eq!(packages(&workspace, &[&link]).json(), packages(&workspace, &[&prefix]).json());
}

#[apply(test!)]
fn a_source_that_cannot_be_read_names_the_cause_and_the_fix() {
    let workspace = Workspace::new();
    let failure = |source: &str| packages(&workspace, &[source.as_ref()]).fails();
    workspace.write("plain/bin/clang", "");
    assert_mentions(&failure("plain"), &["plain holds no package metadata", "conda-meta", "--use ROLE=PATH"]);
    assert_mentions(&failure("absent"), &["`absent` does not exist", "hint: "]);
    symlink::symlink_dir("loop", workspace.path("loop")).unwrap();
    assert_mentions(&failure("loop"), &["loop", "symbolic links"]);
    workspace.write("env/conda-meta/lld-19-0.json", "{\n\"name\": \"lld\",\n");
    assert_mentions(&failure("env"), &["lld-19-0.json is not a conda package record", "line 3"]);
}
