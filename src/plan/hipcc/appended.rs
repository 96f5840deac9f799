//! The flags of `HIPCC_COMPILE_FLAGS_APPEND` and `HIPCC_LINK_FLAGS_APPEND`. Modules and Spack fill
//! these for their own ROCm, so a path in them counts as inherited, not as the user's choice.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::plan::arguments::CommandLine;
use crate::plan::{Caller, PlanError};

const TOOLCHAIN_PATHS: &[&str] = &[
    "--config",
    "--cuda-path=",
    "--gcc-install-dir=",
    "--gcc-toolchain=",
    "--gcc-triple=",
    "--hip-path=",
    "--hip-version=",
    "--ld-path=",
    "--libomptarget-amdgpu-bc-path=",
    "--libomptarget-nvptx-bc-path=",
    "--ptxas-path=",
    "--rocm-device-lib-path=",
    "--rocm-path=",
    "--sysroot",
    "-B",
    "-isysroot",
    "-resource-dir",
    "-stdlib++-isystem",
];

#[derive(Default)]
pub struct Appended {
    pub words: Vec<OsString>,
}

impl Appended {
    /// Moves search directories to `caller`'s CPATH and its kin, which go behind the profile's own.
    pub fn read(&mut self, variable: &'static str, caller: &mut Caller) -> Result<(), PlanError> {
        let words = shlex::bytes::split(caller.var(variable).unwrap_or_default().as_bytes());
        let words: Vec<_> =
            words.ok_or(PlanError::CutShort(variable))?.into_iter().map(OsString::from_vec).collect();
        let line = CommandLine::read(&words, caller)?;
        if line.is_cut_short {
            return Err(PlanError::CutShort(variable));
        }
        let (mut headers, mut libraries, mut run_paths) = (Vec::new(), Vec::new(), Vec::new());
        let mut words = Vec::new();
        for arg in line.args {
            match arg.name.as_str() {
                "-I" | "-isystem" | "-idirafter" => headers.push(PathBuf::from(arg.value)),
                "-L" => libraries.push(PathBuf::from(arg.value)),
                "-rpath" => run_paths.extend(env::split_paths(&arg.value)),
                "-Xlinker" => words.push((true, arg.value)),
                "-Wl," => words.extend(
                    arg.value
                        .as_bytes()
                        .split(|&byte| byte == b',')
                        .map(|word| (true, OsString::from_vec(word.into()))),
                ),
                "-fuse-ld=" if arg.value.as_bytes().contains(&b'/') => {}
                name if TOOLCHAIN_PATHS.contains(&name) => {}
                _ => words.extend(arg.words.into_iter().map(|word| (false, word))),
            }
        }
        let mut words = words.into_iter().filter(|(_, word)| !is_hip_runtime(word));
        while let Some((is_for_linker, word)) = words.next() {
            if !is_for_linker {
                self.words.push(word);
                continue;
            }
            let mut value_of = |flags: &[&str]| match flags
                .iter()
                .find_map(|flag| word.as_bytes().strip_prefix(flag.as_bytes()))?
            {
                [] => words.next().map(|(_, value)| value),
                joined => Some(OsString::from_vec(joined.into())),
            };
            if let Some(dir) = value_of(&["-L"]) {
                libraries.push(dir.into());
            } else if let Some(dirs) =
                value_of(&["-rpath-link=", "-rpath-link", "-rpath=", "--rpath=", "-rpath", "--rpath"])
            {
                run_paths.extend(env::split_paths(&dirs));
            } else {
                self.words.extend(["-Xlinker".into(), word]);
            }
        }
        for (name, mut dirs) in [("CPATH", headers), ("LIBRARY_PATH", libraries), ("LD_RUN_PATH", run_paths)]
        {
            if !dirs.is_empty() {
                dirs.extend(caller.search_path(name));
                let list = env::join_paths(dirs).map_err(|_| PlanError::ColonInSearchPath(variable))?;
                caller.env.insert(name.into(), list);
            }
        }
        Ok(())
    }
}

fn is_hip_runtime(word: &OsString) -> bool {
    !word.as_bytes().starts_with(b"-")
        && Path::new(word).file_name().is_some_and(|name| name.as_bytes().starts_with(b"libamdhip64."))
}
