//! Telling that a file is unchanged without reading it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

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

    /// False while a second write could still get the same timestamps as the last one.
    pub fn is_settled(&self) -> bool {
        self.changed.abs_diff(now()) > 2 * SECOND.unsigned_abs()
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

/// Nanoseconds since the epoch.
pub fn now() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_nanos().try_into().unwrap_or(i64::MAX)
}
