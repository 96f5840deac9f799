//! SHA-256 as lower-case hex, with a cache for large files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::identity::{self, Identity};
use super::{dir, file};

pub const NAME_LENGTH: usize = 32;

pub fn of_bytes(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The short hash by which gpushim names its own files.
pub fn name_of(bytes: &[u8]) -> String {
    of_bytes(bytes)[..NAME_LENGTH].to_owned()
}

/// Whether `name_of` could have given this.
pub fn is_name(text: &str) -> bool {
    text.len() == NAME_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn of_file(path: &Path) -> io::Result<String> {
    of_file_by::<Sha256>(path)
}

/// For the records and formats that prescribe another algorithm.
pub fn of_file_by<D: Digest>(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 17, File::open(path)?);
    let mut hasher = D::new();
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}

/// Below this, hashing costs about as much as a cache lookup.
const MIN_CACHED_SIZE: u64 = 1 << 20;

/// The cache is keyed by the file's `Identity`. An entry that is damaged or missing is computed again.
pub fn of_file_cached(path: &Path) -> io::Result<String> {
    let identity = Identity::of(path)?;
    let Some(cache) = dir::user_cache().filter(|_| identity.size >= MIN_CACHED_SIZE) else {
        return of_file(path);
    };
    let dir = cache.join("hashes");
    let entry = dir.join(of_bytes(path.as_os_str().as_bytes()));
    let sealed =
        |hash: &str| format!("{hash} {}\n", of_bytes(format!("{hash} {}", identity.stamp()).as_bytes()));
    if let Ok(text) = fs::read_to_string(&entry)
        && let Some((hash, _)) = text.split_once(' ')
        && text == sealed(hash)
    {
        return Ok(hash.to_owned());
    }
    let was_settled = identity.was_settled_at(identity::now());
    let hash = of_file(path)?;
    if was_settled && Identity::of(path)? == identity {
        let _ =
            fs::create_dir_all(&dir).and_then(|()| file::write_atomically(&entry, sealed(&hash).as_bytes()));
    }
    Ok(hash)
}
