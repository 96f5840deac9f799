//! Reading and decompressing bytes that may be damaged, within bounds of time and memory.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;

use crate::formats::bitcode::BitcodeError;

/// An archive of objects with compressed bundles is five deep.
pub const MAX_NESTING: usize = 12;
/// Of a bundle entry, member or section. It is copied into the location of all that lies within.
pub const MAX_NAME: usize = 1024;

pub type GpuElf<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;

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

/// Of one container. Bundle headers were widened for sizes past 4 GiB, so those occur.
pub const MAX_BYTES: u64 = 16 << 30;
/// The largest that zstd itself writes.
const MAX_ZSTD_WINDOW: u64 = 2 << 30;
/// Each further byte of an LZ4 match length adds at most this much output.
const MAX_LZ4_RATIO: u64 = 255;

#[derive(Clone, Copy)]
pub enum Method {
    Zlib,
    Zstd,
    Lz4Block,
}

/// Takes memory only as real data arrives, whatever size a header claims.
/// Leaves `input` at the end of a zlib or zstd stream. Any other result than `size` bytes is an error.
pub fn decompress(method: Method, input: &mut &[u8], size: u64) -> Result<Vec<u8>, Problem> {
    if size > MAX_BYTES {
        return Err(Problem::TooLarge(size));
    }
    let output = match method {
        Method::Zlib => read_up_to(ZlibDecoder::new(input), size),
        Method::Zstd => StreamingDecoder::new_with_max_window_size(input, MAX_ZSTD_WINDOW)
            .map_err(io::Error::other)
            .and_then(|decoder| read_up_to(decoder, size)),
        Method::Lz4Block => lz4_block(input, size),
    };
    let output = output.map_err(Problem::Decompress)?;
    if output.len() as u64 != size {
        let cause = format!("the data does not come to the {size} bytes that its header gives");
        return Err(Problem::Decompress(io::Error::other(cause)));
    }
    Ok(output)
}

/// Reads one byte too many, so that longer data shows and the end of the stream is consumed.
fn read_up_to(decoder: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
    decoder.take(size + 1).read_to_end(&mut output)?;
    Ok(output)
}

fn lz4_block(input: &[u8], size: u64) -> io::Result<Vec<u8>> {
    let room = size.min(input.len() as u64 * MAX_LZ4_RATIO) as usize;
    let mut output = Vec::new();
    output.try_reserve_exact(room)?;
    output.resize(room, 0);
    let length = lz4_flex::block::decompress_into(input, &mut output).map_err(io::Error::other)?;
    output.truncate(length);
    Ok(output)
}
