//! Precompiles the headers before a cut, and has clang show that the result stands for them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use serde_json::json;

use super::ast::Position;
use super::cache::{Entry, Failure};
use super::deferred;
use super::findings::Findings;
use super::lead::{self, Cut};
use super::listing::headers_in;
use super::pass::{self, Pass};
use super::preprocessed::{does_nothing_between, each_line};
use super::survey::Survey;
use super::text;
use super::trial::{self, Ir, NO_LINKER_OPTIONS};
use crate::accelerate::jobs::{self, DEPFILE};
use crate::accelerate::runner::{Outcome, Runner};
use crate::clang::versions;
use crate::execute::{is_logging, say};
use crate::formats::bitcode::precompiled;
use crate::model::invocation::Step;
use crate::sys::identity::Identity;
use crate::sys::{dir, file, memory};

const MARK: &str = "__gpushim_mark";
/// In the scratch directory.
const PREPROCESSED: &str = "preprocessed";

/// Pragmas whose effect a precompiled header forgets, and that the trial would not show.
const FORGOTTEN: [(&str, &str); 3] =
    [("", "redefine_extname"), ("clang", "final"), ("clang", "restrict_expansion")];

/// Clang forgets that the macro `@` is deprecated, but stores this. A source that uses it fails, and is compiled again.
const POISON: &str = "#undef @\n#pragma GCC poison @\n";

/// What clang says when the fault is not the headers'.
const MISHAPS: [&str; 4] = ["No space left", "quota exceeded", "IO failure", "unable to open output"];

/// What the headers' text shows.
struct Text {
    /// They may work with the names of types.
    names_types: bool,
    /// The macros that they may push.
    pushed: BTreeSet<String>,
    deprecated: BTreeSet<String>,
}

pub struct Build<'a> {
    pub runner: &'a Runner<'a>,
    pub pass: &'a Pass,
    pub survey: &'a Survey,
    pub cut: &'a Cut,
}

