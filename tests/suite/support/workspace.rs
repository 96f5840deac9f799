//! A scratch directory with its own home, in which a test runs commands as a user.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::components::need;

pub const GPUSHIM: &str = env!("CARGO_BIN_EXE_gpushim");
/// The user and group to act as, where a test needs someone without privileges.
pub const NOBODY: u32 = 65534;

pub struct Workspace {
    root: TempDir,
}

impl Workspace {
    pub fn new() -> Self {
        let parent = std::env::temp_dir().canonicalize().unwrap();
        let root = tempfile::Builder::new().prefix("gpushim-test-").tempdir_in(parent).unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o755)).unwrap();
        for dir in ["home", "project"] {
            fs::create_dir(root.path().join(dir)).unwrap();
        }
        Self { root }
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// The directory that commands run in.
    pub fn dir(&self) -> PathBuf {
        self.root.path().join("project")
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir().join(relative)
    }

    /// A place for stores and other things that are not part of the user's project.
    pub fn outside(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    pub fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// A command that inherits nothing from the environment of whoever runs the tests.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.home()).env("PATH", "/usr/bin:/bin");
        command
    }

    pub fn gpushim<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(GPUSHIM);
        command.args(args);
        command
    }
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    fn outcome(&mut self) -> Outcome;
    /// Asserts success and gives stdout.
    fn succeeds(&mut self) -> String;
    /// Asserts exit status 1 and gives stderr.
    fn fails(&mut self) -> String;
    /// Asserts success and parses stdout.
    fn json(&mut self) -> serde_json::Value;
}

impl Run for Command {
    #[track_caller]
    fn outcome(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|error| {
            let program = Path::new(self.get_program());
            if program.starts_with("/usr") || program.components().count() == 1 {
                need(&[Path::new("/usr/bin").join(program)]);
            }
            panic!("cannot run {self:?}: {error}")
        });
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    #[track_caller]
    fn succeeds(&mut self) -> String {
        let outcome = self.outcome();
        assert_eq!(outcome.code, Some(0), "{self:?}\n{}\n{}", outcome.stdout, outcome.stderr);
        outcome.stdout
    }

    #[track_caller]
    fn fails(&mut self) -> String {
        let outcome = self.outcome();
        assert_eq!(outcome.code, Some(1), "{self:?}\n{}\n{}", outcome.stdout, outcome.stderr);
        outcome.stderr
    }

    #[track_caller]
    fn json(&mut self) -> serde_json::Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
