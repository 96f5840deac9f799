//! SHA-256, as lower-case hex.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

pub fn of_bytes(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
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
