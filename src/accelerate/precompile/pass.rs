//! A pass is the cc1 job for the host or for one GPU. This sorts its flags by what they bear on.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use crate::accelerate::jobs;
use crate::clang::{Arg, CommandLine, PathUse, Property, Search};
use crate::model::invocation::Step;
use crate::plan::Caller;

/// Only `-Wunused-private-field` among these warnings matters here.
const PRIVATE_FIELD_WARNINGS: [&str; 4] = ["all", "most", "unused", "unused-private-field"];

pub struct Pass {
    /// The job, less the search directories that clang would drop.
    pub job: Step,
    pub source: String,
    pub cwd: PathBuf,
    /// The flags that a precompiled header must have been built with.
    pub shared: Vec<OsString>,
    /// The search directories' flags, which only decide which files are found.
    pub search: Vec<OsString>,
    pub dirs: Vec<PathBuf>,
    /// `-fmacro-prefix-map`, as old and new prefix.
    pub prefix_maps: Vec<(String, String)>,
    pub is_for_gpu: bool,
    pub is_relocatable: bool,
    /// In its depfile, as `-MD` does and `-MMD` does not.
    pub lists_system_headers: bool,
    /// The output would differ from a plain compile's in its bytes.
    pub shows_precompiling: bool,
    /// C++20 turns them on. Clang then takes a host and a GPU overload in a precompiled header for one
    /// function, so they are turned off for sources that cannot tell.
    pub has_modules: bool,
    pub warns_of_private_fields: bool,
    pub warns_of_doc_comments: bool,
}

impl Pass {
    /// `None` for any job but a HIP or CUDA pass that precompiled headers can be shown to suit.
    pub fn of(job: &Step, caller: &Caller) -> Option<Self> {
        let (source, args) = job.args.split_last().filter(|_| jobs::is_cc1(job))?;
        let line = CommandLine::expanded(args);
        line.last("-x").filter(|language| language.value == "hip" || language.value == "cuda")?;
        if line.is_cut_short || line.any(Property::NoPrecompile) {
            return None;
        }
        let searched = searched(&line, caller)?;
        let (mut kept, mut shared, mut prefix_maps) = (Vec::new(), Vec::new(), Vec::new());
        for arg in &line.args {
            match (&*arg.name, arg.flag.path) {
                (_, Some(PathUse::Headers(_))) => continue,
                ("-fmacro-prefix-map=", _) => {
                    let (old, new) = arg.value.to_str()?.split_once('=')?;
                    prefix_maps.push((old.to_owned(), new.to_owned()));
                }
                _ if arg.is(Property::PerFile) || arg.is(Property::ShowsPrecompile) => {}
                _ => shared.extend(arg.argv.iter().cloned()),
            }
            kept.extend(arg.argv.iter().cloned());
        }
        let search = Vec::from_iter(searched.iter().flat_map(|arg| arg.argv.clone()));
        let warns_of = |groups: &[&str]| {
            line.args.iter().any(|arg| {
                let text = arg.argv[0].to_string_lossy();
                let name = text.strip_prefix("-Werror=").or(text.strip_prefix("-W"));
                name.is_some_and(|name| groups.contains(&name))
            })
        };
        Some(Self {
            job: Step::new(&job.program, [kept, search.clone(), vec![source.clone()]].concat()),
            source: source.to_str()?.into(),
            cwd: caller.cwd.clone(),
            shared,
            search,
            dirs: searched.iter().map(|arg| arg.path().into()).collect(),
            prefix_maps,
            is_for_gpu: line.has("-fcuda-is-device"),
            is_relocatable: line.has("-fgpu-rdc"),
            lists_system_headers: line.has("-sys-header-deps"),
            shows_precompiling: line.any(Property::ShowsPrecompile),
            has_modules: line.has("-fno-implicit-modules") && !line.has("-fno-cxx-modules"),
            warns_of_private_fields: warns_of(&PRIVATE_FIELD_WARNINGS),
            warns_of_doc_comments: warns_of(&["documentation"]),
        })
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.job.args.iter().any(|arg| arg == flag)
    }

