//! The audit as an SPDX 2.3 document. An SPDX file must have a SHA-1, which records do not keep, so
//! outputs and loose files are packages whose purpose is FILE or SOURCE.

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{VERSION, date_of, file_name, purl, roles, shown, summary, versions};
use crate::audit::{Audit, UsedPackage};

const DOCUMENT: &str = "SPDXRef-DOCUMENT";

pub fn document(audit: &Audit) -> Value {
    let package_id = |number: usize| format!("SPDXRef-Package-{number}");
    let mut packages: Vec<_> =
        audit.packages.iter().enumerate().map(|(number, used)| package(package_id(number), used)).collect();
    let mut relationships = Vec::new();
    let mut relate = |from: &str, kind: &str, to: &str| {
        relationships
            .push(json!({ "spdxElementId": from, "relationshipType": kind, "relatedSpdxElement": to }));
    };
    for (number, subject) in audit.subjects.iter().enumerate() {
        let id = format!("SPDXRef-Output-{number}");
        packages.push(file(&id, &subject.path, Some(&subject.sha256), "FILE"));
        relate(DOCUMENT, "DESCRIBES", &id);
        for &used in &subject.packages {
            let is_tool = !audit.packages[used].executed.is_empty();
            relate(&package_id(used), if is_tool { "BUILD_TOOL_OF" } else { "BUILD_DEPENDENCY_OF" }, &id);
        }
    }
    let loose =
        audit.loose_files().flat_map(|(path, hashes)| versions(hashes).map(move |sha256| (path, sha256)));
    for (number, (path, sha256)) in loose.enumerate() {
        let id = format!("SPDXRef-Input-{number}");
        let purpose = if audit.sources.contains_key(path) { "SOURCE" } else { "FILE" };
        packages.push(file(&id, path, sha256, purpose));
        if audit.subjects.len() == 1 {
            relate("SPDXRef-Output-0", "GENERATED_FROM", &id);
        }
    }

    let unknown = audit.unknown.iter().map(|name| format!("unknown: {name}"));
    let ambiguous = audit.ambiguous.iter().map(|name| format!("ambiguous: {name}"));
    let notes: Vec<_> =
        [summary(audit)].into_iter().chain(audit.reasons()).chain(unknown).chain(ambiguous).collect();
    let mut document = json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": DOCUMENT,
        "name": match audit.subjects.as_slice() { [only] => file_name(&only.path), _ => "build".into() },
        "comment": notes.join("\n"),
        "creationInfo": { "created": date_of(audit), "creators": [format!("Tool: gpushim-{VERSION}")] },
        "packages": packages,
        "relationships": relationships,
    });
    // The specification's own suggestion for a creator with no web site. Nothing is there.
    let digest = hex::encode(Sha256::digest(document.to_string()));
    document["documentNamespace"] = format!("https://spdx.org/spdxdocs/gpushim-{digest}").into();
    document
}

fn package(id: String, used: &UsedPackage) -> Value {
    let package = &used.package;
    let files: Vec<_> = used.files.keys().map(|path| shown(path)).collect();
    let references = purl(used).map(
        |url| json!({ "referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": url }),
    );
    let mut entry = json!({
        "SPDXID": id,
        "name": package.name,
        "downloadLocation": "NOASSERTION",
        "filesAnalyzed": false,
        "sourceInfo": format!("{} {}", package.manager, package.id),
        "externalRefs": Vec::from_iter(references),
        "comment": format!("foreign: {}\nroles: {}\nfiles used:\n{}", used.foreign, roles(used), files.join("\n")),
    });
    if !package.version.is_empty() {
        entry["versionInfo"] = package.version.as_str().into();
    }
    entry
}

fn file(id: &str, path: &Path, sha256: Option<&String>, purpose: &str) -> Value {
    json!({
        "SPDXID": id,
        "name": file_name(path),
        "packageFileName": path.to_string_lossy(),
        "primaryPackagePurpose": purpose,
        "downloadLocation": "NOASSERTION",
        "filesAnalyzed": false,
        "checksums": Vec::from_iter(sha256.map(|sha256| json!({ "algorithm": "SHA256", "checksumValue": sha256 }))),
    })
}
