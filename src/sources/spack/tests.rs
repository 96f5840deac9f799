//! What `gpushim packages` does not show: edges, owners, architectures and hashes.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::layout::RealPaths;
use super::{at_path, config, document, integrity, named};
use crate::sources::{Integrity, Source, containing};

struct Scratch {
    root: Utf8PathBuf,
    _dir: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { root: dir.path().canonicalize().unwrap().try_into().unwrap(), _dir: dir }
    }

    fn write(&self, relative: &str, contents: impl ToString) -> Utf8PathBuf {
        let path = self.root.join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents.to_string()).unwrap();
        path
    }

    /// The files that Spack 1.0 wrote.
    fn recorded() -> Self {
        let scratch = Self::new();
        let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/spack/written-by-1.0.json");
        let text = fs::read_to_string(fixture).unwrap().replace("@ROOT@", scratch.root.as_str());
        for (path, text) in serde_json::from_str::<Value>(&text).unwrap()["files"].as_object().unwrap() {
            scratch.write(path, text.as_str().unwrap());
        }
        scratch
    }

    fn open(&self, relative: &str) -> Box<dyn Source> {
        at_path(&self.root.join(relative)).unwrap().unwrap()
    }
}

fn index(source: &dyn Source, name: &str) -> usize {
    source.entries().iter().position(|entry| entry.package.name == name).unwrap()
}

fn prefix<'a>(source: &'a dyn Source, name: &str) -> &'a Utf8Path {
    source.entries()[index(source, name)].package.prefix.as_ref().unwrap()
}

fn needs(source: &dyn Source, name: &str) -> Vec<String> {
    let entries = source.entries();
    let packages = entries[index(source, name)].dependencies.iter().map(|&index| &entries[index].package);
    packages.map(|package| format!("{}@{}", package.name, package.version)).collect()
}

#[test]
fn edges_are_for_linking_and_running() {
    let scratch = Scratch::recorded();
    for source in ["plain/env", "plain/store"].map(|path| scratch.open(path)) {
        assert_eq!(needs(&*source, "saxpy"), ["hip@5.7.1"]);
        assert!(needs(&*source, "hip").contains(&"lld@15.0.6".into()));
    }
    assert!(needs(&*scratch.open("deprecated/env"), "hip").contains(&"rocm-core@5.7.1".into()));
}

#[test]
fn locks_2_and_3_point_at_build_hashes() {
    let scratch = Scratch::new();
    let comgr = json!({"name": "comgr", "version": "4", "hash": "c"});
    let hip = |edges| json!({"name": "hip", "version": "4", "hash": "h", "dependencies": edges});
    let by_name = hip(json!({"comgr": {"hash": "built-c", "type": ["link"]}}));
    let listed = hip(json!([{"build_hash": "built-c", "type": ["link"]}]));
    for (format, hip, comgr) in [(2, json!({"hip": by_name}), json!({"comgr": comgr})), (3, listed, comgr)] {
        let specs = json!({"built-h": hip, "built-c": comgr, "built-otherwise": comgr});
        scratch.write("spack.lock", json!({"_meta": {"lockfile-version": format}, "concrete_specs": specs}));
        let source = scratch.open("spack.lock");
        assert_eq!(Vec::from_iter(source.entries().iter().map(|entry| &entry.package.id)), ["c", "h"]);
        assert_eq!(needs(&*source, "hip"), ["comgr@4"]);
    }
}

#[test]
fn the_original_of_a_splice_is_not_offered() {
    let scratch = Scratch::new();
    let external =
        |hash| json!({"name": hash, "version": "1", "hash": hash, "external": {"path": scratch.root}});
    let edge = |hash| json!([{"hash": hash, "parameters": {"deptypes": ["link"]}}]);
    let nodes = json!([
        {"name": "app", "version": "1", "hash": "a", "dependencies": edge("new"), "build_spec": {"hash": "b"}},
        {"name": "app", "version": "1", "hash": "b", "dependencies": edge("old")},
        external("old"),
        external("new"),
    ]);
    scratch.write("spec.json", json!({"spec": {"_meta": {"version": 4}, "nodes": nodes}}));
    let source = scratch.open("spec.json");
    let installed = source.entries().iter().filter(|entry| entry.installed);
    assert_eq!(Vec::from_iter(installed.map(|entry| &entry.package.name)), ["new"]);
}

#[test]
fn the_nearest_prefix_owns_a_file() {
    let scratch = Scratch::recorded();
    let rocm = scratch.root.join("external-subdirs/opt/rocm-5.7.1");
    fs::create_dir_all(rocm.join("llvm")).unwrap();
    for source in ["external-subdirs/env", "external-subdirs/store"].map(|path| scratch.open(path)) {
        let owner = |path: Utf8PathBuf| Some(&*source.entries()[source.owner(&path).unwrap()?].package.name);
        assert_eq!(owner(rocm.join("llvm/bin/clang")), Some("llvm-amdgpu"));
        assert_eq!(owner(rocm.join("llvm-other/file")), Some("comgr"));
        assert_eq!(owner(scratch.root.join("file")), None);

        let file = prefix(&*source, "saxpy").join("share/parts/saxpy");
        let alone = containing(&file).unwrap().unwrap();
        assert_eq!(alone.entries()[alone.owner(&file).unwrap().unwrap()].package.name, "saxpy");
        assert_eq!(alone.records().len(), 1);
    }
}

