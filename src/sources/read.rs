//! Reading a manager's files: text of a bounded size, and SQLite databases.

use std::fs::File;
use std::io::{self, Read};

use camino::{Utf8Path, Utf8PathBuf};
use rusqlite::{Connection, OpenFlags};

use super::error::SourceError;
use crate::sys::file;

/// A Spack database of 50,000 packages is about a tenth of this.
const MAX_MIB: u64 = 1024;
const SQLITE_ATTEMPTS: usize = 5;

pub fn text(path: &Utf8Path) -> Result<String, SourceError> {
    let mut text = file::into_text(bytes(path, MAX_MIB)?).map_err(SourceError::unreadable(path))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// For records that hold file names and descriptions in whatever encoding a package used.
pub fn lossy_text(path: &Utf8Path) -> Result<String, SourceError> {
    Ok(String::from_utf8_lossy(&bytes(path, MAX_MIB)?).into_owned())
}

pub fn bytes(path: &Utf8Path, max_mib: u64) -> Result<Vec<u8>, SourceError> {
    regular_file(path).and_then(|path| file::read(path, max_mib)).map_err(SourceError::unreadable(path))
}

/// The start of a regular file, from its first character that is not white space, to tell its format.
pub fn head(path: &Utf8Path) -> Result<String, SourceError> {
    let mut head = Vec::new();
    let read =
        regular_file(path).and_then(File::open).and_then(|file| file.take(4096).read_to_end(&mut head));
    read.map_err(SourceError::unreadable(path))?;
    Ok(String::from_utf8_lossy(&head).trim_start_matches('\u{feff}').trim_start().into())
}

/// Whether something is at `path`. Unlike `Path::exists`, a failure to find out is an error.
pub fn exists(path: &Utf8Path) -> Result<bool, SourceError> {
    match path.symlink_metadata() {
        Ok(_) => Ok(true),
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(false)
        }
        Err(cause) => Err(SourceError::unreadable(path)(cause)),
    }
}

/// `None` for a file or directory that does not exist. Any other failure stays an error.
pub fn optional<T>(read: Result<T, SourceError>) -> Result<Option<T>, SourceError> {
    read.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
}

/// The names in a directory, sorted. No manager gives its records a name that is not UTF-8.
pub fn names(dir: &Utf8Path) -> Result<Vec<String>, SourceError> {
    let entries = dir.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(SourceError::unreadable(dir))?;
    let mut names: Vec<_> = entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

/// Call this before opening a path, which would block on a FIFO.
pub fn regular_file(path: &Utf8Path) -> io::Result<&std::path::Path> {
    if path.metadata()?.is_file() {
        Ok(path.as_ref())
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// SQLite's write-ahead log, which holds the newest changes.
pub fn sqlite_log(file: &Utf8Path) -> Utf8PathBuf {
    format!("{file}-wal").into()
}

/// Runs `query` on one consistent state of the database in `file`, an absolute path.
/// It writes nothing beside the file, so any user who can read it may.
pub fn sqlite<T>(file: &Utf8Path, query: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T, String> {
    let modified = || file.metadata().and_then(|metadata| metadata.modified()).ok();
    for _ in 0..SQLITE_ATTEMPTS {
        // With no log, SQLite would create one, which an ordinary user cannot. `immutable` avoids
        // that, but it takes no locks and ignores a log, so it is sound only if nothing wrote.
        let before = modified();
        let immutable = !sqlite_log(file).metadata().is_ok_and(|log| log.len() > 0);
        let result = open(file, immutable).and_then(|connection| query(&connection));
        if !immutable || modified() == before {
            return result.map_err(|error| error.to_string());
        }
    }
    Err("it kept changing while it was read".into())
}

fn open(file: &Utf8Path, immutable: bool) -> rusqlite::Result<Connection> {
    let escaped = file.as_str().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let uri = format!("file://{escaped}?immutable={}", u8::from(immutable));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(uri, flags)?;
    connection.execute_batch("begin")?;
    Ok(connection)
}
