//! The variables in the paths of Spack's configuration, and the order of its scopes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::real_spack::RealSpack;
use super::sources::{forget_store, install_tree, spack_root};
use super::{list, packages};
use crate::support::components::need;
use crate::support::spack::{Site, parse_found};
use crate::support::workspace::{Run, Workspace, assert_mentions};

const EVERY_VARIABLE: &str = "$user/$platform/$os/${operating_system}/$ARCH/$architecture/$target_family/\
on-$target/${date}_x/v$spack_short_version/$spack_instance_id";

fn link(workspace: &Workspace, target: &Path, place: &str) {
    let place = workspace.home().join(place);
    fs::create_dir_all(place.parent().unwrap()).unwrap();
    symlink(target, place).unwrap();
}

#[apply(test!)]
fn a_store_is_found_where_a_real_spack_puts_it() {
    let spack = RealSpack::bare();
    let workspace = &spack.workspace;
    // Without the two synonyms, since Spack refuses a root of more than 117 characters.
    let root = format!("~/{EVERY_VARIABLE}").replace("${operating_system}/$ARCH/", "");
    // Spack 0.23 has no such variable, and would leave it as it is written.
    let root =
        if spack.repository().ends_with("0.23") { root.replace("$spack_instance_id", "x") } else { root };
    workspace.write(workspace.home().join(".spack/config.yaml"), install_tree(Path::new(&root)));
    workspace.write("env/spack.yaml", "spack:\n  specs: [rocm-core]\n  view: false\n");
    spack.run(&["-e", "env", "install"]).succeeds();
    let found = parse_found(&spack.run(&["find", "--format={name} {version} {hash} {prefix}"]).succeeds());

    let root = std::env::var_os("SPACK_ROOT").unwrap();
    assert_eq!(list(packages(workspace, "env").env("SPACK_ROOT", &root)), found);
    assert_eq!(list(&mut packages(workspace, &root)), found);
}

#[apply(test!)]
fn each_variable_has_this_machines_value_and_not_a_neighbours() {
    need(&["/etc/debian_version"]);
    let workspace = Workspace::new();
    let [own, other] = ["plain", "mixed"].map(|name| Site::metadata(&workspace, "1.1", name));
    forget_store(&own);
    let root = spack_root(&workspace);
    workspace.write(root.join("lib/spack/spack/__init__.py"), "__version__ = \"1.1.0\"\n");
    let values = r#"id -un; echo debian$(cut -d. -f1 /etc/debian_version); uname -m
    printf %s "$0" | sha1sum | cut -c-40 | tr a-f A-F | basenc -d --base16 | base32 | cut -c-7 | tr A-Z a-z"#;
    let values = workspace.command("sh").args(["-ec", values]).arg(&root).succeeds();
    let [user, os, family, id] = values.lines().collect::<Vec<_>>()[..] else { panic!("{values}") };
    let arch = format!("linux-{os}-zen4");
    let place = format!("{user}/linux/{os}/{os}/{arch}/{arch}/{family}/on-zen4/2025-11-14_x/v1.1/{id}");
    link(&workspace, &own.store(), &place);
    for (ours, theirs) in
        [(os, "rocky9"), (family, "riscv64"), ("v1.1", "v1.0"), (id, "aaaaaaa"), ("on-", "")]
    {
        link(&workspace, &other.store(), &place.replacen(ours, theirs, 1));
    }
    let config = install_tree(Path::new(&format!("~/{EVERY_VARIABLE}")));
    workspace.write(workspace.home().join(".spack/config.yaml"), config);

    assert_eq!(list(&mut packages(&workspace, &root)), own.found());
    assert_eq!(list(packages(&workspace, own.env()).env("SPACK_ROOT", &root)), own.found());
    // Only Spack knows these two, so without it any value fits.
    for (ours, theirs) in [("v1.1", "v1.0"), (id, "aaaaaaa")] {
        fs::remove_file(workspace.home().join(place.replacen(ours, theirs, 1))).unwrap();
    }
    assert_eq!(list(&mut packages(&workspace, own.env())), own.found(), "with no Spack to ask about");
}

#[apply(test!)]
fn an_environment_of_several_targets_is_not_guessed() {
    let workspace = Workspace::new();
    let [one, other] = ["plain", "hashed"].map(|name| Site::metadata(&workspace, "1.1", name));
    workspace
        .write(workspace.home().join(".spack/config.yaml"), "config: {environments_root: ~/envs/$target}");
    link(&workspace, &one.env(), "envs/zen4/rocm");
    assert_eq!(list(&mut packages(&workspace, "rocm")), one.found());
    link(&workspace, &other.env(), "envs/icelake/rocm");
    assert_mentions(&packages(&workspace, "rocm").fails(), &["plain/env", "hashed/env", "hint: "]);
}

#[apply(test!)]
fn the_scopes_of_spack_1_1_are_those_that_it_includes() {
    let workspace = Workspace::new();
    let [users, own] = ["plain", "mixed"].map(|name| Site::metadata(&workspace, "1.1", name));
    let root = spack_root(&workspace);
    let include = r#"include:
- {path: ~/.config/spack, path_override_env_var: SPACK_USER_CONFIG_PATH, when: '"SPACK_DISABLE_LOCAL_CONFIG" not in env'}"#;
    workspace.write(root.join("etc/spack/include.yaml"), include);
    workspace
        .write(root.join("etc/spack/defaults/config.yaml"), install_tree(Path::new("$data_home/installs")));
    link(&workspace, &own.store(), ".local/share/spack/installs");
    workspace.write(workspace.home().join(".config/spack/config.yaml"), install_tree(&users.store()));

    assert_eq!(list(&mut packages(&workspace, &root)), users.found());
    for variable in ["SPACK_DISABLE_LOCAL_CONFIG", "SPACK_USER_CONFIG_PATH"] {
        assert_eq!(
            list(packages(&workspace, &root).env(variable, "/nonexistent")),
            own.found(),
            "{variable}"
        );
    }
    forget_store(&users);
    assert_eq!(list(&mut packages(&workspace, users.env())), users.found(), "with no Spack to ask about");

    workspace.write(root.join("etc/spack/config.yaml"), install_tree(&own.store()));
    assert_eq!(list(&mut packages(&workspace, &root)), own.found());
}
