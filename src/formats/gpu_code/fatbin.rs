//! NVIDIA's fat binary: a run of cubins and PTX, each behind a header of its own.

use std::borrow::Cow;

use super::Problem;
use super::container::{Container, Fields, Part};
use super::decompress::{self, Method};

pub const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

const PTX_ENTRY: u64 = 1;
const ENTRY_HEADER: u64 = 64;

const LZ4_FLAG: u64 = 0x2000;
const ZSTD_FLAG: u64 = 0x8000;
const ARCH_SPECIFIC_FLAG: u64 = 0x10_0000;

pub fn read(bytes: &[u8]) -> Result<Container<'_>, Problem> {
    let fatbin = Fields { bytes, format: "fatbin" };
    let header_size = fatbin.number(6, 2)?.max(16);
    let mut rest = fatbin.range(header_size, fatbin.number(8, 8)?)?;
    let length = header_size as usize + rest.bytes.len();
    let mut decompressed: u64 = 0;
    let mut parts = Vec::new();
    while !rest.bytes.is_empty() {
        let header = rest.range(0, rest.number(4, 4)?)?.range(0, ENTRY_HEADER)?;
        let (offset, size) = (header.number(4, 4)?, header.number(8, 8)?);
        let payload = rest.range(offset, size)?;
        rest = rest.after(offset + size)?;

        let flags = header.number(40, 8)?;
        let method = [(LZ4_FLAG, Method::Lz4Block), (ZSTD_FLAG, Method::Zstd)]
            .into_iter()
            .find_map(|(flag, method)| (flags & flag != 0).then_some(method));
        let contents = match method {
            None => Cow::Borrowed(payload.bytes),
            Some(method) => {
                let plain_size = header.number(56, 8)?;
                decompressed = decompressed.saturating_add(plain_size);
                if decompressed > decompress::MAX_BYTES {
                    return Err(Problem::TooLarge(decompressed));
                }
                let mut compressed = payload.range(0, header.number(16, 4)?)?.bytes;
                decompress::exactly(method, &mut compressed, plain_size)?.into()
            }
        };
        let model =
            format!("{}{}", header.number(28, 4)?, if flags & ARCH_SPECIFIC_FLAG != 0 { "a" } else { "" });
        let family = if header.number(0, 2)? == PTX_ENTRY { "compute" } else { "sm" };
        let part = Part::new(format!("{family}_{model}").as_bytes(), contents);
        parts.push(Part { arch: Some(format!("sm_{model}")), ..part });
    }
    Ok(Container { parts, length })
}
