//! One node of a Spack DAG, read only as far as gpushim needs: a store may hold 50,000.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::target::TargetId;

pub type Hash = Box<str>;

#[derive(Debug, Deserialize)]
pub struct Node {
    /// Empty in spec format 1, where the name is the key that holds the node.
    #[serde(default)]
    pub name: String,
    pub version: String,
    /// Empty where the hash is the key that holds the node.
    #[serde(default)]
    pub hash: Hash,
    /// Up to Spack 0.17, edges may point at one of these instead.
    pub build_hash: Option<Hash>,
    pub full_hash: Option<Hash>,
    #[serde(default, rename = "dependencies", deserialize_with = "list_or_map")]
    pub edges: Vec<Edge>,
    #[serde(default)]
    pub external: Provenance,
    #[serde(default, rename = "parameters")]
    pub offload_archs: OffloadArchs,
    /// Present on a spliced node: what it was before the splice.
    pub build_spec: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub enum Provenance {
    #[default]
    Built,
    /// It has no prefix when it was declared by a module alone.
    External(Option<String>),
}

impl Provenance {
    pub fn is_external(&self) -> bool {
        matches!(self, Self::External(_))
    }
}

impl From<Value> for Provenance {
    fn from(external: Value) -> Self {
        let has_module = !matches!(external["module"], Value::Null | Value::Bool(false));
        match external["path"].as_str() {
            None if !has_module => Self::Built,
            prefix => Self::External(prefix.map(str::to_owned)),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Variants")]
pub struct OffloadArchs(pub Vec<TargetId>);

#[derive(Deserialize)]
struct Variants {
    #[serde(default)]
    amdgpu_target: Value,
    #[serde(default)]
    cuda_arch: Value,
}

impl From<Variants> for OffloadArchs {
    fn from(variants: Variants) -> Self {
        // `none` and `auto` are values too; they are not target ids, and drop out here.
        let targets = |variant: &Value, stem: &str| -> Vec<TargetId> {
            let values = variant.as_array().map_or(std::slice::from_ref(variant), Vec::as_slice);
            values.iter().filter_map(|value| format!("{stem}{}", value.as_str()?).parse().ok()).collect()
        };
        Self([targets(&variants.amdgpu_target, ""), targets(&variants.cuda_arch, "sm_")].concat())
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenEdge")]
pub struct Edge {
    pub hash: Hash,
    /// A link or run dependency, as opposed to one for building or testing alone.
    pub at_run_time: bool,
}

#[derive(Deserialize)]
struct WrittenEdge {
    hash: Option<Hash>,
    build_hash: Option<Hash>,
    full_hash: Option<Hash>,
    /// Up to spec format 3.
    #[serde(default, rename = "type")]
    types: Vec<DependencyType>,
    #[serde(default)]
    parameters: EdgeParameters,
}

#[derive(Default, Deserialize)]
struct EdgeParameters {
    #[serde(default)]
    deptypes: Vec<DependencyType>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DependencyType {
    Link,
    Run,
    #[serde(other)]
    Other,
}

impl TryFrom<WrittenEdge> for Edge {
    type Error = &'static str;

    fn try_from(edge: WrittenEdge) -> Result<Self, Self::Error> {
        let mut types = edge.types.iter().chain(&edge.parameters.deptypes);
        Ok(Self {
            at_run_time: types.any(|kind| *kind != DependencyType::Other),
            hash: edge.hash.or(edge.build_hash).or(edge.full_hash).ok_or("a dependency has no hash")?,
        })
    }
}

/// Spec format 1 keys the edges by name. An untagged enum would copy every edge before reading it.
fn list_or_map<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Edge>, D::Error> {
    struct Edges;

    impl<'de> Visitor<'de> for Edges {
        type Value = Vec<Edge>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list or map of dependencies")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Edge>, A::Error> {
            std::iter::from_fn(|| list.next_element().transpose()).collect()
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Edge>, A::Error> {
            let named = std::iter::from_fn(|| map.next_entry::<IgnoredAny, Edge>().transpose());
            named.map(|entry| Ok(entry?.1)).collect()
        }
    }

    deserializer.deserialize_any(Edges)
}
