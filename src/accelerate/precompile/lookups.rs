//! What could make precompiled headers mean something else: a new file in the search, or a macro.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::directives::{is_word_byte, probed_names};
use super::pass::Pass;
use crate::sys::dir::names_in;

const CHUNK: u64 = 1 << 18;

/// Every name by which the search may have reached one of `files`, or by which they probe for a header.
pub fn sought_by<'a>(files: impl Iterator<Item = &'a PathBuf>, pass: &Pass) -> io::Result<BTreeSet<String>> {
    let mut sought = BTreeSet::new();
    for file in files {
        let below = pass.dirs.iter().filter_map(|dir| file.strip_prefix(&dir.path).ok()?.to_str());
        sought.extend(below.map(str::to_owned));
        sought.extend(probed_names(&fs::read(file)?).map(str::to_owned));
    }
    Ok(sought)
}

/// The toolchain's directories, one of which changes when a file of such a name appears.
pub fn searched_dirs(sought: &BTreeSet<String>, pass: &Pass) -> BTreeSet<PathBuf> {
    let subdirs: BTreeSet<_> = sought.iter().flat_map(|name| Path::new(name).ancestors().skip(1)).collect();
    let mut places = BTreeSet::new();
    for dir in pass.dirs.iter().filter(|dir| dir.is_toolchains) {
        places.insert(dir.path.clone());
        places.extend(subdirs.iter().map(|subdir| dir.path.join(subdir)).filter(|place| place.exists()));
    }
    places
}

/// Whether the search would find one of these names in `dir`.
pub fn holds_any(dir: &Path, sought: &BTreeSet<String>) -> bool {
    // A directory can be open to searching and closed to listing.
    if fs::read_dir(dir).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        return sought.iter().any(|name| dir.join(name).is_file());
    }
    names_in(dir).any(|child| {
        let mut alike = sought.range(child.clone()..).take_while(|name| name.starts_with(&child));
        alike.any(|name| dir.join(name).is_file())
    })
}

/// Whether `word` is in `text`. One letter may come before it: that of `-D`, or in a precompiled file its length.
pub fn names(text: &[u8], word: &str) -> bool {
    memmem::find_iter(text, word).any(|at| {
        let is_in_a_word = |index: Option<usize>| {
            index.and_then(|index| text.get(index)).is_some_and(|byte| is_word_byte(*byte))
        };
        let ends_another = is_in_a_word(at.checked_sub(1)) && is_in_a_word(at.checked_sub(2));
        !ends_another && !is_in_a_word(Some(at + word.len()))
    })
}

pub fn file_names_any(path: &Path, words: &[&String]) -> io::Result<bool> {
    let overlap = words.iter().map(|word| word.len()).max().unwrap_or_default();
    let (mut file, mut text) = (File::open(path)?, Vec::with_capacity(CHUNK as usize + overlap));
    while file.by_ref().take(CHUNK).read_to_end(&mut text)? > 0 {
        if words.iter().any(|word| names(&text, word)) {
            return Ok(true);
        }
        text.drain(..text.len().saturating_sub(overlap));
    }
    Ok(false)
}
