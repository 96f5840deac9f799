//! dpkg's database: Debian, Ubuntu and their kin.

pub mod status;

use std::collections::{HashMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};

use self::status::Stanza;
use super::checksum::{self, Algorithm};
use super::listing::{self, Catalogue, FileLists};
use super::{Entry, Integrity, Source, SourceError, text};
use crate::model::package::{Manager, Package};

/// The packages that dpkg installed under `root`, a real path.
pub fn recognise(root: &Utf8Path) -> Result<Option<Box<dyn Source>>, SourceError> {
    let database = root.join("var/lib/dpkg");
    let (status_file, diversions_file) = (database.join("status"), database.join("diversions"));
    if !status_file.exists() {
        return Ok(None);
    }
    let status = text::read_lossy(&status_file)?;
    let mut stanzas = status::parse(&status).map_err(|error| SourceError::Malformed {
        path: status_file.clone(),
        expected: "a dpkg status file",
        cause: error.to_string(),
    })?;
    stanzas.retain(|stanza| !matches!(stanza.state, "not-installed" | "config-files"));
    stanzas.sort_by_key(|stanza| (stanza.name, stanza.arch));

    let mut records = vec![status_file];
    let mut diversions = HashMap::new();
    if diversions_file.exists() {
        diversions = parse_diversions(&text::read_lossy(&diversions_file)?);
        records.push(diversions_file);
    }
    let warnings = stanzas
        .iter()
        .filter(|stanza| stanza.state == "half-installed")
        .map(|stanza| format!("dpkg did not finish installing {}, so files may be missing", stanza.name))
        .collect();
    let lists =
        InfoFiles { dir: database.join("info"), stems: stanzas.iter().map(stem).collect(), diversions };
    Ok(Some(Catalogue { entries: entries(&stanzas, root), records, warnings, lists }.into_source(root)))
}

fn entries(stanzas: &[Stanza], root: &Utf8Path) -> Vec<Entry> {
    let mut named = HashMap::<&str, Vec<usize>>::new();
    let mut providers = named.clone();
    for (index, stanza) in stanzas.iter().enumerate() {
        named.entry(stanza.name).or_default().push(index);
        for name in &stanza.provides {
            providers.entry(name).or_default().push(index);
        }
    }
    let entry = |(index, stanza): (usize, &Stanza)| {
        let dependencies = stanza.depends.iter().flat_map(|alternatives| {
            let installed = alternatives.iter().find_map(|name| named.get(name).or(providers.get(name)));
            // A 64-bit program does not need the 32-bit build of its library.
            listing::prefer(installed.map_or(&[], Vec::as_slice), |other| stanzas[other].arch == stanza.arch)
        });
        let package = Package {
            manager: Manager::Dpkg,
            name: stanza.name.into(),
            version: stanza.version.into(),
            id: format!("{}_{}_{}", stanza.name, stanza.version, stanza.arch),
            prefix: listing::prefix(root),
        };
        listing::entry(index, package, dependencies)
    };
    stanzas.iter().enumerate().map(entry).collect()
}

/// What a package's files in `info/` are called, less the extension.
fn stem(stanza: &Stanza) -> String {
    if stanza.multi_arch_same { format!("{}:{}", stanza.name, stanza.arch) } else { stanza.name.into() }
}

/// Every package but `keeper` has its file at `moved_to`.
pub struct Diversion {
    moved_to: String,
    keeper: String,
}

/// The file has three lines for each diversion.
pub fn parse_diversions(text: &str) -> HashMap<String, Diversion> {
    let lines: Vec<_> = text.lines().map(|line| line.trim_start_matches('/')).collect();
    let diversion = |&[from, to, keeper]: &[&str; 3]| {
        (from.to_owned(), Diversion { moved_to: to.into(), keeper: keeper.into() })
    };
    lines.as_chunks().0.iter().map(diversion).collect()
}

struct InfoFiles {
    dir: Utf8PathBuf,
    stems: Vec<String>,
    diversions: HashMap<String, Diversion>,
}

impl InfoFiles {
    fn read(&self, entry: usize, extension: &str) -> Option<String> {
        let name = format!("{}.{extension}", self.stems[entry]);
        listing::is_confined(&name).then(|| text::read_lossy(&self.dir.join(name)).ok())?
    }

    fn divert<'a>(&'a self, entry: usize, path: &'a str) -> &'a str {
        let path = path.trim_start_matches('/');
        match self.diversions.get(path) {
            Some(diversion) if self.stems[entry].split(':').next() != Some(&diversion.keeper) => {
                &diversion.moved_to
            }
            _ => path,
        }
    }
}

impl FileLists for InfoFiles {
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) {
        // dpkg, too, takes a missing list for a package without files.
        for line in self.read(entry, "list").unwrap_or_default().lines() {
            visit(self.divert(entry, line));
        }
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Integrity {
        let Some(sums) = self.read(entry, "md5sums") else {
            return Integrity::Unverified("dpkg has no md5sums for it".into());
        };
        // A file that another package took over through `Replaces` leaves the list but not the sums.
        let list = self.read(entry, "list").unwrap_or_default();
        let listed: HashSet<_> = list.lines().map(|line| line.trim_start_matches('/')).collect();
        let recorded = sums.lines().filter_map(|line| line.split_once("  "));
        let recorded = recorded.filter(|(_, path)| listed.contains(path));
        checksum::compare(root, Algorithm::Md5, recorded.map(|(sum, path)| (self.divert(entry, path), sum)))
    }
}

#[cfg(test)]
mod tests;
