//! Works out the owner, origin and hash of files that no earlier compile described.

use std::env;
use std::path::{Path, PathBuf};

use super::project::ProjectFiles;
use crate::execute::profile_files::{InventoryIndex, ProfileFiles};
use crate::formats::fingerprint;
use crate::model::package::Package;
use crate::model::record::{Origin, Part, UsedFile};
use crate::sys::identity::Identity;
use crate::sys::trace::Use;
use crate::sys::{digest, file, machine};

pub type Files<'a> = Vec<(&'a Path, &'a Use)>;

pub struct Describer<'a> {
    pub files: &'a ProfileFiles<'a>,
    pub project_files: ProjectFiles<'a>,
}

/// What is known of a file's owner before anyone is asked.
enum KnownOwner<'a> {
    User,
    Generated,
    Certain(&'a Package),
    /// The profile's, unless a manager's records say otherwise.
    Presumed(&'a Package),
    Unknown,
}

impl<'a> Describer<'a> {
    /// One description for each file, in order.
    pub fn describe(&mut self, files: &Files) -> Vec<(UsedFile, Option<Package>)> {
        let known: Vec<_> = files.iter().map(|(path, used)| self.known_owner(path, used)).collect();
        let must_ask = |known: &KnownOwner| matches!(known, KnownOwner::Presumed(_) | KnownOwner::Unknown);
        let open = files.iter().zip(&known).filter(|(_, known)| must_ask(known));
        let questions: Vec<_> = open.map(|((path, _), _)| *path).collect();
        let mut answers = self.files.ask_owners(&questions);
        let ambient = if questions.is_empty() { Vec::new() } else { machine::ambient_paths() };

        let describe = |(&(path, used), known): (&(&Path, &Use), KnownOwner)| {
            // A pinned hash costs a read of the whole inventory.
            let may_be_pinned = !matches!(known, KnownOwner::User | KnownOwner::Generated);
            let answer = answers.as_mut().map(|answers| answers.remove(path));
            let (origin, owner) = self.origin_and_owner(path, known, answer, &ambient);
            let sha256 = if may_be_pinned { self.pinned_hash(path, used) } else { None };
            let sha256 = sha256.or_else(|| digest::of_file_cached(path).ok());
            let may_have_record = matches!(origin, Origin::Source | Origin::Unowned | Origin::Undetermined);
            let parts =
                sha256.as_ref().filter(|_| may_have_record && !used.executed).map(|hash| parts(path, hash));
            let is_unchanged = Identity::of(path).is_ok_and(|now| now.is_same_content(&used.identity));
            let file = UsedFile {
                path: path.into(),
                stamp: used.identity.stamp(),
                sha256: sha256.filter(|_| is_unchanged),
                owner: None,
                origin,
                executed: used.executed,
                roles: self.files.roles(path),
                parts: parts.filter(|_| is_unchanged).unwrap_or_default(),
            };
            (file, owner)
        };
        files.iter().zip(known).map(describe).collect()
    }

    fn known_owner(&mut self, path: &Path, used: &Use) -> KnownOwner<'a> {
        // gpushim runs itself to compile IR.
        let is_gpushim = used.executed && env::current_exe().is_ok_and(|program| program == path);
        if is_gpushim || path.starts_with(&self.files.profile.dir) {
            return KnownOwner::Generated;
        }
        if self.project_files.is_users(path) {
            return KnownOwner::User;
        }
        let Ok(inventory) = self.files.inventory() else { return KnownOwner::Unknown };
        let Some(owner) = inventory.owner(path) else { return KnownOwner::Unknown };
        if is_as_assembled(inventory, used) && !owner.is_external {
            return KnownOwner::Certain(&owner.package);
        }
        let has_pinned_content = || {
            let pinned = inventory.pinned.get(path);
            pinned.is_some_and(|pinned| digest::of_file_cached(path).is_ok_and(|hash| hash == pinned.sha256))
        };
        if is_as_assembled(inventory, used) || has_pinned_content() {
            KnownOwner::Presumed(&owner.package)
        } else {
            KnownOwner::Unknown
        }
    }

    /// `answer` is `None` when nobody could be asked.
    fn origin_and_owner(
        &self,
        path: &Path,
        known: KnownOwner,
        answer: Option<Option<Package>>,
        ambient: &[PathBuf],
    ) -> (Origin, Option<Package>) {
        let unowned = || if self.project_files.is_source(path) { Origin::Source } else { Origin::Unowned };
        let is_pinned = || self.files.inventory().is_ok_and(|inventory| inventory.pinned.contains_key(path));
        match (known, answer) {
            (KnownOwner::User, _) => (unowned(), None),
            (KnownOwner::Generated, _) => (Origin::Generated, None),
            (KnownOwner::Certain(package), _) => (Origin::Declared, Some(package.clone())),
            // An external's tree also holds what the system installed there, such as rocBLAS.
            (KnownOwner::Presumed(_), Some(Some(owner))) if !self.files.declares(&owner) && !is_pinned() => {
                (Origin::Foreign, Some(owner))
            }
            (KnownOwner::Presumed(package), answer) => {
                (Origin::Declared, answer.flatten().or(Some(package.clone())))
            }
            (KnownOwner::Unknown, None) => (Origin::Undetermined, None),
            (KnownOwner::Unknown, Some(owner)) if ambient.iter().any(|ambient| path.starts_with(ambient)) => {
                (Origin::Ambient, owner)
            }
            (KnownOwner::Unknown, Some(Some(owner))) if self.files.declares(&owner) => {
                (Origin::Declared, Some(owner))
            }
            (KnownOwner::Unknown, Some(Some(owner))) => (Origin::Foreign, Some(owner)),
            (KnownOwner::Unknown, Some(None)) => {
                self.project_files.cache_unowned_dir(path);
                (unowned(), None)
            }
        }
    }

    fn pinned_hash(&self, path: &Path, used: &Use) -> Option<String> {
        let inventory = self.files.inventory().ok()?;
        let pinned = inventory.pinned.get(path)?;
        let is_same = (pinned.size, pinned.modified) == (used.identity.size, used.identity.modified);
        (is_same && is_as_assembled(inventory, used)).then(|| pinned.sha256.clone())
    }
}

fn is_as_assembled(inventory: &InventoryIndex, used: &Use) -> bool {
    used.identity.changed <= inventory.assembled_at
}

fn parts(path: &Path, sha256: &str) -> Vec<Part> {
    if !fingerprint::is_compiled(&file::first_bytes(path, fingerprint::HEAD)) {
        return Vec::new();
    }
    file::map(path).map(|bytes| fingerprint::parts(&bytes, sha256.into())).unwrap_or_default()
}
