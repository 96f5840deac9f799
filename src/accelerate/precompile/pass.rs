//! Which headers a pass can take precompiled, and the command that precompiles them.
//! A pass is the cc1 job for the host or for one GPU.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::leading::{self, Include, SearchDir};
use crate::accelerate::jobs::{self, DEPFILE};
use crate::clang::{Arg, CommandLine, PathUse, Property, Search, depfile};
use crate::model::invocation::Step;
use crate::model::profile::Profile;
use crate::plan::Caller;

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
        let (source, args) = job.args.split_last().filter(|_| jobs::is_cc1(job))?;
        let line = CommandLine::expanded(args);
        line.last("-x").filter(|language| language.value == "hip" || language.value == "cuda")?;
        // The user's requests to print IR would mix with those of `ir::watching`.
        if line.is_cut_short || line.named(&["-mllvm"]).any(|arg| arg.text().contains("print")) {
            return None;
        }
        let (mut shared, mut searched, mut forced, mut prefix_maps) = (vec![], vec![], vec![], vec![]);
        for arg in &line.args {
            match (&*arg.name, arg.flag.path) {
                _ if arg.is(Property::NoPrecompile) => return None,
                _ if arg.is(Property::PerFile) => {}
                (_, Some(PathUse::Headers(search))) => searched.push((search, arg)),
                ("-include", _) => forced.push(arg.value.as_os_str()),
                ("-fmacro-prefix-map=", _) => prefix_maps.push(arg),
                _ => shared.extend(arg.argv.iter().cloned()),
            }
        }
        let (wrapper, forced) = forced.split_first()?;
        if !wrapper.as_bytes().starts_with(b"__clang_") || caller.exists(wrapper) {
            return None;
        }
        shared.extend(["-include".into(), wrapper.into()]);
        searched.sort_by_key(|(search, _)| *search);
        let dirs = classify(&searched, profile, caller)?;
        for (arg, _) in dirs.iter().filter(|(_, dir)| dir.is_toolchains) {
            shared.extend(arg.argv.iter().cloned());
        }
        let dirs: Vec<_> = dirs.into_iter().map(|(_, dir)| dir).collect();
        shared.extend(
            prefix_maps
                .iter()
                .filter(|map| renames_a_header(&map.value, &dirs))
                .flat_map(|map| map.argv.clone()),
        );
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
        Step::new(&self.program, args)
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

    /// The depfile that `job` writes without a precompiled header, from the one that it wrote with one.
    /// `brought` holds the files that came in with the forced header, and then with each include.
    pub fn plain_depfile(
        &self,
        text: &[u8],
        job: &Step,
        brought: &[Vec<PathBuf>],
        caller: &Caller,
    ) -> Option<Vec<u8>> {
        let mut rules = depfile::parse(text).filter(|rules| depfile::write(rules) == text)?;
        let [rule] = &mut rules[..] else { return None };
        let line = CommandLine::expanded(&job.args);
        // Clang lists these first, and takes the file after them for the source.
        let extras = line.named(&["-fdepfile-entry="]).count();
        let precompiled: HashSet<_> = brought.iter().flatten().map(|file| file.as_os_str()).collect();
        let source = self.source.strip_prefix(".").unwrap_or(&self.source);
        let source_at = rule.prerequisites.iter().position(|file| Path::new(file) == source)?;
        let (before, after) = rule.prerequisites.split_at(source_at + 1);
        let mut own = after.iter().filter(|file| !precompiled.contains(file.as_os_str())).peekable();
        let mut files = [before.get(..extras)?, &before[source_at..]].concat();
        let project_headers = self.includes.iter().map(|include| &include.project_headers[..]);
        for (headers, brought) in [&[][..]].into_iter().chain(project_headers).zip(brought) {
            for header in headers {
                files.extend(own.next_if(|file| caller.real_path(file).as_ref() == Some(header)).cloned());
            }
            files.extend(
                line.has("-sys-header-deps").then_some(brought).into_iter().flatten().map(OsString::from),
            );
        }
        files.extend(own.cloned());
        if line.has("-MP") {
            rule.phony = [&files[..extras], &files[extras + 1..]].concat();
        }
        rule.prerequisites = files;
        Some(depfile::write(&rules))
    }

    fn unoptimised(&self, mut args: Vec<OsString>, source: &Path, output: &Path) -> Step {
        args.extend(["-emit-llvm", "-disable-llvm-passes", "-o"].map(OsString::from));
        args.extend([output.into(), source.into()]);
        Step::new(&self.program, args)
    }
}

/// Says whose each directory is, and leaves out those that clang would.
fn classify<'a>(
    searched: &[(Search, &'a Arg)],
    profile: &Profile,
    caller: &Caller,
) -> Option<Vec<(&'a Arg, SearchDir)>> {
    let real: Vec<_> = searched.iter().map(|(_, arg)| caller.real_path(arg.path())).collect();
    let is_also = |index: usize, is_wanted: fn(Search) -> bool| {
        let mut others = searched.iter().zip(&real).filter(|((search, ..), _)| is_wanted(*search));
        real[index].is_some() && others.any(|(_, other)| *other == real[index])
    };
    // Under Nix, the C library's directory comes by a flag.
    let is_locked = |path: &Path| {
        let facts = profile.lock.components.values().map(|component| &component.facts);
        let mut flags = facts.flat_map(|facts| facts.flags.c.iter().chain(&facts.flags.cxx));
        path.to_str().is_some_and(|path| path.starts_with('/') && flags.any(|flag| flag.ends_with(path)))
    };
    let mut dirs = Vec::new();
    for (index, &(search, arg)) in searched.iter().enumerate() {
        let path = arg.path();
        if search == Search::Angled && is_also(index, |search| search > Search::Angled) {
            continue;
        }
        let is_in_profile = real[index].as_ref().is_some_and(|real| real.starts_with(&profile.dir));
        let is_toolchains = search == Search::Internal
            || search > Search::Angled
                && (is_in_profile || is_locked(path) || is_also(index, |search| search == Search::Internal));
        let is_header_map = caller.is_regular_file(path);
        if is_header_map
            || path.as_os_str().as_bytes().starts_with(b"=")
            || is_toolchains && path.is_relative()
        {
            return None;
        }
        dirs.push((arg, SearchDir { path: path.into(), is_toolchains, search }));
    }
    Some(dirs)
}

/// Whether `-fmacro-prefix-map=OLD=NEW` can change `__FILE__` in a toolchain's header.
fn renames_a_header(map: &OsStr, dirs: &[SearchDir]) -> bool {
    let old = map.as_bytes().split(|byte| *byte == b'=').next().unwrap_or_default();
    let mut paths = dirs.iter().filter(|dir| dir.is_toolchains).map(|dir| dir.path.as_os_str().as_bytes());
    paths.any(|path| path.starts_with(old) || old.starts_with(path))
}
