//! A Python environment, read from the `*.dist-info` directory that each installed wheel leaves.

use std::collections::HashMap;

use camino::{Utf8Path, Utf8PathBuf};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};

use super::error::SourceError;
use super::file_lists::{self, FileLists};
use super::read;
use super::source::{Entry, Found, Integrity, PackageSet, Reader};
use crate::model::package::{Manager, Package};

const VENV_MARKER: &str = "pyvenv.cfg";

pub const READER: Reader = Reader {
    at_path: |path| open(&path.canonicalize_utf8().map_err(SourceError::unreadable(path))?),
    rooted_at: |dir| match open(dir) {
        // Any directory above a file is tried, and a home directory may forbid listing.
        Err(SourceError::Unreadable { path, cause })
            if path == dir && cause.kind() == std::io::ErrorKind::PermissionDenied =>
        {
            Ok(None)
        }
        found => found,
    },
    ..Reader::NONE
};

/// `dir` is a virtual environment, a `site-packages` directory, or the target of `pip install --target`.
fn open(dir: &Utf8Path) -> Found {
    if !dir.is_dir() {
        return Ok(None);
    }
    // Wheels may install headers and programs outside `site-packages`, into the prefix three levels up.
    let is_site = matches!(dir.file_name(), Some("site-packages" | "dist-packages"));
    let root = dir.ancestors().nth(3).filter(|_| is_site).unwrap_or(dir);
    let is_venv = read::exists(&root.join(VENV_MARKER))?;
    let (origin, sites) = if is_venv { (root, sites_of(root)?) } else { (dir, vec![dir.to_owned()]) };

    let mut set = PackageSet { origin: origin.to_string(), records: sites.clone(), ..PackageSet::default() };
    let mut wheels = Vec::new();
    for site in &sites {
        // pip renames a directory to start with `~` while it replaces the package.
        let is_record = |name: &&String| name.ends_with(".dist-info") && !name.starts_with(['~', '.']);
        for name in read::names(site)?.iter().filter(is_record) {
            let dist_info = site.join(name);
            let lost = |file| {
                format!(
                    "{dist_info} has lost its {file}\nhint: `pip install --force-reinstall` writes it again"
                )
            };
            let Some(metadata) = read::optional(read::lossy_text(&dist_info.join("METADATA")))? else {
                set.gaps.push(lost("METADATA"));
                continue;
            };
            let record = dist_info.join("RECORD");
            if !read::exists(&record)? {
                // A distribution's own packages have none.
                set.gaps.extend((is_venv || !is_site).then(|| lost("RECORD")));
                continue;
            }
            let site = site.strip_prefix(root).unwrap_or(site).into();
            match Wheel::new(&metadata, site, record.clone()) {
                Some(wheel) => wheels.push(wheel),
                None => set.gaps.push(lost("name or version")),
            }
            set.records.push(record);
        }
    }
    if wheels.is_empty() && set.gaps.is_empty() && !is_venv {
        return Ok(None);
    }

    wheels.sort_by(|a, b| (&a.name, &a.version).cmp(&(&b.name, &b.version)));
    let by_name: HashMap<_, _> = wheels.iter().map(|wheel| &wheel.name).zip(0..).collect();
    let entry = |(index, wheel): (usize, &Wheel)| {
        let package = Package {
            manager: Manager::Pypi,
            name: wheel.name.clone(),
            version: wheel.version.clone(),
            id: format!("{}-{}", wheel.name, wheel.version),
            prefix: Some(origin.into()),
        };
        Entry::new(index, package, wheel.requires.iter().filter_map(|name| by_name.get(name).copied()))
    };
    set.entries = wheels.iter().enumerate().map(entry).collect();
    file_lists::source(root, set, wheels)
}

fn sites_of(venv: &Utf8Path) -> Result<Vec<Utf8PathBuf>, SourceError> {
    let mut sites = Vec::new();
    // `lib64` is usually a link to `lib`.
    for lib in ["lib", "lib64"].map(|name| venv.join(name)).iter().filter(|lib| !lib.is_symlink()) {
        for python in read::optional(read::names(lib))?.unwrap_or_default() {
            let site = lib.join(python).join("site-packages");
            sites.extend(read::exists(&site)?.then_some(site));
        }
    }
    Ok(sites)
}

struct Wheel {
    name: String,
    version: String,
    requires: Vec<String>,
    /// Relative to the root. The paths in `RECORD` start from here.
    site: Utf8PathBuf,
    record: Utf8PathBuf,
}

