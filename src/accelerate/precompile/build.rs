//! Precompiles headers, and notes all that the result depends on.

use std::fs;
use std::path::{Path, PathBuf};

use super::cache::{Entry, Failure};
use super::ir::{self, Emitted};
use super::lookups;
use super::pass::Pass;
use crate::accelerate::runner::{Outcome, Runner};
use crate::clang::depfile;
use crate::execute::{is_logging, say};
use crate::model::invocation::Step;

use crate::sys::identity::{self, Identity, SECOND};
use crate::sys::{digest, file};

/// Compiles only if including `assert.h` leaves the macro as it was.
const ASSERT_STAYS: &str = r#"#pragma clang diagnostic ignored "-Weverything"
#define GPUSHIM_QUOTE(...) #__VA_ARGS__
#define GPUSHIM_EXPAND(...) GPUSHIM_QUOTE(__VA_ARGS__)
#line 1
constexpr char gpushim_before[] = GPUSHIM_EXPAND(assert(x));
#include <assert.h>
#line 1
static_assert(!__builtin_strcmp(gpushim_before, GPUSHIM_EXPAND(assert(x))), "");
"#;

pub struct Build<'a> {
    pub runner: &'a Runner<'a>,
    pub pass: &'a Pass,
    pub dir: &'a Path,
    /// The entry that it extends.
    pub base: Option<&'a Entry>,
    pub depth: usize,
}

