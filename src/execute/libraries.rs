//! The files that a command's `-l` options find through its `-L` options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A directory's shared library comes before its archive, as it does for the linker.
pub fn named_by(args: &[OsString]) -> Vec<PathBuf> {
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
            .find(|path| path.is_file())
    };
    option_values(args, "-l").into_iter().filter_map(find).collect()
}

/// Of `-Xvalue` and `-X value`.
fn option_values<'a>(args: &'a [OsString], option: &str) -> Vec<&'a OsStr> {
    let value = |(index, arg): (usize, &'a OsString)| match arg.as_bytes().strip_prefix(option.as_bytes())? {
        [] => args.get(index + 1).map(OsString::as_os_str),
        joined => Some(OsStr::from_bytes(joined)),
    };
    args.iter().enumerate().filter_map(value).collect()
}
