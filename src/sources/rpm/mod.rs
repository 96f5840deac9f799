//! rpm's database: RHEL, SLES, Fedora and their kin.

pub mod header;
pub mod query;
mod record;

use std::collections::HashMap;

use camino::Utf8Path;
use rusqlite::Row;

use self::record::Record;
use super::listing::{self, Catalogue, FileLists};
use super::{Entry, Integrity, Source, SourceError, checksum, sqlite};
use crate::model::package::{Manager, Package};

const DIRECTORIES: [&str; 2] = ["usr/lib/sysimage/rpm", "var/lib/rpm"];
const SQLITE: &str = "rpmdb.sqlite";
/// Newest form first, since an upgrade can leave the older one behind.
const DATABASES: [&str; 3] = [SQLITE, "Packages.db", "Packages"];

/// The packages that rpm installed under `root`, a real path.
pub fn recognise(root: &Utf8Path) -> Result<Option<Box<dyn Source>>, SourceError> {
    let mut places = DATABASES.iter().flat_map(|name| DIRECTORIES.map(|dir| root.join(dir).join(name)));
    let Some(database) = places.find(|path| path.is_file()) else {
        return Ok(None);
    };
    let mut record_files = vec![database.clone()];
    let mut warnings = Vec::new();
    let mut records = if database.ends_with(SQLITE) {
        record_files.extend(Some(sqlite::log_of(&database)).filter(|log| log.exists()));
        read_sqlite(&database, &mut warnings)?
    } else {
        query::read(&database)?
    };
    // rpm stores the keys that it trusts as if they were packages.
    records.retain(|record| record.name != "gpg-pubkey");
    records.sort_by_cached_key(|record| (record.name.clone(), record.id()));
    let entries = entries(&records, root);
    Ok(Some(Catalogue { entries, records: record_files, warnings, lists: records }.into_source(root)))
}

fn read_sqlite(database: &Utf8Path, warnings: &mut Vec<String>) -> Result<Vec<Record>, SourceError> {
    let headers = sqlite::read(database, |connection| {
        let mut statement = connection.prepare("SELECT hnum, blob FROM Packages")?;
        let parse = |row: &Row| Ok((row.get(0)?, row.get_ref(1)?.as_blob().ok().and_then(header::parse)));
        statement.query_map([], parse)?.collect::<Result<Vec<(i64, _)>, _>>()
    })
    .map_err(|error| SourceError::Malformed {
        path: database.into(),
        expected: "a readable rpm database",
        cause: error.to_string(),
    })?;
    // rpm, too, carries on past a damaged header.
    for (number, _) in headers.iter().filter(|(_, record)| record.is_none()) {
        warnings.push(format!("{database}: header {number} is damaged, so its package is left out"));
    }
    Ok(headers.into_iter().filter_map(|(_, record)| record).collect())
}

fn entries(records: &[Record], root: &Utf8Path) -> Vec<Entry> {
    let required = records.iter().flat_map(Record::required_names);
    let mut providers: HashMap<_, _> = required.map(|name| (name, Vec::new())).collect();
    for (index, record) in records.iter().enumerate() {
        // Each file is a capability too, as in `Requires: /usr/bin/ld`.
        for name in record.provides.iter().chain(record.installed_files().map(|file| &file.path)) {
            if let Some(found) = providers.get_mut(name.as_str()) {
                found.push(index);
            }
        }
    }
    let entry = |(index, record): (usize, &Record)| {
        let dependencies = record.required_names().flat_map(|name| {
            // Builds for two architectures, or of two ROCm releases, provide the same names side by side.
            let providers = listing::prefer(&providers[name], |other| other == index);
            let providers = listing::prefer(&providers, |other| records[other].arch == record.arch);
            listing::prefer(&providers, |other| records[other].release == record.release)
        });
        let package = Package {
            manager: Manager::Rpm,
            name: record.name.clone(),
            version: record.full_version(),
            id: record.id(),
            prefix: listing::prefix(root),
        };
        listing::entry(index, package, dependencies)
    };
    records.iter().enumerate().map(entry).collect()
}

impl FileLists for Vec<Record> {
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) {
        self[entry].installed_files().for_each(|file| visit(file.relative_path()));
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Integrity {
        let Some(algorithm) = self[entry].algorithm() else {
            return Integrity::Unverified("its digests are neither MD5 nor SHA-256".into());
        };
        let fixed = self[entry].installed_files().filter(|file| file.is_fixed());
        checksum::compare(root, algorithm, fixed.map(|file| (file.relative_path(), file.digest.as_str())))
    }
}
