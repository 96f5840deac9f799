//! A conda prefix, read from the one record that `conda-meta` holds for each package.

use std::collections::{BTreeSet, HashMap};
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
    if !read::exists(&dir)? || dir.is_file() {
        return Ok(None);
    }
    // The directory is a record too: its time changes when a package comes or goes.
    let mut record_files = vec![dir.clone()];
    let mut records = Vec::<PrefixRecord>::new();
    // macOS leaves `._name.json` beside each file that it copies.
    for name in read::names(&dir)?.iter().filter(|name| name.ends_with(".json") && !name.starts_with('.')) {
        let path = dir.join(name);
        let record = serde_json::from_str(&read::text(&path)?);
        records.push(record.map_err(|cause| SourceError::malformed(&path, "a conda package record", cause))?);
        record_files.push(path);
    }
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
    let history = read::optional(read::lossy_text(&dir.join("history")))?.unwrap_or_default();
    let unrecorded = installed_names(&history).into_iter().filter(|name| !by_name.contains_key(name));
    let unlisted = records.iter().filter(|record| record.files.is_none()).map(|record| record.name.as_str());
    let gap = |name| {
        format!(
            "{dir} has lost the files of {name}\nhint: `conda install --force-reinstall {name}` records them again"
        )
    };
    let gaps = unrecorded.chain(unlisted).take(1).map(gap).collect();
    file_lists::source(
        prefix,
        PackageSet { entries, records: record_files, gaps, ..PackageSet::default() },
        records,
    )
}

/// Replays the lines `+CHANNEL::NAME-VERSION-BUILD` and `-CHANNEL::NAME-VERSION-BUILD`.
fn installed_names(history: &str) -> BTreeSet<&str> {
    let mut installed = BTreeSet::new();
    for transaction in history.split("\n==>") {
        let names = |sign| {
            let ids =
                transaction.lines().filter_map(move |line| line.strip_prefix(sign)?.rsplit("::").next());
            ids.filter_map(|id| id.rsplitn(3, '-').nth(2))
        };
        names('-').for_each(|name| _ = installed.remove(name));
        installed.extend(names('+'));
    }
    installed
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
    files: Option<Vec<String>>,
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
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) -> Result<(), SourceError> {
        self[entry].files.iter().flatten().for_each(|file| visit(file));
        Ok(())
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Result<Integrity, SourceError> {
        let Some(data) = &self[entry].paths_data else {
            return Ok(Integrity::Unverified("its conda record has no hashes".into()));
        };
        let recorded =
            data.paths.iter().filter_map(|file| Some((file.path.as_str(), file.installed_sha256()?)));
        Ok(file_lists::compare_checksums(root, file_lists::SHA256, recorded))
    }
}

#[cfg(test)]
mod tests {
    use super::{installed_names, name_in};

    #[test]
    fn an_upgrade_keeps_a_name_in_the_history_and_a_removal_does_not() {
        let history = "==> 1 <==\n+c/linux-64::a-b-1-0\n+c::gone-1-0\n==> 2 <==\n+c::a-b-2-0\n-c::a-b-1-0\n-c::gone-1-0\n";
        assert_eq!(installed_names(history), ["a-b"].into());
    }

    #[test]
    fn finds_the_name_in_each_form_of_match_spec() {
        for spec in ["zstd", "zstd >=1.5,<1.6", "zstd>=1.5", "zstd 1.5 h_0", "conda-forge::zstd[build=x]"] {
            assert_eq!(name_in(spec), "zstd");
        }
    }
}
