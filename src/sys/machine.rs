//! Facts about this machine: its distribution, the files that describe it, its users, its processes and its load.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io, mem, ptr};

use super::dir::names_in;
use super::file::if_present;

/// Files that describe the machine and the user's locale. Any program may read them.
#[rustfmt::skip]
const AMBIENT: &[&str] = &[
    "/etc/os-release", "/usr/lib/os-release", "/etc/lsb-release", "/etc/debian_version",
    "/etc/redhat-release", "/etc/SuSE-release", "/etc/arch-release", "/etc/gentoo-release",
    "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld.so.preload",
    "/etc/ld-nix.so.preload", "/etc/localtime", "/etc/locale.alias", "/etc/terminfo", "/lib/terminfo",
    "/usr/lib/locale", "/usr/lib64/gconv", "/usr/share/locale", "/usr/share/locale-langpack",
    "/usr/share/terminfo", "/usr/share/zoneinfo", "/run/current-system/sw/lib/locale/locale-archive",
];

/// The ambient files and directories, by their usual names and by their real paths.
pub fn ambient_paths() -> io::Result<Vec<PathBuf>> {
    let multiarch = format!("/usr/lib/{}-linux-gnu/gconv", env::consts::ARCH);
    let mut paths = Vec::new();
    for name in AMBIENT.iter().copied().chain([multiarch.as_str()]) {
        paths.push(name.into());
        match if_present(Path::new(name).canonicalize()) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
            real_path => paths.extend(real_path?),
        }
    }
    Ok(paths)
}

/// The `ID` of the os-release below `root`.
pub fn distribution_under(root: &Path) -> io::Result<Option<String>> {
    for name in ["etc/os-release", "usr/lib/os-release"] {
        // The first is usually a link to the second. An absolute link would lead out of `root`.
        if let Some(path) = if_present(root.join(name).canonicalize())?.filter(|path| path.starts_with(root))
        {
            let text = String::from_utf8_lossy(&fs::read(path)?).into_owned();
            let id = text.lines().find_map(|line| line.strip_prefix("ID="));
            return Ok(id
                .map(|id| id.trim().trim_matches(['"', '\'']).to_owned())
                .filter(|id| !id.is_empty()));
        }
    }
    Ok(None)
}

/// This machine's, or os-release's own default.
pub fn distribution() -> String {
    distribution_under(Path::new("/")).ok().flatten().unwrap_or_else(|| "linux".into())
}

/// This program's real path, also in a container that has no `/proc`.
#[allow(unsafe_code)]
pub fn own_program() -> io::Result<PathBuf> {
    env::current_exe().or_else(|_| {
        // SAFETY: the kernel gives every process this entry, which points at a C string on its stack.
        let started_as = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
        fs::canonicalize(OsStr::from_bytes(started_as.to_bytes()))
    })
}

/// The text of this machine's os-release. It is empty if there is none.
pub fn os_release() -> String {
    let read = |place| fs::read_to_string(place).ok();
    ["/etc/os-release", "/usr/lib/os-release"].into_iter().find_map(read).unwrap_or_default()
}

/// The effective user's. On a cluster it is often known to LDAP alone.
#[allow(unsafe_code)]
pub fn user_name() -> Option<String> {
    // SAFETY: the pointers are `account`'s, and valid during the call.
    let find =
        |entry, buffer, size, found| unsafe { libc::getpwuid_r(libc::geteuid(), entry, buffer, size, found) };
    account(find, |entry| entry.pw_name)
}

#[allow(unsafe_code)]
pub fn home_of(user: &str) -> Option<String> {
    let user = CString::new(user).ok()?;
    // SAFETY: as in `user_name`, and `user` outlives the call.
    let find =
        |entry, buffer, size, found| unsafe { libc::getpwnam_r(user.as_ptr(), entry, buffer, size, found) };
    account(find, |entry| entry.pw_dir)
}

/// One field of the entry that `find` looks up in the user database.
#[allow(unsafe_code)]
fn account(
    find: impl FnOnce(*mut libc::passwd, *mut c_char, usize, *mut *mut libc::passwd) -> c_int,
    field: fn(&libc::passwd) -> *mut c_char,
) -> Option<String> {
    let (mut entry, mut buffer, mut found) = (mem::MaybeUninit::uninit(), vec![0; 1 << 16], ptr::null_mut());
    find(entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut found);
    // SAFETY: `found` is null, or points at the filled `entry`, whose strings lie in `buffer`.
    let text = unsafe { CStr::from_ptr(field(found.as_ref()?)) };
    text.to_str().ok().map(String::from)
}

/// Whether another process has `dir` in its program's path, its arguments or its environment.
pub fn any_process_mentions(dir: &Path) -> bool {
    let others = names_in(Path::new("/proc"))
        .filter(|name| name.parse().is_ok_and(|pid: u32| pid != std::process::id()));
    others.map(|pid| Path::new("/proc").join(pid)).any(|process| {
        let program = fs::read_link(process.join("exe")).map(|path| path.into_os_string().into_vec());
        let texts = [program, fs::read(process.join("cmdline")), fs::read(process.join("environ"))];
        texts.iter().flatten().any(|text| memchr::memmem::find(text, dir.as_os_str().as_bytes()).is_some())
    })
}

/// The threads of the whole machine that want a core at this moment, besides the caller.
pub fn others_runnable() -> usize {
    let text = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let runnable = text.split(' ').nth(3).and_then(|field| field.split('/').next()?.parse::<usize>().ok());
    runnable.unwrap_or_default().saturating_sub(1)
}
