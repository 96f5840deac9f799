//! The databases that say where packages are installed, each read only when it is needed.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use camino::{Utf8Path, Utf8PathBuf};

use super::config::{self, Config};
use super::document::{Document, InstallRecord};
use super::layout;
use super::node::Hash;
use crate::sources::error::SourceError;

/// Stores that no configuration file names, such as those of `spack -c` and `spack -C`.
const STORES_VARIABLE: &str = "GPUSHIM_SPACK_STORES";

#[derive(Default)]
pub struct Stores {
    /// Installed and deprecated packages. The first store to hold a hash wins.
    pub records: HashMap<Hash, InstallRecord>,
    /// The real roots of the stores that were read.
    pub roots: Vec<Utf8PathBuf>,
    pub files: Vec<Utf8PathBuf>,
    pub warnings: Vec<String>,
    candidates: VecDeque<Utf8PathBuf>,
    suggested: HashSet<Utf8PathBuf>,
    /// Taken once its user, site and system scopes have been read.
    config: Option<Config>,
}

impl Stores {
    pub fn new(mut config: Config) -> Self {
        let mut stores = Self::default();
        for view in &config.views {
            let members = layout::view_members(view).unwrap_or_else(|error| {
                stores.warnings.push(error.to_string());
                Vec::new()
            });
            stores.suggest_above(members.iter().filter_map(|member| member.prefix.as_deref()));
        }
        stores.absorb(&mut config);
        stores.config = Some(config);
        stores
    }

    fn absorb(&mut self, config: &mut Config) {
        config.stores.iter().flatten().chain(&config.upstreams).for_each(|root| self.suggest(root));
        self.files.append(&mut config.files);
        self.warnings.append(&mut config.warnings);
    }

    pub fn suggest(&mut self, root: &Utf8Path) {
        if self.suggested.insert(root.into()) {
            self.candidates.push_back(root.into());
        }
    }

    pub fn suggest_above<'a>(&mut self, prefixes: impl IntoIterator<Item = &'a Utf8Path>) {
        let parents: BTreeSet<_> = prefixes.into_iter().filter_map(Utf8Path::parent).collect();
        parents.into_iter().filter_map(layout::store_above).for_each(|root| self.suggest(root));
    }

    /// Reads a spec, lock or database, and notes that it was read.
    pub fn read_document(&mut self, path: &Utf8Path) -> Result<Document, SourceError> {
        self.files.push(path.into());
        Document::read(path, &mut self.warnings)
    }

    pub fn add(&mut self, database: Document) {
        self.records.reserve(database.records.len());
        for record in database.records {
            if record.prefix.is_some() || record.deprecated_for.is_some() {
                self.records.entry(record.node.hash.clone()).or_insert(record);
            }
        }
    }

    pub fn read_store(&mut self, real_root: &Utf8Path) -> Result<(), SourceError> {
        if !self.roots.iter().any(|root| root == real_root) {
            self.roots.push(real_root.into());
            let database = self.read_document(&real_root.join(layout::DATABASE))?;
            self.add(database);
        }
        Ok(())
    }

    /// Reads the stores suggested so far.
    pub fn read_suggested(&mut self) -> Result<(), SourceError> {
        while !self.candidates.is_empty() {
            self.read_next()?;
        }
        Ok(())
    }

    /// Takes one more step in the search. False when there is nowhere left to look.
    pub fn read_next(&mut self) -> Result<bool, SourceError> {
        if let Some(candidate) = self.candidates.pop_front() {
            for root in layout::stores_at(&candidate) {
                match self.read_store(&root) {
                    // A site may list an upstream that this user is not allowed to read.
                    Err(error @ SourceError::Unreadable { .. }) => self.warnings.push(error.to_string()),
                    other => other?,
                }
            }
        } else if let Some(mut config) = self.config.take() {
            config::search_path(STORES_VARIABLE).iter().for_each(|root| self.suggest(root));
            config.read_shared_scopes();
            self.absorb(&mut config);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub fn find(&mut self, hash: &str) -> Result<Option<&InstallRecord>, SourceError> {
        while !self.records.contains_key(hash) && self.read_next()? {}
        Ok(self.records.get(hash))
    }

    pub fn installed(&self) -> impl Iterator<Item = &InstallRecord> {
        self.records.values().filter(|record| record.prefix.is_some())
    }
}
