//! A user's project that compiles through a profile, and the audits of what it made.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::components::checkout;
use super::profiles::{self, OPENCL_KERNEL};
use super::workspace::{Run, Workspace};

/// The system's own ROCm parts, which are intruders in a profile that has others.
pub const SYSTEM_BITCODE: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
const MAIN: &str = "int main(void) { return 0; }\n";

pub struct Project {
    workspace: Workspace,
    pub profile: PathBuf,
}

impl Deref for Project {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Project {
    /// With Debian's clang 15 and HIP, and the files `kernel.cl` and `main.c`.
    pub fn new() -> Self {
        Self::with(Workspace::new(), profiles::debian())
    }

    pub fn with(workspace: Workspace, profile: impl Into<PathBuf>) -> Self {
        workspace.write("kernel.cl", OPENCL_KERNEL);
        workspace.write("main.c", MAIN);
        Self { workspace, profile: profile.into() }
    }

    /// The profile's `clang`, with arguments that spaces separate.
    pub fn clang(&self, args: &str) -> Command {
        self.shim("clang", args)
    }

    /// Any program of the profile's `bin`, likewise.
    pub fn shim(&self, name: &str, args: &str) -> Command {
        let mut command = self.command(self.profile.join("bin").join(name));
        command.args(args.split_whitespace());
        command
    }

    /// `gpushim compile`, likewise.
    pub fn compile(&self, args: &str) -> Command {
        let mut command = self.gpushim(["compile", "-p"]);
        command.arg(&self.profile).args(args.split_whitespace());
        command
    }

    /// The profile's `clang`, with a facility that `tests/fixtures/audit/deny.c` knows taken away.
    pub fn clang_without(&self, facility: &str, args: &str) -> Command {
        let deny = self.outside("deny");
        if !deny.exists() {
            self.command("gcc").arg(checkout("tests/fixtures/audit/deny.c")).arg("-o").arg(&deny).succeeds();
        }
        let mut command = self.command(deny);
        command.arg(facility).arg(self.profile.join("bin/clang")).args(args.split_whitespace());
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.command("sh").args(["-ec", script]).env("CC", self.profile.join("bin/clang")).succeeds()
    }

    #[track_caller]
    pub fn audit(&self, path: impl AsRef<OsStr>) -> Audit {
        Audit(self.gpushim(["audit", "--format", "json"]).arg(path).json())
    }

    pub fn state(&self) -> PathBuf {
        self.home().join(".local/state/gpushim")
    }

    pub fn records(&self) -> Vec<PathBuf> {
        files_below(&self.state().join("records"))
    }
}

pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let children = dir.read_dir().into_iter().flatten().map(|child| child.unwrap().path());
    children.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

pub struct Audit(pub Value);

impl Audit {
    #[track_caller]
    pub fn is_complete(&self) -> bool {
        self.0["complete"].as_bool().unwrap()
    }

    pub fn packages(&self) -> &[Value] {
        self.0["packages"].as_array().unwrap()
    }

    #[track_caller]
    pub fn package(&self, name: &str) -> &Value {
        let found = self.packages().iter().find(|package| package["name"] == name);
        found.unwrap_or_else(|| panic!("{name} is not among {:?}", self.package_names(|_| true)))
    }

    pub fn has_package(&self, name: &str) -> bool {
        self.packages().iter().any(|package| package["name"] == name)
    }

    pub fn package_names(&self, wanted: impl Fn(&Value) -> bool) -> Vec<&str> {
        self.packages()
            .iter()
            .filter(|package| wanted(package))
            .map(|package| package["name"].as_str().unwrap())
            .collect()
    }

    pub fn foreign(&self) -> Vec<&str> {
        self.package_names(|package| package["foreign"] == true)
    }

    /// The last part of each path in one of the lists.
    #[track_caller]
    pub fn names(&self, key: &str) -> Vec<&str> {
        strings(&self.0[key]).map(|path| path.rsplit('/').next().unwrap()).collect()
    }

    /// Every file, whoever owns it.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let loose = ["sources", "intermediates", "unowned", "generated"].map(|key| &self.0[key]);
        self.packages()
            .iter()
            .map(|package| &package["files"])
            .chain(loose)
            .flat_map(strings)
            .map(PathBuf::from)
            .collect()
    }

    pub fn has_file_below(&self, dir: impl AsRef<Path>) -> bool {
        self.files().iter().any(|file| file.starts_with(&dir))
    }
}

#[track_caller]
pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}
