//! Puts a generation in place. A profile's path is a link that one `rename` switches, so a killed
//! `assemble` leaves the previous generation and racing ones all succeed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::error::ProfileError;
use super::layout::Layout;
use super::stored::{is_profile, read_json, read_lock};
use crate::model::inventory::{self, Inventory};
use crate::model::lock;
use crate::model::profile::generations_dir;
use crate::sys::dir::{Links, walk};
use crate::sys::{file, sweep};

pub struct Destination {
    /// Absolute, with its parent resolved.
    pub path: Utf8PathBuf,
    /// Whether the directory itself is the profile, as inside a Nix or Spack package.
    pub is_in_place: bool,
}

/// A whole generation that no one uses yet, or the one that is already there.
pub struct Staged<'a> {
    destination: &'a Destination,
    pub dir: Utf8PathBuf,
    name: String,
    lock_id: String,
    /// Removes a new generation that is never put in place.
    unfinished: Option<TempDir>,
}

impl Destination {
    /// Fails, having changed nothing, if a profile could not be put at `path`.
    pub fn new(path: &Path, is_in_place: bool) -> Result<Self, ProfileError> {
        let path = resolve_parent(path, is_in_place)?;
        check_name(&path)?;
        let is_profile = is_profile(path.as_std_path());
        let is_own_link = path.read_link_utf8().is_ok_and(|target| {
            target.parent().and_then(Utf8Path::file_name) == generations_dir(&path).file_name()
        });
        let is_generation = path.parent().is_some_and(|dir| dir.as_str().ends_with("generations"));
        let is_cwd = std::env::current_dir().is_ok_and(|cwd| cwd == path);
        let is_empty_dir = !path.is_symlink()
            && !is_cwd
            && path.read_dir().is_ok_and(|mut children| children.next().is_none());
        match path.symlink_metadata() {
            Err(_) => {}
            Ok(_) if is_in_place && is_profile && is_generation => return Err(ProfileError::InTheWay(path)),
            Ok(found) if is_in_place && found.is_dir() => {}
            Ok(found) if found.is_dir() && is_profile => return Err(ProfileError::NotALink(path)),
            Ok(_) if !is_in_place && (is_profile || is_own_link || is_empty_dir) => {}
            Ok(_) => return Err(ProfileError::InTheWay(path)),
        }
        Ok(Self { path, is_in_place })
    }

    pub fn stage(&self, layout: &Layout) -> Result<Staged<'_>, ProfileError> {
        let mut name = layout.name();
        let home = if self.is_in_place { self.path.clone() } else { generations_dir(&self.path) };
        let lock_id = layout.lock_id.clone();
        // A damaged generation is left to `gc`, since a compile may still be using it.
        while !self.is_in_place && home.join(&name).exists() {
            if layout.differences(&home.join(&name)).is_empty() {
                return Ok(Staged {
                    destination: self,
                    dir: home.join(&name),
                    name,
                    lock_id,
                    unfinished: None,
                });
            }
            name.push('+');
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(file::TEMPORARY_PREFIX).permissions(Permissions::from_mode(0o777));
        let unfinished = fs::create_dir_all(&home).and_then(|()| builder.tempdir_in(&home));
        let unfinished = unfinished.map_err(ProfileError::unwritable(&home))?;
        let dir = home.join(unfinished.path().file_name().unwrap_or_default().to_string_lossy().as_ref());
        let staged = Staged { destination: self, dir, name, lock_id, unfinished: Some(unfinished) };
        layout.write(&staged.dir)?;
        Ok(staged)
    }
}

