//! Telling that a file is unchanged without reading it.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use camino::Utf8PathBuf;

use super::file::if_present;

pub const SECOND: i64 = 1_000_000_000;

/// Times are nanoseconds since the epoch. The device is left out: it differs between NFS clients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    /// Unlike `modified`, no program can set this.
    pub changed: i64,
}

impl Identity {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::from(&path.metadata()?))
    }

    /// Whether the last change certainly came before `time`. A file system may keep only whole or even
    /// seconds, and the others take their times from a clock that lags by a tick.
    pub fn changed_before(&self, time: i64) -> bool {
        let resolution = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        self.changed < time.saturating_sub(resolution)
    }

    /// Whether what was read of the file from `time` on may be cached under this identity: a later
    /// write would change it. The margin also allows for a file server's clock.
    pub fn was_settled_at(&self, time: i64) -> bool {
        self.changed < time - 2 * SECOND
    }

    /// Passes over `changed`, which a new hard link also moves.
    pub fn is_same_content(&self, other: &Self) -> bool {
        (self.inode, self.size, self.modified) == (other.inode, other.size, other.modified)
    }

    /// A short form to store and compare.
    pub fn stamp(&self) -> String {
        format!("{:x}.{:x}.{:x}.{:x}", self.inode, self.size, self.modified, self.changed)
    }
}

impl From<&Metadata> for Identity {
    fn from(metadata: &Metadata) -> Self {
        let nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(SECOND).saturating_add(rest);
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// Files that an answer depends on, each with its stamp, or `None` if it was absent.
pub type Stamps = BTreeMap<Utf8PathBuf, Option<String>>;

/// `None` if one cannot be examined, or may have changed since `read_at`: the answer must not be cached.
pub fn stamps(paths: impl IntoIterator<Item = Utf8PathBuf>, read_at: i64) -> Option<Stamps> {
    let stamp = |path: Utf8PathBuf| {
        let identity = if_present(Identity::of(path.as_std_path())).ok()?;
        identity.is_none_or(|it| it.changed_before(read_at)).then(|| (path, identity.map(|it| it.stamp())))
    };
    paths.into_iter().map(stamp).collect()
}

pub fn are_unchanged(stamps: &Stamps) -> bool {
    stamps.iter().all(|(path, stamp)| {
        if_present(Identity::of(path.as_std_path())).is_ok_and(|now| now.map(|it| it.stamp()) == *stamp)
    })
}

/// Nanoseconds since the epoch.
pub fn now() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_nanos().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_whole_seconds_may_hide_a_later_change() {
        let changed_at = |changed| Identity { inode: 1, size: 1, modified: changed, changed };
        let started = 100 * SECOND + SECOND / 2;
        for (changed, is_before) in [(100 * SECOND, false), (99 * SECOND, false), (98 * SECOND, true)] {
            assert_eq!(changed_at(changed).changed_before(started), is_before, "{changed}");
        }
        assert!(changed_at(100 * SECOND + 1).changed_before(started));
        assert!(!changed_at(started - 1).changed_before(started));
        assert!(!changed_at(started + 60 * SECOND).was_settled_at(started));
    }
}
