//! `gpushim packages` on real Nix stores, with `nix-store` as the oracle.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::components::shared_data;
use crate::support::nix::{Release, Store, fixture};
use crate::support::workspace::{GPUSHIM, Run, Workspace, assert_mentions};

const FROM_DERIVATIONS: [&str; 4] = ["app@0.3-rc1", "render-2d@1.0", "render-2d@1.0", "structured-3d@2.5"];

/// The packages of `small.nix`, in a store of their own.
struct Small {
    workspace: Workspace,
    store: Store,
    app: PathBuf,
    /// What `nix-store` says that `app` needs, and the `lib` output that nothing refers to.
    closure: BTreeSet<String>,
}

impl Small {
    fn on_each_release(test: impl Fn(Small)) {
        for release in Release::ALL {
            let workspace = Workspace::new();
            let store = Store::new(&workspace, release);
            let [app, lib, _] =
                ["app", "split.lib", "unrelated"].map(|name| store.build(&workspace, "small.nix", name));
            let closure = requisites(&store, &workspace, &[&app, &lib]);
            test(Small { workspace, store, app, closure });
        }
    }

    fn nix(&self, program: &str) -> Command {
        self.store.command(&self.workspace, program)
    }

    /// With none of Nix's variables.
    fn packages(&self, source: impl AsRef<OsStr>) -> Vec<Value> {
        list(self.workspace.command(GPUSHIM), source)
    }
}

fn requisites(store: &Store, workspace: &Workspace, paths: &[&Path]) -> BTreeSet<String> {
    store.command(workspace, "nix-store").arg("-qR").args(paths).succeeds().lines().map(Into::into).collect()
}

#[track_caller]
fn list(mut gpushim: Command, source: impl AsRef<OsStr>) -> Vec<Value> {
    gpushim.args(["packages", "--json", "--from"]).arg(source).json()["packages"].as_array().unwrap().clone()
}

fn ids(packages: &[Value]) -> BTreeSet<String> {
    packages.iter().map(|package| package["id"].as_str().unwrap().into()).collect()
}

fn names(packages: &[Value]) -> Vec<String> {
    let name = |package: &Value| ["name", "version"].map(|key| package[key].as_str().unwrap()).join("@");
    let mut names: Vec<String> = packages.iter().map(name).collect();
    names.sort();
    names
}

#[apply(test!)]
fn every_way_to_name_a_path_gives_its_closure() {
    Small::on_each_release(|small| {
        let packages = small.packages(&small.app);
        assert_eq!(ids(&packages), small.closure);
        assert_eq!(names(&packages), FROM_DERIVATIONS);
        assert!(
            packages.iter().all(|package| package["manager"] == "nix" && package["prefix"] == package["id"])
        );

        let link = small.workspace.path("clang-99 \"$é");
        symlink(&small.app, &link).unwrap();
        let derivation = small.nix("nix-store").args(["-q", "--deriver"]).arg(&small.app).succeeds();
        for source in [link, small.app.join("nix-support/propagated-build-inputs"), derivation.trim().into()]
        {
            assert_eq!(small.packages(&source), packages, "{source:?}");
        }
    });
}

#[apply(test!)]
fn clr_alone_reaches_the_whole_toolchain() {
    let store = Store::toolchain();
    let workspace = Workspace::new();
    let packages = list(workspace.command(GPUSHIM), store.package("clr"));
    assert_eq!(ids(&packages), requisites(store, &workspace, &[&store.package("clr")]));
    assert_mentions(
        &names(&packages).join(" "),
        &["clang@15.0.6 clang@15.0.6", "lld@15.0.6", "glibc@2.36-9"],
    );
}

#[apply(test!)]
fn profiles_of_both_kinds_give_what_is_installed() {
    Small::on_each_release(|small| {
        let [old, new] = ["old", "new"].map(|name| small.workspace.path(name));
        small.nix("nix-env").arg("--profile").arg(&old).arg("--install").arg(&small.app).succeeds();
        small.nix("nix").args(["profile", "install", "--profile"]).args([&new, &small.app]).succeeds();
        for profile in [&old, &new] {
            let expected = &requisites(&small.store, &small.workspace, &[profile]) | &small.closure;
            assert_eq!(ids(&small.packages(profile)), expected);
        }
        assert_eq!(ids(&small.packages(new.join("manifest.json"))), small.closure);
    });
}

