//! What must hold of the driver on any arguments.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::precompile::Pass;
use super::{Caller, Files, hipcc};
use crate::formats::response;
use crate::model::invocation::Step;
use crate::model::lock::Lock;
use crate::model::profile::Profile;
use crate::model::role::Role;

static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    let sample = include_str!("../../tests/fixtures/stored/format-1/profile/gpushim.lock");
    let mut lock: Lock = serde_json::from_str(sample).expect("the sample is a lock");
    lock.components.insert(Role::Hip, lock.components[&Role::DeviceLibs].clone());
    Profile { dir: "/profile".into(), lock }
});

/// Each name with an extension is a file with these contents.
struct Everywhere<'a>(&'a [u8]);

impl Files for Everywhere<'_> {
    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.is_regular_file(path).then(|| path.into())
    }

    fn is_regular_file(&self, path: &Path) -> bool {
        path.extension().is_some()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.is_regular_file(path).then(|| self.0.into()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn scratch_dir(&self) -> io::Result<PathBuf> {
        Ok("/scratch".into())
    }

    fn scratch_in_use(&self) -> Option<&Path> {
        None
    }
}

/// The first line has the arguments of clang, hipcc or a front end, and the second hipcc's variables.
/// The rest is in every file.
pub fn arguments(bytes: &[u8]) {
    let mut lines = bytes.splitn(3, |byte| *byte == b'\n');
    let [args, appended, contents] = std::array::from_fn(|_| lines.next().unwrap_or_default());
    let (profile, args) = (&*PROFILE, response::words(args));
    let appended = OsString::from(&*String::from_utf8_lossy(appended));
    let env = ["HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND", "CPATH"];
    let env = env.map(|name| (name.into(), appended.clone())).into();
    let caller = &Caller { program: "/shim".into(), cwd: "/work".into(), env, files: &Everywhere(contents) };

    let _ = (hipcc::is_meant_for_clang(&args), hipcc::config::hipconfig(profile, &args, caller));
    let as_hipcc = hipcc::translate(profile, &args, caller).ok().and_then(|translation| translation.plan);
    for plan in super::plan(profile, "clang++", &args, caller).into_iter().chain(as_hipcc) {
        assert_eq!(plan.invocation.command_line[1..], args, "the record has what the user typed");
        assert!(plan.invocation.steps.iter().all(|step| step.program.starts_with(&profile.dir)));
    }
    let start = ["-cc1", "-x", "hip", "-include", "__clang_wrapper"].map(OsString::from);
    let job = Step { args: start.into_iter().chain(args).collect(), ..Step::default() };
    if let Some(pass) = Pass::of(&job, profile, caller) {
        assert_eq!(pass.keys(profile, false).len(), pass.includes.len() + 1);
    }
}
