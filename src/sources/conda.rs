//! A conda prefix, read from the one record that `conda-meta` holds for each package.

use std::collections::HashMap;
use std::env;

use camino::Utf8Path;
use serde::Deserialize;

use super::error::SourceError;
use super::file_lists::{self, FileLists};
use super::read;
use super::source::{Entry, Found, Integrity, PackageSet, Reader};
use crate::model::package::{Manager, Package};

const METADATA: &str = "conda-meta";

pub const READER: Reader = Reader {
    at_path: resolve_and_open,
    active: || env::var("CONDA_PREFIX").map_or(Ok(None), |prefix| resolve_and_open(prefix.as_str().into())),
    rooted_at: open,
    ..Reader::NONE
};

fn resolve_and_open(prefix: &Utf8Path) -> Found {
    prefix.canonicalize_utf8().map_or(Ok(None), |real| open(&real))
}

fn open(prefix: &Utf8Path) -> Found {
    let dir = prefix.join(METADATA);
    if !dir.is_dir() {
        return Ok(None);
    }
    // The directory is a record too: its time changes when a package comes or goes.
    let mut record_files = vec![dir.clone()];
    let mut records = Vec::<PrefixRecord>::new();
    for child in dir.read_dir_utf8().map_err(SourceError::unreadable(&dir))? {
        let path = child.map_err(SourceError::unreadable(&dir))?.into_path();
        // macOS leaves `._name.json` beside each file that it copies.
        if path.extension() == Some("json") && path.file_name().is_some_and(|name| !name.starts_with('.')) {
            let record = serde_json::from_str(&read::text(&path)?);
            records.push(
                record.map_err(|cause| SourceError::malformed(&path, "a conda package record", cause))?,
            );
            record_files.push(path);
        }
    }
    record_files.sort();
    records.sort_by_cached_key(|record| (record.name.clone(), record.id()));

    let by_name: HashMap<_, _> =
        records.iter().zip(0..).map(|(record, index)| (&*record.name, index)).collect();
    let entry = |(index, record): (usize, &PrefixRecord)| {
        let package = Package {
            manager: Manager::Conda,
            name: record.name.clone(),
            version: record.version.clone(),
            id: record.id(),
            prefix: Some(prefix.into()),
        };
        // Virtual packages, such as `__glibc`, describe the machine and match no record.
        let dependencies = record.depends.iter().filter_map(|spec| by_name.get(name_in(spec)).copied());
        Entry::new(index, package, dependencies)
    };
    let entries = records.iter().enumerate().map(entry).collect();
    file_lists::source(
        prefix,
        PackageSet { entries, records: record_files, ..PackageSet::default() },
        records,
    )
}

/// `zstd` in `zstd >=1.5`, `zstd>=1.5` or `conda-forge::zstd[build=x]`.
fn name_in(spec: &str) -> &str {
    let qualified = spec.split([' ', '<', '>', '=', '!', '~', '[']).next().unwrap_or_default();
    qualified.rsplit(':').next().unwrap_or_default()
}

#[derive(Deserialize)]
struct PrefixRecord {
    name: String,
    version: String,
    build: String,
    #[serde(default)]
    depends: Vec<String>,
    #[serde(default)]
    files: Vec<String>,
    paths_data: Option<PathsData>,
}

#[derive(Deserialize)]
struct PathsData {
    paths: Vec<PathData>,
}

#[derive(Deserialize)]
struct PathData {
    #[serde(rename = "_path")]
    path: String,
    path_type: Option<String>,
    /// Of the file in the archive.
    sha256: Option<String>,
    /// Of the file once the prefix was written into it, in place of the placeholder.
    sha256_in_prefix: Option<String>,
    prefix_placeholder: Option<String>,
}

impl PrefixRecord {
    fn id(&self) -> String {
        format!("{}-{}-{}", self.name, self.version, self.build)
    }
}

impl PathData {
    fn installed_sha256(&self) -> Option<&str> {
        // Python rewrites its compiled files, and a link has no content of its own.
        if self.path_type.as_deref() != Some("hardlink") || self.path.ends_with(".pyc") {
            return None;
        }
        let unchanged = self.sha256.as_deref().filter(|_| self.prefix_placeholder.is_none());
        self.sha256_in_prefix.as_deref().or(unchanged)
    }
}

impl FileLists for Vec<PrefixRecord> {
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) {
        self[entry].files.iter().for_each(|file| visit(file));
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Integrity {
        let Some(data) = &self[entry].paths_data else {
            return Integrity::Unverified("its conda record has no hashes".into());
        };
        let recorded =
            data.paths.iter().filter_map(|file| Some((file.path.as_str(), file.installed_sha256()?)));
        file_lists::compare_checksums(root, file_lists::SHA256, recorded)
    }
}

#[cfg(test)]
mod tests {
    use super::name_in;

    #[test]
    fn finds_the_name_in_each_form_of_match_spec() {
        for spec in ["zstd", "zstd >=1.5,<1.6", "zstd>=1.5", "zstd 1.5 h_0", "conda-forge::zstd[build=x]"] {
            assert_eq!(name_in(spec), "zstd");
        }
    }
}