impl Staged<'_> {
    /// Gives the generation its lasting path, without yet making it the profile.
    pub fn settle(&mut self) -> Result<(), ProfileError> {
        let Some(unfinished) = self.unfinished.take() else { return Ok(()) };
        let path = &self.destination.path;
        let lasting =
            if self.destination.is_in_place { path.clone() } else { generations_dir(path).join(&self.name) };
        if self.destination.is_in_place {
            move_children(&self.dir, path)?;
        } else if let Err(cause) = fs::rename(&self.dir, &lasting)
            // A racing `assemble` may have put the same generation there.
            && !is_profile(lasting.as_std_path())
        {
            return Err(ProfileError::Unwritable { path: lasting, cause });
        }
        drop(unfinished);
        self.dir = lasting;
        Ok(())
    }

    /// Makes a settled generation the profile. False if it already was.
    pub fn switch(&self) -> Result<bool, ProfileError> {
        let link = &self.destination.path;
        if self.destination.is_in_place {
            return Ok(true);
        } else if link.canonicalize_utf8().is_ok_and(|current| current == self.dir) {
            return Ok(false);
        }
        // Builds depend on the lock's time, which so moves with the id and only with it.
        let previous = link.join(lock::FILE_NAME);
        let same_id = read_lock(&previous).is_ok_and(|lock| lock.id == self.lock_id);
        let time = previous.metadata().and_then(|metadata| metadata.modified()).ok().filter(|_| same_id);
        let _ = File::open(self.dir.join(lock::FILE_NAME))
            .and_then(|lock| lock.set_modified(time.unwrap_or_else(SystemTime::now)));

        // From this time on, `gc` counts how long a generation has been out of use.
        if let Ok(retired) = link.canonicalize()
            && retired.parent() == self.dir.as_std_path().parent()
        {
            let _ = sweep::touch(&retired);
        }
        // Only succeeds for an empty directory.
        let _ = fs::remove_dir(link);
        let relative = Utf8Path::new(generations_dir(link).file_name().unwrap_or_default()).join(&self.name);
        file::symlink_atomically(relative.as_std_path(), link.as_std_path())
            .map_err(ProfileError::unwritable(link))?;
        Ok(true)
    }
}

impl Drop for Staged<'_> {
    /// A first `assemble` that fails leaves nothing at all.
    fn drop(&mut self) {
        if self.unfinished.take().is_some() && !self.destination.is_in_place {
            let _ = fs::remove_dir(generations_dir(&self.destination.path));
        }
    }
}

pub fn check_name(path: &Utf8Path) -> Result<(), ProfileError> {
    if path.as_str().contains([':', '\n']) { Err(ProfileError::HasSeparator(path.into())) } else { Ok(()) }
}

/// Replaces the directories and files of an earlier profile in `to`. Its other children stay.
fn move_children(from: &Utf8Path, to: &Utf8Path) -> Result<(), ProfileError> {
    let names =
        from.read_dir_utf8().and_then(|all| all.map(|child| Ok(child?.file_name().to_owned())).collect());
    let mut names: Vec<String> = names.map_err(ProfileError::unwritable(from))?;
    let is_taken = |name: &&String| to.join(name).symlink_metadata().is_ok();
    if let Some(name) = names.iter().find(is_taken).filter(|_| !is_profile(to.as_std_path())) {
        return Err(ProfileError::InTheWay(to.join(name)));
    }
    if is_profile(to.as_std_path()) {
        let earlier: Inventory = read_json(&to.join(inventory::FILE_NAME))?;
        for dir in names.iter().map(|name| to.join(name)).filter(|path| path.is_dir()) {
            check_no_stray_file(&dir, to, &earlier)?;
        }
    }
    names.sort_by_key(|name| name == lock::FILE_NAME);
    for name in names {
        let place = to.join(&name);
        // The old one goes with the staging directory.
        let _ = fs::rename(&place, from.join(format!("{name}.old")));
        fs::rename(from.join(&name), &place).map_err(ProfileError::unwritable(&place))?;
    }
    Ok(())
}

/// Fails if anything is below `dir` that the profile at `root` did not put there, or may be.
fn check_no_stray_file(dir: &Utf8Path, root: &Utf8Path, inventory: &Inventory) -> Result<(), ProfileError> {
    let utf8 = |path: &Path| Utf8PathBuf::from(path.to_string_lossy().as_ref());
    for entry in walk(dir.as_std_path(), Links::NotFollowed, |_| true) {
        let entry = entry
            .map_err(|error| ProfileError::Unreadable { path: utf8(&error.path), cause: error.cause })?;
        let path = utf8(&entry.path);
        if !entry.kind.is_dir()
            && !path.strip_prefix(root).is_ok_and(|place| inventory.placed.contains_key(place))
        {
            return Err(ProfileError::InTheWay(path));
        }
    }
    Ok(())
}

/// The parent need not exist yet.
pub fn resolve_parent(path: &Path, is_in_place: bool) -> Result<Utf8PathBuf, ProfileError> {
    let absolute = std::path::absolute(path).map_err(|_| ProfileError::NotAProfile(path.into()))?;
    let skipped = usize::from(!is_in_place && absolute.file_name().is_some());
    let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(absolute.strip_prefix(start).ok()?));
    let resolved = absolute.ancestors().skip(skipped).find_map(resolve).unwrap_or(absolute);
    Utf8PathBuf::from_path_buf(resolved.components().collect()).map_err(ProfileError::NotUtf8)
}
