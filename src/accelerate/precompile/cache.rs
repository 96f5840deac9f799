//! The cache of precompiled headers. It needs only exclusive creation and `rename`, which NFS has.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::sys::identity::Identity;
use crate::sys::sweep::{self, Limits, Sweeper};
use crate::sys::{digest, dir, file};

const LIMITS: Limits = Limits { age: Duration::from_secs(30 * 24 * 3600), bytes: 1 << 30 };

const MANIFEST: &str = "manifest";
/// Whoever creates this builds the entry. One that is killed leaves it, and nobody tries for a while.
const CLAIM: &str = "building";

/// The real path, once it exists.
pub fn cache_dir() -> Option<PathBuf> {
    let dir = dir::user_cache()?.join("precompiled");
    fs::create_dir_all(&dir).and_then(|()| dir.canonicalize()).ok().filter(|dir| dir.to_str().is_some())
}

/// For a file in the cache that stands for `parts`.
pub fn name_of(parts: &impl std::fmt::Debug) -> String {
    digest::name_of(format!("{parts:?}").as_bytes())
}

pub fn trim(cache: &Path) {
    Sweeper::new(false).trim([cache.to_owned()], LIMITS);
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub dir: PathBuf,
    /// The flags with which a job uses it.
    pub flags: Vec<String>,
    /// The files that went into it, as a depfile names them.
    pub inputs: Vec<String>,
    /// Those that `-MMD` lists.
    pub user_inputs: Vec<String>,
    /// The headers that clang reads from a copy, which has traps.
    pub trapped: Vec<String>,
    /// Whether a lambda or an unnamed class goes by another position than in a plain compile.
    pub moves_types: bool,
    /// A source that has one of these signs is compiled plainly.
    pub ruled_out_by: Vec<String>,
    /// Of its own files.
    pub stamps: Vec<(PathBuf, String)>,
}

/// Why there is no entry.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    /// The next compile may do better.
    Transient,
    /// The cut's directives do not give the headers just once. That is soon found, and another source's may.
    NotRepeatable,
    /// They would not give what a plain compile does.
    Unsuitable,
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::Transient
    }
}

/// The directory of one entry, named after all that goes into it. Clang records it, so it is never renamed.
pub struct EntryDir(pub PathBuf);

impl EntryDir {
    /// How building it ended. `None` if that has not been tried, or the result is damaged.
    pub fn open(&self) -> Option<Result<Entry, Failure>> {
        let text = fs::read_to_string(self.0.join(MANIFEST)).ok()?;
        let (_, json) =
            text.split_once('\n').filter(|(seal, json)| *seal == digest::of_bytes(json.as_bytes()))?;
        let is_as_it_was =
            |(path, stamp): &(PathBuf, String)| Identity::of(path).is_ok_and(|now| now.stamp() == *stamp);
        let is_whole = |entry: &Entry| entry.dir == self.0 && entry.stamps.iter().all(is_as_it_was);
        let built = serde_json::from_str::<Result<Entry, Failure>>(json).ok()?;
        // The least recently used entries are the first to go.
        let _ = sweep::touch(&self.0);
        Some(built).filter(|built| built.as_ref().map_or(true, is_whole))
    }

    pub fn is_being_filled(&self) -> bool {
        let claim = self.0.join(CLAIM);
        claim.exists() && !sweep::is_idle(&claim)
    }

    /// Fails also while another compile builds it: waiting would be no faster than going without.
    pub fn fill(&self, build: impl FnOnce() -> Result<Entry, Failure>) -> Result<Entry, Failure> {
        let claim = self.0.join(CLAIM);
        fs::create_dir_all(&self.0)?;
        if sweep::is_idle(&claim) {
            let _ = fs::remove_file(&claim);
        }
        File::create_new(&claim)?;
        let built = self.open().unwrap_or_else(|| {
            let built = build();
            if built.is_err() {
                let made = dir::names_in(&self.0).filter(|name| name != CLAIM);
                made.for_each(|name| _ = fs::remove_file(self.0.join(name)));
            }
            if matches!(built, Ok(_) | Err(Failure::Unsuitable)) {
                self.publish(&built)?;
            }
            built
        });
        let _ = fs::remove_file(&claim);
        self.0.parent().inspect(|cache| trim(cache));
        built
    }

    fn publish(&self, built: &Result<Entry, Failure>) -> io::Result<()> {
        let json = serde_json::to_string(built)?;
        let sealed = format!("{}\n{json}", digest::of_bytes(json.as_bytes()));
        file::write_atomically(&self.0.join(MANIFEST), sealed.as_bytes())
    }
}
