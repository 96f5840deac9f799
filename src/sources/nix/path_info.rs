//! Store paths, what Nix registers about each, and the derivations that built them.

use std::collections::BTreeMap;
use std::fmt;

use camino::Utf8Path;
use nix_derivation::{NixHash, StoreDir};

use crate::sources::error::SourceError;
use crate::sources::read;

/// The largest in nixpkgs, which list a whole system's inputs, are a few megabytes.
const MAX_DRV_MIB: u64 = 64;
/// The hash that starts a base name, with the dash after it.
const HASH_PART: usize = 33;
/// How the names of a toolchain's outputs end, other than `out`.
const SPLIT_OUTPUTS: [&str; 4] = ["-bin", "-dev", "-lib", "-libgcc"];

/// A well-formed `STORE_DIR/HASH-NAME`, so that its base name cannot lead out of a directory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StorePath {
    text: String,
    base_starts: usize,
}

impl StorePath {
    pub fn parse(text: &str) -> Option<Self> {
        let (dir, base) = text.rsplit_once('/')?;
        (StoreDir::new(dir).is_ok() && is_base_name(base))
            .then(|| Self { text: text.into(), base_starts: dir.len() + 1 })
    }

    pub fn in_dir(dir: &str, base: &str) -> Option<Self> {
        is_base_name(base).then(|| Self::parse(&format!("{dir}/{base}")))?
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn as_path(&self) -> &Utf8Path {
        Utf8Path::new(&self.text)
    }

    pub fn dir(&self) -> &str {
        &self.text[..self.base_starts - 1]
    }

    pub fn base(&self) -> &str {
        &self.text[self.base_starts..]
    }

    pub fn name(&self) -> &str {
        &self.base()[HASH_PART..]
    }

    /// For a `.drv`, the name of its default output.
    pub fn derivation_name(&self) -> &str {
        self.name().strip_suffix(".drv").unwrap_or(self.name())
    }

    /// Which output of `deriver` this is. Nix names each but `out` by a suffix.
    pub fn output_of(&self, deriver: &StorePath) -> Option<&str> {
        match self.name().strip_prefix(deriver.derivation_name())? {
            "" => Some("out"),
            suffix => suffix.strip_prefix('-'),
        }
    }
}

impl fmt::Display for StorePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn is_base_name(base: &str) -> bool {
    nix_derivation::StorePath::from_basename(base.as_bytes()).is_ok()
}

/// What Nix calls `ValidPathInfo`, with two facts from the path's derivation.
#[derive(Debug, Clone, PartialEq)]
pub struct PathInfo {
    pub path: StorePath,
    pub deriver: Option<StorePath>,
    pub references: Vec<StorePath>,
    pub nar_sha256: Option<[u8; 32]>,
    /// The other outputs of its derivation, which it need not refer to.
    pub siblings: Vec<StorePath>,
    /// What its derivation declares.
    pub declared_name: Option<DrvName>,
}

impl PathInfo {
    /// A path of which nothing else is known.
    pub fn bare(path: StorePath) -> Self {
        Self {
            path,
            deriver: None,
            references: Vec::new(),
            nar_sha256: None,
            siblings: Vec::new(),
            declared_name: None,
        }
    }

