//! Which role a file would fill, whoever installed it and wherever, by the signs in the role table.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use crate::formats::{bitcode, fingerprint};
use crate::roles::{Role, Sign, Vendor, names};
use crate::sys::file;
use crate::sys::trace::Use;

#[derive(Default)]
pub struct Recogniser {
    trees: HashMap<PathBuf, Option<Role>>,
    /// Where a file could not be examined, so that a part may have gone unrecognised.
    pub gaps: BTreeSet<String>,
}

impl Recogniser {
    pub fn role(&mut self, real_path: &Path, used: &Use) -> Option<Role> {
        // A cross compile's C library is no rival to the host's.
        let is_cross =
            || real_path.iter().filter_map(|name| name.to_str()).any(names::is_for_another_machine);
        self.by_signs(real_path, used).filter(|role| !(role.is_host() && is_cross()))
    }

    fn by_signs(&mut self, real_path: &Path, used: &Use) -> Option<Role> {
        let paths = [real_path].into_iter().chain(used.names.iter().map(PathBuf::as_path));
        let mut names = paths.filter_map(|path| path.file_name()?.to_str());
        if used.executed {
            return names.find_map(tool);
        }
        names
            .find_map(|name| library(name, real_path, &mut self.gaps))
            .or_else(|| self.tree(real_path.parent()?))
            .or_else(|| header(real_path, &mut self.gaps))
    }

    /// The role of the tree that `dir` is in.
    fn tree(&mut self, dir: &Path) -> Option<Role> {
        if let Some(known) = self.trees.get(dir) {
            return *known;
        }
        let is_root = |(_, sign): &(Role, Sign)| {
            let Sign::Tree(names) = sign else { return false };
            let present = names
                .split_whitespace()
                .filter(|name| examine(&dir.join(name), file::exists, &mut self.gaps));
            present.count() >= names.split_whitespace().count().min(2)
        };
        let role = signs().find(is_root).map(|(role, _)| role).or_else(|| self.tree(dir.parent()?));
        self.trees.insert(dir.into(), role);
        role
    }
}

fn examine<T: Default>(path: &Path, look: impl Fn(&Path) -> io::Result<T>, gaps: &mut BTreeSet<String>) -> T {
    look(path).unwrap_or_else(|cause| {
        gaps.insert(format!("{} could not be examined by the guard ({cause})", path.display()));
        T::default()
    })
}

fn signs() -> impl Iterator<Item = (Role, Sign)> {
    Role::rows().flat_map(|row| row.signs().map(|sign| (row.role, sign)))
}

/// The length of the longest pattern that matches one of `names`.
fn specificity(patterns: &str, names: [&str; 2]) -> Option<usize> {
    let is_match = |pattern: &&str| names.iter().any(|name| names::matches(pattern, name));
    patterns.split_whitespace().filter(is_match).map(str::len).max()
}

/// The role of the program with this file name.
pub fn tool(name: &str) -> Option<Role> {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end_matches('-');
    let matching = signs().filter_map(|(role, sign)| match sign {
        Sign::Program(patterns) => Some((specificity(patterns, [name, unversioned])?, role)),
        _ => None,
    });
    matching.max().map(|(_, role)| role)
}

fn library(name: &str, path: &Path, gaps: &mut BTreeSet<String>) -> Option<Role> {
    let names = [name, name.split('.').next()?];
    let matching = signs().filter_map(|(role, sign)| match sign {
        Sign::Library(patterns) | Sign::Bitcode(patterns) => {
            Some((specificity(patterns, names)?, role, sign))
        }
        _ => None,
    });
    // The vendors' OpenMP runtimes share names, and only NVIDIA's says so in its path.
    let vendor = || if path.to_string_lossy().contains("nvptx") { Vendor::Nvidia } else { Vendor::Amd };
    let (_, role, sign) = matching.max_by_key(|(length, role, _)| (*length, role.row().is_for(vendor())))?;
    let head = examine(path, |path| file::first_bytes(path, fingerprint::HEAD), gaps);
    match sign {
        Sign::Bitcode(_) => head.starts_with(bitcode::MAGIC).then_some(role),
        _ => fingerprint::is_compiled(&head).then_some(role),
    }
}

fn header(path: &Path, gaps: &mut BTreeSet<String>) -> Option<Role> {
    let (dir, name) = (path.parent()?, path.file_name()?.to_string_lossy());
    let with_dir = format!("{}/{name}", dir.file_name().unwrap_or_default().display());
    let is_marked = |(_, sign): &(Role, Sign)| {
        let Sign::Header { names, beside, text } = sign else { return false };
        names::matches_any(names, if names.contains('/') { &with_dir } else { &name })
            && examine(&dir.join(beside), file::exists, gaps)
            && memchr::memmem::find(
                &examine(path, |path| file::first_bytes(path, 1024), gaps),
                text.as_bytes(),
            )
            .is_some()
    };
    signs().find(is_marked).map(|(role, _)| role)
}
