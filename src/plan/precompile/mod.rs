//! Which headers one pass of clang can take precompiled, and the command that precompiles them.

pub mod depfile;
pub mod directives;
mod leading;
pub mod order;
pub mod wrong_side;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub use self::leading::Include;
use super::caller::Caller;
use super::jobs::{self, DEPFILE, GPU_BINARY};
use crate::model::invocation::Step;
use crate::model::profile::Profile;

/// A pass with a flag that starts so is compiled plainly.
const DOUBTFUL: &[&str] = &[
    // The output would show the order of declarations, or clang's numbering of source positions.
    "-debug-info-kind",
    "-emit-llvm",
    "-fcoverage-mapping",
    "-fembed-bitcode",
    "-flto",
    "-fprofile",
    "-fsanitize",
    // Headers would be found, or reported on, in ways that are not followed here.
    "-F",
    "-H",
    "-MG",
    "-MV",
    "-R",
    "-Wsystem-headers",
    "-cxx-isystem",
    "-fgpu-defer-diag",
    "-fms-",
    "-fno-implicit-modules",
    "-fopenmp",
    "-fplugin",
    "-header-include",
    "-i",
    "-load",
    "-remap-file",
];

/// The flags that add a directory to search, in the order of the search.
const SEARCH_FLAGS: [&[&str]; 5] = [
    &["-iquote"],
    &["-I"],
    &["-isystem"],
    &["-internal-isystem", "-internal-externc-isystem"],
    &["-idirafter"],
];
const QUOTES_ONLY: usize = 0;
const NOT_SYSTEM: usize = 1;
const INTERNAL: usize = 3;

/// These differ from file to file, and have no bearing on parsing.
const PER_FILE_PAIRS: &[&str] = &["-MT", "-dumpdir", "-main-file-name", "-o", DEPFILE, GPU_BINARY];
const PER_FILE_WORDS: &[&str] = &[
    "-MP",
    "-cuid=",
    "-fcolor-diagnostics",
    "-fcoverage-compilation-dir=",
    "-fcoverage-prefix-map=",
    "-fdebug-compilation-dir=",
    "-fdebug-prefix-map=",
    "-fdepfile-entry=",
    "-fmessage-length=",
    "-sys-header-deps",
];
const SHARED_PAIRS: &[&str] = &["-D", "-U", "-isysroot", "-mllvm", "-x"];

pub struct SearchDir {
    pub path: PathBuf,
    /// Headers are precompiled with these alone, so that all of a project's targets can share them.
    pub is_toolchains: bool,
    /// Its position in `SEARCH_FLAGS`.
    rank: usize,
}

pub struct Pass {
    program: PathBuf,
    /// The arguments that the pass has in common with the command that precompiles.
    pub shared: Vec<OsString>,
    pub source: PathBuf,
    /// In the order of the search.
    pub dirs: Vec<SearchDir>,
    /// The toolchain's headers that the source includes before any code of its own.
    pub includes: Vec<Include>,
}

impl Pass {
    /// `None` for any job but a HIP or CUDA pass whose output precompiling is known not to change.
    pub fn of(job: &Step, profile: &Profile, caller: &Caller) -> Option<Self> {
        let (source, args) = job.args.split_last().filter(|_| jobs::is_pass(job))?;
        jobs::value_of(job, "-x").filter(|language| matches!(language.to_str(), Some("hip" | "cuda")))?;
        let (mut shared, mut searched, mut forced, mut prefix_maps) = (vec![], vec![], vec![], vec![]);
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let text = &*arg.to_string_lossy();
            let starts_as = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
            if let Some(rank) = SEARCH_FLAGS.iter().position(|flags| flags.contains(&text)) {
                searched.push((rank, arg, Path::new(args.next()?)));
            } else if text == "-include" {
                forced.push(args.next()?.as_os_str());
            } else if PER_FILE_PAIRS.contains(&text) {
                args.next();
            } else if SHARED_PAIRS.contains(&text) {
                // The user's requests to print IR would mix with `wrong_side`'s.
                let prints = |value: &OsStr| text == "-mllvm" && value.to_string_lossy().contains("print");
                shared.extend([arg.clone(), args.next().filter(|value| !prints(value))?.clone()]);
            } else if starts_as(DOUBTFUL) || text.starts_with("-I") {
                return None;
            } else if text.starts_with("-fmacro-prefix-map=") {
                prefix_maps.push(arg);
            } else if !starts_as(PER_FILE_WORDS) && !matches!(text, "-S" | "-emit-obj") {
                shared.push(arg.clone());
            }
        }

