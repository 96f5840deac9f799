//! gpushim's own directories under the XDG base directories. `None` when the user has no home.

use std::env;
use std::path::PathBuf;

/// Audit records.
pub fn state() -> Option<PathBuf> {
    below("XDG_STATE_HOME", ".local/state")
}

/// Anything that can be made again.
pub fn cache() -> Option<PathBuf> {
    below("XDG_CACHE_HOME", ".cache")
}

fn below(variable: &str, in_home: &str) -> Option<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))?;
    Some(base.join("gpushim"))
}
