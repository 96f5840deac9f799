//! A quick toolchain that a test may break: the system's clang 15 and a copy of its device libraries.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::components::need;
use super::oracles::readelf;
use super::profiles::OPENCL_KERNEL;
use super::project::{SYSTEM_BITCODE, files_below};
use super::workspace::{Run, Workspace};

pub struct Small {
    pub workspace: Workspace,
    /// Of no package manager.
    pub libs: PathBuf,
}

impl Small {
    /// With `wave.cl` in the project, and no profile yet.
    pub fn new() -> Self {
        need(&["/usr/lib/llvm-15/bin/clang", SYSTEM_BITCODE, "/usr/bin/strace"]);
        let workspace = Workspace::new();
        workspace.write("wave.cl", OPENCL_KERNEL);
        fs::create_dir_all(workspace.outside("empty/conda-meta")).unwrap();
        let libs = workspace.outside("libs");
        workspace.command("cp").arg("-r").arg(SYSTEM_BITCODE).arg(&libs).succeeds();
        Self { workspace, libs }
    }

    /// With a profile for gfx90a at `.gpushim`.
    pub fn assembled() -> Self {
        let small = Self::new();
        small.assemble("gfx90a").succeeds();
        small
    }

    pub fn assemble(&self, arch: &str) -> Command {
        let mut command = self.assemble_without_libs();
        command.arg(format!("--use=device-libs={}", self.libs.display())).args(["--offload-arch", arch]);
        command
    }

    /// An empty source saves the time of examining the system's other toolchains.
    pub fn assemble_without_libs(&self) -> Command {
        let mut command =
            self.workspace.gpushim(["assemble", "--no-check", "--lang=opencl", "--from=../empty"]);
        command.args(["--use=clang=/usr/lib/llvm-15/bin/clang", "--use=lld=/usr/lib/llvm-15/bin/lld"]);
        command
    }

    /// Compiles `wave.cl` through the shim.
    pub fn compile(&self, output: &str) -> Command {
        let mut command = self.workspace.command(self.workspace.path(".gpushim/bin/clang"));
        command.args(["--target=amdgcn-amd-amdhsa", "-O1", "wave.cl", "-o", output]);
        command
    }

    /// The architecture of what the profile compiles now, as llvm-readelf sees it.
    pub fn compiled_arch(&self) -> String {
        self.compile("now.co").succeeds();
        readelf(&self.workspace, "now.co")["arch"].as_str().unwrap().into()
    }

    pub fn generation(&self) -> PathBuf {
        self.workspace.path(".gpushim").canonicalize().unwrap()
    }

    /// Unfinished ones too.
    pub fn generations(&self) -> Vec<PathBuf> {
        children(&self.workspace.path(".gpushim-generations"))
    }
}

/// Sorted.
pub fn children(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|child| child.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn backdate(path: &Path, hours: u64) {
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
}

pub fn backdate_files_below(dir: &Path, hours: u64) {
    files_below(dir).iter().for_each(|file| backdate(file, hours));
}

/// `inner`, with its environment and directory, as the last arguments of another program.
pub fn under(wrapper: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args());
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(inner.get_current_dir().unwrap()).stdin(std::process::Stdio::null());
    command
}

/// With `memory` as prlimit takes it, 20 seconds of CPU, and a minute in case it blocks.
pub fn within(memory: &str, command: &Command) -> Command {
    under(&["timeout", "60", "prlimit", memory, "--cpu=20", "--core=0"], command)
}
