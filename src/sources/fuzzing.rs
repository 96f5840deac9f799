//! What must hold of the parsers of package managers' records on any bytes.

use super::nix::{json, path_info};
use super::spack::{config, document, paths};
use super::{dpkg, rpm};

/// Specs, locks, databases and configuration.
pub fn spack(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let _ = (config::parse(text), document::parse(text));
    let substituted = paths::substitute(text, &|_| None);
    assert!(
        substituted.is_none_or(|path| path == text || text.starts_with('~')),
        "an unknown variable stays as it is written"
    );
}

/// Those of dpkg, rpm and Nix.
pub fn records(bytes: &[u8]) {
    let text = &String::from_utf8_lossy(bytes);
    assert!(dpkg::parse_status(text).iter().flatten().all(|stanza| !stanza.name.is_empty()));
    assert!(dpkg::parse_diversions(text).len() <= text.lines().count() / 3);
    let _ = (rpm::header::parse(bytes), rpm::query::parse(text));
    let _ = (json::parse(text), path_info::Derivation::parse(bytes, "name", "/nix/store"));
    let _ = (path_info::parse_sha256(text), path_info::DrvName::from_name(text));
    if let Some(path) = path_info::StorePath::parse(text) {
        assert_eq!(format!("{}/{}", path.dir(), path.base()), *text);
        assert!(!path.name().is_empty() && !path.base().starts_with('.'));
    }
}
