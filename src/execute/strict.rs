//! `strict`: what is declared, and the sandbox that admits nothing else.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::path::{self, Path, PathBuf};

use tempfile::TempDir;

use super::admission::Admission;
use super::error::ExecuteError;
use super::profile_files::ProfileFiles;
use super::recogniser::Recogniser;
use crate::model::invocation::Invocation;
use crate::sys::sandbox::Sandbox;
use crate::sys::trace::Use;
use crate::sys::{dir, machine};

pub struct Confinement {
    pub sandbox: Sandbox,
    /// The compile's own `TMPDIR`, so that the rest of the shared one stays closed.
    pub scratch: TempDir,
    declared: HashSet<PathBuf>,
    admission: Admission,
    /// The kernel must admit these whole: linkers read back the files that they create, and a search
    /// directory may hold anything. What was read there is judged afterwards.
    open_dirs: Vec<PathBuf>,
}

impl Confinement {
    pub fn prepare(
        files: &ProfileFiles,
        invocation: &Invocation,
        cache: Option<&Path>,
    ) -> Result<Self, ExecuteError> {
        let inventory = files.inventory().map_err(|cause| ExecuteError::Inventory {
            path: files.inventory_path(),
            cause: cause.to_string(),
        })?;
        let scratch = scratch_dir(invocation).map_err(ExecuteError::Scratch)?;
        let policy = &invocation.policy;

        let named = (policy.explicit.iter().chain([&policy.project]))
            .chain(invocation.response_files.iter().chain(&invocation.scratch))
            .chain(invocation.steps.iter().map(|step| &step.program))
            .map(PathBuf::as_path)
            .chain([files.profile.dir.as_std_path(), scratch.path()])
            .chain(cache);
        let declared: HashSet<_> = (inventory.places().chain(files.linked()).map(Path::to_owned))
            .chain(named.filter_map(|path| path.canonicalize().ok()))
            .chain(machine::ambient_paths().unwrap_or_default())
            .collect();

        let outputs = invocation.outputs.iter().map(|output| &output.path).chain(&invocation.side_outputs);
        let open_dirs: Vec<_> = outputs
            .filter_map(|output| path::absolute(output).ok()?.parent()?.canonicalize().ok())
            .chain(policy.searched.iter().filter_map(|(dir, _)| dir.canonicalize().ok()))
            .chain(["/dev", "/proc", "/sys"].map(PathBuf::from))
            .collect();
        let admitted = declared.iter().chain(&open_dirs).map(PathBuf::as_path);
        let sandbox = Sandbox::admitting(admitted).map_err(ExecuteError::NoLandlock)?;
        Ok(Self { sandbox, scratch, declared, admission: Admission::new(policy), open_dirs })
    }

    pub fn declares(&self, real_path: &Path) -> bool {
        real_path.ancestors().any(|place| self.declared.contains(place))
    }

    /// Takes the undeclared files out of `inputs`, and gives those that the user must hear of.
    /// A compile that succeeded did without whatever the kernel kept from it.
    pub fn take_refused(&self, inputs: &mut BTreeMap<PathBuf, Use>, succeeded: bool) -> Vec<PathBuf> {
        let (mut refused, mut recogniser) = (Vec::new(), Recogniser::default());
        inputs.retain(|path, used| {
            let is_declared =
                self.declares(path) || self.admission.admits(path, used, recogniser.role(path, used));
            if !is_declared && (!succeeded || self.open_dirs.iter().any(|place| path.starts_with(place))) {
                refused.push(path.clone());
            }
            is_declared
        });
        refused
    }
}

/// A private directory in the place where the compiler would put its temporary files.
pub fn scratch_dir(invocation: &Invocation) -> io::Result<TempDir> {
    let named = invocation.env.get(OsStr::new("TMPDIR")).filter(|dir| !dir.is_empty());
    dir::scratch_in(named.map_or(Path::new("/tmp"), Path::new))
}
