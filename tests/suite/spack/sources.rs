//! Every way of naming Spack's packages lists what `spack find` listed.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::{list, list_and_warnings, packages, without};
use crate::support::spack::{Site, VERSIONS};
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn plain() -> (Workspace, Site) {
    let workspace = Workspace::new();
    let site = Site::metadata(&workspace, "0.23", "plain");
    (workspace, site)
}

/// Leaves the environment with nothing that leads to its store.
pub fn forget_store(site: &Site) {
    fs::write(site.env().join("spack.yaml"), "spack:\n  specs: [saxpy]\n  view: false\n").unwrap();
    fs::remove_dir_all(site.env().join(".spack-env")).unwrap();
}

/// The little of Spack's own installation that gpushim looks at.
pub fn spack_root(workspace: &Workspace) -> PathBuf {
    let root = workspace.outside("spack");
    workspace.write(root.join("bin/spack"), "");
    fs::create_dir_all(root.join("etc/spack")).unwrap();
    root
}

pub fn install_tree(store: &Path) -> String {
    format!("config:\n  install_tree:\n    root: {}\n", store.display())
}

#[apply(test!)]
fn every_layout_holds_the_same_packages() {
    for version in VERSIONS {
        let workspace = Workspace::new();
        let mut identities = BTreeSet::new();
        for layout in ["plain", "hashed", "padded", "misleading"] {
            let site = Site::metadata(&workspace, version, layout);
            let saxpy = site.prefix("saxpy");
            let files = ["spack.yaml", "spack.lock"].map(|name| site.env().join(name));
            let sources = [site.env(), site.store(), saxpy.join(".spack/spec.json"), saxpy];
            for (number, source) in sources.iter().chain(&files).enumerate() {
                let link = workspace.path(format!("{layout}-{number}"));
                symlink(source, &link).unwrap();
                assert_eq!(list(&mut packages(&workspace, source)), site.found(), "{source:?}");
                assert_eq!(list(&mut packages(&workspace, &link)), site.found(), "a link to {source:?}");
            }
            identities.insert(Vec::from_iter(site.found().into_iter().map(|package| package.hash)));
        }
        assert_eq!(identities.len(), 1);
    }
}

#[apply(test!)]
fn what_older_spacks_installed_is_listed() {
    // Between them: specs 1 to 3, YAML included, locks 2 to 4, and databases 5 and 6.
    for version in ["0.16", "0.17", "0.19"] {
        let workspace = Workspace::new();
        let site = Site::metadata(&workspace, version, "plain");
        for source in [site.env(), site.store()] {
            assert_eq!(list(&mut packages(&workspace, &source)), site.found(), "{source:?}");
        }
        for source in [site.prefix("saxpy"), site.env().join(".spack-env/view")] {
            let needed = without(list(&mut packages(&workspace, &source)), &["build-tool"]);
            assert_eq!(needed, without(site.found(), &["build-tool"]), "{source:?}");
        }
    }
}

#[apply(test!)]
fn a_store_that_moved_behind_a_link_has_real_prefixes() {
    let (workspace, site) = plain();
    let moved = workspace.outside("moved");
    fs::rename(site.store(), &moved).unwrap();
    symlink(&moved, site.store()).unwrap();
    for (package, recorded) in list(&mut packages(&workspace, site.env())).into_iter().zip(site.found()) {
        assert_eq!(package.prefix, recorded.prefix.unwrap().canonicalize().ok());
    }
}

#[apply(test!)]
fn views_of_links_and_of_copies_give_the_installed_packages() {
    for version in VERSIONS {
        let workspace = Workspace::new();
        let site = Site::metadata(&workspace, version, "plain");
        for view in [".spack-env/view", "copies"] {
            let shown = list(&mut packages(&workspace, site.env().join(view)));
            assert_eq!(shown, without(site.found(), &["build-tool"]), "{view}");
        }
    }
}

#[apply(test!)]
fn a_view_that_links_whole_directories_gives_them_too() {
    let (workspace, site) = plain();
    fs::create_dir_all(workspace.path("view/.spack")).unwrap();
    symlink(site.prefix("hip").join(".spack"), workspace.path("view/.spack/hip")).unwrap();
    assert_eq!(list(&mut packages(&workspace, "view")), without(site.found(), &["build-tool", "saxpy"]));
}

