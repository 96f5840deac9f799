//! Spec files, locks and databases of every format, brought to one shape.

use std::collections::{BTreeMap, HashMap};

use camino::Utf8Path;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::layout;
use super::node::{Hash, Node};
use crate::model::version::Version;
use crate::sources::error::SourceError;
use crate::sources::read;

const UPGRADE: &str = "hint: upgrade gpushim";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Spec,
    Lock,
    Database,
}

impl Kind {
    /// Says so if `format` is newer than any that this reader was written for.
    fn too_new(self, format: u64) -> Option<String> {
        let (name, newest) = match self {
            Kind::Spec => ("spec", 6),
            Kind::Lock => ("lock", 8),
            Kind::Database => ("database", 9),
        };
        (format > newest).then(|| format!("{name} format {format} is newer than gpushim knows ({newest})"))
    }
}

#[derive(Debug)]
pub struct Document {
    pub kind: Kind,
    pub format: u64,
    pub roots: Vec<Hash>,
    /// Every edge points at a node's `hash`. A lock may repeat a hash.
    pub records: Vec<InstallRecord>,
}

/// A node, and what a database says about its installation.
#[derive(Debug)]
pub struct InstallRecord {
    pub node: Node,
    /// Set only while the package is installed.
    pub prefix: Option<String>,
    pub deprecated_for: Option<Hash>,
}

impl Document {
    pub fn read(path: &Utf8Path, warnings: &mut Vec<String>) -> Result<Self, SourceError> {
        let document = parse(&read::text(path)?).map_err(|cause| {
            let cause = if cause.contains(UPGRADE) {
                cause
            } else {
                format!("{}\n{}", cause.trim_end(), repair(path))
            };
            SourceError::malformed(path, "a Spack spec, lock or database", cause)
        })?;
        let too_new = document.kind.too_new(document.format);
        warnings.extend(too_new.map(|reason| format!("{path}: {reason}; reading it all the same")));
        Ok(document)
    }
}

fn repair(path: &Utf8Path) -> &'static str {
    if path.ends_with(layout::DATABASE) {
        "hint: `spack reindex` writes it again"
    } else if path.ends_with(layout::LOCK) {
        "hint: restore it, or remove it and run `spack concretize`"
    } else {
        "hint: `spack spec --json SPEC` writes a spec that gpushim can read"
    }
}

pub fn parse(text: &str) -> Result<Document, String> {
    // A file may state its format last, so the common case is tried first, in a single pass.
    let current = from_text::<File<Node, SpecDag>>(text).and_then(File::into_document);
    let Err(cause) = current else { return current };
    let Ok(header) = from_text::<Header>(text) else { return Err(cause) };
    match header.format() {
        Some((Kind::Spec, 1) | (Kind::Lock, ..=2) | (Kind::Database, ..=5)) => {
            from_text::<File<NamedNode, Vec<NamedNode>>>(text)?.into_document()
        }
        other => Err(match other.and_then(|(kind, format)| kind.too_new(format)) {
            Some(reason) => format!("{cause}; its {reason}\n{UPGRADE}"),
            None => cause,
        }),
    }
}

fn from_text<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(|error| error.to_string())
    } else {
        serde_saphyr::from_str(text).map_err(|error| error.to_string())
    }
}

/// Formats are numbers in specs and locks, and strings in databases.
fn format_number(written: &Value) -> u64 {
    Version::find_in(&written.to_string()).major()
}

