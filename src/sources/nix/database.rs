//! A store's `db.sqlite`, read without writing anything beside it.

use camino::{Utf8Path, Utf8PathBuf};
use rusqlite::{Connection, OptionalExtension};

use super::record::{Record, StorePath, parse_sha256};
use crate::sources::sqlite::{self, DatabaseError};

/// The database and its write-ahead log.
pub fn files(state_dir: &Utf8Path) -> [Utf8PathBuf; 2] {
    let file = state_dir.join("db/db.sqlite");
    let log = sqlite::log_of(&file);
    [file, log]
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
    let [file, _] = files(state_dir);
    sqlite::read(&file, |connection| query(&Database(connection)))
}

pub struct Database<'a>(&'a Connection);

impl Database<'_> {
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
