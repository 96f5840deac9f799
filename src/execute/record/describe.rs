//! Works out the owner, origin and hash of files that no earlier compile described.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::project::ProjectFiles;
use crate::execute::profile_files::{InventoryIndex, ProfileFiles, is_within};
use crate::formats::{elf, fingerprint};
use crate::model::inventory::{OwnerReply, Stamps};
use crate::model::package::Package;
use crate::model::record::{Linkage, Origin, UsedFile};
use crate::sys::identity::Identity;
use crate::sys::trace::Use;
use crate::sys::{digest, file, machine};

/// What clang takes as preprocessed. With `-P` the text itself does not show that.
const PREPROCESSED: [&str; 6] = ["i", "ii", "cui", "hipi", "mi", "mii"];

pub type Files<'a> = Vec<(&'a Path, &'a Use)>;

pub struct Describer<'a> {
    pub files: &'a ProfileFiles<'a>,
    pub project_files: ProjectFiles<'a>,
    /// What could not be found out, and why.
    pub gaps: BTreeSet<String>,
}

pub struct Descriptions {
    /// One for each file, in order.
    pub files: Vec<(UsedFile, Option<Package>)>,
    /// They hold while these databases are unchanged. `None` if they must not be cached.
    pub databases: Option<Stamps>,
}