    /// A job that reads headers as this pass does. `first` comes before its flags, and `last` after.
    pub fn command(&self, first: &[OsString], last: &[&dyn AsRef<OsStr>]) -> Step {
        let maps = self.prefix_maps.iter().map(|(old, new)| format!("-fmacro-prefix-map={old}={new}").into());
        let (cc1, shared) = self.shared.split_at(1);
        let args = [cc1, first, shared, &self.search].concat().into_iter().chain(maps);
        Step::new(&self.job.program, args.chain(last.iter().map(|arg| arg.as_ref().into())).collect())
    }

    /// What every job that writes or reads a precompiled header adds.
    pub fn precompiled_flags(&self) -> Vec<OsString> {
        Vec::from_iter(self.has_modules.then(|| "-fno-cxx-modules".into()))
    }

    /// How `__FILE__` gives this name.
    pub fn mapped(&self, name: &str) -> String {
        let applying = self.prefix_maps.iter().filter(|(old, _)| name.starts_with(old));
        let longest = applying.max_by_key(|(old, _)| old.len());
        longest.map_or(name.into(), |(old, new)| format!("{new}{}", &name[old.len()..]))
    }

    /// The name that a precompiled header stores for a file.
    pub fn absolute(&self, name: &str) -> String {
        PathBuf::from_iter(self.cwd.join(name).components()).to_string_lossy().into()
    }

    /// It is not if it is relative, or has `.` or `//`.
    pub fn is_stored_as_it_is(&self, name: &str) -> bool {
        self.absolute(name) == name.strip_suffix('/').unwrap_or(name)
    }
}

/// Under a file system overlay, older clangs strike out `..` without looking for symlinks.
pub fn as_overlaid(path: &Path) -> PathBuf {
    let mut lexical = PathBuf::from(".");
    for part in path.components() {
        match (part, lexical.components().next_back()) {
            (Component::ParentDir, Some(Component::Normal(_))) => drop(lexical.pop()),
            _ => lexical.push(part),
        }
    }
    lexical
}

pub fn has_parent_of_symlink(path: &Path) -> bool {
    path.components().any(|part| part == Component::ParentDir)
        && as_overlaid(path).canonicalize().ok() != path.canonicalize().ok()
}

/// The search directories, each once. Clang drops repeats itself, but cannot see them under an overlay.
fn searched<'a>(line: &'a CommandLine, caller: &Caller) -> Option<Vec<&'a Arg>> {
    let mut all = Vec::new();
    for arg in &line.args {
        let Some(PathUse::Headers(search)) = arg.flag.path else { continue };
        let is_header_map = caller.is_regular_file(arg.path());
        if is_header_map || arg.text().starts_with('=') || has_parent_of_symlink(arg.path()) {
            return None;
        }
        all.push((search, caller.real_path(arg.path()), arg));
    }
    all.sort_by_key(|(search, ..)| *search);
    let is_repeat = |index: usize| {
        let (search, real, _) = &all[index];
        let is_same = |(other, path, _): &&(Search, Option<PathBuf>, &Arg)| {
            real.is_some() && path == real && (*other == Search::Quoted) == (*search == Search::Quoted)
        };
        // Of a user's directory and a system one, the latter stays.
        let is_system = |(other, ..): &&(Search, Option<PathBuf>, &Arg)| *other > Search::Angled;
        match search {
            Search::Angled if all.iter().filter(is_same).any(|other| is_system(&other)) => true,
            Search::Quoted | Search::Angled => all[..index].iter().any(|other| is_same(&other)),
            _ => all[..index].iter().filter(is_same).any(|other| is_system(&other)),
        }
    };
    Some((0..all.len()).filter(|index| !is_repeat(*index)).map(|index| all[index].2).collect())
}
