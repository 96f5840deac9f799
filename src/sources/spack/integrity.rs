//! Checks an installation against its DAG hash and its install manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use data_encoding::BASE32;
use serde::Deserialize;
use serde_json::Value;
use sha1::{Digest, Sha1};

use super::layout::{self, METADATA_DIR};
use crate::sources::read;
use crate::sources::source::Integrity;
use crate::sys::digest;
use crate::sys::dir::{self, Links};

pub fn check(prefix: &Utf8Path, hash: &str) -> Integrity {
    match (check_spec(prefix, hash), check_files(prefix)) {
        (Integrity::Damaged(spec), Integrity::Damaged(files)) => Integrity::Damaged([spec, files].concat()),
        (damaged @ Integrity::Damaged(_), _) | (_, damaged @ Integrity::Damaged(_)) => damaged,
        (spec, Integrity::Intact) => spec,
        (_, files) => files,
    }
}

fn check_spec(prefix: &Utf8Path, hash: &str) -> Integrity {
    let damaged = |problem: String| Integrity::Damaged(vec![problem]);
    let too_old = || Integrity::Unverified("its hash is from before Spack 0.18".into());
    let path = match layout::spec_of_prefix(prefix) {
        Some(path) if path.extension() == Some("json") => path,
        Some(_) => return too_old(),
        None => return damaged(format!("{prefix}/{METADATA_DIR}/spec.json is missing")),
    };
    let Some(file) = read::text(&path).ok().and_then(|text| serde_json::from_str::<Value>(&text).ok()) else {
        return damaged(format!("{path} cannot be read as JSON"));
    };
    let (node, format) = (&file["spec"]["nodes"][0], &file["spec"]["_meta"]["version"]);
    if format.as_u64() < Some(3) {
        too_old()
    } else if node["hash"] != hash {
        damaged(format!("{path} describes another package than /{hash}"))
    } else if has_dag_hash(node, hash) {
        Integrity::Intact
    } else if node["annotations"]["original_specfile_version"] == *format && node["build_spec"].is_null() {
        damaged(format!("{path} does not match its DAG hash"))
    } else {
        // Before spec format 5, nothing marks a node that an older Spack hashed.
        Integrity::Unverified(
            "its DAG hash cannot be recomputed, as after a splice or a change of format".into(),
        )
    }
}

/// Spack hashes a node's JSON: indented up to 0.20, and compact since.
pub fn has_dag_hash(node: &Value, hash: &str) -> bool {
    let Some(mut fields) = node.as_object().cloned() else { return false };
    fields.shift_remove("hash");
    let hashed = Value::Object(fields);
    let digest = |json: String| BASE32.encode(&Sha1::digest(escape_to_ascii(&json))).to_lowercase();
    digest(format!("{hashed}")) == hash || digest(format!("{hashed:#}")) == hash
}

fn escape_to_ascii(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("\\u{unit:04x}")),
        }
    }
    escaped
}

/// Owners, modes and times are left out: sites change them, and they cannot change what is compiled.
#[derive(Deserialize)]
struct ManifestEntry {
    hash: Option<String>,
    dest: Option<Utf8PathBuf>,
}

fn check_files(prefix: &Utf8Path) -> Integrity {
    let path = prefix.join(METADATA_DIR).join(layout::INSTALL_MANIFEST);
    if read::exists(&path).is_ok_and(|exists| !exists) {
        return Integrity::Unverified("it has no install manifest".into());
    }
    let manifest = read::text(&path).ok().and_then(|text| serde_json::from_str(&text).ok());
    let manifest: BTreeMap<Utf8PathBuf, ManifestEntry> = manifest.unwrap_or_default();
    let Some(recorded_prefix) = manifest.keys().next() else {
        return Integrity::Damaged(vec![format!("{path} cannot be read as an install manifest")]);
    };
    let recorded: BTreeMap<&Utf8Path, &ManifestEntry> = manifest
        .iter()
        .filter_map(|(path, recorded)| Some((path.strip_prefix(recorded_prefix).ok()?, recorded)))
        .filter(|(relative, _)| is_checked(relative))
        .collect();

    let mut problems: Vec<_> = recorded
        .iter()
        .filter_map(|(relative, recorded)| difference(&prefix.join(relative), recorded))
        .collect();
    let is_new = |path: &Utf8PathBuf| {
        path.strip_prefix(prefix)
            .is_ok_and(|relative| is_checked(relative) && !recorded.contains_key(relative))
    };
    match own_files(prefix) {
        Ok(files) => {
            problems.extend(files.into_iter().filter(is_new).map(|path| format!("{path} was added")))
        }
        Err(error) => problems.push(format!("{} cannot be listed: {}", error.path.display(), error.cause)),
    }

    if problems.is_empty() {
        Integrity::Intact
    } else if recorded_prefix.canonicalize_utf8().is_ok_and(|real| real == prefix) {
        Integrity::Damaged(problems)
    } else {
        Integrity::Unverified(format!(
            "its manifest was written before it was relocated from {recorded_prefix}"
        ))
    }
}

/// Spack goes on writing logs beside the spec, and Python its bytecode beside any module.
fn is_checked(relative: &Utf8Path) -> bool {
    let is_log = relative.starts_with(METADATA_DIR) && relative != ".spack/spec.json";
    !is_log
        && relative
            .components()
            .all(|part| matches!(part, Utf8Component::Normal(name) if name != "__pycache__"))
}

fn difference(path: &Utf8Path, recorded: &ManifestEntry) -> Option<String> {
    let Ok(metadata) = path.symlink_metadata() else { return Some(format!("{path} is missing")) };
    let is_same = match (&recorded.dest, &recorded.hash) {
        (Some(dest), _) => path.read_link_utf8().is_ok_and(|target| target == *dest),
        (None, Some(hash)) if metadata.is_file() => match hash_of_file(path) {
            Ok(actual) => actual == *hash,
            Err(cause) => return Some(format!("{path} cannot be read: {cause}")),
        },
        (None, hash) => hash.is_none(),
    };
    (!is_same).then(|| format!("{path} has changed"))
}

fn hash_of_file(path: &Utf8Path) -> io::Result<String> {
    let digest = hex::decode(digest::of_file_by::<Sha1>(path.as_std_path())?).map_err(io::Error::other)?;
    Ok(BASE32.encode(&digest))
}

/// Regular files only: rocm-openmp-extras, for one, adds links to its own files to LLVM's prefix.
fn own_files(prefix: &Utf8Path) -> Result<BTreeSet<Utf8PathBuf>, dir::Unreadable> {
    let below =
        dir::walk(prefix.as_std_path(), Links::NotFollowed, |_| true).collect::<Result<Vec<_>, _>>()?;
    Ok(below
        .iter()
        .filter(|file| file.kind.is_file())
        .map(|file| file.path.to_string_lossy().as_ref().into())
        .collect())
}
