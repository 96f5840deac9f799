//! Spec files, locks and databases of every age, with nothing installed.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{list, list_and_warnings, packages};
use crate::support::components::shared_data;
use crate::support::spack::Site;
use crate::support::workspace::{Run, Workspace, assert_mentions};

#[apply(test!)]
fn public_specs_and_locks_have_their_stated_number_of_packages() {
    let dir = shared_data("spack");
    let workspace = Workspace::new();
    let table = fs::read_to_string(dir.join("SOURCES.tsv")).unwrap();
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows.len(), fs::read_dir(&dir).unwrap().count() - 1);
    for row in rows {
        let (found, _) = list_and_warnings(&mut packages(&workspace, dir.join(row[0])));
        assert_eq!(found.len().to_string(), row[6], "{}", row[0]);
    }
}

#[apply(test!)]
fn a_spec_in_yaml_keeps_its_versions_as_written() {
    let workspace = Workspace::new();
    let spec = "spec:\n- hip:\n    version: 3.10\n    parameters:\n      cflags: &none []\n      ldlibs: *none\n    \
                dependencies:\n      comgr:\n        hash: 2222\n        type:\n        - link\n    hash: hhhh\n\
                - comgr:\n    version: '4'\n    external:\n      path: /absent\n      module: false\n    hash: 2222\n";
    workspace.write("old/.spack/spec.yaml", spec);
    workspace.write("renamed", format!("\u{feff}# saved\n{spec}").replace('\n', "\r\n"));
    for source in ["old", "renamed"] {
        let found = list(&mut packages(&workspace, source));
        let found =
            Vec::from_iter(found.iter().map(|p| (&*p.name, &*p.version, &*p.hash, p.prefix.is_some())));
        assert_eq!(found, [("comgr", "4", "2222", false), ("hip", "3.10", "hhhh", source == "old")]);
    }
}

#[apply(test!)]
fn a_database_of_format_5_is_read() {
    let workspace = Workspace::new();
    let record = |name: &str, installed: bool| {
        fs::create_dir_all(workspace.path(name)).unwrap();
        json!({"spec": {name: {"version": "4.1.0"}}, "path": workspace.path(name), "installed": installed})
    };
    let installs = json!({"aaaa": record("hip", true), "bbbb": record("uninstalled", false)});
    workspace.write(
        "store/.spack-db/index.json",
        json!({"database": {"installs": installs, "version": "5"}}).to_string(),
    );
    let found = list(&mut packages(&workspace, "store"));
    assert_eq!(Vec::from_iter(found.into_iter().map(|p| p.prefix)), [Some(workspace.path("hip"))]);
}

/// Adds a key that no Spack writes to every node, edge and record.
fn add_unknown_keys(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_unknown_keys),
        Value::Object(fields) => {
            fields.values_mut().for_each(add_unknown_keys);
            if ["name", "spec", "_meta", "installs"].iter().any(|key| fields.contains_key(*key)) {
                fields.shift_insert(0, "unheard_of".into(), json!({"group": [1, null]}));
            }
        }
        _ => {}
    }
}

#[apply(test!)]
fn unknown_keys_are_ignored_and_newer_formats_are_tried() {
    let workspace = Workspace::new();
    let site = Site::metadata(&workspace, "1.0", "plain");
    let hashes: BTreeSet<_> = site.found().into_iter().map(|package| package.hash).collect();
    for (file, pointer, newest) in [
        (site.env().join("spack.lock"), "/_meta/lockfile-version", 8),
        (site.store().join(".spack-db/index.json"), "/database/version", 9),
        (site.prefix("saxpy").join(".spack/spec.json"), "/spec/_meta/version", 6),
    ] {
        let mut document: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        add_unknown_keys(&mut document);
        for format in [newest, newest + 1] {
            *document.pointer_mut(pointer).unwrap() = format.into();
            workspace.write("file", format!("\u{feff}{document:#}").replace('\n', "\r\n"));
            let (found, warnings) = list_and_warnings(&mut packages(&workspace, "file"));
            assert_eq!(BTreeSet::from_iter(found.into_iter().map(|package| package.hash)), hashes);
            assert_eq!(
                warnings.contains(&format!("format {format} is newer")),
                format > newest,
                "{warnings}"
            );
        }
        workspace.write("file", document.to_string().replace(r#""version":"5.7.1""#, r#""version":[5,7,1]"#));
        assert_mentions(&packages(&workspace, "file").fails(), &["is newer", "upgrade gpushim"]);
    }
}

#[apply(test!)]
fn cycles_end() {
    let workspace = Workspace::new();
    let record = |needs: &str, replacement: Option<&str>| {
        let spec =
            json!({"name": "loop", "version": "1", "dependencies": [{"hash": needs, "type": ["run"]}]});
        json!({"spec": spec, "path": workspace.dir(), "installed": replacement.is_none(), "deprecated_for": replacement})
    };
    let installs = json!({
        "a": record("b", None), "b": record("a", None), "c": record("d", None),
        "d": record("a", Some("e")), "e": record("a", Some("d")),
    });
    workspace.write(
        "store/.spack-db/index.json",
        json!({"database": {"version": "6", "installs": installs}}).to_string(),
    );
    let (found, warnings) = list_and_warnings(&mut packages(&workspace, "store"));
    assert_eq!(found.len(), 3);
    assert_mentions(&warnings, &["loop@1 /c"]);
}

#[apply(test!)]
fn deep_nesting_is_refused() {
    let workspace = Workspace::new();
    let opening = r#"{"concrete_specs":{},"include_concrete":{"e":"#.repeat(50_000);
    workspace.write("spack.lock", opening);
    assert_mentions(&packages(&workspace, "spack.lock").fails(), &["spack.lock", "recursion limit"]);
    workspace.write("spec.yaml", format!("spec:\n  other: {}", "[".repeat(50_000)));
    assert_mentions(&packages(&workspace, "spec.yaml").fails(), &["spec.yaml"]);
}
