//! Opens a profile and reads its JSON files, of which users also commit the lock.

use std::io::ErrorKind;
use std::path::Path;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::ProfileError;
use crate::model::inventory::{self, Inventory};
use crate::model::lock::{self, Lock};
use crate::model::profile::{Profile, SHIM};
use crate::roles::Role;
use crate::sys::file;

/// With sorted keys, so that a change makes a small difference.
pub fn to_json(value: &impl Serialize) -> String {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    format!("{value:#}\n")
}

pub fn read_json<T: DeserializeOwned>(path: &Utf8Path) -> Result<T, ProfileError> {
    parse(path, &read(path)?)
}

pub fn read_inventory(profile: &Profile) -> Result<Inventory, ProfileError> {
    read_json(&profile.dir.join(inventory::FILE_NAME))
}

pub fn read_lock(path: &Utf8Path) -> Result<Lock, ProfileError> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u64,
    }
    let text = read(path)?;
    match parse::<Lock>(path, &text) {
        Ok(lock) if lock.format <= lock::FORMAT && lock.clang().is_some() => Ok(lock),
        parsed => {
            let Versioned { format } = parse(path, &text)?;
            if format > lock::FORMAT.into() {
                return Err(ProfileError::NewerFormat { path: path.into(), format });
            }
            parsed?;
            Err(ProfileError::Damaged { path: path.into(), cause: format!("it has no {}", Role::Clang) })
        }
    }
}

fn read(path: &Utf8Path) -> Result<String, ProfileError> {
    let text = file::read(path.as_std_path(), inventory::MAX_MIB).and_then(file::into_text);
    text.map_err(|cause| ProfileError::Unreadable { path: path.into(), cause })
}

fn parse<T: DeserializeOwned>(path: &Utf8Path, text: &str) -> Result<T, ProfileError> {
    let parsed = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    parsed.map_err(|error| ProfileError::Damaged { path: path.into(), cause: error.to_string() })
}

/// Resolves `path` to the generation that it is now.
pub fn open(path: &Path) -> Result<Profile, ProfileError> {
    // One that is closed to this user is still there, and `assemble` would be the wrong advice.
    if let Err(cause) = path.join(lock::FILE_NAME).metadata()
        && !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
    {
        return Err(ProfileError::Unreadable { path: path.to_string_lossy().as_ref().into(), cause });
    }
    let real = path.canonicalize().ok().filter(|dir| is_profile(dir));
    let real = real.ok_or_else(|| ProfileError::NotAProfile(path.into()))?;
    let dir = Utf8PathBuf::from_path_buf(real).map_err(ProfileError::NotUtf8)?;
    Ok(Profile { lock: read_lock(&dir.join(lock::FILE_NAME))?, dir })
}

/// A project's directory has a lock too, but no shim.
pub fn is_profile(dir: &Path) -> bool {
    dir.join(lock::FILE_NAME).exists() && dir.join(SHIM).exists()
}
