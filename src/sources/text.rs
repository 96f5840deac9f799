//! Reading a metadata file as text.

use std::fs::File;
use std::io::{self, Read};

use camino::Utf8Path;

use super::SourceError;

/// A Spack database of 50,000 packages is about a tenth of this.
const MAX_BYTES: u64 = 1 << 30;

pub fn read(path: &Utf8Path) -> Result<String, SourceError> {
    read_bounded(path).map_err(|cause| SourceError::Unreadable { path: path.into(), cause })
}

fn read_bounded(path: &Utf8Path) -> io::Result<String> {
    // Checked before opening, which would block on a FIFO.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 GiB"));
    }
    let mut text = String::new();
    File::open(path)?.read_to_string(&mut text)?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
