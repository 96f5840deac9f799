//! LLVM's offload binary, which OpenMP and the new offload driver put in `.llvm.offloading`.

use super::Problem;
use super::container::{Container, Fields, Part, check_disjoint};

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER: u64 = 32;
const ENTRY: u64 = 40;

pub fn read(bytes: &[u8]) -> Result<Container<'_>, Problem> {
    let header = Fields { bytes, format: "offload binary" };
    let binary = header.range(0, header.number(8, 8)?.max(HEADER))?;
    let (entry_count, pair_size) = match binary.number(4, 4)? {
        1 => (1, 16),
        2 => (binary.number(24, 8)?, 24),
        other => return Err(Problem::Unsupported("offload binary version", other)),
    };
    let entries = binary.after(binary.number(16, 8)?)?;
    let mut pair_bytes = 0;
    let mut parts = Vec::new();
    for index in 0..entry_count {
        let entry = entries.range(index * ENTRY, ENTRY)?;
        let pairs = binary.range(entry.number(8, 8)?, entry.number(16, 8)?.saturating_mul(pair_size))?;
        pair_bytes += pairs.bytes.len();
        check_disjoint([pair_bytes].into_iter(), binary.bytes.len())?;

        let (mut triple, mut arch) = (&[][..], &[][..]);
        for offset in (0..pairs.bytes.len() as u64).step_by(pair_size as usize) {
            let value = || binary.name(pairs.number(offset + 8, 8)?);
            match binary.name(pairs.number(offset, 8)?)? {
                b"triple" => triple = value()?,
                b"arch" => arch = value()?,
                _ => {}
            }
        }
        let image = binary.range(entry.number(24, 8)?, entry.number(32, 8)?)?;
        let part = Part::new(&[triple, arch].join(&b'-'), image.bytes);
        let arch = (!arch.is_empty()).then(|| String::from_utf8_lossy(arch).into_owned());
        parts.push(Part { arch, ..part });
    }
    Ok(Container { parts, length: binary.bytes.len() })
}