#[apply(test!)]
fn an_environment_finds_its_store_through_its_view() {
    let (workspace, site) = plain();
    for manifest in ["spack:\n  specs: [saxpy]\n", "spack:\n  view: copies\n"] {
        fs::write(site.env().join("spack.yaml"), manifest).unwrap();
        assert_eq!(list(&mut packages(&workspace, site.env())), site.found());
        fs::remove_dir_all(site.env().join(".spack-env")).ok();
    }
}

#[apply(test!)]
fn an_environment_without_a_view_finds_its_store_through_the_configuration() {
    let (workspace, site) = plain();
    forget_store(&site);
    let (described, warnings) = list_and_warnings(&mut packages(&workspace, site.env()));
    assert!(without(described, &["glibc"]).iter().all(|package| package.prefix.is_none()));
    assert_mentions(&warnings, &["saxpy@1.0", "install", "SPACK_ROOT"]);

    let with = |variable, value: PathBuf| list(packages(&workspace, site.env()).env(variable, value));
    assert_eq!(with("GPUSHIM_SPACK_STORES", site.store()), site.found());

    let user = workspace.write(workspace.home().join(".spack/config.yaml"), install_tree(&site.store()));
    assert_eq!(list(&mut packages(&workspace, site.env())), site.found());
    fs::remove_file(user).unwrap();

    let root = spack_root(&workspace);
    fs::create_dir(root.join("opt")).unwrap();
    symlink(site.store(), root.join("opt/spack")).unwrap();
    assert_eq!(with("SPACK_ROOT", root.clone()), site.found());
    assert_eq!(with("PATH", root.join("bin")), site.found());
    assert_eq!(list(&mut packages(&workspace, &root)), site.found());
}

#[apply(test!)]
fn a_manifest_is_read_as_people_write_it() {
    let (workspace, site) = plain();
    forget_store(&site);
    workspace.write(site.env().join("scope/config.yaml"), install_tree(Path::new("../../store")));
    workspace.write(site.env().join("scope/include.yaml"), "include: [.]\n");
    for manifest in [
        "\u{feff}# Café\r\nspack:\r\n  config:\r\n    install_tree:\r\n      root: $env/../store  # here\r\n",
        "---\nspack:\n  config::\n    install_tree:: {root: '${SITE}/store'}\n  packages: {all: {version: [1.10]}}",
        "env:\n  config: {install_tree: ../store}\n  upstreams:\n  include:\n",
        "spack:\n  definitions:\n  - base: &base [saxpy]\n  specs: *base\n  include: [scope]\n",
        "spack:\n  include:\n  - {path: absent.yaml, optional: true}\n  - path: scope/config.yaml\n",
    ] {
        fs::write(site.env().join("spack.yaml"), manifest).unwrap();
        assert_eq!(list(packages(&workspace, site.env()).env("SITE", &site.dir)), site.found(), "{manifest}");
    }
    fs::write(site.env().join("spack.yaml"), "spack:\n  specs: [saxpy]\n  config: {a: [}\n").unwrap();
    assert_mentions(&packages(&workspace, site.env()).fails(), &["spack.yaml", "line 3"]);
}

#[apply(test!)]
fn environments_are_found_by_name() {
    let (workspace, site) = plain();
    let root = spack_root(&workspace);
    fs::create_dir_all(root.join("var/spack/environments")).unwrap();
    symlink(site.env(), root.join("var/spack/environments/rocm")).unwrap();
    for name in ["rocm", "spack:rocm"] {
        assert_eq!(list(packages(&workspace, name).env("SPACK_ROOT", &root)), site.found());
    }
    let config = format!("config:\n  environments_root: {}\n", site.dir.display());
    workspace.write(workspace.home().join(".spack/config.yaml"), config);
    assert_eq!(list(&mut packages(&workspace, "env")), site.found());
    assert_mentions(&packages(&workspace, "spack:rocm").fails(), &["`rocm`", "spack env list"]);
}

