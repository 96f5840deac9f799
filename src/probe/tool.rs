//! Runs a package's program to ask it about itself, with none of the user's environment.

use std::collections::HashSet;
use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};

use camino::{Utf8Path, Utf8PathBuf};

use super::files::above;
use crate::formats::elf;

pub struct Tool {
    pub real: Utf8PathBuf,
    /// lld and LLVM's multi-call binary act on the name that they are called by.
    pub name: &'static str,
    pub library_dirs: Vec<Utf8PathBuf>,
}

impl Tool {
    /// Gives what `args` print, on both streams. A program that cannot load its shared libraries is
    /// offered `library_dirs()`, and keeps those that it takes one from.
    pub fn start(
        real: &Utf8Path,
        name: &'static str,
        args: &[&str],
        library_dirs: impl FnOnce() -> Vec<Utf8PathBuf>,
    ) -> Result<(Self, String), String> {
        let mut tool = Self { real: real.into(), name, library_dirs: Vec::new() };
        let printed = tool.ask(args).or_else(|_| {
            tool.library_dirs = library_dirs();
            let loaded = loaded_paths(real, &tool.library_dirs);
            tool.library_dirs.retain(|dir| loaded.iter().any(|library| library.parent() == Some(dir)));
            tool.ask(args)
        })?;
        Ok((tool, printed))
    }

    pub fn output(&self, args: &[&str]) -> Result<Output, String> {
        let mut command = command(&self.real, &self.library_dirs);
        command.arg0(self.real.with_file_name(self.name)).args(args);
        command.output().map_err(|cause| {
            // The kernel reports a missing loader as if the program itself were missing.
            let loader = elf::dynamic(self.real.as_std_path()).ok().and_then(|dynamic| dynamic.interpreter);
            let Some(loader) = loader.filter(|loader| !Utf8Path::new(loader).exists()) else {
                return format!("{} cannot be run: {cause}", self.real);
            };
            let hint = "if that is in a chroot store of Nix, work inside `nix shell`";
            format!("{} cannot be run without its loader {loader}; {hint}", self.real)
        })
    }

    /// What it prints on both streams, if it succeeds.
    pub fn ask(&self, args: &[&str]) -> Result<String, String> {
        let output = self.output(args)?;
        let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        if output.status.success() {
            return Ok(printed);
        }
        let complaint = printed.lines().find(|line| line.contains("error")).or(printed.lines().next());
        Err(format!("{} fails ({}): {}", self.real, output.status, complaint.unwrap_or("it prints nothing")))
    }
}

fn command(program: &Utf8Path, library_dirs: &[Utf8PathBuf]) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").stdin(Stdio::null());
    if !library_dirs.is_empty() {
        command.env("LD_LIBRARY_PATH", env::join_paths(library_dirs).unwrap_or_default());
    }
    command
}

/// The real paths of the shared libraries that a program or library loads, the loader included.
pub fn loaded_libraries(file: &Utf8Path, library_dirs: &[Utf8PathBuf]) -> Vec<Utf8PathBuf> {
    loaded_paths(file, library_dirs).iter().filter_map(|path| path.canonicalize_utf8().ok()).collect()
}

fn loaded_paths(file: &Utf8Path, library_dirs: &[Utf8PathBuf]) -> Vec<Utf8PathBuf> {
    let Some(dynamic) = elf::dynamic(file.as_std_path()).ok().filter(|dynamic| !dynamic.needed.is_empty())
    else {
        return Vec::new();
    };
    // A library names no loader. Nix's libraries have theirs on the run path.
    let own = || elf::dynamic("/proc/self/exe".as_ref()).ok()?.interpreter.map(Utf8PathBuf::from);
    let beside = |own: Utf8PathBuf| {
        let on_run_path =
            dynamic.runpath.iter().map(|dir| Utf8Path::new(dir).join(own.file_name().unwrap_or_default()));
        on_run_path.into_iter().find(|loader| loader.is_absolute() && loader.exists()).unwrap_or(own)
    };
    let Some(loader) = dynamic.interpreter.as_ref().map(Utf8PathBuf::from).or_else(|| own().map(beside))
    else {
        return Vec::new();
    };
    let listed = command(&loader, library_dirs).env("LD_TRACE_LOADED_OBJECTS", "1").arg(file).output();
    let listed =
        String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default()).into_owned();
    let path_in = |line: &str| {
        let (found, _address) = line.trim_start().rsplit_once(" (0x")?;
        let path = found.split_once(" => ").map_or(found, |(_name, path)| path);
        path.starts_with('/').then(|| path.into())
    };
    listed.lines().filter_map(path_in).collect()
}

/// Where a tool's missing libraries may be: in these prefixes, beside it, or where a module put them.
pub fn likely_library_dirs<'a>(
    tool: &'a Utf8Path,
    prefixes: impl Iterator<Item = &'a Utf8Path>,
) -> Vec<Utf8PathBuf> {
    let of_prefixes =
        prefixes.chain([above(tool, 2)]).flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]);
    let of_user = env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let of_user = of_user.split(':').filter(|dir| dir.starts_with('/')).map(Utf8PathBuf::from);
    let dirs = of_prefixes.chain(of_user).filter_map(|dir| dir.canonicalize_utf8().ok());
    let mut seen = HashSet::new();
    dirs.filter(|dir| !dir.as_str().contains(':') && seen.insert(dir.clone())).collect()
}
