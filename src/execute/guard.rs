//! Finds what a compile used of other toolchains: other packages' parts, or another generation of the profile.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::admission::Admission;
use super::error::ExecuteError;
use super::profile_files::ProfileFiles;
use super::recogniser::Recogniser;
use crate::model::invocation::Policy;
use crate::model::lock::Component;
use crate::model::profile::Profile;
use crate::model::record::Intruder;
use crate::roles::Role;
use crate::sys::identity::Identity;
use crate::sys::trace::Use;

pub struct Verdict {
    /// The command line or `--allow` admitted these.
    pub invited: Vec<Intruder>,
    pub uninvited: Vec<Intruder>,
    /// Why there may be more.
    pub gaps: BTreeSet<String>,
}

pub fn judge(files: &ProfileFiles, policy: &Policy, inputs: &BTreeMap<PathBuf, Use>) -> Verdict {
    let mut recogniser = Recogniser::default();
    let cxx = files.profile.lock.components.get(&Role::CxxStdlib);
    let is_cxx_header =
        |path: &Path| cxx.iter().flat_map(|cxx| &cxx.facts.include_dirs).any(|dir| path.starts_with(dir));
    let intruders: Vec<_> = inputs
        .iter()
        .filter(|(path, used)| !files.provides(path, used) && !is_cxx_header(path))
        .filter_map(|(path, used)| Some(Intruder { path: path.clone(), role: recogniser.role(path, used)? }))
        .filter(|suspect| !is_the_components(files, &suspect.path, suspect.role))
        .collect();
    let admission = LazyCell::new(|| Admission::new(policy));
    let (invited, uninvited) = intruders.into_iter().partition(|Intruder { path, role }| {
        let is_indirect = policy.indirect.contains(role) && path.extension().is_none_or(|end| end != "h");
        policy.overridden.contains(role) || is_indirect || admission.admits(path, &inputs[path], Some(*role))
    });
    Verdict { invited, uninvited, gaps: recogniser.gaps }
}

/// Being needed is not enough: Debian's HIP, for one, depends on a whole other LLVM.
fn is_the_components(files: &ProfileFiles, real_path: &Path, role: Role) -> bool {
    let component = files.profile.lock.components.get(&role);
    // Flags name a host part's directories, which may be in several packages. This also spares reading the inventory.
    let is_in_its_dirs = |part: &Component| {
        let linked = part.facts.flags.link.iter().filter_map(|flag| flag.strip_prefix("-L"));
        linked.chain([part.path.as_str()]).any(|dir| real_path.parent() == Some(dir.as_ref()))
    };
    if role.is_host() && component.is_some_and(is_in_its_dirs) {
        return true;
    }
    let Ok(inventory) = files.inventory() else { return false };
    // A package can hold several releases side by side, as an external under `/opt` does.
    let owner = inventory.owner(real_path).filter(|owner| !owner.is_external);
    inventory.pinned.contains_key(real_path)
        || component.zip(owner).is_some_and(|(component, owner)| component.package.is(&owner.package))
}

/// A compile with `-v` reaches its tools and headers through the profile's link, so that the paths that it
/// reports last. If the link is switched meanwhile, it may have mixed two generations.
pub struct LinkWatch<'a> {
    link: &'a Path,
    /// Of the link itself, to show a switch away and back.
    before: Option<Identity>,
}

impl<'a> LinkWatch<'a> {
    pub fn begin(link: &'a Path) -> Self {
        Self { link, before: identity_of(link) }
    }

    pub fn check(&self, profile: &Profile) -> Result<(), ExecuteError> {
        let leads_here = self.link.canonicalize().is_ok_and(|real| real == profile.dir);
        let is_unmoved = leads_here && identity_of(self.link) == self.before;
        is_unmoved.then_some(()).ok_or_else(|| ExecuteError::Overtaken(self.link.into()))
    }
}

fn identity_of(link: &Path) -> Option<Identity> {
    Some(Identity::from(&link.symlink_metadata().ok()?))
}
