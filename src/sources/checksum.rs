//! Comparing installed files with the checksums that dpkg, rpm and conda record.

use std::io;
use std::path::Path;

use camino::Utf8Path;

use super::{Integrity, listing};
use crate::sys::digest;

#[derive(Debug, Clone, Copy)]
pub enum Algorithm {
    Md5,
    Sha256,
}

impl Algorithm {
    fn of_file(self, path: &Path) -> io::Result<String> {
        // Opening a FIFO would block.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        match self {
            Self::Md5 => digest::of_file_by::<md5::Md5>(path),
            Self::Sha256 => digest::of_file(path),
        }
    }
}

/// `recorded` pairs each path below `root` with its checksum in hex.
pub fn compare<'a>(
    root: &Utf8Path,
    algorithm: Algorithm,
    recorded: impl Iterator<Item = (&'a str, &'a str)>,
) -> Integrity {
    let difference = |(relative, expected): (&str, &str)| {
        let path = root.join(relative);
        match algorithm.of_file(path.as_std_path()) {
            Ok(actual) if actual.eq_ignore_ascii_case(expected) => None,
            Ok(_) => Some(format!("{path} differs from the file that was installed")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Some(format!("{path} is missing")),
            // Files for root alone are no sign of damage, and no compile by this user reads them.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            Err(error) => Some(format!("{path} cannot be read: {error}")),
        }
    };
    let checked = recorded.filter(|(path, _)| listing::is_confined(path) && !is_documentation(path));
    let differences: Vec<_> = checked.filter_map(difference).collect();
    if differences.is_empty() { Integrity::Intact } else { Integrity::Damaged(differences) }
}

/// Container images and cluster nodes leave these out on purpose, and the records still list them.
fn is_documentation(relative: &str) -> bool {
    let below_share = relative.strip_prefix("usr/share/").and_then(|rest| rest.split_once('/'));
    below_share.is_some_and(|(dir, _)| matches!(dir, "doc" | "man" | "info" | "locale" | "lintian"))
}
