//! Why a file's GPU code cannot be read.

use std::io;

use super::MAX_NESTING;
use super::decompress::MAX_BYTES;
use crate::formats::bitcode::BitcodeError;

#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", location.iter().map(|name| format!("{}: ", name.escape_debug())).collect::<String>())]
pub struct GpuCodeError {
    pub location: Vec<String>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("not an ELF file, archive, offload bundle, fatbin, bitcode or PTX")]
    UnknownFormat,
    #[error("a thin archive does not contain its members\nhint: inspect the files that `ar t` lists")]
    ThinArchive,
    #[error("damaged or truncated {0}")]
    Damaged(&'static str),
    #[error("damaged or truncated file: {0}")]
    Object(String),
    #[error(transparent)]
    Bitcode(#[from] BitcodeError),
    #[error("unknown {0} {1}\nhint: a newer gpushim may read it")]
    Unsupported(&'static str, u64),
    #[error("cannot decompress: {0}")]
    Decompress(io::Error),
    #[error("it would decompress to {0} bytes; the limit is {MAX_BYTES}")]
    TooLarge(u64),
    #[error("containers are nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("compressed data holds more compressed data, which no compiler writes")]
    CompressedTwice,
}

impl From<object::Error> for Problem {
    fn from(error: object::Error) -> Self {
        Self::Object(error.to_string())
    }
}