impl Wheel {
    fn new(metadata: &str, site: Utf8PathBuf, record: Utf8PathBuf) -> Option<Self> {
        let headers = metadata.lines().take_while(|line| !line.is_empty());
        let values = |field: &'static str| {
            let fields = headers.clone().filter_map(|line| line.split_once(':'));
            fields.filter(move |(name, _)| name.eq_ignore_ascii_case(field)).map(|(_, value)| value.trim())
        };
        let is_for_an_extra =
            |line: &str| line.split_once(';').is_some_and(|(_, marker)| marker.contains("extra"));
        Some(Self {
            name: normalised_name(values("Name").next()?),
            version: values("Version").next()?.into(),
            requires: values("Requires-Dist")
                .filter(|line| !is_for_an_extra(line))
                .map(normalised_name)
                .collect(),
            site,
            record,
        })
    }

    /// Each file's path below the root, and its `ALGORITHM=DIGEST` if it has one.
    fn files(&self) -> Result<Vec<(String, String)>, SourceError> {
        let text = read::lossy_text(&self.record)?;
        let malformed = |cause| SourceError::malformed(&self.record, "a wheel's RECORD", cause);
        let rows: Option<Vec<_>> = text.lines().filter(|line| !line.is_empty()).map(parse_row).collect();
        let rows = rows.ok_or_else(|| malformed("a line is not `path,hash,size`"))?;
        // RECORD lists itself and METADATA.
        if !["/RECORD", "/METADATA"].iter().all(|own| rows.iter().any(|(path, _)| path.ends_with(own))) {
            return Err(malformed("it is cut short"));
        }
        Ok(rows
            .into_iter()
            .filter_map(|(path, hash)| Some((join(&self.site, &path)?, hash.into())))
            .collect())
    }
}

/// As PEP 503 has it, of the name that starts `text`: `a-b` for `A_b[extra] >= 1`.
fn normalised_name(text: &str) -> String {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).unwrap_or(text.len());
    let words: Vec<_> = text[..end].split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase()
}

/// A row is CSV, and only its path can need quotes.
fn parse_row(line: &str) -> Option<(String, &str)> {
    let (path, hash) = line.rsplit_once(',')?.0.rsplit_once(',')?;
    let quoted = path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    Some((quoted.map_or(path.into(), |path| path.replace("\"\"", "\"")), hash))
}

/// `None` for a path that leaves the root.
fn join(site: &Utf8Path, path: &str) -> Option<String> {
    let (mut dir, mut path) = (site, path);
    while let Some(rest) = path.strip_prefix("../") {
        (dir, path) = (dir.parent()?, rest);
    }
    Some(dir.join(path).into())
}

impl FileLists for Vec<Wheel> {
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) -> Result<(), SourceError> {
        self[entry].files()?.iter().for_each(|(path, _)| visit(path));
        Ok(())
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Result<Integrity, SourceError> {
        // Python rewrites its compiled files.
        let mut files = self[entry].files()?;
        files.retain(|(path, hash)| !hash.is_empty() && !path.ends_with(".pyc"));
        for (_, hash) in &mut files {
            let digest = hash.strip_prefix("sha256=").map(|digest| digest.trim_end_matches('='));
            match digest.and_then(|digest| BASE64URL_NOPAD.decode(digest.as_bytes()).ok()) {
                Some(digest) => *hash = HEXLOWER.encode(&digest),
                None => return Ok(Integrity::Unverified("its RECORD has hashes other than SHA-256".into())),
            }
        }
        let recorded = files.iter().map(|(path, hash)| (path.as_str(), hash.as_str()));
        Ok(file_lists::compare_checksums(root, file_lists::SHA256, recorded))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_headers_of_metadata_and_not_its_description() {
        let metadata = "Name: My_Lib.x\r\nVersion: 1.0+cu13\r\nRequires-Dist: NVIDIA_nvvm[a]>=1; os_name == 'posix'\r\n\
            Requires-Dist: pytest; extra == 'test'\r\n\r\nRequires-Dist: prose\r\n";
        let wheel = Wheel::new(metadata, "".into(), "".into()).unwrap();
        assert_eq!((&*wheel.name, &*wheel.version), ("my-lib-x", "1.0+cu13"));
        assert_eq!(wheel.requires, ["nvidia-nvvm"]);
    }

    #[test]
    fn a_row_may_be_quoted_or_lead_out_of_site_packages() {
        assert_eq!(parse_row(r#""a,""b"".h",sha256=x,1"#), Some((r#"a,"b".h"#.into(), "sha256=x")));
        assert_eq!(parse_row("cut/short.h,sha2"), None);
        let site = Utf8Path::new("lib/python3.11/site-packages");
        assert_eq!(join(site, "../../../include/a.h").as_deref(), Some("include/a.h"));
        assert_eq!(join(site, "../../../../a.h"), None);
    }
}