    /// The declared name, or else that of the registered name, without its output's suffix.
    pub fn drv_name(&self) -> DrvName {
        match (&self.declared_name, &self.deriver) {
            (Some(declared), _) => declared.clone(),
            (None, Some(deriver)) if self.path.output_of(deriver).is_some() => {
                DrvName::from_name(deriver.derivation_name())
            }
            // A reference graph has no derivers, so only the usual suffixes can be recognised.
            _ => {
                let DrvName { name, version } = DrvName::from_name(self.path.name());
                let bare = SPLIT_OUTPUTS.iter().find_map(|suffix| version.strip_suffix(suffix));
                DrvName { name, version: bare.unwrap_or(&version).into() }
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DrvName {
    pub name: String,
    pub version: String,
}

impl DrvName {
    /// As `builtins.parseDrvName`: the version follows the first dash that no letter follows.
    pub fn from_name(full: &str) -> Self {
        let dash =
            full.as_bytes().windows(2).position(|pair| pair[0] == b'-' && !pair[1].is_ascii_alphabetic());
        let (name, version) = dash.map_or((full, ""), |dash| (&full[..dash], &full[dash + 1..]));
        Self { name: name.into(), version: version.into() }
    }
}

/// What a `.drv` file declares.
pub struct Derivation {
    pub declared_name: DrvName,
    /// A content-addressed output has no path until it is built.
    pub outputs: BTreeMap<String, Option<StorePath>>,
}

impl Derivation {
    pub fn read(file: &Utf8Path, name: &str, store_dir: &str) -> Result<Self, SourceError> {
        Self::parse(&read::bytes(file, MAX_DRV_MIB)?, name, store_dir)
            .map_err(|cause| SourceError::malformed(file, "a Nix derivation", cause))
    }

    /// `name` is the file's, without its hash and `.drv`.
    pub fn parse(bytes: &[u8], name: &str, store_dir: &str) -> Result<Self, nix_derivation::Error> {
        let dir = StoreDir::new(store_dir)?;
        let parsed =
            nix_derivation::Derivation::from_aterm_bytes_in(bytes.trim_ascii_end(), name, dir.clone())?;
        let attribute = |key: &str| match parsed.structured_attrs() {
            Some(attributes) => attributes.get(key)?.as_str(),
            None => str::from_utf8(parsed.environment().get(key)?).ok(),
        };

        let name = attribute("name").unwrap_or(name);
        let by_rule = DrvName::from_name(name);
        let declared_name = DrvName {
            name: attribute("pname").map_or(by_rule.name, Into::into),
            version: attribute("version").map_or(by_rule.version, Into::into),
        };
        let mut outputs = BTreeMap::new();
        for (output_name, output) in parsed.outputs() {
            let path = output.path_in(&dir, name, output_name)?;
            outputs
                .insert(output_name.clone(), path.and_then(|path| StorePath::parse(&dir.render_path(&path))));
        }
        Ok(Self { declared_name, outputs })
    }
}

/// The digest in any of Nix's spellings: SRI, `sha256:` with nix32, hex or base64, or bare.
pub fn parse_sha256(text: &str) -> Option<[u8; 32]> {
    match NixHash::parse(text).or_else(|_| NixHash::parse(&format!("sha256:{text}"))) {
        Ok(NixHash::Sha256(digest)) => Some(digest),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{DrvName, StorePath, parse_sha256};

    #[test]
    fn splits_names_as_nix_does() {
        for (full, name, version) in [
            ("rocm-device-libs-20.0.0-rocm", "rocm-device-libs", "20.0.0-rocm"),
            ("rocm-toolchain", "rocm-toolchain", ""),
            ("cuda12.4-cuda_nvcc-12.4.99", "cuda12.4-cuda_nvcc", "12.4.99"),
            ("odd-", "odd-", ""),
        ] {
            assert_eq!(DrvName::from_name(full), DrvName { name: name.into(), version: version.into() });
        }
    }

    #[test]
    fn every_spelling_of_a_hash_gives_its_bytes() {
        let hex = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
        for spelling in [
            hex,
            &format!("sha256:{hex}"),
            "sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
            "sha256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
            "sha256:0mdqa9w1p6cmli6976v4wi0sw9r4p5prkj7lzfd1877wk11c9c73",
        ] {
            assert_eq!(parse_sha256(spelling).map(hex::encode).as_deref(), Some(hex), "{spelling}");
        }
    }

    #[test]
    fn a_store_path_cannot_lead_elsewhere() {
        let base = format!("{}-x", "a".repeat(32));
        assert_eq!(StorePath::in_dir("/nix/store", &base).unwrap().name(), "x");
        assert_eq!(StorePath::in_dir("/nix/store", &format!("../{base}")), None);
        assert_eq!(StorePath::parse(&format!("/nix/../etc/{base}")), None);
        assert_eq!(StorePath::parse(&format!("/nix/store/{base}/..")), None);
    }
}