        let (wrapper, forced) = forced.split_first()?;
        if !wrapper.as_bytes().starts_with(b"__clang_") || caller.exists(wrapper) {
            return None;
        }
        shared.extend(["-include".into(), wrapper.into()]);
        searched.sort_by_key(|(rank, ..)| *rank);
        let dirs = classify(&searched, profile, caller)?;
        for (flag, dir) in dirs.iter().filter(|(_, dir)| dir.is_toolchains) {
            shared.extend([(*flag).clone(), dir.path.clone().into()]);
        }
        let dirs: Vec<_> = dirs.into_iter().map(|(_, dir)| dir).collect();
        shared.extend(prefix_maps.into_iter().filter(|map| renames_a_header(map, &dirs)).cloned());
        let leading::Leading { includes, risks_losing_errors } =
            leading::includes(forced, source.as_ref(), &dirs, profile, caller);
        let pass = Self { program: job.program.clone(), shared, source: source.into(), dirs, includes };
        (!(risks_losing_errors && pass.is_for_gpu())).then_some(pass)
    }

    pub fn is_for_gpu(&self) -> bool {
        self.shared.iter().any(|arg| arg == "-fcuda-is-device")
    }

    /// The cache's name for each depth: the forced header alone, then with one more include each.
    pub fn keys(&self, profile: &Profile, is_confined: bool) -> Vec<String> {
        let mut hasher =
            Sha256::new_with_prefix(format!("1 {} {} {is_confined}", profile.lock.id, profile.dir));
        let flags = [self.program.as_os_str()].into_iter().chain(self.shared.iter().map(AsRef::as_ref));
        flags.for_each(|flag: &OsStr| hasher.update([b"\0", flag.as_bytes()].concat()));
        let names = [""].into_iter().chain(self.includes.iter().map(|include| include.name.as_str()));
        let key = |name| {
            hasher.update(format!("\0<{name}>"));
            hex::encode(&hasher.clone().finalize()[..16])
        };
        names.map(key).collect()
    }

    /// Precompiles `header` on top of `base`, and lists every file that went into it.
    pub fn precompiling(&self, header: &Path, base: Option<&Path>, output: &Path, depfile: &Path) -> Step {
        let mut args = self.shared.clone();
        args.extend(["-emit-pch", "-sys-header-deps", "-MT", "headers"].map(OsString::from));
        let files = [(DEPFILE, Some(depfile)), ("-o", Some(output)), ("-include-pch", base)];
        args.extend(files.into_iter().filter_map(|(flag, file)| Some([flag.into(), file?.into()])).flatten());
        args.push(header.into());
        Step { program: self.program.clone(), args, ..Step::default() }
    }

    /// Writes the IR of `source` as the front end makes it, before the device libraries are linked.
    pub fn emitting_ir(&self, source: &Path, precompiled: Option<&Path>, output: &Path) -> Step {
        let mut args = self.shared.clone();
        while let Some(at) = args.iter().position(|arg| arg == "-mlink-builtin-bitcode") {
            args.drain(at..args.len().min(at + 2));
        }
        args.extend(precompiled.into_iter().flat_map(|file| ["-include-pch".into(), file.into()]));
        self.unoptimised(args, source, output)
    }

    /// Writes the IR of every inline function that is precompiled, linked with the device libraries.
    pub fn emitting_everything(&self, precompiled: &Path, output: &Path) -> Step {
        let mut args = self.shared.clone();
        args.extend(["-w", "-ferror-limit", "0", "-femit-all-decls", "-include-pch"].map(OsString::from));
        args.push(precompiled.into());
        self.unoptimised(args, "/dev/null".as_ref(), output)
    }

    fn unoptimised(&self, mut args: Vec<OsString>, source: &Path, output: &Path) -> Step {
        args.extend(["-emit-llvm", "-disable-llvm-passes", "-o"].map(OsString::from));
        args.extend([output.into(), source.into()]);
        Step { program: self.program.clone(), args, ..Step::default() }
    }
}

/// Says whose each directory is, and leaves out those that clang would.
fn classify<'a>(
    searched: &[(usize, &'a OsString, &Path)],
    profile: &Profile,
    caller: &Caller,
) -> Option<Vec<(&'a OsString, SearchDir)>> {
    let real: Vec<_> = searched.iter().map(|(.., path)| caller.real_path(path)).collect();
    let is_also = |index: usize, is_wanted: fn(usize) -> bool| {
        let mut others = searched.iter().zip(&real).filter(|((rank, ..), _)| is_wanted(*rank));
        real[index].is_some() && others.any(|(_, other)| *other == real[index])
    };
    // Under Nix, the C library's directory comes by a flag.
    let is_locked = |path: &Path| {
        let facts = profile.lock.components.values().map(|component| &component.facts);
        let mut flags = facts.flat_map(|facts| facts.flags.c.iter().chain(&facts.flags.cxx));
        path.to_str().is_some_and(|path| path.starts_with('/') && flags.any(|flag| flag.ends_with(path)))
    };
    let mut dirs = Vec::new();
    for (index, &(rank, flag, path)) in searched.iter().enumerate() {
        if rank == NOT_SYSTEM && is_also(index, |rank| rank > NOT_SYSTEM) {
            continue;
        }
        let is_in_profile = real[index].as_ref().is_some_and(|real| real.starts_with(&profile.dir));
        let is_toolchains = rank == INTERNAL
            || rank > NOT_SYSTEM
                && (is_in_profile || is_locked(path) || is_also(index, |rank| rank == INTERNAL));
        let is_header_map = caller.files.is_regular_file(&caller.absolute(path));
        if is_header_map
            || path.as_os_str().as_bytes().starts_with(b"=")
            || is_toolchains && path.is_relative()
        {
            return None;
        }
        dirs.push((flag, SearchDir { path: path.into(), is_toolchains, rank }));
    }
    Some(dirs)
}

/// Whether `-fmacro-prefix-map=OLD=NEW` can change `__FILE__` in a toolchain's header.
fn renames_a_header(map: &OsStr, dirs: &[SearchDir]) -> bool {
    let old = map.as_bytes().split(|byte| *byte == b'=').nth(1).unwrap_or_default();
    let mut paths = dirs.iter().filter(|dir| dir.is_toolchains).map(|dir| dir.path.as_os_str().as_bytes());
    paths.any(|path| path.starts_with(old) || old.starts_with(path))
}
