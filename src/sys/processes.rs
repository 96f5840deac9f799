//! What the processes of this machine use, as far as this user may see them.

use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::dir::names_in;

/// Whether another process has `dir` in its program's path, its arguments or its environment.
pub fn any_mentions(dir: &Path) -> bool {
    let others = names_in(Path::new("/proc"))
        .filter(|name| name.parse().is_ok_and(|pid: u32| pid != std::process::id()));
    others.map(|pid| Path::new("/proc").join(pid)).any(|process| {
        let program = fs::read_link(process.join("exe")).map(|path| path.into_os_string().into_vec());
        let texts = [program, fs::read(process.join("cmdline")), fs::read(process.join("environ"))];
        texts.iter().flatten().any(|text| memchr::memmem::find(text, dir.as_os_str().as_bytes()).is_some())
    })
}
