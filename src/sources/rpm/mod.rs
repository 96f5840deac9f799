//! rpm's database: RHEL, SLES, Fedora and their kin.

pub mod header;
pub mod query;

use std::collections::HashMap;

use camino::Utf8Path;
use rusqlite::Row;

use self::header::Header;
use super::error::SourceError;
use super::file_lists::{self, FileLists};
use super::read;
use super::source::{Entry, Found, Integrity, PackageSet};
use crate::model::package::{Manager, Package};

const DIRECTORIES: [&str; 2] = ["usr/lib/sysimage/rpm", "var/lib/rpm"];
const SQLITE: &str = "rpmdb.sqlite";
/// SQLite, ndb and Berkeley DB: newest first, since an upgrade can leave the older one behind.
const DATABASES: [&str; 3] = [SQLITE, "Packages.db", "Packages"];

/// The packages that rpm installed under `root`, a real path.
pub fn open(root: &Utf8Path) -> Found {
    let mut paths = DATABASES.iter().flat_map(|name| DIRECTORIES.map(|dir| root.join(dir).join(name)));
    let found = paths.find_map(|path| read::exists(&path).map(|exists| exists.then_some(path)).transpose());
    let Some(database) = found.transpose()? else {
        return Ok(None);
    };
    let mut records = vec![database.clone()];
    let mut gaps = Vec::new();
    let mut headers = if database.ends_with(SQLITE) {
        records.extend(Some(read::sqlite_log(&database)).filter(|log| log.exists()));
        read_sqlite(&database, &mut gaps)?
    } else {
        query::read(&database, &mut gaps)?
    };
    // rpm stores the keys that it trusts as if they were packages.
    headers.retain(|header| header.name != "gpg-pubkey");
    headers.sort_by_cached_key(|header| (header.name.clone(), header.id()));
    let entries = entries(&headers, root);
    file_lists::source(root, PackageSet { entries, records, gaps, ..PackageSet::default() }, headers)
}

fn read_sqlite(database: &Utf8Path, gaps: &mut Vec<String>) -> Result<Vec<Header>, SourceError> {
    let headers = read::sqlite(database, |connection| {
        let mut statement = connection.prepare("SELECT hnum, blob FROM Packages")?;
        let parse = |row: &Row| Ok((row.get(0)?, row.get_ref(1)?.as_blob().ok().and_then(header::parse)));
        statement.query_map([], parse)?.collect::<Result<Vec<(i64, _)>, _>>()
    })
    .map_err(|error| SourceError::malformed(database, "a readable rpm database", error))?;
    // rpm, too, carries on past a damaged header.
    for (number, _) in headers.iter().filter(|(_, header)| header.is_none()) {
        gaps.push(format!("{database}: header {number} is damaged, so its package is left out\nhint: `rpm --rebuilddb` repairs the database"));
    }
    Ok(headers.into_iter().filter_map(|(_, header)| header).collect())
}

fn entries(headers: &[Header], root: &Utf8Path) -> Vec<Entry> {
    let required = headers.iter().flat_map(Header::required_names);
    let mut providers: HashMap<_, _> = required.map(|name| (name, Vec::new())).collect();
    for (index, header) in headers.iter().enumerate() {
        // Each file is a capability too, as in `Requires: /usr/bin/ld`.
        for name in header.provides.iter().chain(header.installed_files().map(|file| &file.path)) {
            if let Some(found) = providers.get_mut(name.as_str()) {
                found.push(index);
            }
        }
    }
    let entry = |(index, header): (usize, &Header)| {
        let dependencies = header.required_names().flat_map(|name| {
            // Builds for two architectures, or of two ROCm releases, provide the same names side by side.
            let providers = file_lists::prefer(&providers[name], |other| other == index);
            let providers = file_lists::prefer(&providers, |other| headers[other].arch == header.arch);
            file_lists::prefer(&providers, |other| headers[other].release == header.release)
        });
        let package = Package {
            manager: Manager::Rpm,
            name: header.name.clone(),
            version: header.full_version(),
            id: header.id(),
            prefix: file_lists::prefix(root),
        };
        Entry::new(index, package, dependencies)
    };
    headers.iter().enumerate().map(entry).collect()
}

impl FileLists for Vec<Header> {
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) -> Result<(), SourceError> {
        self[entry].installed_files().for_each(|file| visit(file.relative_path()));
        Ok(())
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Result<Integrity, SourceError> {
        let Some(checksum) = self[entry].checksum() else {
            return Ok(Integrity::Unverified("its digests are neither MD5 nor SHA-256".into()));
        };
        let verified = self[entry].installed_files().filter(|file| file.is_verified());
        let recorded = verified.map(|file| (file.relative_path(), file.digest.as_str()));
        Ok(file_lists::compare_checksums(root, checksum, recorded))
    }
}
