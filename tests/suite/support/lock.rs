//! Reading a profile's lock.

use std::fs;
use std::path::Path;

use serde_json::Value;

pub fn lock_of(profile: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(profile.as_ref().join("gpushim.lock")).unwrap()).unwrap()
}

/// The package that fills a role.
#[track_caller]
pub fn package_of<'a>(lock: &'a Value, role: &str) -> &'a Value {
    &component_of(lock, role)["package"]
}

/// The file or directory that fills a role.
#[track_caller]
pub fn path_of<'a>(lock: &'a Value, role: &str) -> &'a Path {
    Path::new(component_of(lock, role)["path"].as_str().unwrap())
}

#[track_caller]
fn component_of<'a>(lock: &'a Value, role: &str) -> &'a Value {
    lock["components"].get(role).unwrap_or_else(|| panic!("no {role} in {lock:#}"))
}
