//! Recognising a compiler's output again, after it was copied, archived, stripped or installed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind};
use sha2::{Digest, Sha256};

use super::gpu_code;
use crate::model::record::{Fingerprint, Part};

/// How many of a file's first bytes `is_compiled` needs.
pub const HEAD: usize = 24;

/// Whether these first bytes are those of a file that only a compiler, linker or archiver makes.
pub fn is_compiled(head: &[u8]) -> bool {
    let magics: [&[u8]; 8] = [
        b"\x7fELF",
        b"!<arch>\n",
        b"BC\xc0\xde",
        b"__CLANG_OFFLOAD_BUNDLE__",
        b"CCOB",
        b"\x10\xff\x10\xad",
        b"\x50\xed\x55\xba",
        b"CPCH",
    ];
    magics.iter().any(|magic| head.starts_with(magic))
}

pub fn of(bytes: &[u8]) -> Fingerprint {
    Fingerprint { sha256: hex::encode(Sha256::digest(bytes)), code: code_of(bytes) }
}

/// A SHA-256 for each GPU code object in the file, as far as it can be read.
pub fn gpu_code(bytes: &[u8]) -> Vec<String> {
    let mut hashes = Vec::new();
    let _ = gpu_code::visit(bytes, &mut |_, code| hashes.push(hex::encode(Sha256::digest(code))));
    hashes
}

/// The file as a whole and then, if it is an archive, each member that holds code.
pub fn parts(bytes: &[u8], sha256: String) -> Vec<Part> {
    let whole = Part { member: None, fingerprint: Fingerprint { sha256, code: code_of(bytes) } };
    let members =
        ArchiveFile::parse(bytes).into_iter().flat_map(|archive| archive.members().map_while(Result::ok));
    let members = members.filter_map(|member| {
        let data = member.data(bytes).ok().filter(|data| is_compiled(data))?;
        Some(Part { member: Some(String::from_utf8_lossy(member.name()).into()), fingerprint: of(data) })
    });
    [whole].into_iter().chain(members).collect()
}

/// The members of a thin archive, which are files named relative to it.
pub fn thin_members(bytes: &[u8]) -> Vec<PathBuf> {
    let archive = ArchiveFile::parse(bytes).into_iter().filter(ArchiveFile::is_thin);
    let members = archive.flat_map(|archive| archive.members().map_while(Result::ok));
    members.map(|member| OsStr::from_bytes(member.name()).into()).collect()
}

/// Covers code, constants, data and GPU code, and the symbols that the file shares with others.
fn code_of(bytes: &[u8]) -> Option<String> {
    let file = object::File::parse(bytes).ok()?;
    let mut sections: Vec<_> = file
        .sections()
        .filter(|section| section.name().is_ok_and(|name| survives_strip(name, section.kind())))
        .filter_map(|section| Some((section.name().ok()?, section.data().ok()?)))
        .filter(|(_, data)| !data.is_empty())
        .collect();
    // Sections that overlap could ask for far more hashing than the file is long.
    if sections.is_empty() || sections.iter().map(|(_, data)| data.len()).sum::<usize>() > bytes.len() {
        return None;
    }
    // Until it is linked, a call to one function is the same bytes as a call to another.
    let symbols =
        if file.kind() == ObjectKind::Relocatable { file.symbols() } else { file.dynamic_symbols() };
    let mut symbols: Vec<_> =
        symbols.filter(|symbol| symbol.is_global()).filter_map(|symbol| symbol.name_bytes().ok()).collect();
    // patchelf reorders sections, and strip symbols.
    sections.sort_unstable();
    symbols.sort_unstable();
    let mut hasher = Sha256::new();
    // The kind of file, its machine, and the flags that name an AMD GPU.
    hasher.update(bytes.get(16..20)?);
    hasher.update(bytes.get(if file.is_64() { 48..52 } else { 36..40 })?);
    for piece in sections.iter().flat_map(|(name, data)| [name.as_bytes(), data]).chain(symbols) {
        hasher.update((piece.len() as u64).to_le_bytes());
        hasher.update(piece);
    }
    Some(hex::encode(hasher.finalize()))
}

fn survives_strip(name: &str, kind: SectionKind) -> bool {
    let is_loaded = matches!(
        kind,
        SectionKind::Text
            | SectionKind::Data
            | SectionKind::ReadOnlyData
            | SectionKind::ReadOnlyString
            | SectionKind::Tls
    );
    let is_the_loaders = name == ".interp" || name.starts_with(".got");
    (is_loaded && !is_the_loaders)
        || matches!(name, ".llvm.offloading" | ".note.gnu.build-id")
        || name.starts_with("__CLANG_OFFLOAD_BUNDLE__")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parts;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_program_is_still_one_part(edits in prop::collection::vec(any::<(u16, u8)>(), 0..64)) {
            let mut bytes = std::fs::read("/usr/bin/true").unwrap();
            let length = bytes.len();
            for (place, byte) in edits {
                // The headers are at both ends.
                let offset = usize::from(place) % 2048;
                bytes[if place % 4 == 0 { offset } else { length - 1 - offset }] = byte;
            }
            prop_assert_eq!(parts(&bytes, String::new()).len(), 1);
        }

        #[test]
        fn a_damaged_archive_ends(tail in prop::collection::vec(prop::sample::select(&b"0 19/`\n\x7fELF"[..]), 0..300)) {
            let bytes = [b"!<arch>\n", &tail[..]].concat();
            prop_assert!(parts(&bytes, String::new()).len() <= 1 + tail.len() / 60);
        }
    }
}
