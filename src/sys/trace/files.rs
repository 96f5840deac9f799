//! The files that a process tree used.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};
use rustix::fs::{Access, Mode, OFlags, access, open};

use crate::sys::identity::Identity;

/// The kernel follows at most five scripts to a program, and that to its loader.
const MAX_INTERPRETERS: usize = 7;

#[derive(Debug, Clone, Default)]
pub struct Trace {
    /// Regular files that were read or executed, by real path.
    used: BTreeMap<PathBuf, Use>,
    written: BTreeSet<PathBuf>,
    /// Why files may be missing. Empty when the trace is complete.
    pub gaps: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Use {
    /// The file as it was when first opened.
    pub identity: Identity,
    pub executed: bool,
    /// The absolute paths that it was asked for by, with their symlinks.
    pub names: BTreeSet<PathBuf>,
}

impl Trace {
    pub fn add(&mut self, real_path: PathBuf, new: Use) {
        let known = self.used.entry(real_path).or_insert(Use { names: BTreeSet::new(), ..new });
        known.executed |= new.executed;
        known.names.extend(new.names);
    }

    /// Adds the file and, if it is executed, its interpreters. False if it could not have been used.
    pub fn add_by_name(&mut self, mut name: PathBuf, executed: bool) -> bool {
        for depth in 0..MAX_INTERPRETERS {
            let Some((real_path, identity)) = resolve(&name, executed) else { return depth > 0 };
            let next = executed.then(|| interpreter_of(&real_path)).flatten();
            self.add(real_path, Use { identity, executed, names: [name.clone()].into() });
            match next {
                Some(Interpreter::Program(program)) => name = program,
                Some(Interpreter::Untraceable) => {
                    self.gaps.insert(format!("{} is a 32-bit program, which is not traced", name.display()));
                    break;
                }
                None => break,
            }
        }
        true
    }

    pub fn add_written(&mut self, real_path: PathBuf) {
        self.written.insert(real_path);
    }

    /// Real paths. Most were temporary, and are gone.
    pub fn written(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.iter()
    }

    pub fn forget_below(&mut self, real_dir: &Path) {
        self.used.retain(|path, _| !path.starts_with(real_dir));
    }

    /// Real paths.
    pub fn used(&self) -> impl Iterator<Item = &PathBuf> {
        self.used.keys()
    }

    pub fn merge(&mut self, other: Trace) {
        other.used.into_iter().for_each(|(path, used)| self.add(path, used));
        self.written.extend(other.written);
        self.gaps.extend(other.gaps);
    }

    /// What was used but not made along the way, by real path.
    pub fn into_inputs(self) -> BTreeMap<PathBuf, Use> {
        self.used.into_iter().filter(|(path, _)| !self.written.contains(path)).collect()
    }
}

fn resolve(name: &Path, executed: bool) -> Option<(PathBuf, Identity)> {
    // O_PATH has no effect on a FIFO or a device, and saves `realpath` a call for each component.
    let handle = File::from(open(name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?);
    let metadata = handle.metadata().ok().filter(fs::Metadata::is_file)?;
    let real_path = fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd()))
        .or_else(|_| name.canonicalize())
        .ok()?;
    access(&real_path, if executed { Access::EXEC_OK } else { Access::READ_OK }).ok()?;
    let is_kernel_state = real_path.starts_with("/proc") || real_path.starts_with("/sys");
    (!is_kernel_state).then(|| (real_path, Identity::from(&metadata)))
}

/// The kernel reads this much of a `#!` line.
const SCRIPT_HEAD: u64 = 256;

/// What the kernel loads to execute a program. No notification shows it.
pub enum Interpreter {
    /// A `#!` line's program, or an ELF program's loader.
    Program(PathBuf),
    /// A 32-bit program, whose calls have other numbers than the filter knows.
    Untraceable,
}

fn interpreter_of(program: &Path) -> Option<Interpreter> {
    interpreter_named_in(&ReadCache::new(File::open(program).ok()?))
}

pub fn interpreter_named_in<'a>(file: impl ReadRef<'a>) -> Option<Interpreter> {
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
