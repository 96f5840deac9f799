//! Finds the parts of other GPU toolchains among the files that a compile used.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::gpu_part::Recogniser;
use super::profile_files::{ProfileFiles, is_within};
use crate::model::invocation::Policy;
use crate::model::record::Intruder;
use crate::model::role::Role;
use crate::sys::trace::Use;

pub struct Verdict {
    /// The command line or `--allow` admitted these.
    pub invited: Vec<Intruder>,
    pub uninvited: Vec<Intruder>,
}

pub fn judge(files: &ProfileFiles, policy: &Policy, inputs: &BTreeMap<PathBuf, Use>) -> Verdict {
    let mut recogniser = Recogniser::default();
    let intruders: Vec<_> = inputs
        .iter()
        .filter(|(path, used)| !files.provides(path, used))
        .filter_map(|(path, used)| Some(Intruder { path: path.clone(), role: recogniser.role(path, used)? }))
        .filter(|suspect| !is_the_components(files, &suspect.path, suspect.role))
        .collect();
    let resolved: Vec<_> = if intruders.is_empty() {
        Vec::new()
    } else {
        policy.explicit.iter().filter_map(|path| path.canonicalize().ok()).collect()
    };
    let (invited, uninvited) = intruders.into_iter().partition(|Intruder { path, .. }| {
        policy.explicit.iter().chain(&resolved).any(|place| is_within(path, &inputs[path], place))
    });
    Verdict { invited, uninvited }
}

/// Being needed is not enough: Debian's HIP, for one, depends on a whole other LLVM.
fn is_the_components(files: &ProfileFiles, real_path: &Path, role: Role) -> bool {
    let Ok(inventory) = files.inventory() else { return false };
    let component = files.profile.lock.components.get(&role);
    // A package can hold several releases side by side, as an external under `/opt` does.
    let owner = inventory.owner(real_path).filter(|owner| !owner.is_external);
    inventory.pinned.contains_key(real_path)
        || component.zip(owner).is_some_and(|(component, owner)| component.package.is(&owner.package))
}
