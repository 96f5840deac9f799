//! A store's `db.sqlite`, read without writing anything beside it.

use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::record::{Record, StorePath, parse_sha256};

const ATTEMPTS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it kept changing while it was read")]
    Changing,
}

/// The database and its write-ahead log.
pub fn files(state_dir: &Utf8Path) -> [Utf8PathBuf; 2] {
    [state_dir.join("db/db.sqlite"), state_dir.join("db/db.sqlite-wal")]
}

/// The directory that the paths in this database start with.
pub fn store_dir(state_dir: &Utf8Path) -> Option<String> {
    let first = read(state_dir, |database| {
        database.0.query_row("select path from ValidPaths limit 1", [], |row| row.get::<_, String>(0))
    });
    Some(StorePath::parse(&first.ok()?)?.dir().into())
}

/// Runs `query` on one consistent state of the database.
pub fn read<T>(
    state_dir: &Utf8Path,
    query: impl Fn(&Database) -> rusqlite::Result<T>,
) -> Result<T, DatabaseError> {
    let [file, log] = files(state_dir);
    let modified = || -> Option<SystemTime> { file.metadata().ok()?.modified().ok() };
    for _ in 0..ATTEMPTS {
        // With no log, SQLite would create one, which an ordinary user cannot. `immutable` avoids
        // that, but it takes no locks and ignores a log, so it is sound only if nothing wrote.
        let before = modified();
        let immutable = !log.metadata().is_ok_and(|log| log.len() > 0);
        let result = Database::open(&file, immutable).and_then(|database| query(&database));
        if !immutable || modified() == before {
            return Ok(result?);
        }
    }
    Err(DatabaseError::Changing)
}

pub struct Database(Connection);

impl Database {
    fn open(file: &Utf8Path, immutable: bool) -> rusqlite::Result<Self> {
        let escaped = file.as_str().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let uri = format!("file://{escaped}?immutable={}", u8::from(immutable));
        let connection =
            Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
        connection.execute_batch("begin")?;
        Ok(Self(connection))
    }

    /// The records of those paths that are valid.
    pub fn records(&self, paths: &[StorePath]) -> rusqlite::Result<Vec<Record>> {
        paths.iter().filter_map(|path| self.record(path).transpose()).collect()
    }

    fn record(&self, path: &StorePath) -> rusqlite::Result<Option<Record>> {
        let row: Option<(i64, String, Option<String>)> = self
            .0
            .prepare_cached("select id, hash, deriver from ValidPaths where path = ?")?
            .query_row([path.as_str()], |row| row.try_into())
            .optional()?;
        let Some((id, hash, deriver)) = row else {
            return Ok(None);
        };
        let references: Vec<String> = self
            .0
            .prepare_cached("select path from Refs join ValidPaths on reference = id where referrer = ?")?
            .query_map([id], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Some(Record {
            deriver: deriver.as_deref().and_then(StorePath::parse),
            references: references.iter().filter_map(|text| StorePath::parse(text)).collect(),
            nar_sha256: parse_sha256(&hash),
            ..Record::bare(path.clone())
        }))
    }
}
