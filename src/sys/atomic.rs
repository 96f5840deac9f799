//! Replacing files so that readers see the old or the new one, whole. It needs `rename` alone,
//! which NFS and Lustre have; they may lack locks, `O_TMPFILE` and `renameat2`.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Starts the name of everything unfinished, so that `gc` knows what a killed process left.
pub const TEMPORARY_PREFIX: &str = ".gpushim-tmp-";

pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory_of(path))?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .make_in(directory_of(link), |temporary| symlink::symlink_dir(target, temporary))?
        .persist(link)?;
    Ok(())
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}
