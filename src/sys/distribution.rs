//! Which Linux distribution a machine, or the root of another, has.

use std::fs;
use std::path::Path;

/// The `ID` of the os-release below `root`.
pub fn under(root: &Path) -> Option<String> {
    let read = |place| fs::read_to_string(root.join(place)).ok();
    // The first is usually a link to the second. An absolute link would lead out of `root`.
    let stays_inside =
        |place: &&str| root.join(place).canonicalize().is_ok_and(|real| real.starts_with(root));
    let text = ["etc/os-release", "usr/lib/os-release"].into_iter().filter(stays_inside).find_map(read)?;
    let id = text.lines().find_map(|line| line.strip_prefix("ID="))?;
    Some(id.trim().trim_matches(['"', '\'']).to_owned()).filter(|id| !id.is_empty())
}

/// With os-release's own default.
pub fn of_this_machine() -> String {
    under(Path::new("/")).unwrap_or_else(|| "linux".into())
}
