//! The JSON files of a profile, of which users also commit the lock.

use camino::Utf8Path;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ProfileError;
use crate::model::inventory::{self, Inventory};
use crate::model::lock::{self, Lock};
use crate::model::profile::Profile;
use crate::model::role::Role;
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