/// What is known of a file's owner before the managers are asked.
enum KnownOwner<'a> {
    User,
    Generated,
    Certain(&'a Package),
    /// It describes the machine, and `assemble` has asked.
    Ambient(Option<&'a Package>),
    /// The profile's, unless a manager's records say otherwise.
    Presumed(&'a Package),
    Unknown,
}

/// The managers' answer about one file, or why there is none.
type Answer = Result<Option<Package>, String>;

impl<'a> Describer<'a> {
    pub fn describe(&mut self, files: &Files) -> Descriptions {
        let known: Vec<_> = files.iter().map(|(path, used)| self.known_owner(path, used)).collect();
        let must_ask = |known: &KnownOwner| matches!(known, KnownOwner::Presumed(_) | KnownOwner::Unknown);
        let open = files.iter().zip(&known).filter(|(_, known)| must_ask(known));
        let questions: Vec<_> = open.map(|((path, _), _)| *path).collect();
        let (reply, ambient) = self.ask(&questions).unwrap_or_else(|reason| {
            (OwnerReply { owners: vec![Err(reason); questions.len()], ..OwnerReply::default() }, Vec::new())
        });

        let mut answers = reply.owners.into_iter();
        let describe = |(&(path, used), known): (&(&Path, &Use), KnownOwner)| {
            // A pinned hash costs a read of the whole inventory.
            let may_be_pinned = !matches!(known, KnownOwner::User | KnownOwner::Generated);
            let (answer, is_ambient) = match known {
                KnownOwner::Ambient(owner) => (Ok(owner.cloned()), true),
                _ => (
                    must_ask(&known).then(|| answers.next()).flatten().unwrap_or(Ok(None)),
                    ambient.iter().any(|place| is_within(path, used, place)),
                ),
            };
            let (origin, owner) = self.origin_and_owner(path, known, answer, is_ambient);
            let mut file = UsedFile {
                path: path.into(),
                stamp: used.identity.stamp(),
                sha256: may_be_pinned.then(|| self.pinned_hash(path, used)).flatten(),
                owner: None,
                origin,
                executed: used.executed,
                roles: self.files.roles(path),
                parts: Vec::new(),
                is_compiler_output: false,
                linkage: None,
            };
            let problem = match file::if_present(self.read(&mut file, used)) {
                Ok(Some(true)) => return (file, owner),
                Ok(_) => "was changed or removed during the compile".into(),
                Err(cause) => format!("could not be read again to record it ({cause})"),
            };
            self.gaps.insert(format!("{} {problem}", path.display()));
            (UsedFile { sha256: None, parts: Vec::new(), ..file }, owner)
        };
        let files = files.iter().zip(known).map(describe).collect();
        Descriptions { files, databases: reply.databases.filter(|_| !self.project_files.has_failed) }
    }

    /// Also gives the ambient paths, which matter only for the files that are asked about.
    fn ask(&mut self, paths: &[&Path]) -> Result<(OwnerReply, Vec<PathBuf>), String> {
        if paths.is_empty() {
            return Ok((OwnerReply { databases: Some(Stamps::new()), ..OwnerReply::default() }, Vec::new()));
        }
        let ambient = machine::ambient_paths().map_err(|cause| cause.to_string())?;
        let mut tree_candidates = paths.to_vec();
        tree_candidates.retain(|path| self.project_files.may_be_in_unowned_tree(path));
        let reply = self.files.ask_owners(paths, &tree_candidates)?;
        self.project_files.cache_unowned_trees(&reply);
        Ok((reply, ambient))
    }

    /// Fills in what the contents tell. False if they are no longer those that were used.
    fn read(&self, file: &mut UsedFile, used: &Use) -> io::Result<bool> {
        let sha256 = file.sha256.take().map_or_else(|| digest::of_file_cached(&file.path), Ok)?;
        if matches!(file.origin, Origin::Source | Origin::Unowned | Origin::Undetermined) && !used.executed {
            let bytes = file::map(&file.path)?;
            if fingerprint::is_compiled(&bytes) {
                file.parts = fingerprint::parts(&bytes, sha256.clone());
            } else {
                let is_preprocessed = self.project_files.is_on_command_line(&file.path)
                    && file
                        .path
                        .extension()
                        .is_some_and(|ours| PREPROCESSED.iter().any(|known| ours == *known));
                file.is_compiler_output =
                    !bytes.is_empty() && is_preprocessed || fingerprint::is_compiler_text(&bytes);
            }
        }
        file.sha256 = Some(sha256);
        file.linkage = linkage(&file.path)?;
        Ok(Identity::of(&file.path)?.is_same_content(&used.identity))
    }

    fn known_owner(&mut self, path: &Path, used: &Use) -> KnownOwner<'a> {
        // gpushim runs itself to compile IR.
        if used.executed && machine::own_program().is_ok_and(|program| program == path) {
            return KnownOwner::Generated;
        }
        if self.project_files.is_users(path) {
            return KnownOwner::User;
        }
        let Ok(inventory) = self.files.inventory() else { return KnownOwner::Unknown };
        // A profile that was assembled in place may share its directory with other files.
        if path.strip_prefix(&self.files.profile.dir).is_ok_and(|place| inventory.placed.contains(place)) {
            return KnownOwner::Generated;
        }
        let Some(owner) = inventory.owner(path) else {
            let ambient = inventory.ambient.get(path).filter(|_| is_as_assembled(inventory, path, used));
            return ambient.map_or(KnownOwner::Unknown, |owner| KnownOwner::Ambient(owner.as_ref()));
        };
        let has_pinned_content = || {
            let pinned = inventory.pinned.get(path);
            pinned.is_some_and(|pinned| digest::of_file_cached(path).is_ok_and(|hash| hash == pinned.sha256))
        };
        match is_as_assembled(inventory, path, used) {
            true if owner.is_current && !owner.is_external => KnownOwner::Certain(&owner.package),
            is_old if is_old || has_pinned_content() => KnownOwner::Presumed(&owner.package),
            _ => KnownOwner::Unknown,
        }
    }

    fn origin_and_owner(
        &mut self,
        path: &Path,
        known: KnownOwner,
        answer: Answer,
        is_ambient: bool,
    ) -> (Origin, Option<Package>) {
        let unowned = if self.project_files.is_source(path) { Origin::Source } else { Origin::Unowned };
        let is_pinned = || self.files.inventory().is_ok_and(|inventory| inventory.pinned.contains_key(path));
        match (known, answer) {
            (_, Err(reason)) => {
                self.gaps.insert(format!("some files' owners are not known: {reason}"));
                (Origin::Undetermined, None)
            }
            (KnownOwner::Generated, _) => (Origin::Generated, None),
            (KnownOwner::Certain(package), _) => (Origin::Declared, Some(package.clone())),
            (_, Ok(Some(owner))) if self.files.declares(&owner) => (Origin::Declared, Some(owner)),
            (_, Ok(owner)) if is_ambient => (Origin::Ambient, owner),
            (KnownOwner::Presumed(package), Ok(None)) => (Origin::Declared, Some(package.clone())),
            (KnownOwner::Presumed(_), Ok(owner)) if is_pinned() => (Origin::Declared, owner),
            // Also in an external's tree, which holds what the system installed there, such as rocBLAS.
            (_, Ok(Some(owner))) => (Origin::Foreign, Some(owner)),
            (_, Ok(None)) => (unowned, None),
        }
    }

    fn pinned_hash(&self, path: &Path, used: &Use) -> Option<String> {
        let inventory = self.files.inventory().ok()?;
        let pinned = inventory.pinned.get(path)?;
        is_as_assembled(inventory, path, used).then(|| pinned.sha256.clone())
    }
}

fn linkage(path: &Path) -> io::Result<Option<Linkage>> {
    let elf::Dynamic { soname, needed, .. } = elf::dynamic_in(&file::map(path)?[..]).unwrap_or_default();
    Ok((soname.is_some() || !needed.is_empty()).then_some(Linkage { soname, needed }))
}

fn is_as_assembled(inventory: &InventoryIndex, path: &Path, used: &Use) -> bool {
    let Identity { size, modified, .. } = used.identity;
    used.identity.changed_before(inventory.assembled_at)
        && inventory.pinned.get(path).is_none_or(|pinned| (pinned.size, pinned.modified) == (size, modified))
}
