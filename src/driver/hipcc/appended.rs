//! The flags of `HIPCC_COMPILE_FLAGS_APPEND` and `HIPCC_LINK_FLAGS_APPEND`. Modules and Spack fill
//! these for their own ROCm, so a path in them counts as inherited, not as the user's choice.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use crate::driver::arguments::CommandLine;
use crate::driver::{Caller, DriverError};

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
    /// Moves search directories to `caller`'s CPATH and LIBRARY_PATH, which go behind the profile's own.
    pub fn read(&mut self, variable: &'static str, caller: &mut Caller) -> Result<(), DriverError> {
        let words = shlex::bytes::split(caller.var(variable).unwrap_or_default().as_bytes());
        let words: Vec<_> =
            words.ok_or(DriverError::CutShort(variable))?.into_iter().map(OsString::from_vec).collect();
        let line = CommandLine::read(&words, caller)?;
        if line.is_cut_short {
            return Err(DriverError::CutShort(variable));
        }
        let (mut headers, mut libraries) = (Vec::new(), Vec::new());
        for arg in line.args {
            match arg.name.as_str() {
                "-I" | "-isystem" | "-idirafter" => headers.push(PathBuf::from(arg.value)),
                "-L" => libraries.push(PathBuf::from(arg.value)),
                "-fuse-ld=" if arg.value.as_bytes().contains(&b'/') => {}
                name if TOOLCHAIN_PATHS.contains(&name) => {}
                _ => self.words.extend(arg.words),
            }
        }
        for (name, mut dirs) in [("CPATH", headers), ("LIBRARY_PATH", libraries)] {
            if !dirs.is_empty() {
                dirs.extend(caller.search_path(name));
                let list = env::join_paths(dirs).map_err(|_| DriverError::ColonInSearchPath(variable))?;
                caller.env.insert(name.into(), list);
            }
        }
        Ok(())
    }
}
