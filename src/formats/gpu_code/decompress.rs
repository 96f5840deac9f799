//! Decompression that takes memory only as real data arrives, whatever size a header claims.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;

use super::Problem;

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

/// Leaves `input` at the end of a zlib or zstd stream. Any other result than `size` bytes is an error.
pub fn exactly(method: Method, input: &mut &[u8], size: u64) -> Result<Vec<u8>, Problem> {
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
