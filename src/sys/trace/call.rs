//! What a waiting system call is about to do, read from its arguments and its caller's memory.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use libc::seccomp_notif;

/// Where a call keeps its arguments.
#[derive(Clone, Copy)]
pub struct Layout {
    /// Whether the argument before the path is a directory's descriptor.
    is_at: bool,
    path: usize,
    purpose: Purpose,
}

#[derive(Clone, Copy)]
enum Purpose {
    /// The argument after the path holds the flags.
    Open,
    /// The argument after the path points at an `open_how`.
    OpenHow,
    Execute,
    Create,
    /// After it, a process can open files that we do not see, or see under other paths.
    Escape,
}

const ESCAPE: Layout = Layout { is_at: false, path: 0, purpose: Purpose::Escape };

pub const TRACED: &[(libc::c_long, Layout)] = &[
    (libc::SYS_openat, Layout { is_at: true, path: 1, purpose: Purpose::Open }),
    (libc::SYS_openat2, Layout { is_at: true, path: 1, purpose: Purpose::OpenHow }),
    (libc::SYS_execve, Layout { is_at: false, path: 0, purpose: Purpose::Execute }),
    (libc::SYS_execveat, Layout { is_at: true, path: 1, purpose: Purpose::Execute }),
    (libc::SYS_chroot, ESCAPE),
    (libc::SYS_pivot_root, ESCAPE),
    (libc::SYS_mount, ESCAPE),
    (libc::SYS_move_mount, ESCAPE),
    (libc::SYS_umount2, ESCAPE),
    (libc::SYS_setns, ESCAPE),
    (libc::SYS_open_by_handle_at, ESCAPE),
    (libc::SYS_io_uring_setup, ESCAPE),
    (libc::SYS_renameat2, Layout { is_at: true, path: 3, purpose: Purpose::Create }),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_open, Layout { is_at: false, path: 0, purpose: Purpose::Open }),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_creat, Layout { is_at: false, path: 0, purpose: Purpose::Create }),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_rename, Layout { is_at: false, path: 1, purpose: Purpose::Create }),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_renameat, Layout { is_at: true, path: 3, purpose: Purpose::Create }),
    // The libc crate has no name for renameat here.
    #[cfg(target_arch = "aarch64")]
    (38, Layout { is_at: true, path: 3, purpose: Purpose::Create }),
];

/// No page is smaller, so a read that stays within this alignment never runs into unmapped memory.
const PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Read,
    Execute,
    Write,
}

/// The action and its absolute path. `None` for a call that cannot touch a file's contents.
/// `checked_dirs` saves checking one directory for each relative path.
pub fn decode(
    notification: &seccomp_notif,
    checked_dirs: &mut HashSet<PathBuf>,
) -> io::Result<Option<(Action, PathBuf)>> {
    let seccomp_notif { pid, data, .. } = *notification;
    let Some((_, layout)) = TRACED.iter().find(|(number, _)| *number == libc::c_long::from(data.nr)) else {
        return Ok(None);
    };
    let action = match layout.purpose {
        Purpose::Escape => {
            return Err(io::Error::other("a tool changed its mounts or root, or used io_uring"));
        }
        Purpose::Execute => Some(Action::Execute),
        Purpose::Create => Some(Action::Write),
        Purpose::Open => action_of(data.args[layout.path + 1] as i32),
        Purpose::OpenHow => {
            let mut flags = [0; 8];
            read_memory(pid, data.args[layout.path + 1], &mut flags)?;
            action_of(u64::from_ne_bytes(flags) as i32)
        }
    };
    let Some(action) = action else { return Ok(None) };
    let dirfd = if layout.is_at { data.args[layout.path - 1] as i32 } else { libc::AT_FDCWD };
    Ok(Some((action, absolute(pid, dirfd, read_path(pid, data.args[layout.path])?, checked_dirs)?)))
}

fn action_of(flags: i32) -> Option<Action> {
    if flags & (libc::O_PATH | libc::O_DIRECTORY) != 0 {
        None
    } else if flags & (libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC) != 0 {
        Some(Action::Write)
    } else {
        Some(Action::Read)
    }
}

/// The path as it reads from this process.
fn absolute(pid: u32, dirfd: i32, path: PathBuf, checked_dirs: &mut HashSet<PathBuf>) -> io::Result<PathBuf> {
    let of_caller = |entry: &str| PathBuf::from(format!("/proc/{pid}/{entry}"));
    if path == Path::new("/dev/stdin") {
        return Ok(of_caller("fd/0"));
    } else if path.is_absolute() {
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let translated =
            own.iter().find_map(|(ours, theirs)| Some(of_caller(theirs).join(path.strip_prefix(ours).ok()?)));
        return Ok(translated.unwrap_or(path));
    }
    let link = if dirfd == libc::AT_FDCWD { of_caller("cwd") } else { of_caller(&format!("fd/{dirfd}")) };
    let base = fs::read_link(&link)?;
    // A process can be in a directory that was since removed, mounted over, or closed to this user above.
    if !checked_dirs.contains(&base) {
        let unreachable = || io::Error::other(format!("{} cannot be reached by its path", base.display()));
        if base.metadata().map_err(|_| unreachable())?.ino() != link.metadata()?.ino() {
            return Err(unreachable());
        }
        checked_dirs.insert(base.clone());
    }
    let is_fexecve = path == Path::new("") && dirfd != libc::AT_FDCWD;
    Ok(if is_fexecve { base } else { base.join(path) })
}

fn read_path(pid: u32, address: u64) -> io::Result<PathBuf> {
    let mut bytes = Vec::new();
    while bytes.len() < libc::PATH_MAX as usize {
        let start = bytes.len();
        let next = address.wrapping_add(start as u64);
        bytes.resize(start + (PAGE - next as usize % PAGE).min(512), 0);
        read_memory(pid, next, &mut bytes[start..])?;
        if let Some(end) = memchr::memchr(0, &bytes[start..]) {
            bytes.truncate(start + end);
            break;
        }
    }
    Ok(OsString::from_vec(bytes).into())
}

fn read_memory(pid: u32, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: `local` describes `buffer`; the kernel checks `remote`.
    if unsafe { libc::process_vm_readv(pid as i32, &local, 1, &remote, 1, 0) } == buffer.len() as isize {
        return Ok(());
    }
    // Container runtimes often filter that call, and leave this way open.
    File::open(format!("/proc/{pid}/mem"))?.read_exact_at(buffer, address)
}
