//! clang-offload-bundler's binary format, plain and compressed.

use super::Problem;
use super::container::{Container, Fields, Part};
use super::decompress::{self, Method};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_MAGIC: &[u8] = b"CCOB";

pub fn read(bytes: &[u8]) -> Result<Container<'_>, Problem> {
    let bundle = Fields { bytes, format: "offload bundle" };
    let count = bundle.number(MAGIC.len() as u64, 8)?;
    let mut next = MAGIC.len() as u64 + 8;
    let mut end = 0;
    let mut parts = Vec::new();
    for _ in 0..count {
        let entry = bundle.after(next)?;
        let (offset, size, id_length) = (entry.number(0, 8)?, entry.number(8, 8)?, entry.number(16, 8)?);
        let id = entry.range(24, id_length)?.bytes;
        parts.extend(device_part(id, bundle.range(offset, size)?.bytes));
        next += 24 + id_length;
        end = end.max(offset + size);
    }
    Ok(Container { parts, length: end.max(next) as usize })
}

pub fn read_compressed(bytes: &[u8]) -> Result<Container<'_>, Problem> {
    let header = Fields { bytes, format: "compressed offload bundle" };
    let method = match header.number(6, 2)? {
        0 => Method::Zlib,
        1 => Method::Zstd,
        other => return Err(Problem::Unsupported("bundle compression method", other)),
    };
    // Version 1 does not give its own length: it ends where the compressed stream does.
    let (total, size, data_offset) = match header.number(4, 2)? {
        1 => (None, header.number(8, 4)?, 20),
        2 => (Some(header.number(8, 4)?), header.number(12, 4)?, 24),
        3 => (Some(header.number(8, 8)?), header.number(16, 8)?, 32),
        other => return Err(Problem::Unsupported("compressed bundle version", other)),
    };
    let whole = header.range(0, total.unwrap_or(bytes.len() as u64))?;
    let mut rest = whole.after(data_offset)?.bytes;
    let plain = decompress::exactly(method, &mut rest, size)?;
    let length = total.map_or(bytes.len() - rest.len(), |total| total as usize);
    Ok(Container { parts: vec![Part::new(b"compressed", plain)], length })
}

/// `None` for the host's entry. An id is `KIND-TRIPLE[-TARGETID]`, where the triple has had three
/// or four parts, and a target id may hold dashes of its own.
pub fn device_part<'a>(id: &[u8], bytes: &'a [u8]) -> Option<Part<'a>> {
    let part = Part::new(id, bytes);
    if part.name.starts_with("host-") {
        return None;
    }
    let start = ["-gfx", "-sm_", "--"].iter().find_map(|mark| part.name.find(mark));
    let arch = start.map(|start| part.name[start..].trim_start_matches('-')).filter(|arch| !arch.is_empty());
    Some(Part { arch: arch.map(str::to_owned), ..part })
}
