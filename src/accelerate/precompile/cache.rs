//! The cache of precompiled headers. It needs only exclusive creation and `rename`, which NFS has.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::sys::identity::Identity;
use crate::sys::sweep::{self, Limits, Sweeper};
use crate::sys::{digest, dir, file};

const LIMITS: Limits = Limits { age: Duration::from_secs(30 * 24 * 3600), bytes: 1 << 30 };

/// Building and checking an extension takes about a second, and a use of it saves 0.05 to 0.15.
const MANY: usize = 16;

const MANIFEST: &str = "manifest";
/// Whoever creates this builds the entry. A build that fails leaves it, so that nobody tries for a while.
const CLAIM: &str = "building";

/// The real path, once it exists.
pub fn cache_dir() -> Option<PathBuf> {
    let dir = dir::user_cache()?.join("precompiled");
    fs::create_dir_all(&dir).and_then(|()| dir.canonicalize()).ok().filter(|dir| dir.to_str().is_some())
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    /// The precompiled files, each of which extends the one before.
    pub chain: Vec<PathBuf>,
    /// The files that came in with the forced header, and then with each include.
    pub brought: Vec<Vec<PathBuf>>,
    pub sought: BTreeSet<String>,
    /// A pass that uses one of these functions is run again without the entry.
    pub watched: Vec<String>,
    /// It holds while each of these is as it was, or is still missing.
    pub stamps: Vec<(PathBuf, Option<String>)>,
}

impl Entry {
    pub fn depth(&self) -> usize {
        self.brought.len() - 1
    }

    pub fn file(&self) -> &Path {
        &self.chain[self.chain.len() - 1]
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.brought.iter().flatten().map(AsRef::as_ref)
    }

    /// The least recently used entries are the first to go.
    pub fn touch(&self) {
        for dir in self.chain.iter().rev().filter_map(|file| file.parent()) {
            let _ = sweep::touch(dir);
        }
    }

    /// Nobody uses or rebuilds it for a while. The entries that it extends may suit other sources.
    pub fn discard(&self) {
        let _ = File::create(self.file().with_file_name(CLAIM));
        let _ = fs::remove_file(self.file().with_file_name(MANIFEST));
    }
}

pub enum Failure {
    /// The next compile may do better.
    Transient,
    Permanent,
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::Permanent
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Demand {
    First,
    Repeated,
    /// From many sources, or from one that is being worked on.
    Steady,
}

/// The directory of one entry. Clang records it in what it builds, so it is never renamed.
pub struct EntryDir(pub PathBuf);

impl EntryDir {
    /// `None` if the entry is missing, damaged or out of date.
    pub fn open(&self) -> Option<Entry> {
        let text = fs::read_to_string(self.0.join(MANIFEST)).ok()?;
        let (_, json) =
            text.split_once('\n').filter(|(seal, json)| *seal == digest::of_bytes(json.as_bytes()))?;
        let entry: Entry = serde_json::from_str(json).ok()?;
        let is_as_it_was =
            |(path, stamp): &(PathBuf, _)| Identity::of(path).ok().map(|now| now.stamp()) == *stamp;
        (entry.file().starts_with(&self.0) && entry.stamps.iter().all(is_as_it_was)).then_some(entry)
    }

    /// Counts a compile of `source` that could have used this entry. A count that NFS loses only delays it.
    pub fn note_demand(&self, source: &Path) -> io::Result<Demand> {
        let tally = self.0.with_extension("wanted");
        let line = digest::name_of(path::absolute(source)?.as_os_str().as_bytes()) + "\n";
        let mut file = File::options().create(true).append(true).open(&tally)?;
        if file.metadata()?.len() < (MANY * line.len()) as u64 {
            file.write_all(line.as_bytes())?;
        }
        let lines = fs::read(tally)?;
        let count = lines.len() / line.len();
        let is_recompiled = lines.chunks(line.len()).filter(|other| *other == line.as_bytes()).count() > 1;
        Ok(match count {
            _ if is_recompiled || count >= MANY => Demand::Steady,
            2.. => Demand::Repeated,
            _ => Demand::First,
        })
    }

    /// `None` also while another compile builds it: waiting would be no faster than going without.
    pub fn fill(&self, build: impl FnOnce() -> Result<Entry, Failure>) -> Option<Entry> {
        let claim = self.0.join(CLAIM);
        fs::create_dir_all(&self.0).ok()?;
        if sweep::is_idle(&claim) {
            let _ = fs::remove_file(&claim);
        }
        File::create_new(&claim).ok()?;
        let built = self
            .open()
            .map_or_else(|| build().and_then(|entry| Ok(self.publish(&entry).map(|()| entry)?)), Ok);
        let entry = match built {
            Ok(entry) => Some(entry),
            Err(Failure::Transient) => None,
            Err(Failure::Permanent) => return None,
        };
        let _ = fs::remove_file(&claim);
        Sweeper::new(false).trim([self.0.parent()?.to_owned()], LIMITS);
        entry
    }

    fn publish(&self, entry: &Entry) -> io::Result<()> {
        let json = serde_json::to_string(entry)?;
        let sealed = format!("{}\n{json}", digest::of_bytes(json.as_bytes()));
        file::write_atomically(&self.0.join(MANIFEST), sealed.as_bytes())
    }
}
