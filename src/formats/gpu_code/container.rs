//! What the formats that hold several GPU images have in common.

use std::borrow::Cow;

use super::{Problem, bundle, fatbin, offload_binary};

/// Of a bundle entry, member or section. It is copied into the location of all that lies within.
const MAX_NAME: usize = 1024;

pub struct Container<'a> {
    pub parts: Vec<Part<'a>>,
    /// The bytes that it takes up. Another may follow.
    pub length: usize,
}

pub struct Part<'a> {
    pub name: String,
    /// What the container says that the part is for.
    pub arch: Option<String>,
    /// Owned if it was decompressed.
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Part<'a> {
    pub fn new(name: &[u8], bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME)]).into_owned();
        Self { name, arch: None, bytes: bytes.into() }
    }

    pub fn is_decompressed(&self) -> bool {
        matches!(self.bytes, Cow::Owned(_))
    }

    pub fn stored_length(&self) -> usize {
        if self.is_decompressed() { 0 } else { self.bytes.len() }
    }
}

type Reader = fn(&[u8]) -> Result<Container<'_>, Problem>;

const READERS: [(&[u8], Reader); 4] = [
    (bundle::MAGIC, bundle::read),
    (bundle::COMPRESSED_MAGIC, bundle::read_compressed),
    (fatbin::MAGIC, fatbin::read),
    (offload_binary::MAGIC, offload_binary::read),
];

fn reader_for(bytes: &[u8]) -> Option<Reader> {
    READERS.iter().find(|(magic, _)| bytes.starts_with(magic)).map(|&(_, reader)| reader)
}

pub fn starts(bytes: &[u8]) -> bool {
    reader_for(bytes).is_some()
}

pub fn read(bytes: &[u8]) -> Result<Container<'_>, Problem> {
    reader_for(bytes).ok_or(Problem::Damaged("data after an offload container"))?(bytes)
}

/// Pieces that share bytes would let a small file cost unbounded time and memory.
pub fn check_disjoint(lengths: impl Iterator<Item = usize>, whole: usize) -> Result<(), Problem> {
    if lengths.fold(0, usize::saturating_add) > whole {
        return Err(Problem::Damaged("file: its entries overlap"));
    }
    Ok(())
}

/// Bounds-checked reads of little-endian fields.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub bytes: &'a [u8],
    /// For the error.
    pub format: &'static str,
}

impl<'a> Fields<'a> {
    pub fn damaged(self) -> Problem {
        Problem::Damaged(self.format)
    }

    pub fn after(self, offset: u64) -> Result<Self, Problem> {
        Ok(Self { bytes: self.bytes.get(offset as usize..).ok_or(self.damaged())?, ..self })
    }

    pub fn range(self, offset: u64, length: u64) -> Result<Self, Problem> {
        Ok(Self { bytes: self.after(offset)?.bytes.get(..length as usize).ok_or(self.damaged())?, ..self })
    }

    pub fn number(self, offset: u64, width: u64) -> Result<u64, Problem> {
        Ok(self.range(offset, width)?.bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// A short string that ends in a zero.
    pub fn name(self, offset: u64) -> Result<&'a [u8], Problem> {
        let rest = self.after(offset)?.bytes;
        Ok(&rest[..rest.iter().take(MAX_NAME).position(|&byte| byte == 0).ok_or(self.damaged())?])
    }
}
