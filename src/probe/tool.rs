//! Runs a package's program to ask it about itself, with none of the user's environment.

use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Output, Stdio};
use std::{env, io};

use camino::{Utf8Path, Utf8PathBuf};

use super::files::{UNRUNNABLE, above};
use crate::formats::elf::{self, Dynamic, ElfError};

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
        let printed = tool.ask(args).or_else(|first| {
            tool.library_dirs = library_dirs();
            let loaded = loaded_paths(real, &tool.library_dirs).map_err(|_| first)?;
            tool.library_dirs.retain(|dir| loaded.iter().any(|library| library.parent() == Some(dir)));
            tool.ask(args)
        })?;
        Ok((tool, printed))
    }

    pub fn output(&self, args: &[&str]) -> Result<Output, String> {
        let mut command = command(&self.real, &self.library_dirs);
        command.arg0(self.real.with_file_name(self.name)).args(args);
        run(&mut command).map_err(|cause| {
            // The kernel reports a missing loader as if the program itself were missing.
            let loader = elf::dynamic(self.real.as_std_path()).ok().and_then(|dynamic| dynamic.interpreter);
            let Some(loader) = loader.filter(|loader| !Utf8Path::new(loader).exists()) else {
                return format!("{}{UNRUNNABLE}{cause}", self.real);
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
pub fn loaded_libraries(file: &Utf8Path, library_dirs: &[Utf8PathBuf]) -> io::Result<Vec<Utf8PathBuf>> {
    loaded_paths(file, library_dirs)?.iter().map(|path| path.canonicalize_utf8()).collect()
}

/// As the loader finds them, so that each ends in the name by which it is needed.
pub fn loaded_paths(file: &Utf8Path, library_dirs: &[Utf8PathBuf]) -> io::Result<Vec<Utf8PathBuf>> {
    let read = |file: &Utf8Path| match elf::dynamic(file.as_std_path()) {
        Err(ElfError::NotElf) => Ok(Dynamic::default()),
        Err(ElfError::Io(cause)) => Err(cause),
        other => other.map_err(io::Error::other),
    };
    let dynamic = read(file)?;
    if dynamic.needed.is_empty() {
        return Ok(Vec::new());
    }
    // A library names no loader. Nix's libraries have theirs on the run path.
    let beside = |own: String| {
        let name = Utf8Path::new(&own).file_name().unwrap_or_default();
        let mut on_run_path = dynamic.runpath.iter().map(|dir| Utf8Path::new(dir).join(name));
        on_run_path.find(|loader| loader.is_absolute() && loader.exists()).unwrap_or(own.as_str().into())
    };
    let loader = match &dynamic.interpreter {
        Some(loader) => loader.into(),
        None => {
            match read(&Utf8PathBuf::try_from(env::current_exe()?).map_err(io::Error::other)?)?.interpreter {
                Some(own) => beside(own),
                None => return Ok(Vec::new()),
            }
        }
    };
    let listed = run(command(&loader, library_dirs).env("LD_TRACE_LOADED_OBJECTS", "1").arg(file))?;
    let path_in = |line: &str| {
        let (found, _address) = line.trim_start().rsplit_once(" (0x")?;
        let path = found.split_once(" => ").map_or(found, |(_name, path)| path);
        path.starts_with('/').then(|| path.into())
    };
    Ok(String::from_utf8_lossy(&listed.stdout).lines().filter_map(path_in).collect())
}

/// A program that is killed, as for want of memory, has not answered.
fn run(command: &mut Command) -> io::Result<Output> {
    let output = command.output()?;
    match output.status.signal() {
        Some(libc::SIGKILL | libc::SIGTERM | libc::SIGXCPU) => {
            Err(io::Error::other(output.status.to_string()))
        }
        _ => Ok(output),
    }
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
