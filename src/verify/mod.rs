//! Compares a profile, and the packages behind it, with what `assemble` saw.

mod files;
mod managers;

use std::collections::BTreeSet;

use camino::Utf8PathBuf;
use serde::Serialize;

use self::managers::Managers;
use crate::model::inventory::Inventory;
use crate::model::package::Package;
use crate::model::profile::Profile;
use crate::model::role::Role;
use crate::sources::Integrity;
use crate::sys::parallel;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Problem {
    Changed {
        path: Utf8PathBuf,
    },
    Missing {
        path: Utf8PathBuf,
    },
    /// In a directory that the profile links whole.
    Added {
        path: Utf8PathBuf,
    },
    Unreadable {
        path: Utf8PathBuf,
        cause: String,
    },
    /// The whole package is gone.
    Collected,
    /// Its manager now has this build in its place.
    Replaced {
        by: Package,
    },
    /// It disagrees with its manager's hashes.
    Damaged {
        detail: String,
    },
}

#[derive(Serialize)]
pub struct Checked {
    #[serde(flatten)]
    pub package: Package,
    pub roles: BTreeSet<Role>,
    pub problems: Vec<Problem>,
    /// Why a deep check had nothing of its manager's to compare with.
    pub unverified: Option<String>,
}

pub struct Verdict {
    /// Of the profile's own links and files.
    pub profile: Vec<Problem>,
    pub packages: Vec<Checked>,
    pub files: usize,
}

impl Verdict {
    pub fn is_intact(&self) -> bool {
        self.profile.is_empty() && self.packages.iter().all(|checked| checked.problems.is_empty())
    }
}

/// `on_checked` is told of each package as it is done.
pub fn verify(
    profile: &Profile,
    inventory: &Inventory,
    is_deep: bool,
    on_checked: impl Fn(&Package) + Sync,
) -> Verdict {
    let packages: Vec<_> = inventory.holdings.iter().map(|holding| &holding.package).enumerate().collect();
    let managers = Managers::open(packages.iter().map(|(_, package)| *package), is_deep);
    let check = |&(holding, package): &(usize, &Package)| {
        let components =
            profile.lock.components.iter().filter(|(_, component)| component.package.is(package));
        let roles = components.clone().map(|(role, _)| *role).collect();
        let mut checked = Checked { package: package.clone(), roles, problems: Vec::new(), unverified: None };
        if let Some(absence) = managers.absence(package) {
            checked.problems.push(absence);
        } else {
            checked.problems.extend(files::differing(inventory, holding, is_deep));
            checked.problems.extend(files::added(inventory, components.map(|(_, component)| component)));
            match is_deep.then(|| managers.check_integrity(package)) {
                None | Some(Integrity::Intact) => {}
                Some(Integrity::Unverified(reason)) => checked.unverified = Some(reason),
                Some(Integrity::Damaged(details)) => {
                    checked.problems.extend(details.into_iter().map(|detail| Problem::Damaged { detail }));
                }
            }
        }
        on_checked(package);
        checked
    };
    Verdict {
        profile: files::misplaced(&profile.dir, inventory),
        packages: parallel::map(&packages, check),
        files: inventory.pinned.len(),
    }
}
