//! The arguments of a command that is being put together.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::model::invocation::Step;

#[derive(Default)]
pub struct Words(pub Vec<OsString>);

impl Words {
    pub fn flag(&mut self, flag: impl AsRef<OsStr>) {
        self.0.push(flag.as_ref().into());
    }

    pub fn joined(&mut self, flag: &str, value: impl AsRef<OsStr>) {
        self.0.push([flag.as_ref(), value.as_ref()].join(OsStr::new("")));
    }

    pub fn separate(&mut self, flag: &str, value: impl AsRef<OsStr>) {
        self.0.extend([flag.into(), value.as_ref().into()]);
    }

    pub fn all(&mut self, words: &[impl AsRef<OsStr>]) {
        self.0.extend(words.iter().map(|word| word.as_ref().into()));
    }

    pub fn step(self, program: impl Into<PathBuf>) -> Step {
        Step { program: program.into(), args: self.0, ..Step::default() }
    }

    /// `-Wl,` would split a path at its commas.
    pub fn run_path(&mut self, dir: impl AsRef<OsStr>) {
        self.separate("-Xlinker", "-rpath");
        self.separate("-Xlinker", dir);
    }
}