#[derive(Default, Deserialize)]
struct Meta {
    #[serde(default, alias = "lockfile-version")]
    version: Value,
}

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "_meta")]
    lock: Option<Meta>,
    database: Option<Meta>,
    spec: Option<SpecHeader>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SpecHeader {
    List(#[expect(dead_code, reason = "only its shape matters")] Vec<IgnoredAny>),
    Dag { _meta: Meta },
}

impl Header {
    fn format(&self) -> Option<(Kind, u64)> {
        Some(match (&self.database, &self.spec) {
            (Some(meta), _) => (Kind::Database, format_number(&meta.version)),
            (_, Some(SpecHeader::List(_))) => (Kind::Spec, 1),
            (_, Some(SpecHeader::Dag { _meta })) => (Kind::Spec, format_number(&_meta.version)),
            (None, None) => (Kind::Lock, format_number(&self.lock.as_ref()?.version)),
        })
    }
}

/// Spec format 1 writes a node as `{name: node}`.
#[derive(Deserialize)]
#[serde(try_from = "BTreeMap<String, Node>")]
struct NamedNode(Node);

impl TryFrom<BTreeMap<String, Node>> for NamedNode {
    type Error = &'static str;

    fn try_from(mut map: BTreeMap<String, Node>) -> Result<Self, Self::Error> {
        let (name, node) = map.pop_first().ok_or("a node is empty")?;
        Ok(Self(Node { name, ..node }))
    }
}

impl From<NamedNode> for Node {
    fn from(named: NamedNode) -> Self {
        named.0
    }
}

#[derive(Deserialize)]
struct SpecDag {
    #[serde(default, rename = "_meta")]
    meta: Meta,
    nodes: Vec<Node>,
}

impl From<Vec<NamedNode>> for SpecDag {
    fn from(nodes: Vec<NamedNode>) -> Self {
        Self { meta: Meta { version: 1.into() }, nodes: nodes.into_iter().map(Node::from).collect() }
    }
}

/// The top level of any of the three kinds. An included environment has the shape of a lock.
#[derive(Deserialize)]
struct File<N, S> {
    spec: Option<S>,
    database: Option<Database<N>>,
    #[serde(default, rename = "_meta")]
    meta: Meta,
    #[serde(default)]
    roots: Vec<Root>,
    concrete_specs: Option<BTreeMap<Hash, N>>,
    include_concrete: Option<BTreeMap<String, File<N, S>>>,
}

#[derive(Deserialize)]
struct Root {
    hash: Hash,
}

#[derive(Deserialize)]
struct Database<N> {
    #[serde(default)]
    version: Value,
    installs: BTreeMap<Hash, Box<Install<N>>>,
}

#[derive(Deserialize)]
struct Install<N> {
    spec: N,
    path: Option<String>,
    #[serde(default)]
    installed: bool,
    deprecated_for: Option<Hash>,
}

impl<N: Into<Node>, S: Into<SpecDag>> File<N, S> {
    fn into_document(self) -> Result<Document, String> {
        let document = if let Some(database) = self.database {
            database.into_document()
        } else if let Some(spec) = self.spec {
            let SpecDag { meta, nodes } = spec.into();
            let root = nodes.first().ok_or("it has no nodes")?.hash.clone();
            let keyed = nodes.into_iter().map(|node| (node.hash.clone(), node)).collect();
            described(Kind::Spec, format_number(&meta.version), vec![root], keyed)
        } else if self.concrete_specs.is_some() {
            let format = format_number(&self.meta.version);
            let (mut roots, mut keyed) = (Vec::new(), Vec::new());
            self.flatten_lock(&mut roots, &mut keyed);
            described(Kind::Lock, format, roots, keyed)
        } else {
            return Err("it has no `spec`, `concrete_specs` or `database`".into());
        };
        let mut nodes = document.records.iter().map(|record| &record.node);
        match nodes.find(|node| node.name.is_empty() || node.hash.is_empty()) {
            Some(node) if node.name.is_empty() => Err(format!("the node /{} has no name", node.hash)),
            Some(node) => Err(format!("{} has no hash, so it is not concrete", node.name)),
            None => Ok(document),
        }
    }

    fn flatten_lock(self, roots: &mut Vec<Hash>, keyed: &mut Vec<(Hash, Node)>) {
        roots.extend(self.roots.into_iter().map(|root| root.hash));
        keyed.extend(self.concrete_specs.into_iter().flatten().map(|(key, node)| (key, node.into())));
        for included in self.include_concrete.into_iter().flat_map(BTreeMap::into_values) {
            included.flatten_lock(roots, keyed);
        }
    }
}

impl<N: Into<Node>> Database<N> {
    fn into_document(self) -> Document {
        let records = self.installs.into_iter().map(|(hash, install)| InstallRecord {
            node: Node { hash, ..install.spec.into() },
            prefix: install.path.filter(|_| install.installed),
            deprecated_for: install.deprecated_for,
        });
        let format = format_number(&self.version);
        Document { kind: Kind::Database, format, roots: Vec::new(), records: records.collect() }
    }
}

/// Old specs and locks point at nodes by any of three hashes, or by the key that holds them.
fn described(kind: Kind, format: u64, mut roots: Vec<Hash>, keyed: Vec<(Hash, Node)>) -> Document {
    let mut aliases = HashMap::new();
    let mut records = Vec::new();
    for (key, mut node) in keyed {
        if node.hash.is_empty() {
            node.hash = key.clone();
        }
        let others = [Some(key), node.build_hash.take(), node.full_hash.take()].into_iter().flatten();
        aliases.extend(others.filter(|other| *other != node.hash).map(|other| (other, node.hash.clone())));
        records.push(InstallRecord { node, prefix: None, deprecated_for: None });
    }
    let edges = records.iter_mut().flat_map(|record| &mut record.node.edges).map(|edge| &mut edge.hash);
    for hash in edges.chain(&mut roots) {
        if let Some(own) = aliases.get(hash) {
            hash.clone_from(own);
        }
    }
    Document { kind, format, roots, records }
}
