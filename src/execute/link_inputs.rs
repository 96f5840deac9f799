//! The GPU code that went into a call.

use std::collections::BTreeSet;
use std::path::Path;

use crate::formats::gpu_code::{self, CodeObject};
use crate::model::invocation::Invocation;
use crate::model::profile::OPENMP_ARCHIVE;
use crate::model::target::TargetId;
use crate::sys::file;

/// One file or archive member.
pub struct Unit {
    pub name: String,
    pub code: Vec<CodeObject>,
}

impl Unit {
    pub fn relocatable(&self) -> impl Iterator<Item = &CodeObject> {
        self.code.iter().filter(|object| object.relocatable)
    }

    /// The kernels that a device link for `arch` has to keep. `#if` can give each architecture its
    /// own, so the others' count only when the unit has no code for this one.
    pub fn kernels(&self, arch: Option<&str>) -> impl Iterator<Item = &str> {
        let fits = move |object: &CodeObject| arch.is_some_and(|arch| agree(&object.arch, arch));
        let has_own = self.relocatable().any(fits);
        let due = self.relocatable().filter(move |object| !has_own || fits(object));
        due.flat_map(|object| &object.kernels).map(|kernel| kernel.name.as_str())
    }
}

/// An input that cannot be read is a source, or something that the tools have already accepted.
pub fn read(invocation: &Invocation) -> Vec<Unit> {
    // The OpenMP runtime has code for every architecture and no kernels, and is slow to read.
    let libraries = invocation.libraries.iter().filter(|path| !path.ends_with(OPENMP_ARCHIVE));
    let paths: BTreeSet<_> = invocation.inputs.iter().chain(libraries).collect();
    paths.iter().flat_map(|path| units(path).unwrap_or_default()).collect()
}

fn units(path: &Path) -> Option<Vec<Unit>> {
    let bytes = file::map(path).ok()?;
    // A shared library's code stays where it is, and can be gigabytes.
    if is_shared_library(&bytes) {
        return None;
    }
    let is_archive = bytes.starts_with(&object::archive::MAGIC);
    let mut units: Vec<Unit> = Vec::new();
    for object in gpu_code::find(&bytes).ok()? {
        let member = object.location.first().filter(|_| is_archive);
        let name =
            member.map_or(path.display().to_string(), |member| format!("{}({member})", path.display()));
        match units.last_mut() {
            Some(unit) if unit.name == name => unit.code.push(object),
            _ => units.push(Unit { name, code: vec![object] }),
        }
    }
    Some(units)
}

fn is_shared_library(bytes: &[u8]) -> bool {
    use object::read::elf::FileHeader;
    let header = object::elf::FileHeader64::<object::Endianness>::parse(bytes);
    header
        .and_then(|header| Ok(header.e_type(header.endian()?)))
        .is_ok_and(|kind| kind == object::elf::ET_DYN)
}

/// Whether they are one processor, and no feature is on in one and off in the other. The letter
/// after an NVIDIA model is ignored, since newer cubins do not record it.
pub fn agree(left: &str, right: &str) -> bool {
    let (Ok(left), Ok(right)) = (left.parse::<TargetId>(), right.parse::<TargetId>()) else {
        return left == right;
    };
    let model = |target: &TargetId| match target.processor.starts_with("sm_") {
        true => target.processor.trim_end_matches(['a', 'f']).to_owned(),
        false => target.processor.clone(),
    };
    let conflicts = left.features.iter().any(|(name, on)| right.features.get(name) == Some(&!on));
    model(&left) == model(&right) && !conflicts
}
