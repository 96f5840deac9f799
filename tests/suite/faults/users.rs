//! An ordinary user, on a profile that another user owns.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::components::{need_landlock, need_root};
use crate::support::nix::PROGRAMS;
use crate::support::profiles::HIP_KERNEL;
use crate::support::small::{Small, backdate, under};
use crate::support::workspace::{NOBODY, Run, assert_mentions};

const USER: u32 = NOBODY;
const OWNER: u32 = NOBODY - 1;

#[apply(test!)]
fn the_main_paths_work_on_another_users_profile() {
    need_root();
    need_landlock();
    let small = Small::new();
    let workspace = &small.workspace;
    let (site, bin) = (workspace.outside("site"), workspace.outside("bin"));
    for dir in [&site, &bin] {
        fs::create_dir(dir).unwrap();
    }
    // The checkout may be in a home that others cannot enter.
    workspace.command("cp").args(PROGRAMS).arg(&bin).succeeds();
    // Installed privately, which must not make the profile private.
    chown(bin.join("gpushim-shim"), Some(OWNER), None).unwrap();
    fs::set_permissions(bin.join("gpushim-shim"), Permissions::from_mode(0o700)).unwrap();
    for (dir, user) in [(&site, OWNER), (&workspace.dir(), USER), (&workspace.home(), USER)] {
        chown(dir, Some(user), Some(user)).unwrap();
    }
    let profile = site.join("rocm");
    let as_user = |user, umask: &str, command: &mut Command| {
        command
            .env("GPUSHIM_PROFILE", &profile)
            .env("TMPDIR", if user == OWNER { site.clone() } else { workspace.dir() });
        let mut command = under(&["sh", "-c", r#"umask "$0" && exec "$@""#, umask], command);
        command.uid(user).gid(user);
        command
    };
    let gpushim =
        |user, umask, args: &[&str]| as_user(user, umask, workspace.command(bin.join("gpushim")).args(args));

    let opencl = small.assemble("gfx90a");
    let opencl: Vec<_> = opencl.get_args().map(|arg| arg.to_str().unwrap()).collect();
    // The owner's home cannot be written.
    gpushim(OWNER, "077", &opencl).succeeds();
    let private = profile.canonicalize().unwrap();
    assert_mentions(&gpushim(USER, "022", &["verify"]).fails(), &["Permission denied", "umask"]);
    fs::set_permissions(private.parent().unwrap(), Permissions::from_mode(0o755)).unwrap();
    let hip = ["assemble", "--no-check", "--lang=hip", "--use=clang=clang-15", "--offload-arch=gfx90a"];
    gpushim(OWNER, "022", &hip).succeeds();
    backdate(&private, 25);

    workspace.write("wave.hip", HIP_KERNEL);
    let mut strict = workspace.command(profile.join("bin/clang++"));
    as_user(USER, "077", strict.args(["-c", "wave.hip"]).env("GPUSHIM_HERMETIC", "strict")).succeeds();
    let audit = gpushim(USER, "077", &["audit", "--deny-foreign", "--deny-incomplete", "wave.o"]).succeeds();
    assert_mentions(&audit, &["clang-15", "rocm-device-libs"]);
    for args in [&["verify"][..], &["why"], &["gc"]] {
        gpushim(USER, "077", args).succeeds();
    }
    assert!(private.exists());
    assert_mentions(
        &gpushim(USER, "022", &["gc", "-p", profile.to_str().unwrap()]).fails(),
        &["Permission denied"],
    );
    fs::set_permissions(bin.join("gpushim-shim"), Permissions::from_mode(0o755)).unwrap();
    assert_mentions(&gpushim(USER, "022", &opencl).fails(), &["cannot write", "Permission denied", "-o"]);
}
