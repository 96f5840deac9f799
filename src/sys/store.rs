//! Where audit records are kept. Every file is named by its content and put in place by one rename,
//! so any number of compiles can write at once, without locks, and damage shows on reading.
//!
//! ```text
//! records/NAME         one compile
//! shared/GROUP/NAME    what many records refer to, grouped by profile or by project
//! index/K/KEY.NAME     empty: the record NAME made an output that has the fingerprint KEY
//! ```

use std::collections::hash_map::{Entry, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use rustix::process::geteuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::digest::{NAME_LENGTH, is_name, name_of};
use super::file::{self, if_present};
use super::{dir, sweep};

pub const RECORDS: &str = "records";
pub const SHARED: &str = "shared";
pub const INDEX: &str = "index";
const FORMAT: u32 = 1;
/// The record of a link of 100,000 objects is about a tenth of this.
const MAX_MIB: u64 = 256;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{0} is damaged")]
    Damaged(PathBuf),
    #[error("{path} has format {format}, and this gpushim reads format {FORMAT}; upgrade gpushim")]
    Newer { path: PathBuf, format: u32 },
}

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    content: T,
}

#[derive(Debug, Clone)]
pub struct Store {
    pub root: PathBuf,
}

impl Store {
    /// The store in the user's state directory.
    pub fn of_user() -> Option<Self> {
        dir::user_state().map(|root| Self { root })
    }

    /// The store under `TMPDIR`, used when the user's cannot be written, if it has been made.
    pub fn fallback() -> Option<Self> {
        let root = fallback_root();
        // Anyone can make a directory of this name.
        let is_ours =
            root.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw());
        is_ours.then_some(Self { root })
    }

    pub fn make_fallback() -> Option<Self> {
        let _ = DirBuilder::new().mode(0o700).create(fallback_root());
        Self::fallback()
    }

    pub fn existing() -> Vec<Self> {
        Self::of_user().into_iter().chain(Self::fallback()).collect()
    }

    pub fn records(&self) -> DocumentDir {
        DocumentDir { dir: self.root.join(RECORDS) }
    }

    /// `group` comes from `name_of`.
    pub fn shared(&self, group: &str) -> DocumentDir {
        DocumentDir { dir: self.root.join(SHARED).join(checked(group)) }
    }

    pub fn add_to_index(&self, fingerprint: &str, record: &str) -> io::Result<()> {
        let dir = self.shard(fingerprint);
        fs::create_dir_all(&dir)?;
        File::create(dir.join(format!("{}.{record}", checked(fingerprint)))).map(drop)
    }

    fn shard(&self, fingerprint: &str) -> PathBuf {
        self.root.join(INDEX).join(&checked(fingerprint)[..1])
    }
}

fn fallback_root() -> PathBuf {
    let replaced = name_of(dir::user_state().unwrap_or_default().as_os_str().as_bytes());
    std::env::temp_dir().join(format!("gpushim-{}-{}", geteuid().as_raw(), &replaced[..12]))
}

/// Names come back out of records, and must not lead out of the store.
fn checked(name: &str) -> &str {
    name.get(..NAME_LENGTH).filter(|name| is_name(name)).unwrap_or("invalid")
}

pub struct DocumentDir {
    pub dir: PathBuf,
}

impl DocumentDir {
    /// Gives the document's name.
    pub fn put<T: Serialize>(&self, content: &T) -> io::Result<String> {
        let bytes = serde_json::to_vec(&Document { format: FORMAT, content })?;
        let name = name_of(&bytes);
        let path = self.dir.join(&name);
        if !fs::read(&path).is_ok_and(|present| present == bytes) || self.touch(&name).is_err() {
            fs::create_dir_all(&self.dir)?;
            file::write_atomically(&path, &bytes)?;
        }
        Ok(name)
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T, StoreError> {
        let path = self.dir.join(checked(name));
        let bytes = match file::read(&path, MAX_MIB) {
            Ok(bytes) => bytes,
            Err(cause) => return Err(StoreError::Unreadable { path, cause }),
        };
        match serde_json::from_slice::<Document<T>>(&bytes) {
            Ok(Document { format: FORMAT, content }) if name_of(&bytes) == name => Ok(content),
            _ => Err(fault_of(path, &bytes)),
        }
    }

    /// Marks a document as in use, which keeps `gc` away until its new record is written.
    pub fn touch(&self, name: &str) -> io::Result<()> {
        sweep::touch(&self.dir.join(checked(name)))
    }

    /// Every document's name and metadata, the most recently used first.
    pub fn list(&self) -> io::Result<Vec<(String, fs::Metadata)>> {
        let mut documents = Vec::new();
        for name in dir::list(&self.dir)?.into_iter().filter(|name| is_name(name)) {
            documents.extend(if_present(self.dir.join(&name).symlink_metadata())?.map(|found| (name, found)));
        }
        documents.sort_by_key(|(_, metadata)| std::cmp::Reverse(metadata.modified().ok()));
        Ok(documents)
    }
}

fn fault_of(path: PathBuf, bytes: &[u8]) -> StoreError {
    match serde_json::from_slice::<Document<serde::de::IgnoredAny>>(bytes) {
        Ok(Document { format, .. }) if format > FORMAT => StoreError::Newer { path, format },
        _ => StoreError::Damaged(path),
    }
}

/// Finds records by fingerprint. It lists each directory once, however much it is asked.
pub struct Index {
    pub store: Store,
    shards: HashMap<PathBuf, HashMap<String, Vec<String>>>,
}

impl Index {
    pub fn new(store: Store) -> Self {
        Self { store, shards: HashMap::new() }
    }

    pub fn records_of(&mut self, fingerprint: &str) -> Result<&[String], StoreError> {
        let shard = match self.shards.entry(self.store.shard(fingerprint)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let unreadable = |cause| StoreError::Unreadable { path: new.key().clone(), cause };
                let mut records: HashMap<_, Vec<_>> = HashMap::new();
                for (key, record) in
                    dir::list(new.key()).map_err(unreadable)?.iter().filter_map(|name| name.split_once('.'))
                {
                    records.entry(key.to_owned()).or_default().push(record.to_owned());
                }
                new.insert(records)
            }
        };
        Ok(shard.get(checked(fingerprint)).map_or(&[], Vec::as_slice))
    }
}
