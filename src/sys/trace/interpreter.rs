//! The program that the kernel loads to execute another. No notification shows it.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};

/// The kernel reads this much of a `#!` line.
const SCRIPT_HEAD: u64 = 256;

pub enum Interpreter {
    /// A `#!` line's program, or an ELF program's loader.
    Program(PathBuf),
    /// A 32-bit program, whose calls have other numbers than the filter knows.
    Untraceable,
}

pub fn of(program: &Path) -> Option<Interpreter> {
    named_in(&ReadCache::new(File::open(program).ok()?))
}

pub fn named_in<'a>(file: impl ReadRef<'a>) -> Option<Interpreter> {
    let name = match FileKind::parse(file) {
        Ok(FileKind::Elf32) => return Some(Interpreter::Untraceable),
        Ok(FileKind::Elf64) => {
            let header = object::elf::FileHeader64::<Endianness>::parse(file).ok()?;
            let endian = header.endian().ok()?;
            let segments = header.program_headers(endian, file).ok()?;
            segments.iter().find_map(|segment| segment.interpreter(endian, file).ok()?)?
        }
        _ => {
            let line = file.read_bytes_at(0, file.len().ok()?.min(SCRIPT_HEAD)).ok()?.strip_prefix(b"#!")?;
            line.trim_ascii_start().split(u8::is_ascii_whitespace).next()?
        }
    };
    Some(Interpreter::Program(OsStr::from_bytes(name).into()))
}