impl Build<'_> {
    pub fn run(&self, dir: &Path) -> Result<Entry, Failure> {
        let scratch = tempfile::tempdir_in(self.runner.scratch)?;
        let inputs = self.check_inclusion(scratch.path())?;
        log("building", self.cut);
        let Text { names_types, pushed, deprecated } = self.check_text()?;
        let Findings { refusal, traps, completing: mut signs, unnamed_types } =
            self.read_syntax_tree(scratch.path())?;
        self.require(refusal.is_none(), refusal.unwrap_or_default())?;
        signs.retain(|_| self.pass.warns_of_private_fields);
        let mut poison = String::new();
        if !signs.is_empty() || !deprecated.is_empty() {
            let definitions = definitions_in(&scratch.path().join(PREPROCESSED))?;
            signs.extend(text::macros_with(&definitions, &signs));
            let macros = text::with_users(&definitions, deprecated.iter().map(String::as_str));
            poison.extend(macros.iter().map(|name| POISON.replace('@', name)));
            // Clang would not warn of poisoning one a second time.
            signs.extend((!macros.is_empty()).then(|| "poison".into()));
        }

        let is_after_trap = |at: &Position| {
            traps.keys().any(|trap| trap < at && (&trap.file, trap.line) == (&at.file, at.line))
        };
        let is_moved =
            |at: &Position| self.pass.absolute(&at.file) != at.file || is_after_trap(at) && self.is_users(at);
        let moves_types = unnamed_types.iter().any(is_moved);
        self.require(!(moves_types && names_types), "a lambda's type would get another name")?;

        let [header, trap, output] = ["headers.h", "trap.h", "headers.pch"].map(|name| dir.join(name));
        file::write_atomically(&header, (self.cut.text() + &self.cut.undefining() + &poison).as_bytes())?;
        file::write_atomically(&trap, deferred::trap_header(self.pass.is_for_gpu).as_bytes())?;
        let (trapped, overlay) = self.write_overlay(dir, traps)?;
        let mut flags = [self.pass.precompiled_flags(), overlay].concat();
        let rules = scratch.path().join("rules");
        let first = [flags.clone(), vec!["-include".into(), trap.into()]].concat();
        let last: [&dyn AsRef<OsStr>; 9] =
            [&"-emit-pch", &"-sys-header-deps", &"-MT", &"x", &DEPFILE, &rules, &"-o", &output, &header];
        self.succeeding(&self.command(&first, &last), "they do not compile alone")?;
        let read = headers_in(&rules).ok_or(Failure::Unsuitable)?;
        let read = read.iter().filter(|name| !Path::new(name).starts_with(dir));
        self.require(read.eq(&inputs), "the copies with traps are not found in their place")?;
        put_in_source_order(&output)?;

        flags.extend(["-include-pch".into(), output.into()]);
        let listing = [DEPFILE.into(), rules.clone().into(), "-MT".into(), "x".into()];
        let plain = self.trial(&listing, &pushed, scratch.path())?;
        let user_inputs = headers_in(&rules).ok_or(Failure::Unsuitable)?;
        let ours = self.trial(&flags, &pushed, scratch.path())?;
        self.require(ours.digest == plain.digest, "their own definitions would not come out the same")?;
        if plain.has_linker_options && !ours.has_linker_options {
            flags.extend(self.linker_options(dir, scratch.path())?);
        }

        let own = dir::list(dir)?.into_iter().filter(|name| name.contains('.')).map(|name| dir.join(name));
        Ok(Entry {
            dir: dir.into(),
            flags: flags.iter().map(|flag| flag.to_string_lossy().into()).collect(),
            inputs,
            user_inputs,
            trapped,
            moves_types,
            ruled_out_by: signs,
            stamps: own
                .map(|path| Identity::of(&path).map(|it| (path, it.stamp())))
                .collect::<Result<_, _>>()?,
        })
    }

    /// A header of ours has the cut's `#include` lines, so their quotes must be told where to look.
    fn command(&self, first: &[OsString], last: &[&dyn AsRef<OsStr>]) -> Step {
        let renames = versions::renames_directories(self.runner.profile.lock.llvm());
        let name_of = |dir: &String| {
            let searched = self.pass.dirs.iter().find(|other| renames && *other == Path::new(dir));
            searched.map_or(dir.into(), OsString::from)
        };
        let quote_dirs = self.cut.quote_dirs.iter().flat_map(|dir| ["-iquote".into(), name_of(dir)]);
        self.pass.command(&Vec::from_iter(quote_dirs.chain(first.iter().cloned())), last)
    }

    /// The cut's directives alone must give what they gave in the source, and nothing a second time.
    /// Gives the files that they read.
    fn check_inclusion(&self, scratch: &Path) -> Result<Vec<String>, Failure> {
        let [twice, output, rules] = ["twice", PREPROCESSED, "rules"].map(|name| scratch.join(name));
        let (text, undefining) = (self.cut.text(), self.cut.undefining());
        fs::write(&twice, format!("{text}{MARK}\n{undefining}{text}{MARK}\n"))?;
        let last: [&dyn AsRef<OsStr>; 9] =
            [&"-E", &"-dD", &"-dI", &"-sys-header-deps", &"-MT", &"x", &DEPFILE, &rules, &twice];
        let job = self.command(&self.pass.precompiled_flags(), &last);
        let outcome = ended(self.runner.aside(&job, &output))?;
        let reader = || File::open(&output).map(BufReader::new);
        let is_the_same = lead::parse(reader()?, self.runner.profile.dir.as_str(), &|_| None)
            .is_some_and(|lead| lead.digest == self.cut.digest);
        if !outcome.status.success() || !is_the_same || !does_nothing_between(reader()?, MARK) {
            return Err(Failure::NotRepeatable);
        }
        headers_in(&rules).ok_or(Failure::Unsuitable)
    }

    fn is_users(&self, at: &Position) -> bool {
        self.survey.files.iter().any(|file| file.name == at.file && !file.is_system)
    }

    fn check_text(&self) -> Result<Text, Failure> {
        let (mut pushed, mut takes_file_names, mut names_types) = (BTreeSet::new(), false, false);
        let mut deprecated = BTreeSet::new();
        for file in self.survey.files_before(self.cut) {
            let contents = fs::read(&file.name)?;
            self.require(
                !pass::has_parent_of_symlink(file.name.as_ref()),
                "a header's path goes up from a symlink",
            )?;
            takes_file_names |= ["__builtin_FILE", "__builtin_source_location"]
                .iter()
                .any(|it| text::contains(&contents, it));
            names_types |= text::names_types(&contents);
            for name in text::deprecated_macros(&contents) {
                self.require(name.is_some(), "they deprecate a macro whose name may be computed")?;
                deprecated.extend(name);
            }
            let is_forgotten = FORGOTTEN.iter().any(|(before, word)| text::follows(&contents, before, word));
            self.require(!is_forgotten, "a pragma would be forgotten")?;
            if !Path::new(&file.name).starts_with(&self.runner.profile.dir) {
                for name in text::pushed_macros(&contents) {
                    self.require(name.is_some(), "they push a macro whose name is computed")?;
                    pushed.extend(name);
                }
                self.require(!text::may_embed(&contents), "they may embed a file")?;
                let sees_modules = self.pass.has_modules && text::may_ask_for_modules(&contents);
                self.require(!sees_modules, "they may ask whether there are modules")?;
            }
        }

        let is_renamed = |name: &str| self.pass.mapped(&self.pass.absolute(name)) != self.pass.mapped(name);
        let renames = self.survey.files_before(self.cut).any(|file| is_renamed(&file.name));
        self.require(!(takes_file_names && renames), "source locations would get other file names")?;
        Ok(Text { names_types, pushed, deprecated })
    }

    fn read_syntax_tree(&self, scratch: &Path) -> Result<Findings, Failure> {
        let [source, dump] = ["dumped", "dump"].map(|name| scratch.join(name));
        // The fatal error keeps clang from instantiating what a precompiled header leaves to the source.
        fs::write(&source, format!("{}#include </{MARK}>\n", self.cut.text()))?;
        let job =
            self.command(&self.pass.precompiled_flags(), &[&"-fno-caret-diagnostics", &"-ast-dump", &source]);
        let outcome = ended(self.runner.aside(&job, &dump))?;
        let lines = String::from_utf8_lossy(&outcome.stderr).into_owned();
        let is_only_ours =
            lines.lines().count() == 1 && lines.contains(MARK) && outcome.status.code() == Some(1);
        self.require(is_only_ours, "they cause a diagnostic")?;
        let (reader, Pass { is_for_gpu, is_relocatable, .. }) =
            (BufReader::new(File::open(&dump)?), self.pass);
        let text = BufReader::new(File::open(scratch.join(PREPROCESSED))?);
        let findings = memory::in_turn(|| {
            Findings::read(reader, text, *is_for_gpu, *is_relocatable, |at| self.is_users(at))
        })?;
        fs::remove_file(dump)?;
        Ok(findings)
    }

    /// Copies each header that needs traps. Gives their names, and the flags that put the copies in their place.
    fn write_overlay(
        &self,
        dir: &Path,
        traps: BTreeMap<Position, (String, &str)>,
    ) -> Result<(Vec<String>, Vec<OsString>), Failure> {
        let mut copies = BTreeMap::new();
        // From the end, so that each position still holds.
        for (Position { file, line, column }, (there, trap)) in traps.into_iter().rev() {
            let is_header = self.survey.files_before(self.cut).any(|header| header.name == file);
            self.require(is_header, "a trap would be in no header")?;
            if !copies.contains_key(&file) {
                copies.insert(file.clone(), fs::read(&file)?);
            }
            let copy = copies.entry(file).or_default();
            let lines = copy.split_inclusive(|byte| *byte == b'\n');
            let after =
                lines.take(line.saturating_sub(1)).map(<[_]>::len).sum::<usize>() + column + there.len() - 1;
            let is_there = copy.get(..after).is_some_and(|before| before.ends_with(there.as_bytes()));
            self.require(is_there, "there is no place for a trap")?;
            let moved = copy[after..].split(|byte| *byte == b'\n').next().unwrap_or_default();
            self.require(!text::may_take_column(moved), "a trap would change a column's number")?;
            copy.splice(after..after, trap.bytes());
        }
        if copies.is_empty() {
            return Ok(Default::default());
        }
        let mut roots = Vec::new();
        for (index, (name, contents)) in copies.iter().enumerate() {
            let copy = dir.join(format!("{index}.h"));
            file::write_atomically(&copy, contents)?;
            roots.push(json!({"type": "file", "name": self.pass.absolute(name), "external-contents": copy}));
        }
        let overlay = dir.join("overlay.json");
        let text = json!({"version": 0, "case-sensitive": true, "use-external-names": false, "roots": roots});
        file::write_atomically(&overlay, text.to_string().as_bytes())?;
        Ok((copies.into_keys().collect(), vec!["-ivfsoverlay".into(), overlay.into()]))
    }

    /// With modules on, some clangs give the host's object an empty section. This puts it back.
    fn linker_options(&self, dir: &Path, scratch: &Path) -> Result<Vec<OsString>, Failure> {
        let triple = jobs::value_of(&self.pass.job, "-triple").ok_or(Failure::Unsuitable)?;
        let (source, module) = (scratch.join("options.ll"), dir.join("options.bc"));
        fs::write(&source, NO_LINKER_OPTIONS)?;
        let mut args = Vec::from(["-cc1", "-w", "-emit-llvm-bc", "-x", "ir", "-triple"].map(OsString::from));
        args.extend([triple.into(), source.into(), "-o".into(), module.clone().into()]);
        self.succeeding(&Step::new(&self.pass.job.program, args), "clang does not read IR")?;
        Ok(vec!["-mlink-bitcode-file".into(), module.into()])
    }

    fn trial(&self, flags: &[OsString], pushed: &BTreeSet<String>, scratch: &Path) -> Result<Ir, Failure> {
        let (source, output) = (scratch.join("trial"), scratch.join("trial.ll"));
        fs::write(&source, trial::source(self.cut, pushed))?;
        let mut job = self.command(flags, &[&"-o", &output, &source]);
        trial::adapt(&mut job);
        let outcome = self.succeeding(&job, "they fail a trial compile")?;
        self.require(outcome.stderr.is_empty(), "they cause a diagnostic")?;
        Ok(Ir::read(&output)?)
    }

    fn succeeding(&self, job: &Step, otherwise: &str) -> Result<Outcome, Failure> {
        let outcome = ended(self.runner.aside(job, "/dev/null".as_ref()))?;
        let messages = String::from_utf8_lossy(&outcome.stderr);
        let error = messages.lines().find(|line| line.contains("error: ")).unwrap_or_default();
        self.require(outcome.status.success(), &format!("{otherwise}: {error}"))?;
        Ok(outcome)
    }

    fn require(&self, holds: bool, otherwise: &str) -> Result<(), Failure> {
        if !holds && is_logging() {
            say!("gpushim: not precompiling, since {otherwise}");
        }
        holds.then_some(()).ok_or(Failure::Unsuitable)
    }
}

