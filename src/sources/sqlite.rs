//! Reading another program's SQLite database, as any user and without writing beside it.

use camino::{Utf8Path, Utf8PathBuf};
use rusqlite::{Connection, OpenFlags};

const ATTEMPTS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it kept changing while it was read")]
    Changing,
}

/// The write-ahead log, which holds the newest changes.
pub fn log_of(file: &Utf8Path) -> Utf8PathBuf {
    format!("{file}-wal").into()
}

/// Runs `query` on one consistent state of the database in `file`, an absolute path.
pub fn read<T>(
    file: &Utf8Path,
    query: impl Fn(&Connection) -> rusqlite::Result<T>,
) -> Result<T, DatabaseError> {
    let modified = || file.metadata().and_then(|metadata| metadata.modified()).ok();
    for _ in 0..ATTEMPTS {
        // With no log, SQLite would create one, which an ordinary user cannot. `immutable` avoids
        // that, but it takes no locks and ignores a log, so it is sound only if nothing wrote.
        let before = modified();
        let immutable = !log_of(file).metadata().is_ok_and(|log| log.len() > 0);
        let result = open(file, immutable).and_then(|connection| query(&connection));
        if !immutable || modified() == before {
            return Ok(result?);
        }
    }
    Err(DatabaseError::Changing)
}

fn open(file: &Utf8Path, immutable: bool) -> rusqlite::Result<Connection> {
    let escaped = file.as_str().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let uri = format!("file://{escaped}?immutable={}", u8::from(immutable));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(uri, flags)?;
    connection.execute_batch("begin")?;
    Ok(connection)
}
