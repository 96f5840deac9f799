//! Real Nix on private stores. Nothing here touches `/nix`, the user's settings or the network.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::components::{checkout, component, components_dir, need, need_debians_hip, need_root};
use super::workspace::{GPUSHIM, NOBODY, Run, Workspace};

pub const PROGRAMS: [&str; 2] = [GPUSHIM, env!("CARGO_BIN_EXE_gpushim-shim")];

/// The Debian packages whose files `toolchain.nix` copies, or that pin the versions of the rest.
const REPACKAGED: [&str; 7] =
    ["clang-15", "libc6-dev", "libstdc++-12-dev", "binutils", "rocm-device-libs", "libamdhip64-5", "nix-bin"];

#[derive(Debug, Clone, Copy)]
pub enum Release {
    V2_8,
    V2_26,
}

impl Release {
    pub const ALL: [Self; 2] = [Self::V2_8, Self::V2_26];

    pub fn bin(self) -> PathBuf {
        match self {
            Self::V2_8 => "/usr/bin".into(),
            Self::V2_26 => component("debian13/usr/bin"),
        }
    }

    fn path(self) -> String {
        format!("{}:/usr/bin:/bin", self.bin().display())
    }
}

/// A store with its files in `ROOT/store` and its records in `ROOT/var/nix`.
pub struct Store {
    pub root: PathBuf,
    release: Release,
}

impl Store {
    /// An empty store that goes away with the workspace.
    pub fn new(workspace: &Workspace, release: Release) -> Self {
        Self::at(workspace.outside("nix"), release)
    }

    /// The store of `tests/fixtures/nix/toolchain.nix`, built once for all runs with the same inputs.
    pub fn toolchain() -> &'static Self {
        static STORE: OnceLock<Store> = OnceLock::new();
        need_debians_hip();
        need(&["/usr/bin/patchelf", "/bin/bash-static", "/bin/busybox"]);
        STORE.get_or_init(Self::build_toolchain)
    }

    fn build_toolchain() -> Self {
        let workspace = Workspace::new();
        let mut inputs = Sha256::new();
        inputs.update(workspace.command("dpkg-query").arg("-W").args(REPACKAGED).succeeds());
        for file in ["toolchain.nix", "repackage.nix", "repackage.sh"] {
            inputs.update(fs::read(fixture(file)).unwrap());
        }
        let store =
            Self::at(components_dir().join("nix").join(hex::encode(&inputs.finalize()[..4])), Release::V2_8);

        let lock = File::create(store.root.join("lock")).unwrap();
        lock.lock().unwrap();
        if !store.root.join("done").exists() {
            fs::create_dir_all(store.root.join("packages")).unwrap();
            let outputs = ["glibc.dev", "gcc.lib", "llvm.lib", "clang-unwrapped.lib"];
            let packages =
                ["clr", "bash", "coreutils", "clang", "clang-unwrapped", "lld", "llvm", "hip-headers"];
            let others = ["rocm-device-libs", "glibc", "gcc", "binutils"];
            for attribute in packages.iter().chain(&outputs).chain(&others) {
                let path = store.build(&workspace, "toolchain.nix", attribute);
                store.add_root(&workspace, &path, &store.package(attribute));
            }
            fs::write(store.root.join("done"), "").unwrap();
        }
        store
    }

    fn at(root: PathBuf, release: Release) -> Self {
        need(&[release.bin().join("nix")]);
        let settings = root.join("etc");
        if !settings.join("nix.conf").exists() {
            fs::create_dir_all(&settings).unwrap();
            let registry = settings.join("empty-registry.json");
            fs::write(&registry, r#"{"version": 2, "flakes": []}"#).unwrap();
            let conf = "substituters =\nbuild-users-group =\nsandbox = relaxed\nsandbox-paths =\n\
                        require-sigs = false\nfsync-metadata = false\ngc-reserved-space = 0\n\
                        experimental-features = nix-command flakes\n";
            fs::write(settings.join("nix.conf"), format!("{conf}flake-registry = {}\n", registry.display()))
                .unwrap();
        }
        Self { root: root.canonicalize().unwrap(), release }
    }

    /// The same store, as another release of Nix uses it.
    pub fn under(&self, release: Release) -> Self {
        Self { root: self.root.clone(), release }
    }

    /// A link to a package of the toolchain store, by its attribute: `clr`, `gcc.lib`.
    pub fn package(&self, attribute: &str) -> PathBuf {
        self.root.join("packages").join(attribute)
    }

    /// A command whose environment makes this the store, with this release of Nix on PATH.
    pub fn command(&self, workspace: &Workspace, program: impl AsRef<OsStr>) -> Command {
        let program = Path::new(&program);
        let in_release = self.release.bin().join(program);
        let mut command = workspace.command(if in_release.exists() { &in_release } else { program });
        command.env("PATH", self.release.path());
        for (variable, dir) in [
            ("NIX_STORE_DIR", "store"),
            ("NIX_STATE_DIR", "var/nix"),
            ("NIX_LOG_DIR", "var/log"),
            ("NIX_CONF_DIR", "etc"),
        ] {
            command.env(variable, self.root.join(dir));
        }
        command
    }

    /// Builds an attribute of a file in `tests/fixtures/nix`, and gives its store path, with no root.
    pub fn build(&self, workspace: &Workspace, file: &str, attribute: &str) -> PathBuf {
        let mut build = self.command(workspace, "nix-build");
        build.arg(fixture(file)).args(["--no-out-link", "--attr", attribute]);
        build.args(["--argstr", "debian13"]).arg(component("debian13")).succeeds().trim().into()
    }

    pub fn add_root(&self, workspace: &Workspace, path: &Path, link: &Path) {
        let mut add = self.command(workspace, "nix-store");
        add.args(["--realise", "--indirect", "--add-root"]).args([link, path]).succeeds();
    }

    /// Makes `gpushim` commands for a user who does not own the store. Only root can be two users.
    pub fn ordinary_user<'a>(&self, workspace: &'a Workspace) -> impl Fn() -> Command + use<'a> {
        need_root();
        // The checkout may be in a home that others cannot enter.
        for program in PROGRAMS.map(Path::new) {
            fs::copy(program, workspace.home().join(program.file_name().unwrap())).unwrap();
        }
        for dir in [workspace.home(), workspace.dir()] {
            chown(dir, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let (path, settings) = (self.release.path(), self.root.join("etc"));
        move || {
            let mut command = workspace.command(workspace.home().join("gpushim"));
            command.uid(NOBODY).gid(NOBODY).env("PATH", &path).env("NIX_CONF_DIR", &settings);
            command
        }
    }

    /// Serves this store on a socket in its own state directory.
    pub fn daemon(&self, workspace: &Workspace) -> Daemon {
        let mut daemon = Daemon(self.command(workspace, "nix-daemon").stderr(Stdio::null()).spawn().unwrap());
        while UnixStream::connect(self.root.join("var/nix/daemon-socket/socket")).is_err() {
            assert_eq!(daemon.0.try_wait().unwrap(), None, "nix-daemon did not start");
            thread::sleep(Duration::from_millis(20));
        }
        daemon
    }
}

pub struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub fn fixture(name: &str) -> PathBuf {
    checkout("tests/fixtures/nix").join(name)
}