#[apply(test!)]
fn a_chroot_store_of_substituted_paths_is_read_where_its_files_are() {
    Small::on_each_release(|small| {
        let root = small.workspace.outside("chroot");
        small.nix("nix").args(["copy", "--to"]).arg(&root).args(&small.closure).succeeds();
        small.nix("nix-collect-garbage").succeeds();
        let real = |id: &str| root.join("nix/store").join(Path::new(id).file_name().unwrap());

        let packages = small.packages(real(small.app.to_str().unwrap()));
        assert_eq!(ids(&packages), small.closure);
        // With no `.drv`, these are what `builtins.parseDrvName` makes of the derivers' names.
        assert_eq!(names(&packages), ["app@0.3-rc1", "render@2d-1.0", "render@2d-1.0", "structured@3d-2.5"]);
        for package in &packages {
            assert_eq!(package["prefix"].as_str(), real(package["id"].as_str().unwrap()).to_str());
        }
    });
}

#[apply(test!)]
fn a_dangling_result_link_leads_into_the_chosen_chroot_store() {
    for release in Release::ALL {
        let workspace = Workspace::new();
        let store = Store::new(&workspace, release);
        let root = workspace.outside("chroot");
        let mut add = store.command(&workspace, "nix-store");
        add.env_remove("NIX_STORE_DIR").env("NIX_REMOTE", &root);
        let path = add.arg("--add").arg(workspace.write("notes-1.2", "text")).succeeds();
        symlink(path.trim(), workspace.path("result")).unwrap();

        let mut gpushim = workspace.command(GPUSHIM);
        gpushim.env("NIX_REMOTE", &root);
        let packages = list(gpushim, "result");
        assert_eq!(names(&packages), ["notes@1.2"]);
        assert_eq!(packages[0]["prefix"], format!("{}{}", root.display(), path.trim()));
    }
}

#[apply(test!)]
fn an_ordinary_user_reads_the_database_or_asks_the_daemon() {
    Small::on_each_release(|small| {
        let as_user = small.store.ordinary_user(&small.workspace);
        let expected = small.packages(&small.app);
        assert_eq!(list(as_user(), &small.app), expected);

        let records = small.store.root.join("var/nix/db");
        fs::set_permissions(&records, Permissions::from_mode(0o700)).unwrap();
        let refusal = as_user().args(["packages", "--from"]).arg(&small.app).fails();
        assert_mentions(&refusal, &["its database:", "its daemon:", "hint: start nix-daemon"]);

        let _daemon = small.store.daemon(&small.workspace);
        assert_eq!(list(as_user(), &small.app), expected);

        // With the derivations gone, the daemon must also confirm the outputs that are found by name.
        let derivations = small.nix("nix-instantiate").arg(fixture("small.nix")).succeeds();
        small
            .nix("nix-store")
            .args(["--delete", "--option", "keep-derivations", "false"])
            .args(derivations.lines())
            .succeeds();
        assert_eq!(ids(&list(as_user(), &small.app)), small.closure);
    });
}

#[apply(test!)]
fn paths_that_are_only_in_the_write_ahead_log_are_seen() {
    sees_the_write_ahead_log(|small| small.workspace.command(GPUSHIM));
}

#[apply(test!)]
fn an_ordinary_user_sees_the_write_ahead_log_too() {
    sees_the_write_ahead_log(|small| small.store.ordinary_user(&small.workspace)());
}

fn sees_the_write_ahead_log(gpushim: fn(&Small) -> Command) {
    Small::on_each_release(|small| {
        // While any connection is open, Nix's own do not fold the log into the database.
        let database = small.store.root.join("var/nix/db/db.sqlite");
        let connection = rusqlite::Connection::open(&database).unwrap();
        connection.query_row("select count(*) from ValidPaths", [], |row| row.get::<_, i64>(0)).unwrap();
        let path =
            small.nix("nix-store").arg("--add").arg(small.workspace.write("late-1", "text")).succeeds();
        assert!(database.with_extension("sqlite-wal").metadata().unwrap().len() > 0);

        assert_eq!(names(&list(gpushim(&small), path.trim())), ["late@1"]);
    });
}

#[apply(test!)]
fn an_installable_is_realised_first() {
    Small::on_each_release(|small| {
        small.nix("nix-collect-garbage").succeeds();
        for file in ["small.nix", "repackage.nix", "repackage.sh"] {
            small.workspace.write(file, fs::read(fixture(file)).unwrap());
        }
        small
            .workspace
            .write("flake.nix", "{ outputs = _: { packages.x86_64-linux = import ./small.nix; }; }");
        assert_eq!(names(&list(small.nix(GPUSHIM), "nix:.#app")), FROM_DERIVATIONS);

        let refusal = small.nix(GPUSHIM).args(["packages", "--from", "nix:.#absent"]).fails();
        assert_mentions(&refusal, &["Nix cannot realise `.#absent`", "does not provide attribute"]);
    });
}