impl Build<'_> {
    pub fn run(&self) -> Result<Entry, Failure> {
        log("building", self.pass, self.depth);
        let started = identity::now();
        let [main, output, depfile] =
            ["headers.h", "headers.pch", "headers.d"].map(|name| self.dir.join(name));
        let own = self.write_headers(&main)?;
        let job = self.pass.precompiling(&main, self.base.map(Entry::file), &output, &depfile);
        self.run_silently(&job)?;
        let scratch = tempfile::tempdir_in(self.runner.scratch)?;
        self.check_order(&output, scratch.path())?;

        let text = fs::read(&depfile)?;
        let rules = depfile::parse(&text).filter(|rules| depfile::write(rules) == text);
        let listed = rules.and_then(|mut rules| rules.pop()).ok_or(Failure::Permanent)?.prerequisites;
        fs::remove_file(&depfile)?;
        // What comes before is the base's.
        let listed: Vec<_> =
            listed.into_iter().map(PathBuf::from).skip_while(|file| *file != main).skip(1).collect();
        let read: Vec<_> = listed.iter().filter(|file| !own.contains(file)).collect();
        let mut entry = self.base.cloned().unwrap_or_default();
        let groups = listed.split(|file| own.contains(file)).skip(self.base.map_or(0, |_| 1));
        entry.brought.extend(groups.map(<[_]>::to_vec));
        if entry.brought.len() != self.depth + 1
            || listed.is_empty()
            || read.iter().any(|file| file.is_relative())
        {
            return Err(Failure::Permanent);
        }
        self.check_assert(&output, scratch.path())?;
        entry.watched = self.wrong_side_callers(&output, scratch.path())?;
        entry.sought.extend(lookups::sought_by(read.iter().copied(), self.pass)?);

        let places = lookups::searched_dirs(&entry.sought, self.pass);
        // Timestamps can be too coarse to show a change made while clang was reading.
        let unsettled = started - 2 * SECOND..identity::now() + 2 * SECOND;
        for path in read.into_iter().chain(&places).chain([&job.program]) {
            let identity = Identity::of(path).ok();
            let is_recent = identity.is_some_and(|identity| unsettled.contains(&identity.changed));
            if is_recent && !path.canonicalize()?.starts_with(&self.runner.profile.dir) {
                return Err(Failure::Transient);
            }
            entry.stamps.push((path.clone(), identity.map(|identity| identity.stamp())));
        }
        for path in own.into_iter().chain([main, output.clone()]) {
            let stamp = Identity::of(&path)?.stamp();
            entry.stamps.push((path, Some(stamp)));
        }
        entry.stamps.sort();
        entry.stamps.dedup();
        entry.chain.push(output);
        Ok(entry)
    }

    /// Each include gets a header of its own, whose place in the depfile shows what that include brings.
    fn write_headers(&self, main: &Path) -> Result<Vec<PathBuf>, Failure> {
        let (mut own, mut text) = (Vec::new(), String::from(self.base.map_or(ir::ORDER_REPAIR, |_| "")));
        for index in self.base.map_or(0, Entry::depth)..self.depth {
            let header = self.dir.join(format!("{index}.h"));
            file::write_atomically(&header, self.directive(index).as_bytes())?;
            text += &format!("#include \"{index}.h\"\n");
            own.push(header);
        }
        file::write_atomically(main, text.as_bytes())?;
        Ok(own)
    }

    fn directive(&self, index: usize) -> String {
        format!("#include <{}>\n", self.pass.includes[index].name)
    }

    fn run_to_its_end(&self, job: &Step) -> Result<Outcome, Failure> {
        self.runner.plainly(job).filter(|outcome| !outcome.was_stopped()).ok_or(Failure::Transient)
    }

    /// If the headers have something to say, every compile must hear it.
    fn run_silently(&self, job: &Step) -> Result<(), Failure> {
        let outcome = self.run_to_its_end(job)?;
        let is_silent = outcome.status.success() && outcome.stderr.is_empty() && outcome.stdout.is_empty();
        is_silent.then_some(()).ok_or(Failure::Permanent)
    }

    fn ir_of(&self, text: &str, precompiled: Option<&Path>, scratch: &Path) -> Result<String, Failure> {
        let [source, ir] = ["headers", "headers.ll"].map(|name| scratch.join(name));
        fs::write(&source, text)?;
        self.run_silently(&self.pass.emitting_ir(&source, precompiled, &ir))?;
        Ok(fs::read_to_string(ir)?)
    }

    /// The source includes `assert.h` again after the entry, which would undo another header's `assert`.
    fn check_assert(&self, precompiled: &Path, scratch: &Path) -> Result<(), Failure> {
        let includes = &self.pass.includes[..self.depth];
        if includes.iter().all(|include| !matches!(&*include.name, "assert.h" | "cassert")) {
            return Ok(());
        }
        self.ir_of(ASSERT_STAYS, Some(precompiled), scratch).map(drop)
    }

    fn wrong_side_callers(&self, precompiled: &Path, scratch: &Path) -> Result<Vec<String>, Failure> {
        let ir = scratch.join("everything.ll");
        let mut job = self.pass.emitting_everything(precompiled, &ir);
        let first = self.run_to_its_end(&job)?;
        if !first.status.success() {
            job.args.extend(ir::admitting_builtins(&String::from_utf8_lossy(&first.stderr)));
            self.run_to_its_end(&job)?.status.success().then_some(()).ok_or(Failure::Permanent)?;
        }
        Ok(ir::wrong_side_callers(&fs::read_to_string(ir)?, self.pass.is_for_gpu()))
    }

    /// Compares with a plain compile of the same headers, once for each order that a profile yields.
    fn check_order(&self, precompiled: &Path, scratch: &Path) -> Result<(), Failure> {
        let includes: String = (0..self.depth).map(|index| self.directive(index)).collect();
        let emitted = |precompiled| self.ir_of(&includes, precompiled, scratch).map(|ir| Emitted::in_ir(&ir));
        let ours = emitted(Some(precompiled))?;
        let name = digest::name_of(format!("{} {}", self.runner.profile.lock.id, ours.text()).as_bytes());
        let confirmed = self.dir.with_file_name(name).with_extension("confirmed");
        if !ours.has_only_one_order() && !confirmed.exists() {
            if ours != emitted(None)? {
                return Err(Failure::Permanent);
            }
            fs::write(confirmed, "")?;
        }
        Ok(())
    }
}

pub fn log(action: &str, pass: &Pass, depth: usize) {
    if is_logging() {
        let names: String =
            pass.includes[..depth].iter().map(|include| format!(" <{}>", include.name)).collect();
        say!("gpushim: {action} precompiled headers: clang's own{names}");
    }
}
