//! The toolchain's headers that a source includes before any code, through its own headers too.
//!
//! The source is compiled unchanged, so each of them is included a second time, which must do nothing.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::directives::{self, Line};
use crate::clang::Search;
use crate::model::profile::Profile;
use crate::plan::Caller;

const MAX_INCLUDES: usize = 48;
const MAX_PROJECT_HEADERS: usize = 64;

/// C and POSIX promise that these can be included again. `assert.h` then looks at `NDEBUG` anew, and
/// finds it unchanged: a macro that a precompiled header names ends the leading includes.
const REPEATABLE: &str = "assert.h ctype.h errno.h fcntl.h fenv.h float.h getopt.h inttypes.h limits.h \
    locale.h math.h pthread.h signal.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h \
    strings.h sys/mman.h sys/stat.h sys/time.h sys/types.h time.h unistd.h wchar.h";

pub struct SearchDir {
    pub path: PathBuf,
    pub search: Search,
    /// Headers are precompiled with these alone, so that all of a project's targets can share them.
    pub is_toolchains: bool,
}

#[derive(Debug)]
pub struct Include {
    pub name: String,
    /// Where the search finds it.
    pub file: PathBuf,
    pub is_standard: bool,
    /// The macros defined or tested since the include before. This one can be moved ahead of them
    /// only if no precompiled header has heard of them.
    pub macros: Vec<String>,
    /// The real paths of the project's headers that were included since then.
    pub project_headers: Vec<PathBuf>,
}

/// `ir::wrong_side_callers` misses a call that is only evaluated as a constant, as this class's often are.
/// libstdc++ instantiates it in its own headers, with members that call host functions.
const HAS_DEFERRED_ERRORS: &[u8] = b"string_view";

pub struct Leading {
    pub includes: Vec<Include>,
    /// Whether a file on the way names something whose use on the GPU would no longer be refused.
    pub risks_losing_errors: bool,
}

/// `forced` holds the values of the user's `-include` flags.
pub fn includes(
    forced: &[&OsStr],
    source: &Path,
    dirs: &[SearchDir],
    profile: &Profile,
    caller: &Caller,
) -> Leading {
    let mut walk = Walk { dirs, profile, caller, seen: Seen::default() };
    let is_through = forced
        .iter()
        .all(|name| name.to_str().and_then(|name| walk.include(name, Some(&caller.cwd))).is_some());
    if is_through {
        walk.file(&caller.cwd.join(source));
    }
    Leading { includes: walk.seen.includes, risks_losing_errors: walk.seen.risks_losing_errors }
}

#[derive(Default)]
struct Seen {
    includes: Vec<Include>,
    risks_losing_errors: bool,
    macros: Vec<String>,
    project_headers: Vec<PathBuf>,
    defined: Vec<String>,
    entered: Vec<PathBuf>,
    finished: Vec<PathBuf>,
}

/// Its methods give `None` where the leading includes end.
struct Walk<'a> {
    dirs: &'a [SearchDir],
    profile: &'a Profile,
    caller: &'a Caller<'a>,
    seen: Seen,
}

impl Walk<'_> {
    fn file(&mut self, path: &Path) -> Option<()> {
        let text = self.caller.files.read(path).ok()?;
        self.seen.risks_losing_errors |= memchr::memmem::find(&text, HAS_DEFERRED_ERRORS).is_some();
        for line in directives::lines(&text) {
            match line {
                Line::Include { name, is_quoted } => {
                    self.include(&name, path.parent().filter(|_| is_quoted))?
                }
                Line::Define(name) => {
                    self.seen.defined.push(name.clone());
                    self.seen.macros.push(name);
                }
                Line::IfNotDefined(name) if !self.seen.defined.contains(&name) => self.seen.macros.push(name),
                Line::EndIf | Line::PragmaOnce => {}
                _ => return None,
            }
        }
        Some(())
    }

    /// `beside` is where a quoted name is looked for first.
    fn include(&mut self, name: &str, beside: Option<&Path>) -> Option<()> {
        let dirs = self.dirs.iter().filter(|dir| beside.is_some() || dir.search != Search::Quoted);
        let dirs = dirs.map(|dir| (dir.path.as_path(), dir.is_toolchains && !name.starts_with('/')));
        let mut places = beside.map(|dir| (dir, false)).into_iter().chain(dirs);
        let in_dir = |dir: &Path| self.caller.cwd.join(dir).join(name);
        let (dir, is_toolchains) = places.find(|(dir, _)| self.caller.files.is_regular_file(&in_dir(dir)))?;
        let file = in_dir(dir);
        if !is_toolchains {
            return self.project_header(&file);
        }

        let is_standard = !name.contains(['.', '/']) || REPEATABLE.split(' ').any(|known| known == name);
        let is_guarded_gpu_header = || {
            self.caller.real_path(dir).is_some_and(|dir| dir.starts_with(&self.profile.dir))
                && self.caller.files.read(&file).is_ok_and(|text| directives::is_guarded(&text))
        };
        if self.seen.includes.len() == MAX_INCLUDES || !(is_standard || is_guarded_gpu_header()) {
            return None;
        }
        let Seen { includes, macros, project_headers, .. } = &mut self.seen;
        if includes.iter().all(|earlier| earlier.name != name) {
            let (macros, project_headers) = (std::mem::take(macros), std::mem::take(project_headers));
            includes.push(Include { name: name.into(), file, is_standard, macros, project_headers });
        }
        Some(())
    }

    fn project_header(&mut self, file: &Path) -> Option<()> {
        let real = self.caller.real_path(file)?;
        self.seen.project_headers.push(real.clone());
        // Every condition in it held the first time, so a second time can only do less.
        if self.seen.finished.contains(&real) {
            return Some(());
        }
        if self.seen.entered.contains(&real) || self.seen.entered.len() == MAX_PROJECT_HEADERS {
            return None;
        }
        self.seen.entered.push(real.clone());
        self.file(file)?;
        self.seen.finished.push(real);
        Some(())
    }
}
