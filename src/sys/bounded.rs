//! Reading a file, or a pipe, that must not be allowed to fill the memory.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub fn read(path: &Path, limit_in_mib: u64) -> io::Result<Vec<u8>> {
    let limit = limit_in_mib << 20;
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve_exact(size as usize);
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) <= limit {
        return Ok(bytes);
    }
    let (number, unit) =
        if limit_in_mib < 1024 { (limit_in_mib, "MiB") } else { (limit_in_mib >> 10, "GiB") };
    Err(io::Error::other(format!("it is larger than the limit of {number} {unit}")))
}

/// A file's first bytes, or none if it cannot be read.
pub fn first_bytes(path: &Path, length: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length);
    let _ = File::open(path).and_then(|file| file.take(length as u64).read_to_end(&mut bytes));
    bytes
}

pub fn into_text(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes).map_err(|cause| io::Error::other(format!("it is not UTF-8 text: {cause}")))
}
