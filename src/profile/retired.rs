//! Removes the generations that a profile has left behind.
//!
//! A compile on another node of a cluster cannot be seen, and locks may not work there. So a
//! generation's modification time says when it was last the profile, and it stays a while after that.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use camino::Utf8PathBuf;

use super::error::ProfileError;
use super::generation::resolve_parent;
use super::stored::is_profile;
use crate::model::profile::generations_dir;
use crate::sys::dir::directories_in;
use crate::sys::file::TEMPORARY_PREFIX;
use crate::sys::machine;
use crate::sys::sweep::{self, Sweeper};

/// Longer than any compile takes.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

pub struct Generations {
    /// Absolute. It may be gone.
    link: Utf8PathBuf,
    pub home: Utf8PathBuf,
}

impl Generations {
    pub fn of(profile: &Path) -> Result<Self, ProfileError> {
        let named = resolve_parent(profile, false)?;
        // The user may have a link of their own to the profile's.
        let follow =
            |link: &Utf8PathBuf| resolve_parent(&link.parent()?.join_os(link.read_link().ok()?), false).ok();
        let mut links = std::iter::successors(Some(named.clone()), follow).take(40);
        match links.find(|link| generations_dir(link).symlink_metadata().is_ok_and(|found| found.is_dir())) {
            Some(link) => Ok(Self { home: generations_dir(&link), link }),
            None if is_profile(profile) => Ok(Self { home: generations_dir(&named), link: named }),
            None => Err(ProfileError::NotAProfile(profile.into())),
        }
    }

    /// Gives the number of old generations that stay because a compile may be using them.
    pub fn sweep(&self, max_age: Duration, sweeper: &mut Sweeper) -> usize {
        let mut spared = 0;
        let own = directories_in(self.home.as_std_path()).filter(|dir| is_generation(dir));
        for dir in own.filter(|dir| !self.is_linked(dir)).collect::<Vec<_>>() {
            let is_old = |dir: &Path| {
                let age = dir.metadata().map(|metadata| sweep::age(&metadata)).unwrap_or_default();
                age >= max_age.min(KEPT_FOR) && sweep::is_idle(dir)
            };
            if !is_old(&dir) || machine::any_process_mentions(&dir) {
                spared += 1;
            } else if sweeper.is_dry_run {
                sweeper.remove(&dir);
            } else {
                self.remove(&dir, is_old, sweeper);
            }
        }
        sweeper.remove_abandoned(self.home.as_std_path());
        if !self.home.exists() {
            // A profile without generations is staged inside itself.
            sweeper.remove_abandoned(self.link.as_std_path());
        } else if !sweeper.is_dry_run && !self.link.is_symlink() {
            let _ = fs::remove_dir(&self.home);
        }
        spared
    }

    /// By the profile's link, or by one beside it, as when the user has renamed or copied it.
    /// One that cannot be ruled out counts.
    fn is_linked(&self, generation: &Path) -> bool {
        let Ok(mut siblings) = self.home.parent().unwrap_or(&self.home).read_dir() else { return true };
        let may_lead_to_it = |link: &Path| match link.canonicalize() {
            Ok(target) => target == generation,
            Err(cause) => !matches!(
                cause.raw_os_error(),
                Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP | libc::EACCES)
            ),
        };
        siblings.any(|entry| {
            entry.map_or(true, |entry| entry.path().is_symlink() && may_lead_to_it(&entry.path()))
        })
    }

    /// It first loses its name, so that a killed `gc` leaves no half generation for `assemble` to take.
    fn remove(&self, generation: &Path, is_old: impl Fn(&Path) -> bool, sweeper: &mut Sweeper) {
        let name = generation.file_name().unwrap_or_default().display();
        let doomed: PathBuf =
            self.home.join(format!("{TEMPORARY_PREFIX}{}-{name}", std::process::id())).into();
        match fs::rename(generation, &doomed) {
            // An `assemble` has just come back to it.
            Ok(()) if !is_old(&doomed) => _ = fs::rename(&doomed, generation),
            Ok(()) => sweeper.remove(&doomed),
            Err(_) if !generation.exists() => {}
            Err(cause) => sweeper.failures.push((generation.into(), cause)),
        }
    }
}

/// Whether it has a name that `Layout::name` and `Destination::stage` give.
fn is_generation(dir: &Path) -> bool {
    let is_hex =
        |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name = dir.file_name().and_then(OsStr::to_str).unwrap_or_default().trim_end_matches('+');
    name.split_once('-').is_some_and(|(id, contents)| is_hex(id, 12) && is_hex(contents, 8))
}
