//! Has the profile's own libLLVM read the bitcode, which a matching producer does not guarantee.

use std::env;
use std::process::{Command, Stdio};

use camino::Utf8Path;

use super::error::AssembleError;
use crate::model::lock::Lock;
use crate::model::role::Role;

/// Passes where clang has no libLLVM that this program can load: the self-test then has to tell.
pub fn check(lock: &Lock, gpushim: &Utf8Path) -> Result<(), AssembleError> {
    let clang = &lock.components[&Role::Clang];
    let (Some(libllvm), Some(libraries)) =
        (lock.clang().and_then(|clang| clang.libllvm.as_ref()), lock.components.get(&Role::DeviceLibs))
    else {
        return Ok(());
    };
    let mut worker = Command::new(gpushim);
    worker.args(["llvm-worker", "read", "--libllvm"]).arg(libllvm).args(libraries.links.values());
    worker.env_clear().env("LD_LIBRARY_PATH", env::join_paths(&clang.facts.library_dirs).unwrap_or_default());
    match worker.stdin(Stdio::null()).output() {
        Ok(output) if output.status.code() == Some(1) => Err(AssembleError::UnreadableBitcode {
            role: Role::DeviceLibs,
            package: libraries.package.clone().into(),
            clang: clang.package.clone().into(),
            diagnostic: String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
                .lines()
                .next()
                .unwrap_or_default()
                .into(),
        }),
        _ => Ok(()),
    }
}
