//! Files mapped into memory, so that only the pages that are looked at get read.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use memmap2::Mmap;

/// Refuses anything but a regular file: opening a pipe would block.
#[allow(unsafe_code)]
pub fn open(path: &Path) -> io::Result<Mmap> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    // SAFETY: the mapping is read-only. As for linkers, it is the caller's build that must not
    // rewrite the file meanwhile; compilers replace their outputs by renaming.
    unsafe { Mmap::map(&File::open(path)?) }
}