#[test]
fn an_origin_opens_the_same_packages_again() {
    let scratch = Scratch::recorded();
    let store = scratch.open("hashed/store");
    let hash = &store.entries()[index(&*store, "comgr")].package.id;
    let first = named(&format!("spack:/{hash}@{}", store.origin())).unwrap().unwrap();
    let again = named(first.origin()).unwrap().unwrap();
    assert_eq!(needs(&*again, "comgr"), ["llvm-amdgpu@5.7.1"]);
}

#[test]
fn consumers_name_the_architectures() {
    assert_eq!(Scratch::recorded().open("downstream/env").offload_archs(), ["gfx908", "gfx90a", "sm_90"]);
}

#[test]
fn changes_to_an_installation_are_found() {
    let scratch = Scratch::recorded();
    let source = scratch.open("plain/env");
    let (entry, prefix) = (index(&*source, "comgr"), prefix(&*source, "comgr"));
    assert_eq!(source.check_integrity(entry), Integrity::Intact);

    let spec = prefix.join(".spack/spec.json");
    fs::write(&spec, fs::read_to_string(&spec).unwrap().replacen("5.7.1", "5.7.2", 1)).unwrap();
    fs::rename(prefix.join("share/parts/comgr"), prefix.join("stray")).unwrap();
    let problems = [
        ".spack/spec.json does not match its DAG hash",
        ".spack/spec.json has changed",
        "share/parts/comgr is missing",
        "stray was added",
    ];
    assert_eq!(
        source.check_integrity(entry),
        Integrity::Damaged(problems.map(|p| format!("{prefix}/{p}")).into())
    );
}

#[test]
fn a_manifest_from_before_a_relocation_proves_no_damage() {
    let scratch = Scratch::recorded();
    let source = scratch.open("plain/env");
    let (hash, moved) = (&source.entries()[index(&*source, "comgr")].package.id, scratch.root.join("moved"));
    fs::rename(prefix(&*source, "comgr"), &moved).unwrap();
    assert_eq!(integrity::check(&moved, hash), Integrity::Intact);
    scratch.write("moved/share/parts/comgr", "rewritten");
    assert!(matches!(integrity::check(&moved, hash), Integrity::Unverified(_)));
}

#[test]
fn dag_hashes_are_those_of_python_s_json() {
    // From `base64.b32encode(hashlib.sha1(json.dumps(node, ...).encode()).digest())`.
    let node = json!({"name": "é😀", "flags": [], "hash": "left out", "arch": {"z": 1, "a": null}});
    assert!(integrity::has_dag_hash(&node, "v4qvyddxxezyvn6uesp4aqda42a3qnbz"));
    assert!(integrity::has_dag_hash(&node, "v3dofernclei6i3rngkbchdqprjlgrie"));
    assert!(!integrity::has_dag_hash(&node, "left out"));
}

#[test]
fn listing_a_crowded_directory_gives_the_same_real_paths() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(".", scratch.root.join("link")).unwrap();
    let mut real_paths = RealPaths::default();
    let paths: Vec<_> = (0..200).map(|number| scratch.root.join(format!("link/{number}"))).collect();
    for (number, path) in paths.iter().enumerate() {
        match number % 4 {
            0 => fs::create_dir(path).unwrap(),
            1 => std::os::unix::fs::symlink("0", path).unwrap(),
            2 => fs::write(path, "").unwrap(),
            _ => {}
        }
    }
    for path in paths {
        assert_eq!(
            real_paths.of_directory(path.as_str()),
            path.canonicalize_utf8().ok().filter(|p| p.is_dir())
        );
    }
}

/// JSON made of Spack's own keys, put together in any way.
fn jumble() -> impl Strategy<Value = Value> {
    let key = "spec|spack|nodes|_meta|version|name|hash|dependencies|type|external|path|parameters|cuda_arch\
               |database|installs|concrete_specs|include_concrete|roots|lockfile-version|config|view";
    let leaf =
        prop_oneof![Just(Value::Null), (0..10).prop_map(Value::from), "\\PC{0,4}".prop_map(Value::from)];
    leaf.prop_recursive(6, 60, 4, move |inner| {
        let fields = prop::collection::vec((key, inner.clone()), 0..5);
        prop_oneof![1 => prop::collection::vec(inner, 0..3).prop_map(Value::from), 3 => fields.prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_makes_a_parser_panic(value in jumble(), cut in 0..400usize) {
        for text in [value.to_string(), serde_saphyr::to_string(&value).unwrap()] {
            for text in [text.chars().take(cut).collect(), text] {
                let _ = (document::parse(&text), config::parse(&text));
            }
        }
    }

    #[test]
    fn a_spec_reads_the_same_as_json_and_as_yaml(
        nodes in prop::collection::vec(("[a-z][a-z0-9-]{0,8}", "[0-9]\\.[0-9]{1,2}", "[a-z2-7]{32}"), 1..5),
    ) {
        let written = nodes.iter().map(|(name, version, hash)| json!({name: {"version": version, "hash": hash}}));
        let spec = json!({"spec": Vec::from_iter(written)});
        for text in [spec.to_string(), serde_saphyr::to_string(&spec).unwrap()] {
            let records = document::parse(&text).unwrap().records.into_iter();
            let read: Vec<_> = records.map(|r| (r.node.name, r.node.version, String::from(r.node.hash))).collect();
            prop_assert_eq!(&read, &nodes);
        }
    }
}
