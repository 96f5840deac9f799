//! Works out the owner, standing and hash of files that no earlier compile described.

use std::env;
use std::path::{Path, PathBuf};

use super::lists::Files;
use super::territory::Territory;
use crate::execute::profile_files::{Holdings, ProfileFiles};
use crate::execute::{ambient, owners};
use crate::formats::fingerprint;
use crate::model::package::Package;
use crate::model::record::{Part, Standing, UsedFile};
use crate::sys::identity::Identity;
use crate::sys::trace::Use;
use crate::sys::{bounded, hash_cache, mapped};

pub struct Describer<'a> {
    pub files: &'a ProfileFiles<'a>,
    pub territory: Territory<'a>,
}

/// What is known of a file's owner before anyone is asked.
enum Claim<'a> {
    Users,
    Generated,
    Certain(&'a Package),
    /// The profile's, unless a manager's records say otherwise.
    Presumed(&'a Package),
    Open,
}

impl<'a> Describer<'a> {
    /// One description for each file, in order.
    pub fn describe(&mut self, files: &Files) -> Vec<(UsedFile, Option<Package>)> {
        let claims: Vec<_> = files.iter().map(|(path, used)| self.claim(path, used)).collect();
        let is_open = |claim: &Claim| matches!(claim, Claim::Presumed(_) | Claim::Open);
        let questions: Vec<_> = files
            .iter()
            .zip(&claims)
            .filter(|(_, claim)| is_open(claim))
            .map(|((path, _), _)| *path)
            .collect();
        let mut answers = owners::ask(self.files, &questions);
        let ambient = if questions.is_empty() { Vec::new() } else { ambient::places() };

        let describe = |(&(path, used), claim): (&(&Path, &Use), Claim)| {
            // Looking costs a read of the whole inventory.
            let may_be_pinned = !matches!(claim, Claim::Users | Claim::Generated);
            let answer = answers.as_mut().map(|answers| answers.remove(path));
            let (standing, owner) = self.settle(path, claim, answer, &ambient);
            let sha256 = if may_be_pinned { self.pinned_hash(path, used) } else { None };
            let sha256 = sha256.or_else(|| hash_cache::sha256(path).ok());
            let may_have_record =
                matches!(standing, Standing::Source | Standing::Unowned | Standing::Undetermined);
            let parts =
                sha256.as_ref().filter(|_| may_have_record && !used.executed).map(|hash| parts(path, hash));
            let is_unchanged = Identity::of(path).is_ok_and(|now| now.is_same_content(&used.identity));
            let file = UsedFile {
                path: path.into(),
                stamp: used.identity.stamp(),
                sha256: sha256.filter(|_| is_unchanged),
                owner: None,
                standing,
                executed: used.executed,
                roles: self.files.roles(path),
                parts: parts.filter(|_| is_unchanged).unwrap_or_default(),
            };
            (file, owner)
        };
        files.iter().zip(claims).map(describe).collect()
    }

    fn claim(&mut self, path: &Path, used: &Use) -> Claim<'a> {
        // gpushim runs itself to compile IR.
        let is_gpushim = used.executed && env::current_exe().is_ok_and(|program| program == path);
        if is_gpushim || path.starts_with(&self.files.profile.dir) {
            return Claim::Generated;
        }
        if self.territory.is_users(path) {
            return Claim::Users;
        }
        let Ok(holdings) = self.files.holdings() else { return Claim::Open };
        let Some(holder) = holdings.holder(path) else { return Claim::Open };
        if is_as_assembled(holdings, used) && !holder.is_external {
            return Claim::Certain(&holder.package);
        }
        let has_pinned_content = || {
            let pinned = holdings.pinned.get(path);
            pinned.is_some_and(|pinned| hash_cache::sha256(path).is_ok_and(|hash| hash == pinned.sha256))
        };
        if is_as_assembled(holdings, used) || has_pinned_content() {
            Claim::Presumed(&holder.package)
        } else {
            Claim::Open
        }
    }

    /// `answer` is `None` when nobody could be asked.
    fn settle(
        &self,
        path: &Path,
        claim: Claim,
        answer: Option<Option<Package>>,
        ambient: &[PathBuf],
    ) -> (Standing, Option<Package>) {
        let unowned = || if self.territory.is_source(path) { Standing::Source } else { Standing::Unowned };
        let is_pinned = || self.files.holdings().is_ok_and(|holdings| holdings.pinned.contains_key(path));
        match (claim, answer) {
            (Claim::Users, _) => (unowned(), None),
            (Claim::Generated, _) => (Standing::Generated, None),
            (Claim::Certain(package), _) => (Standing::Declared, Some(package.clone())),
            // An external's tree also holds what the system installed there, such as rocBLAS.
            (Claim::Presumed(_), Some(Some(owner))) if !self.files.declares(&owner) && !is_pinned() => {
                (Standing::Foreign, Some(owner))
            }
            (Claim::Presumed(package), answer) => {
                (Standing::Declared, answer.flatten().or(Some(package.clone())))
            }
            (Claim::Open, None) => (Standing::Undetermined, None),
            (Claim::Open, Some(owner)) if ambient.iter().any(|place| path.starts_with(place)) => {
                (Standing::Ambient, owner)
            }
            (Claim::Open, Some(Some(owner))) if self.files.declares(&owner) => {
                (Standing::Declared, Some(owner))
            }
            (Claim::Open, Some(Some(owner))) => (Standing::Foreign, Some(owner)),
            (Claim::Open, Some(None)) => {
                self.territory.note_unowned(path);
                (unowned(), None)
            }
        }
    }

    fn pinned_hash(&self, path: &Path, used: &Use) -> Option<String> {
        let holdings = self.files.holdings().ok()?;
        let pinned = holdings.pinned.get(path)?;
        let is_same = (pinned.size, pinned.modified) == (used.identity.size, used.identity.modified);
        (is_same && is_as_assembled(holdings, used)).then(|| pinned.sha256.clone())
    }
}

fn is_as_assembled(holdings: &Holdings, used: &Use) -> bool {
    used.identity.changed <= holdings.assembled_at
}

fn parts(path: &Path, sha256: &str) -> Vec<Part> {
    if !fingerprint::is_compiled(&bounded::first_bytes(path, fingerprint::HEAD)) {
        return Vec::new();
    }
    mapped::open(path).map(|bytes| fingerprint::parts(&bytes, sha256.into())).unwrap_or_default()
}
