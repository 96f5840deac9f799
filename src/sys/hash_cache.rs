//! SHA-256 of large files, remembered by their identity.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use super::identity::Identity;
use super::{atomic, digest, user_dirs};

/// Below this, hashing costs about as much as remembering.
const WORTH_KEEPING: u64 = 1 << 20;

/// The cache is only ever a help: an entry that is damaged or cannot be written is worked out again.
pub fn sha256(path: &Path) -> io::Result<String> {
    let identity = Identity::of(path)?;
    let Some(cache) = user_dirs::cache().filter(|_| identity.size >= WORTH_KEEPING) else {
        return digest::of_file(path);
    };
    let dir = cache.join("hashes");
    let entry = dir.join(digest::of_bytes(path.as_os_str().as_bytes()));
    let sealed = |hash: &str| {
        format!("{hash} {}\n", digest::of_bytes(format!("{hash} {}", identity.stamp()).as_bytes()))
    };
    if let Ok(text) = fs::read_to_string(&entry)
        && let Some((hash, _)) = text.split_once(' ')
        && text == sealed(hash)
    {
        return Ok(hash.to_owned());
    }
    let was_settled = identity.is_settled();
    let hash = digest::of_file(path)?;
    if was_settled && Identity::of(path)? == identity {
        let _ = fs::create_dir_all(&dir).and_then(|()| atomic::write(&entry, sealed(&hash).as_bytes()));
    }
    Ok(hash)
}
