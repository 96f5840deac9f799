//! `gpushim env`, read by the real shells and module systems.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use crate::support::components::{component, need};
use crate::support::profiles;
use crate::support::workspace::{GPUSHIM, Run, Workspace, assert_mentions};

const AWKWARD: &str = r#"my "pro'file" $HOME `id` [é] {ü \n !x #;*"#;

/// Runs `script`, which loads the profile, and compares the variables that it leaves with `--json`.
fn check(program: &[&str], script: &str) {
    need(&[program[0]]);
    let profile = profiles::debian();
    let workspace = Workspace::new();
    let root = workspace.path(AWKWARD);
    symlink(profile, &root).unwrap();
    let root = root.to_str().unwrap();
    fs::create_dir(workspace.path("modules")).unwrap();
    let expected = workspace.gpushim(["env", "--json", "-p", AWKWARD]).json();
    assert_eq!(expected["set"]["ROCM_PATH"], root);

    for (inherited, kept) in [(None, ""), (Some(""), ""), (Some("/a b:/c"), ":/a b:/c")] {
        let mut command = workspace.command(program[0]);
        command.args(&program[1..]).arg(format!("{script}; /usr/bin/env -0"));
        command.env("GPUSHIM_PROFILE", AWKWARD).env("G", GPUSHIM).env("LANG", "C.UTF-8");
        command
            .env("MODULEPATH", workspace.path("modules"))
            .envs(inherited.map(|list| ("CMAKE_PREFIX_PATH", list)));
        let listing = command.succeeds();
        let found: BTreeMap<_, _> = listing.split('\0').filter_map(|entry| entry.split_once('=')).collect();
        for (name, value) in expected["set"].as_object().unwrap() {
            assert_eq!(found[name.as_str()], value, "{name}");
        }
        assert_eq!(found["PATH"], format!("{root}/bin:/usr/bin:/bin"));
        assert_eq!(found["CMAKE_PREFIX_PATH"], format!("{root}{kept}"));
    }
}

#[apply(test!)]
fn bash_zsh_and_dash_read_it() {
    check(&["/bin/bash", "-euc"], r#"eval "$("$G" env)""#);
    check(&["/bin/dash", "-euc"], r#"eval "$("$G" env --shell sh)""#);
    check(&["/usr/bin/zsh", "-feuc"], r#"eval "$("$G" env --shell zsh)""#);
}

#[apply(test!)]
fn fish_reads_it() {
    check(&["/usr/bin/fish", "--no-config", "-c"], "$G env --shell fish | source");
}

#[apply(test!)]
fn csh_reads_it() {
    check(&["/usr/bin/tcsh", "-fc"], r#"eval "`$G env --shell csh`""#);
    check(&["/usr/bin/tcsh", "-fc"], "$G env --shell csh > rocm.csh; source rocm.csh");
}

#[apply(test!)]
fn environment_modules_loads_it() {
    need(&["/usr/bin/modulecmd"]);
    check(&["/bin/bash", "-ec"], r#""$G" env --shell tcl >modules/gpu; eval "$(modulecmd bash load gpu)""#);
}

#[apply(test!)]
fn lmod_loads_it() {
    let lmod = component("lmod/usr/share/lmod/lmod/libexec/lmod");

    let script = format!(r#""$G" env --shell lua >modules/gpu.lua; eval "$({lmod:?} bash load gpu)""#);
    check(&["/bin/bash", "-ec"], &script);
}

#[apply(test!)]
fn it_names_the_link_and_never_a_generation() {
    let profile = profiles::debian();
    let workspace = Workspace::new();
    for given in [profile.clone(), profile.join(""), profile.join("bin/.."), profile.canonicalize().unwrap()]
    {
        let variables = workspace.gpushim(["env", "--json", "-p"]).arg(&given).json();
        assert_eq!(variables["set"]["GPUSHIM_PROFILE"], profile.to_str().unwrap(), "{given:?}");
        assert_eq!(variables["prepend"]["PATH"][0], profile.join("bin").to_str().unwrap());
        assert_eq!(variables["set"]["GPU_TARGETS"], "gfx90a");
    }
}

#[apply(test!)]
fn without_a_profile_it_prints_nothing_to_evaluate() {
    let outcome = Workspace::new().gpushim(["env", "-p", "missing"]).outcome();
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""));
    assert_mentions(&outcome.stderr, &["no profile at missing", "gpushim assemble"]);
}
