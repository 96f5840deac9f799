//! Reading a metadata file as text.

use std::io;

use camino::Utf8Path;

use super::SourceError;
use crate::sys::file;

/// A Spack database of 50,000 packages is about a tenth of this.
const MAX_MIB: u64 = 1024;

pub fn read(path: &Utf8Path) -> Result<String, SourceError> {
    let mut text = read_bytes(path).and_then(file::into_text).map_err(SourceError::unreadable(path))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// For records that hold file names and descriptions in whatever encoding a package used.
pub fn read_lossy(path: &Utf8Path) -> Result<String, SourceError> {
    Ok(String::from_utf8_lossy(&read_bytes(path).map_err(SourceError::unreadable(path))?).into_owned())
}

fn read_bytes(path: &Utf8Path) -> io::Result<Vec<u8>> {
    // Checked before opening, which would block on a FIFO.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    file::read(path.as_std_path(), MAX_MIB)
}
