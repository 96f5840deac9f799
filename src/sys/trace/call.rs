//! What a waiting system call is about to do, read from its arguments and its caller's memory.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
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
}

pub const TRACED: &[(libc::c_long, Layout)] = &[
    (libc::SYS_openat, Layout { is_at: true, path: 1, purpose: Purpose::Open }),
    (libc::SYS_openat2, Layout { is_at: true, path: 1, purpose: Purpose::OpenHow }),
    (libc::SYS_execve, Layout { is_at: false, path: 0, purpose: Purpose::Execute }),
    (libc::SYS_execveat, Layout { is_at: true, path: 1, purpose: Purpose::Execute }),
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
pub fn decode(notification: &seccomp_notif) -> io::Result<Option<(Action, PathBuf)>> {
    let seccomp_notif { pid, data, .. } = *notification;
    let Some((_, layout)) = TRACED.iter().find(|(number, _)| *number == libc::c_long::from(data.nr)) else {
        return Ok(None);
    };
    let action = match layout.purpose {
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
    Ok(absolute(pid, dirfd, read_path(pid, data.args[layout.path])?)?.map(|path| (action, path)))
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

/// The path as it reads from this process. `None` if the caller's descriptor is not open.
fn absolute(pid: u32, dirfd: i32, path: PathBuf) -> io::Result<Option<PathBuf>> {
    let of_caller = |entry: &str| PathBuf::from(format!("/proc/{pid}/{entry}"));
    if path.is_absolute() {
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let translated =
            own.iter().find_map(|(ours, theirs)| Some(of_caller(theirs).join(path.strip_prefix(ours).ok()?)));
        return Ok(Some(translated.unwrap_or(path)));
    }
    let base = if dirfd == libc::AT_FDCWD {
        fs::read_link(of_caller("cwd"))?
    } else {
        let Ok(base) = fs::read_link(of_caller(&format!("fd/{dirfd}"))) else { return Ok(None) };
        base
    };
    let is_fexecve = path == Path::new("") && dirfd != libc::AT_FDCWD;
    Ok(Some(if is_fexecve { base } else { base.join(path) }))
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
