//! What a `.drv` file declares: a name, a version and outputs.

use std::collections::BTreeMap;
use std::{fs, io};

use camino::Utf8Path;
use nix_derivation::StoreDir;

use super::record::{Identity, StorePath};
use crate::sources::SourceError;

/// The largest in nixpkgs, which list a whole system's inputs, are a few megabytes.
const MAX_BYTES: u64 = 64 << 20;

pub const SIGNATURES: [&[u8]; 2] = [b"Derive(", b"DrvWithVersion("];

#[derive(Debug)]
pub struct Derivation {
    pub identity: Identity,
    /// A content-addressed output has no path until it is built.
    pub outputs: BTreeMap<String, Option<StorePath>>,
}

impl Derivation {
    pub fn read(file: &Utf8Path, name: &str, store_dir: &str) -> Result<Self, SourceError> {
        let bytes = file
            .metadata()
            .and_then(|metadata| match metadata.is_file() && metadata.len() <= MAX_BYTES {
                true => fs::read(file),
                false => Err(io::Error::other("it is not a regular file within the limit of 64 MiB")),
            })
            .map_err(SourceError::unreadable(file))?;
        Self::parse(&bytes, name, store_dir).map_err(|cause| SourceError::Malformed {
            path: file.into(),
            expected: "a Nix derivation",
            cause: cause.to_string(),
        })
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
        let by_rule = Identity::from_name(name);
        let identity = Identity {
            name: attribute("pname").map_or(by_rule.name, Into::into),
            version: attribute("version").map_or(by_rule.version, Into::into),
        };
        let mut outputs = BTreeMap::new();
        for (output_name, output) in parsed.outputs() {
            let path = output.path_in(&dir, name, output_name)?;
            outputs
                .insert(output_name.clone(), path.and_then(|path| StorePath::parse(&dir.render_path(&path))));
        }
        Ok(Self { identity, outputs })
    }
}
