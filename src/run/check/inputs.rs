//! The GPU code that went into a call.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::agree;
use crate::formats::gpu_code::{self, CodeObject};
use crate::model::invocation::Invocation;
use crate::sys::mapped;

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
pub fn read(invocation: &Invocation, is_link: bool) -> Vec<Unit> {
    let mut paths: BTreeSet<PathBuf> = invocation.inputs.iter().cloned().collect();
    if is_link {
        paths.extend(invocation.steps.iter().flat_map(|step| static_libraries(&step.args)));
    }
    paths.iter().flat_map(|path| units(path).unwrap_or_default()).collect()
}

fn units(path: &Path) -> Option<Vec<Unit>> {
    let bytes = mapped::open(path).ok()?;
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

/// The archives that `-l` finds through `-L`. A directory's shared library comes first, as it
/// does for the linker.
fn static_libraries(args: &[OsString]) -> Vec<PathBuf> {
    let dirs = option_values(args, "-L");
    let find = |name: &OsStr| {
        let files: Vec<OsString> = match name.as_bytes().strip_prefix(b":") {
            Some(exact) => vec![OsStr::from_bytes(exact).to_owned()],
            None => [".so", ".a"]
                .map(|suffix| OsString::from_iter(["lib".as_ref(), name, suffix.as_ref()]))
                .into(),
        };
        dirs.iter()
            .flat_map(|dir| files.iter().map(move |file| Path::new(dir).join(file)))
            .find(|path| path.exists())
    };
    // The OpenMP runtime has code for every architecture and no kernels, and is slow to read.
    option_values(args, "-l")
        .into_iter()
        .filter(|name| *name != "omptarget.devicertl")
        .filter_map(find)
        .collect()
}

/// Of `-Xvalue` and `-X value`.
fn option_values<'a>(args: &'a [OsString], option: &str) -> Vec<&'a OsStr> {
    let value = |(index, arg): (usize, &'a OsString)| match arg.as_bytes().strip_prefix(option.as_bytes())? {
        [] => args.get(index + 1).map(OsString::as_os_str),
        joined => Some(OsStr::from_bytes(joined)),
    };
    args.iter().enumerate().filter_map(value).collect()
}
