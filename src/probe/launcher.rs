//! Launchers: the small programs that stand for symlinks in AMD's wheels, since a wheel cannot hold one.
//! Each executes a path relative to its own directory, and passes its arguments on unchanged.

use std::io;
use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::sys::file;

/// One is about 16 KiB, or 70 KiB where pages have 64 KiB.
const MAX_BYTES: u64 = 128 << 10;
/// `clang++` leads to `clang`, and that to `clang-22`.
const MAX_CHAIN: usize = 8;

/// The real path, with launchers followed as if they were the symlinks that they replace.
pub fn resolve(path: &Utf8Path) -> io::Result<Utf8PathBuf> {
    let chain = std::iter::successors(Some(path.canonicalize_utf8()?), |real| target(real));
    Ok(chain.take(MAX_CHAIN).last().unwrap_or_default())
}

fn target(real: &Utf8Path) -> Option<Utf8PathBuf> {
    let is_program =
        |path: &Utf8Path| path.metadata().ok().filter(|file| file.is_file() && file.mode() & 0o111 != 0);
    is_program(real).filter(|file| file.len() <= MAX_BYTES)?;
    let bytes = file::map(real.as_std_path()).ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    let imports = |name: &str| elf.dynamic_symbols().any(|symbol| symbol.name() == Ok(name));
    let constants = elf.section_by_name(".rodata")?.data().ok()?.split(|&byte| byte == 0);
    let strings: Vec<_> = constants.filter_map(|string| str::from_utf8(string).ok()).collect();
    // A wrapper that adds flags or variables is a program of its own.
    if !imports("execv")
        || imports("setenv")
        || imports("putenv")
        || strings.iter().any(|text| text.starts_with('-'))
    {
        return None;
    }
    let relative = strings.iter().filter(|text| !text.is_empty() && !text.starts_with('/'));
    let mut programs =
        relative.map(|text| real.with_file_name(text)).filter(|path| is_program(path).is_some());
    programs.next().filter(|_| programs.next().is_none())?.canonicalize_utf8().ok()
}
