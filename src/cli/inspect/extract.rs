//! `gpushim inspect --extract`: a file for each code object, under a name that cannot leave the directory.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::formats::gpu_code::{CodeObject, Kind};
use crate::sys::atomic;

pub struct Extractor {
    dir: PathBuf,
    used_names: HashSet<String>,
}

impl Extractor {
    pub fn new(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(Self { dir, used_names: HashSet::new() })
    }

    /// Writes `FILE.ARCH[.N].EXTENSION`, and returns its path.
    pub fn write(&mut self, file: &Path, object: &CodeObject, bytes: &[u8]) -> Result<String> {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let stem = format!("{}.{}", plain_name(&file_name), plain_name(&object.arch));
        let extension = extension(object);
        let mut name = format!("{stem}.{extension}");
        let mut number = self.used_names.len();
        while self.used_names.contains(&name) {
            number += 1;
            name = format!("{stem}.{number}.{extension}");
        }
        let path = self.dir.join(&name);
        self.used_names.insert(name);

        // A fatbin pads its PTX with zeros, which would make it a binary file to other tools.
        let is_padding = |byte: &&u8| object.kind == Kind::Ptx && **byte == 0;
        let length = bytes.len() - bytes.iter().rev().take_while(is_padding).count();
        atomic::write(&path, &bytes[..length]).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path.display().to_string())
    }
}

/// An architecture comes from the file, so it must not be able to name a directory.
fn plain_name(text: &str) -> String {
    const MAX_BYTES: usize = 100;
    let is_plain = |c: char| c.is_alphanumeric() || "+-._".contains(c);
    let start = text.char_indices().take_while(|&(offset, _)| offset < MAX_BYTES);
    start.map(|(_, c)| if is_plain(c) { c } else { '_' }).collect()
}

fn extension(object: &CodeObject) -> &'static str {
    match object.kind {
        Kind::CodeObject if object.relocatable => "o",
        Kind::CodeObject => "co",
        Kind::Cubin => "cubin",
        Kind::Ptx => "ptx",
        Kind::Bitcode => "bc",
        Kind::Spirv => "spv",
        Kind::Other => "bin",
    }
}