#[apply(test!)]
fn the_shell_s_environment_or_loaded_packages_are_the_default() {
    let (workspace, site) = plain();
    let default = || workspace.gpushim(["packages", "--json"]);
    assert_eq!(list(default().env("SPACK_ENV", site.env())), site.found());
    assert_mentions(&default().env("SPACK_ENV", "gone").fails(), &["SPACK_ENV", "deactivate"]);

    let hip = site.package("hip");
    let closure = without(site.found(), &["saxpy", "build-tool"]);
    let mut loaded = default();
    loaded.env("SPACK_LOADED_HASHES", format!("{}:", hip.hash));
    assert_mentions(&loaded.fails(), &[&hip.hash, "SPACK_ROOT"]);
    assert_eq!(list(loaded.env("CMAKE_PREFIX_PATH", site.prefix("hip").join("."))), closure);

    let by_hash = format!("spack:/{}@{}", &hip.hash[..7], site.store().display());
    assert_eq!(list(&mut packages(&workspace, by_hash)), closure);
}

#[apply(test!)]
fn upstreams_and_included_environments_are_followed() {
    for version in VERSIONS {
        let workspace = Workspace::new();
        let [upstream, downstream, including] =
            ["plain", "downstream", "including"].map(|name| Site::metadata(&workspace, version, name));
        assert_eq!(list(&mut packages(&workspace, downstream.env())), downstream.found());
        assert_eq!(list(&mut packages(&workspace, including.env())), including.found());

        let (_, warnings) = list_and_warnings(&mut packages(&workspace, downstream.store()));
        assert_mentions(&warnings, &["saxpy@1.0", "upstream"]);
        let config = format!("upstreams:\n  site:\n    install_tree: {}\n", upstream.store().display());
        workspace.write(workspace.home().join(".spack/upstreams.yaml"), config);
        assert_eq!(list(&mut packages(&workspace, downstream.prefix("saxpy"))), downstream.found());
        let needed = without(downstream.found(), &["build-tool"]);
        assert_eq!(list(&mut packages(&workspace, downstream.store())), needed);
    }
}

#[apply(test!)]
fn a_deprecated_package_gives_way_to_its_replacement() {
    for version in VERSIONS {
        let workspace = Workspace::new();
        let site = Site::metadata(&workspace, version, "deprecated");
        assert_eq!(list(&mut packages(&workspace, site.store())), site.found());
        let (installed, described): (BTreeSet<_>, BTreeSet<_>) =
            list(&mut packages(&workspace, site.prefix("hip"))).into_iter().partition(|p| p.prefix.is_some());
        assert_eq!(installed, site.found());
        assert_eq!(
            Vec::from_iter(described.iter().map(|p| (&*p.name, &*p.version))),
            [("rocm-core", "5.2.3")]
        );
    }
}

#[apply(test!)]
fn externals_and_several_versions_are_listed() {
    for version in VERSIONS {
        let workspace = Workspace::new();
        for name in ["external-root", "external-subdirs", "external-hip-alone", "external-usr", "mixed"] {
            let site = Site::metadata(&workspace, version, name);
            assert_eq!(list(&mut packages(&workspace, site.env())), site.found());
            assert_eq!(list(&mut packages(&workspace, site.store())), site.found());
        }
    }
}

#[apply(test!)]
fn a_prefix_that_was_removed_by_hand_is_reported() {
    let (workspace, site) = plain();
    fs::remove_dir_all(site.prefix("comgr")).unwrap();
    let (found, warnings) = list_and_warnings(&mut packages(&workspace, site.store()));
    assert!(found.iter().all(|package| package.prefix.is_none() == (package.name == "comgr")));
    assert_mentions(&warnings, &["comgr@5.7.1", "spack reindex"]);
}

#[apply(test!)]
fn unusable_metadata_is_named() {
    let (workspace, site) = plain();
    let database = site.store().join(".spack-db/index.json");
    fs::write(&database, &fs::read(&database).unwrap()[..900]).unwrap();
    assert_mentions(
        &packages(&workspace, site.env()).fails(),
        &["index.json", "column 900", "spack reindex"],
    );

    fs::write(site.env().join("spack.lock"), "<<<<<<< HEAD\n{}\n=======\n").unwrap();
    assert_mentions(&packages(&workspace, site.env()).fails(), &["spack.lock", "line 1", "hint: restore it"]);

    fs::remove_file(site.env().join("spack.lock")).unwrap();
    assert_mentions(&packages(&workspace, site.env()).fails(), &["no spack.lock", "hint: run `spack -e"]);

    // A home directory has a `.spack` too.
    workspace.write(workspace.home().join(".spack/linux/compilers.yaml"), "compilers: []\n");
    assert_mentions(&packages(&workspace, workspace.home()).fails(), &["holds no package metadata"]);
}
