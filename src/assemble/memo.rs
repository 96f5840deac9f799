//! What earlier runs of `assemble` found, kept in the cache. Any entry can be lost or damaged at no
//! cost but time.

use std::path::{Path, PathBuf};
use std::{fs, io};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::model::inventory;
use crate::sys::identity::Identity;
use crate::sys::{digest, dir, file};

/// Beyond this, looking at them all again saves little over searching.
const MAX_WATCHED: usize = 50_000;

/// A file in the cache that is named by all that went into it, this program included.
pub struct CacheFile(Option<PathBuf>);

impl CacheFile {
    pub fn new(kind: &str, key: &str) -> Self {
        let program = Identity::of(Path::new("/proc/self/exe")).ok();
        let name = program.map(|program| digest::of_bytes(format!("{} {key}", program.stamp()).as_bytes()));
        Self(dir::user_cache().zip(name).map(|(cache, name)| cache.join(kind).join(name)))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        fs::read(self.0.as_ref()?).ok()
    }

    pub fn write(&self, contents: &[u8]) {
        if let Some(path) = &self.0 {
            let _ = fs::create_dir_all(path.parent().unwrap_or(path))
                .and_then(|()| file::write_atomically(path, contents));
        }
    }
}

/// The outcome of an `assemble`, which holds while none of the files that it looked at changes.
#[derive(Serialize, Deserialize)]
pub struct Memo {
    pub generation: Utf8PathBuf,
    pub warnings: Vec<String>,
    watched: Vec<Utf8PathBuf>,
    stamps: String,
}

impl Memo {
    pub fn recall(cache_file: &CacheFile) -> Option<Self> {
        let memo: Self = serde_json::from_slice(&cache_file.read()?).ok()?;
        (stamps(&memo.generation, &memo.watched).ok()? == memo.stamps).then_some(memo)
    }

    /// Nothing is kept if a file changed after `started`, since the outcome may be from before that.
    pub fn keep(
        cache_file: &CacheFile,
        generation: Utf8PathBuf,
        warnings: Vec<String>,
        mut watched: Vec<Utf8PathBuf>,
        started: i64,
    ) {
        watched.sort_unstable_by(|a, b| a.as_str().cmp(b.as_str()));
        watched.dedup();
        let is_quiet = |path: &Utf8PathBuf| {
            let identity = file::if_present(Identity::of(path.as_std_path()));
            identity.is_ok_and(|identity| identity.is_none_or(|it| it.changed_before(started)))
        };
        // Taken first, so that a change during the check cannot get into them unseen.
        let Ok(stamps) = stamps(&generation, &watched) else { return };
        if watched.len() <= MAX_WATCHED && watched.iter().all(is_quiet) {
            let memo = Self { stamps, generation, warnings, watched };
            cache_file.write(serde_json::json!(memo).to_string().as_bytes());
        }
    }
}

/// The inventory is among them so that a damaged one is written anew.
fn stamps(generation: &Utf8Path, watched: &[Utf8PathBuf]) -> io::Result<String> {
    let mut text = String::new();
    for path in watched.iter().chain([&generation.join(inventory::FILE_NAME)]) {
        text += &file::if_present(Identity::of(path.as_std_path()))?.map(|it| it.stamp()).unwrap_or_default();
        text += " ";
    }
    Ok(digest::of_bytes(text.as_bytes()))
}
