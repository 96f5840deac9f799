//! The places in host files where compilers put GPU code.

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use super::container::Part;
use super::{Problem, bundle};
use crate::formats::bitcode;

/// By prefix: `-r` links add `.llvm.offloading.relocatable`, and LLVM 14 added the target.
const SECTIONS: [&[u8]; 4] = [b".hip_fatbin", b".nv_fatbin", b"__nv_relfatbin", b".llvm.offloading"];

/// `None` unless `bytes` is an archive, an ELF file or bitcode.
pub fn parts(bytes: &[u8]) -> Result<Option<Vec<Part<'_>>>, Problem> {
    if bytes.starts_with(&object::archive::THIN_MAGIC) {
        Err(Problem::ThinArchive)
    } else if bytes.starts_with(&object::archive::MAGIC) {
        members(bytes).map(Some)
    } else if bytes.starts_with(&object::elf::ELFMAG) {
        sections(bytes).map(Some)
    } else {
        // What `-flto` embeds in host bitcode is a constant of the module, and is not looked for.
        Ok(bytes.starts_with(bitcode::MAGIC).then(Vec::new))
    }
}

fn members(bytes: &[u8]) -> Result<Vec<Part<'_>>, Problem> {
    let members = ArchiveFile::parse(bytes)?.members();
    members
        .map(|member| member.and_then(|m| Ok(Part::new(m.name(), m.data(bytes)?))).map_err(Into::into))
        .collect()
}

fn sections(bytes: &[u8]) -> Result<Vec<Part<'_>>, Problem> {
    let mut parts = Vec::new();
    for section in object::File::parse(bytes)?.sections() {
        let name = section.name_bytes()?;
        if let Some(id) = name.strip_prefix(bundle::MAGIC) {
            parts.extend(bundle::device_part(id, section.data()?));
        } else if SECTIONS.iter().any(|prefix| name.starts_with(prefix)) {
            parts.push(Part::new(name, section.data()?));
        }
    }
    Ok(parts)
}
