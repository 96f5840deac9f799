//! What a compile inherits of the user's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::caller::Caller;
use crate::clang::{Call, CommandLine, InputKind};
use crate::model::invocation::Hermetic;
use crate::model::profile::{Profile, TOOLS};

/// A name that ends in `*` stands for all that start so.
const ALLOWED: &[&str] = &[
    "CLICOLOR*",
    "COLORTERM",
    "COLUMNS",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "NO_COLOR",
    "SOURCE_DATE_EPOCH",
    "TEMP",
    "TERM",
    "TERMINFO*",
    "TMP",
    "TMPDIR",
    "TZ",
];

/// Clang searches `-isystem` before its own and the host's headers. These show a directory that has such.
const TOOLCHAIN_HEADERS: [&str; 4] = ["__stddef_max_align_t.h", "cmath", "omp.h", "stdlib.h"];

pub struct Environment {
    pub variables: BTreeMap<OsString, OsString>,
    pub dropped: Vec<OsString>,
}

pub fn filter(profile: &Profile, caller: &Caller, mode: Hermetic) -> Environment {
    let is_allowed = |name: &OsStr| {
        let name = name.to_string_lossy();
        let mut patterns =
            ALLOWED.iter().copied().chain(profile.lock.settings.keep_env.iter().map(String::as_str));
        mode == Hermetic::Off
            || patterns.any(|pattern| {
                pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
            })
    };
    let (mut variables, dropped): (BTreeMap<_, _>, BTreeMap<_, _>) =
        caller.env.clone().into_iter().partition(|(name, _)| is_allowed(name));

    let mut put_first = |name: &str, dirs: Vec<&str>| {
        let kept = variables.remove(OsStr::new(name));
        let entries: Vec<&OsStr> = dirs.into_iter().map(OsStr::new).chain(kept.as_deref()).collect();
        if !entries.is_empty() {
            variables.insert(name.into(), entries.join(OsStr::new(":")));
        }
    };
    let tools = profile.dir.join(TOOLS);
    put_first("PATH", vec![tools.as_str()]);
    // The linker wrapper runs a clang of its own, which is given none of our flags but reads this.
    put_first("COMPILER_PATH", vec![tools.as_str()]);
    let library_dirs = profile.lock.components.values().flat_map(|component| &component.facts.library_dirs);
    put_first("LD_LIBRARY_PATH", library_dirs.map(|dir| dir.as_str()).collect());
    // Without this, the linker wrapper's clang would read the version file of the host's HIP.
    variables.entry("ROCM_PATH".into()).or_insert_with(|| profile.dir.as_str().into());
    Environment { variables, dropped: dropped.into_keys().collect() }
}

/// The third-party libraries that modules, Spack and Nix deliver through variables.
#[derive(Default)]
pub struct InheritedPaths {
    /// Each with the flag that puts it behind the profile's own.
    pub headers: Vec<(&'static str, PathBuf)>,
    pub libraries: Vec<PathBuf>,
    pub run_paths: Vec<PathBuf>,
}

impl InheritedPaths {
    pub fn of(call: &Call, caller: &Caller, mode: Hermetic) -> Self {
        if mode == Hermetic::Strict {
            return Self::default();
        }
        let is_cxx = call.sources().any(|source| source.kind != InputKind::OtherSource);
        let mut headers = nix_paths(caller, "NIX_CFLAGS_COMPILE", &["-isystem", "-idirafter", "-I"]);
        let mut libraries = nix_paths(caller, "NIX_LDFLAGS", &["-L"]);
        // As Nix's linker wrapper does, for the directories that a linked library comes from.
        let supplies_one = |dir: &&PathBuf| {
            call.line.named(&["-l"]).any(|arg| caller.exists(dir.join(format!("lib{}.so", arg.text()))))
        };
        let mut run_paths = nix_paths(caller, "NIX_LDFLAGS", &["-rpath"]);
        run_paths.extend(libraries.iter().filter(supplies_one).cloned());
        // With confinement off, clang reads these itself.
        if mode == Hermetic::Guard {
            let own = if is_cxx { "CPLUS_INCLUDE_PATH" } else { "C_INCLUDE_PATH" };
            headers.splice(0..0, ["CPATH", own].into_iter().flat_map(|name| caller.search_path(name)));
            libraries.splice(0..0, caller.search_path("LIBRARY_PATH"));
            run_paths.extend(caller.search_path("LD_RUN_PATH"));
        }
        // `-L` is searched before the C library's own directory.
        libraries
            .retain(|dir| !["libc.so", "libm.so"].iter().any(|library| caller.exists(dir.join(library))));
        let flag_for = |dir: PathBuf| {
            let is_toolchains = TOOLCHAIN_HEADERS.iter().any(|header| caller.exists(dir.join(header)));
            (if is_toolchains { "-idirafter" } else { "-isystem" }, dir)
        };
        let headers = headers.into_iter().filter(|_| call.sources().next().is_some()).map(flag_for).collect();
        Self { headers, libraries, run_paths }
    }
}

/// The values of `flags` in one of Nix's variables, which hold arguments without quoting.
fn nix_paths(caller: &Caller, variable: &str, flags: &[&str]) -> Vec<PathBuf> {
    let text = caller.var(variable).unwrap_or_default().to_string_lossy();
    let line = CommandLine::expanded(text.split_whitespace());
    line.named(flags).map(|arg| arg.path().to_owned()).filter(|path| path.is_absolute()).collect()
}
