//! Looks for landmarks below a prefix whose manager does not list its files.

use std::collections::{HashSet, VecDeque};

use camino::{Utf8Path, Utf8PathBuf};

use super::landmark::{self, Landmark};
use crate::model::{lock, profile};

/// ROCm's deepest is lib/llvm/lib/clang/N/lib/amdgcn/bitcode.
const MAX_DEPTH: usize = 10;
const MAX_DIRECTORIES: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Only the directories in which toolchains install. A store holds too many files to list them all.
    UsualPlaces,
    Everywhere,
}

#[derive(Default)]
pub struct Walked {
    /// Each path has its directories resolved.
    pub landmarks: Vec<(Landmark, Utf8PathBuf)>,
    pub directories: Vec<Utf8PathBuf>,
}

/// `root` is a real path.
pub fn walk(root: &Utf8Path, reach: Reach) -> Walked {
    let mut walked = Walked::default();
    let mut linked_to = HashSet::new();
    let mut pending = VecDeque::from([(root.to_owned(), String::new(), 0)]);
    while let Some((dir, dir_name, depth)) = pending.pop_front() {
        let Ok(listing) = dir.read_dir_utf8() else { continue };
        let children: Vec<_> = listing.flatten().collect();
        let has_lock = children.iter().any(|child| child.file_name() == lock::FILE_NAME);
        if has_lock && dir.join(profile::SHIM).exists() {
            continue;
        }
        for child in children {
            let name = child.file_name();
            let may_enter = depth < MAX_DEPTH
                && !landmark::is_for_another_machine(name)
                && (reach == Reach::Everywhere || is_usual(&dir_name, name));
            let landmark = Landmark::of(name);
            let Some(kind) = child.file_type().ok().filter(|_| may_enter || landmark.is_some()) else {
                continue;
            };
            if !(kind.is_dir() || kind.is_symlink() && child.path().is_dir()) {
                walked.landmarks.extend(landmark.map(|landmark| (landmark, child.into_path())));
            } else if may_enter && kind.is_dir() {
                pending.push_back((child.path().into(), name.into(), depth + 1));
            } else if let Some(real) = child.path().canonicalize_utf8().ok().filter(|_| may_enter)
                && !root.starts_with(&real)
                && linked_to.insert(real.clone())
            {
                pending.push_back((real, name.into(), depth + 1));
            }
        }
        walked.directories.push(dir);
        if walked.directories.len() == MAX_DIRECTORIES {
            break;
        }
    }
    walked
}

fn is_usual(parent: &str, name: &str) -> bool {
    let is_version = name.starts_with(|c: char| c.is_ascii_digit());
    match parent {
        "bin" => false,
        "include" => matches!(name, "hip" | "hsa" | "rocm-core" | "amd_comgr" | "crt" | "nv" | "cccl"),
        _ if is_version => matches!(parent, "" | "clang" | "llvm") || parent.contains("-linux"),
        _ => {
            ["llvm", "rocm", "amdgcn", "nvptx"].iter().any(|start| name.starts_with(start))
                || name.contains("-linux")
                || matches!(
                    name,
                    "bin" | "lib" | "lib64" | "include" | "usr" | "sysroot" | "targets" | "linux"
                )
                || matches!(
                    name,
                    "share"
                        | "libexec"
                        | "opt"
                        | "clang"
                        | "gcc"
                        | "hip"
                        | "bitcode"
                        | "cuda"
                        | "nvvm"
                        | "libdevice"
                )
        }
    }
}
