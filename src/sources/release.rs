//! Recognises a release of ROCm or CUDA by the file in which its vendor states the version.

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::read;
use super::source::{Entry, Found, Integrity, PackageSet, Reader, Source, found};
use crate::model::package::{Manager, Package, is_system_prefix};
use crate::model::version::Version;
use crate::model::{lock, profile};
use crate::roles::Vendor;

/// A tree as one package. That claim is the weakest, and counts only if no manager installed the tree.
pub const READER: Reader =
    Reader { rooted_at: |root| Release::at(root)?.map_or(Ok(None), Release::into_source), ..Reader::NONE };

/// A tree such as /opt/rocm-6.4.3 or /usr/local/cuda-13.0.
#[derive(Debug, Clone, PartialEq)]
pub struct Release {
    pub vendor: Vendor,
    /// As the vendor writes it: `6.4.3-47`.
    pub version: String,
    pub root: Utf8PathBuf,
    /// The real path of a file that every such tree has. Whoever owns it installed the tree.
    pub key_file: Utf8PathBuf,
}

impl Release {
    /// The release whose tree starts at `root`, a real path.
    pub fn at(root: &Utf8Path) -> Result<Option<Self>, SourceError> {
        let text = |name: &str| match read::exists(&root.join(name))? && root.join(name).is_file() {
            true => read::lossy_text(&root.join(name)),
            false => Ok(String::new()),
        };
        let has = |names: &[&str]| names.iter().any(|name| root.join(name).exists());
        let rocm = text(".info/version")?.trim_start_matches('\u{feff}').trim().to_owned();
        let (vendor, version, key_file) = if is_system_prefix(root) {
            return Ok(None);
        } else if rocm.starts_with(|c: char| c.is_ascii_digit()) {
            (Vendor::Amd, rocm.split_whitespace().next().map(Into::into), ".info/version")
        } else if has(&[".info/version"]) && has(&["include/hip", "amdgcn", "llvm"]) {
            return Err(SourceError::malformed(
                &root.join(".info/version"),
                "ROCm's version",
                "it starts with no number",
            ));
        } else if has(&["bin/ptxas", "nvvm"]) {
            let stated =
                cuda_version(&text("version.json")?, &text("version.txt")?, &text("include/cuda.h")?);
            (Vendor::Nvidia, stated, if has(&["bin/ptxas"]) { "bin/ptxas" } else { "nvvm" })
        } else {
            return Ok(None);
        };
        // A profile imitates both vendors' trees.
        let is_profile =
            |dir: &Utf8Path| dir.join(lock::FILE_NAME).exists() && dir.join(profile::SHIM).exists();
        let Some(version) = version.filter(|_| !root.ancestors().take(2).any(is_profile)) else {
            return Ok(None);
        };
        let key_file = root.join(key_file);
        let key_file = key_file.canonicalize_utf8().map_err(SourceError::unreadable(&key_file))?;
        Ok(Some(Self { vendor, version, root: root.into(), key_file }))
    }

    /// The innermost release that holds a real path.
    pub fn around(real_path: &Utf8Path) -> Result<Option<Self>, SourceError> {
        real_path.ancestors().find_map(|root| Self::at(root).transpose()).transpose()
    }

    pub fn number(&self) -> Version {
        Version::find_in(&self.version)
    }

    fn into_source(self) -> Found {
        let name = if self.vendor == Vendor::Amd { "rocm" } else { "cuda" };
        let origin = self.root.to_string();
        let id = format!("{name}-{}", self.version);
        let package = Package {
            manager: Manager::Vendor,
            name: name.into(),
            version: self.version,
            id,
            prefix: Some(self.root),
        };
        let (entries, records) = (vec![Entry::new(0, package, [])], vec![self.key_file]);
        found(Unpacked(PackageSet { origin, entries, records, ..PackageSet::default() }))
    }
}

/// `version.json` came with CUDA 11.1. Wheels and container images have neither that nor `version.txt`.
fn cuda_version(json: &str, text: &str, header: &str) -> Option<String> {
    let json: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    let stated = json["cuda"]["version"]
        .as_str()
        .or_else(|| text.strip_prefix("CUDA Version")?.split_whitespace().next());
    stated.map(Into::into).or_else(|| {
        let number = header.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION "))?;
        let number = Version::find_in(number).major();
        Some(format!("{}.{}", number / 1000, number % 1000 / 10))
    })
}

struct Unpacked(PackageSet);

impl Source for Unpacked {
    fn set(&self) -> &PackageSet {
        &self.0
    }

    fn check_integrity(&self, _entry: usize) -> Integrity {
        Integrity::Unverified("an unpacked tree has no recorded hashes".into())
    }
}

#[cfg(test)]
mod tests {
    use super::cuda_version;

    #[test]
    fn cudas_version_comes_from_the_most_exact_file_at_hand() {
        let (json, header) = (r#"{"cuda": {"version": "13.0.2"}}"#, "#define CUDA_VERSION 12090\n");
        assert_eq!(cuda_version(json, "", header).unwrap(), "13.0.2");
        assert_eq!(cuda_version("", "CUDA Version 10.2.89\n", header).unwrap(), "10.2.89");
        assert_eq!(cuda_version(r#"{"version": 1}"#, "", header).unwrap(), "12.9");
        assert_eq!(cuda_version("", "", ""), None);
    }
}
