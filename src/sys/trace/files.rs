//! The files that a process tree used.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadRef};
use rustix::fs::{Access, Mode, OFlags, access, open};
use rustix::io::Errno;

use crate::sys::file;
use crate::sys::identity::Identity;

/// The kernel follows at most five scripts to a program, and that to its loader.
const MAX_INTERPRETERS: usize = 7;

#[derive(Debug, Clone, Default)]
pub struct Trace {
    /// Regular files that were read or executed, by real path.
    used: BTreeMap<PathBuf, Use>,
    written: BTreeSet<PathBuf>,
    /// Pipes, terminals and deleted files that were read. Their contents cannot be read again.
    pub streams: BTreeSet<PathBuf>,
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

    /// Adds the file and, if it is executed, its interpreters. False if no process could have opened it.
    pub fn add_by_name(&mut self, name: PathBuf, executed: bool) -> bool {
        self.try_add(name.clone(), executed).unwrap_or_else(|cause| {
            self.gaps.insert(format!(
                "{} may have been used, but could not be examined ({cause})",
                name.display()
            ));
            true
        })
    }

    /// Adds a file that is known to have been read, although no process was seen to open it.
    pub fn add_known(&mut self, name: &Path) {
        if !self.add_by_name(name.into(), false) {
            self.gaps.insert(format!("{} was used, but could not be found", name.display()));
        }
    }

    fn try_add(&mut self, mut name: PathBuf, executed: bool) -> io::Result<bool> {
        for depth in 0..MAX_INTERPRETERS {
            let (real_path, identity) = match look_up(&name, executed)? {
                Target::File(real_path, identity) => (real_path, identity),
                Target::Stream(name) => {
                    self.streams.insert(name);
                    break;
                }
                Target::NoInput => break,
                Target::Unopenable if depth == 0 => return Ok(false),
                Target::Unopenable => return Err(io::Error::other(format!("{} is missing", name.display()))),
            };
            self.add(real_path.clone(), Use { identity, executed, names: [name.clone()].into() });
            match if executed { interpreter_named_in(&file::map(&real_path)?[..]) } else { None } {
                Some(Interpreter::Program(program)) => name = program,
                Some(Interpreter::Untraceable) => {
                    self.gaps.insert(format!("{} is a 32-bit program, which is not traced", name.display()));
                    break;
                }
                None => break,
            }
        }
        Ok(true)
    }

    pub fn add_written(&mut self, real_path: PathBuf) {
        self.written.insert(real_path);
    }

    /// Real paths. Most were temporary, and are gone.
    pub fn written(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.iter()
    }

    /// The file as it was when it was first read.
    pub fn first_seen_as(&self, name: &Path) -> Option<Identity> {
        Some(self.used.get(&name.canonicalize().ok()?)?.identity)
    }

    pub fn has_written(&self, name: &Path) -> bool {
        // A link has thousands of inputs, and writes few files.
        let is_namesake = |path: &PathBuf| path.file_name() == name.file_name();
        (self.written.iter().any(is_namesake) || name.is_symlink())
            && name.canonicalize().is_ok_and(|real_path| self.written.contains(&real_path))
    }

    pub fn forget_below(&mut self, real_dir: &Path) {
        self.used.retain(|path, _| !path.starts_with(real_dir));
        self.streams.retain(|path| !path.starts_with(real_dir));
    }

    /// Real paths.
    pub fn used(&self) -> impl Iterator<Item = &PathBuf> {
        self.used.keys()
    }

    pub fn merge(&mut self, other: Trace) {
        other.used.into_iter().for_each(|(path, used)| self.add(path, used));
        self.written.extend(other.written);
        self.streams.extend(other.streams);
        self.gaps.extend(other.gaps);
    }

    /// What was used but not made along the way, by real path.
    pub fn into_inputs(self) -> BTreeMap<PathBuf, Use> {
        self.used.into_iter().filter(|(path, _)| !self.written.contains(path)).collect()
    }
}

/// What opening a name gives.
enum Target {
    /// With its real path.
    File(PathBuf, Identity),
    Stream(PathBuf),
    /// A directory, a device, or the kernel's state.
    NoInput,
    Unopenable,
}

/// Fails for an error that is ours, such as the descriptor limit, and that the compiler need not have met.
fn look_up(name: &Path, executed: bool) -> io::Result<Target> {
    // O_PATH has no effect on a FIFO or a device, and saves `realpath` a call for each component.
    let handle = match open(name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => return Ok(Target::Unopenable),
        Err(Errno::NAMETOOLONG) if name.as_os_str().len() < libc::PATH_MAX as usize => {
            return Ok(Target::Unopenable);
        }
        handle => File::from(handle?),
    };
    let metadata = handle.metadata()?;
    let real_path =
        fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd())).or_else(|_| name.canonicalize())?;
    let kind = metadata.file_type();
    let is_descriptor = name.starts_with("/proc") && name.parent().is_some_and(|dir| dir.ends_with("fd"));
    let is_deleted = kind.is_file() && real_path.as_os_str().as_bytes().ends_with(b" (deleted)");
    if is_descriptor
        && !kind.is_dir()
        && (is_deleted || !kind.is_file() && real_path != Path::new("/dev/null"))
    {
        return Ok(Target::Stream(Path::new("/dev/fd").join(name.file_name().unwrap_or_default())));
    } else if kind.is_fifo() {
        return Ok(Target::Stream(real_path));
    } else if !kind.is_file() || real_path.starts_with("/proc") || real_path.starts_with("/sys") {
        return Ok(if executed { Target::Unopenable } else { Target::NoInput });
    }
    let permitted = match access(&real_path, if executed { Access::EXEC_OK } else { Access::READ_OK }) {
        // `access` goes by the real user, and leaves out capabilities.
        Err(Errno::ACCESS) if !executed => File::open(&real_path).map(drop),
        permitted => permitted.map_err(io::Error::from),
    };
    match permitted {
        Err(cause) if cause.raw_os_error() == Some(libc::EACCES) => Ok(Target::Unopenable),
        permitted => permitted.map(|()| Target::File(real_path, Identity::from(&metadata))),
    }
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