/// What follows each `#define`.
fn definitions_in(preprocessed: &Path) -> Result<Vec<String>, Failure> {
    let mut definitions = Vec::new();
    each_line(BufReader::new(File::open(preprocessed)?), |_, _, line| {
        definitions.extend(line.strip_prefix("#define ").map(String::from))
    })?;
    Ok(definitions)
}

/// A job that was killed, or ran out of space, says nothing about the headers.
fn ended(outcome: Option<Outcome>) -> Result<Outcome, Failure> {
    let is_mishap = |outcome: &Outcome| {
        outcome.was_stopped()
            || outcome.status.signal() == Some(libc::SIGKILL)
            || MISHAPS.iter().any(|words| text::contains(&outcome.stderr, words))
    };
    outcome.filter(|outcome| !is_mishap(outcome)).ok_or(Failure::Transient)
}

/// If the file is not understood it stays as it is, and the trial compile decides.
fn put_in_source_order(path: &Path) -> Result<(), Failure> {
    let mapping = file::map(path)?;
    let order =
        memory::in_turn(move || precompiled::source_order(&mapping, &|| file::release_pages(&mapping)));
    if let Some((offset, bytes)) = order {
        File::options().write(true).open(path)?.write_all_at(&bytes, offset as u64)?;
    }
    Ok(())
}

pub fn log(action: &str, cut: &Cut) {
    if is_logging() {
        let names: String = cut.includes().map(|name| format!(" {name}")).collect();
        say!("gpushim: {action} precompiled headers: clang's own{names}");
    }
}
