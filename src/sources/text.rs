//! Reading a metadata file as text.

use std::fs::File;
use std::io::{self, Read};

use camino::Utf8Path;

use super::SourceError;

/// A Spack database of 50,000 packages is about a tenth of this.
const MAX_BYTES: u64 = 1 << 30;

pub fn read(path: &Utf8Path) -> Result<String, SourceError> {
    let mut text = open_bounded(path).and_then(io::read_to_string).map_err(SourceError::unreadable(path))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// For records that hold file names and descriptions in whatever encoding a package used.
pub fn read_lossy(path: &Utf8Path) -> Result<String, SourceError> {
    let mut bytes = Vec::new();
    open_bounded(path)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .map_err(SourceError::unreadable(path))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn open_bounded(path: &Utf8Path) -> io::Result<File> {
    // Checked before opening, which would block on a FIFO.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 GiB"));
    }
    File::open(path)
}
