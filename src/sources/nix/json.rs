//! The JSON in which Nix lists store paths: `path-info --json` in each of its formats, a profile's
//! manifest, and the attributes of a build that uses `exportReferencesGraph`.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::path_info::{DrvName, PathInfo, StorePath, parse_sha256};
use super::store::DEFAULT_DIR;

#[derive(Debug, PartialEq)]
pub enum Document {
    Infos(Vec<PathInfo>),
    /// The references of one path that is described without being named.
    References(Vec<StorePath>),
    /// What is installed in a profile.
    Elements(Vec<StorePath>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PathInfoJson {
    path: Option<String>,
    store_dir: Option<String>,
    deriver: Option<String>,
    /// Absent when the path is not valid.
    nar_hash: Option<String>,
    #[serde(default)]
    references: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Element {
    active: Option<bool>,
    store_paths: Vec<String>,
}

/// A graph has no derivers, so the expression that exports it lists what it knows as `packages`.
#[derive(Deserialize)]
struct Declared {
    name: String,
    version: String,
    outputs: Vec<String>,
}

/// `None` for text that is none of these, such as another manager's JSON.
pub fn parse(text: &str) -> Result<Option<Document>, String> {
    if !["\"narHash\"", "\"storePaths\"", "\"elements\""].iter().any(|key| text.contains(key)) {
        return Ok(None);
    }
    let describes_a_path = |info: &Value| info.get("narSize").is_some();
    let json: Value = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    let json = match &json {
        Value::Array(infos) if infos.iter().any(describes_a_path) => {
            Document::Infos(path_infos(infos.iter().map(|info| (None, info)), DEFAULT_DIR)?)
        }
        Value::Object(attributes) if attributes.contains_key("exportReferencesGraph") => {
            Document::Infos(graph(attributes)?)
        }
        Value::Object(fields) if fields.contains_key("elements") && fields.contains_key("version") => {
            Document::Elements(elements(&fields["elements"])?)
        }
        Value::Object(_) if describes_a_path(&json) => match json.get("path") {
            Some(_) => Document::Infos(path_infos([(None, &json)], DEFAULT_DIR)?),
            None => {
                let info: PathInfoJson = typed(&json)?;
                let dir = info.store_dir.as_deref().unwrap_or(DEFAULT_DIR);
                Document::References(store_paths(&info.references, dir)?)
            }
        },
        Value::Object(fields) => {
            let by_path = fields.get("info").and_then(Value::as_object).unwrap_or(fields);
            if !by_path.values().any(describes_a_path) {
                return Ok(None);
            }
            let dir = json["storeDir"].as_str().unwrap_or(DEFAULT_DIR);
            Document::Infos(path_infos(by_path.iter().map(|(path, info)| (Some(path.as_str()), info)), dir)?)
        }
        _ => return Ok(None),
    };
    Ok(Some(json))
}

fn path_infos<'a>(
    infos: impl IntoIterator<Item = (Option<&'a str>, &'a Value)>,
    dir: &str,
) -> Result<Vec<PathInfo>, String> {
    let mut parsed = Vec::new();
    for (key, info) in infos {
        let Some(info) = typed::<Option<PathInfoJson>>(info)? else { continue };
        let Some(nar_hash) = &info.nar_hash else { continue };
        let dir = info.store_dir.as_deref().unwrap_or(dir);
        let path = key.or(info.path.as_deref()).ok_or("an entry has no `path`")?;
        parsed.push(PathInfo {
            deriver: info.deriver.as_deref().map(|deriver| store_path(deriver, dir)).transpose()?,
            references: store_paths(&info.references, dir)?,
            nar_sha256: parse_sha256(nar_hash),
            ..PathInfo::bare(store_path(path, dir)?)
        });
    }
    Ok(parsed)
}

fn graph(attributes: &Map<String, Value>) -> Result<Vec<PathInfo>, String> {
    let names = attributes["exportReferencesGraph"].as_object().into_iter().flat_map(Map::keys);
    let infos = names.filter_map(|name| attributes.get(name)?.as_array()).flatten();
    let mut infos = path_infos(infos.map(|info| (None, info)), DEFAULT_DIR)?;
    group_outputs(&mut infos);

    // Another expression may have its own use for the name.
    let declared: Vec<Declared> =
        attributes.get("packages").and_then(|list| typed(list).ok()).unwrap_or_default();
    let by_output: HashMap<&str, &Declared> = declared
        .iter()
        .flat_map(|package| package.outputs.iter().map(move |output| (output.as_str(), package)))
        .collect();
    for info in &mut infos {
        if let Some(package) = by_output.get(info.path.as_str()) {
            info.declared_name =
                Some(DrvName { name: package.name.clone(), version: package.version.clone() });
            info.siblings = store_paths(&package.outputs, DEFAULT_DIR)?;
        }
    }
    Ok(infos)
}

/// With no derivers, paths are one derivation's outputs if Nix named them so and no name repeats.
fn group_outputs(infos: &mut [PathInfo]) {
    let mut groups = HashMap::<DrvName, BTreeSet<StorePath>>::new();
    for info in &*infos {
        groups.entry(info.drv_name()).or_default().insert(info.path.clone());
    }
    groups.retain(|_, paths| paths.iter().map(StorePath::name).collect::<BTreeSet<_>>().len() == paths.len());
    for info in infos {
        info.siblings = groups.get(&info.drv_name()).into_iter().flatten().cloned().collect();
    }
}

/// An array up to version 2 of the manifest, and an object from version 3.
fn elements(elements: &Value) -> Result<Vec<StorePath>, String> {
    let elements: Vec<Element> = match elements {
        Value::Object(by_name) => by_name.values().map(typed).collect::<Result<_, _>>()?,
        list => typed(list)?,
    };
    let active = elements.iter().filter(|element| element.active != Some(false));
    active.flat_map(|element| &element.store_paths).map(|path| store_path(path, DEFAULT_DIR)).collect()
}

fn typed<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, String> {
    T::deserialize(value).map_err(|cause| cause.to_string())
}

/// Formats from 2 give base names.
fn store_path(text: &str, dir: &str) -> Result<StorePath, String> {
    StorePath::parse(text)
        .or_else(|| StorePath::in_dir(dir, text))
        .ok_or_else(|| format!("{text:?} is not a store path"))
}

fn store_paths(texts: &[String], dir: &str) -> Result<Vec<StorePath>, String> {
    texts.iter().map(|text| store_path(text, dir)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Map, Value, json};

    use super::{Document, parse};

    const HASH: &str = "sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";

    /// One graph, in which each path refers to those before it, in each format of `path-info`.
    fn formats(bases: &[String]) -> [String; 3] {
        let infos = |dir: &str| -> Map<String, Value> {
            let paths: Vec<String> = bases.iter().map(|base| format!("{dir}{base}")).collect();
            let info = |index: usize| json!({"narHash": HASH, "narSize": 1, "references": paths[..index]});
            paths.iter().enumerate().map(|(index, path)| (path.clone(), info(index))).collect()
        };
        let with_path = |(path, mut info): (String, Value)| {
            info["path"] = path.into();
            info
        };
        [
            Value::from_iter(infos("/other/store/").into_iter().map(with_path)),
            infos("/other/store/").into(),
            json!({"version": 2, "storeDir": "/other/store", "info": infos("")}),
        ]
        .map(|format| format.to_string())
    }

    fn bases() -> impl Strategy<Value = Vec<String>> {
        prop::collection::btree_set("[0-9a-d]{32}-[a-z][a-z0-9.+-]{0,12}", 1..6).prop_map(Vec::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_format_gives_the_same_records(bases in bases()) {
            let [array, object, wrapped] = formats(&bases).map(|text| parse(&text).unwrap().unwrap());
            prop_assert_eq!(&array, &object);
            prop_assert_eq!(&array, &wrapped);
            let Document::Infos(infos) = array else { panic!("not path information") };
            prop_assert!(infos.iter().map(|info| info.path.base()).eq(&bases));
            prop_assert_eq!(infos.last().unwrap().references.len(), bases.len() - 1);
        }

        #[test]
        fn damage_never_yields_a_path_outside_a_store(
            bases in bases(),
            at: prop::sample::Index,
            noise in r#"(\.\./|["/{}\[\],:0é]){1,3}"#,
        ) {
            for mut text in formats(&bases) {
                text.insert_str(at.index(text.len()), &noise);
                if let Ok(Some(Document::Infos(infos))) = parse(&text) {
                    for path in infos.iter().flat_map(|info| info.references.iter().chain([&info.path])) {
                        prop_assert!(path.as_path().is_absolute() && path.as_path().iter().all(|part| part != ".."));
                    }
                }
            }
        }
    }

    #[test]
    fn a_graph_groups_outputs_unless_two_builds_share_a_name() {
        let names = ["glibc-2.40", "glibc-2.40-dev", "gcc-14-lib", "gcc-14-lib", "gcc-14"];
        let info = |(index, name): (usize, &&str)| json!({"path": format!("/nix/store/{index:032}-{name}"), "narHash": HASH});
        let closure = Value::from_iter(names.iter().enumerate().map(info));
        let graph = json!({"exportReferencesGraph": {"closure": []}, "closure": closure});
        let Ok(Some(Document::Infos(infos))) = parse(&graph.to_string()) else {
            panic!("not path information")
        };
        assert_eq!(Vec::from_iter(infos.iter().map(|info| info.siblings.len())), [2, 2, 0, 0, 0]);
        assert_eq!(infos[1].drv_name().version, "2.40");
    }

    #[test]
    fn a_flake_lock_is_not_a_listing() {
        let lock = json!({"nodes": {"nixpkgs": {"locked": {"narHash": HASH}}}, "version": 7});
        assert_eq!(parse(&lock.to_string()), Ok(None));
    }
}