#[apply(test!)]
fn an_active_shell_is_the_default_source() {
    Small::on_each_release(|small| {
        let shell = small.workspace.write(
            "shell.nix",
            format!(
                r#"derivation {{
                    name = "shell"; system = "x86_64-linux"; builder = "/bin/bash"; __noChroot = true;
                    outputs = [ "out" ];
                    buildInputs = [ (import (/. + {:?})).app ];
                }}"#,
                fixture("small.nix")
            ),
        );
        let mut nix_shell = small.nix("nix-shell");
        nix_shell.env("NIX_BUILD_SHELL", "/bin/bash").env("G", GPUSHIM);
        nix_shell.arg(&shell).args(["--run", "\"$G\" packages --json"]);
        let mut develop = small.nix("nix");
        develop.args(["develop", "--file"]).arg(&shell).args(["--command", GPUSHIM, "packages", "--json"]);
        for mut command in [nix_shell, develop] {
            assert_eq!(ids(command.json()["packages"].as_array().unwrap()), small.closure);
        }
    });
}

#[apply(test!)]
fn path_info_lists_the_same_paths_before_and_after_they_are_collected() {
    Small::on_each_release(|small| {
        let info = small.nix("nix").args(["path-info", "--json"]).args(&small.closure).succeeds();
        let file = small.workspace.write("saved", format!("\u{feff}{}\r\n", info.trim()));
        assert!(small.packages(&file).iter().all(|package| package["prefix"] == package["id"]));

        small.nix("nix-collect-garbage").succeeds();
        let packages = small.packages(&file);
        assert_eq!(ids(&packages), small.closure);
        assert!(packages.iter().all(|package| package["prefix"].is_null()));

        let cut = small.workspace.write("cut.json", &info[..info.len() / 2]);
        let refusal = small.workspace.gpushim(["packages", "--from"]).arg(cut).fails();
        assert_mentions(&refusal, &["cut.json is not a list of Nix store paths", "line 1"]);
    });
}

#[apply(test!)]
fn only_the_records_make_a_directory_a_package() {
    Small::on_each_release(|small| {
        let refusal = |path: &Path| small.workspace.gpushim(["packages", "--from"]).arg(path).fails();
        let base = format!("{}-clang-19", "1".repeat(32));
        let [unregistered, elsewhere] =
            [small.store.root.join("store"), small.workspace.dir()].map(|dir| dir.join(&base));
        assert_mentions(&refusal(&unregistered), &["not a valid path", "nix-store --realise"]);
        fs::create_dir(&unregistered).unwrap();
        assert_mentions(&refusal(&unregistered), &["not a valid path"]);
        fs::create_dir(&elsewhere).unwrap();
        assert_mentions(&refusal(&elsewhere), &["holds no package metadata"]);
    });
}

#[apply(test!)]
fn reads_the_files_of_other_nix_releases() {
    let data = shared_data("nix");
    let workspace = Workspace::new();
    for (file, count, one) in [
        ("path-info-2.8.json", 17, "glibc@2.36-9"),
        ("path-info-2.26.json", 17, "glibc@2.36-9"),
        ("path-info-2.24.json", 2, "foo@"),
        ("path-info-format1.json", 2, "foo@"),
        ("path-info-format2.json", 2, "foo@"),
        ("path-info-format3.json", 2, "foo@"),
        ("manifest-2.8.json", 2, "lld@19.1.7"),
        ("manifest-2.26.json", 2, "lld@19.1.7"),
        ("firefox.drv", 1, "firefox@140.0.4"),
        ("cl5fr6hlr6hdqza2vgb9qqy5s26wls8i-jq-1.6.drv", 6, "jq@1.6"),
        ("x6p0hg79i3wg0kkv7699935f7rrj9jf3-latin1.drv", 1, "latin1@"),
        ("structured-attrs.drv", 3, "advanced-attributes-structured-attrs@"),
        ("ca-floating.drv", 1, "advanced-attributes@"),
    ] {
        let names = names(&list(workspace.command(GPUSHIM), data.join(file)));
        assert!(names.len() == count && names.contains(&one.into()), "{file}: {names:?}");
    }
    let outcome = workspace.gpushim(["packages", "--from"]).arg(data.join("dyn-dep.drv")).outcome();
    assert_eq!(outcome.code, Some(0));
    assert_mentions(&outcome.stderr, &["declares no outputs"]);
}
