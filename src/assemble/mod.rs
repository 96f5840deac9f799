//! From sources to a profile in place: survey, choose, lock, stage, test, switch.

mod error;
mod freeze;
mod hint;
pub mod locked;
mod memo;
mod recorded;
mod self_test;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::env;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::error::AssembleError;
use self::error::FailedTest;
use self::freeze::Frozen;
pub use self::freeze::{MAX_HASHED_SIZE, files_behind};
use self::memo::{CacheFile, Memo};
use crate::model::candidate::Candidate;
use crate::model::explanation::{self, Explanation};
use crate::model::inventory::{self, Inventory};
use crate::model::lock::Lock;
use crate::model::package::Manager;
use crate::model::profile::Profile;
use crate::model::request::{Request, Selector};
use crate::model::target::{TargetId, Vendor};
use crate::probe::{self, Catalog, Survey};
use crate::profile::{self, Destination, Layout, ProfileError};
use crate::resolve::{self, Resolution};
use crate::roles::Role;
use crate::sources::Source;
use crate::sys::{dir, file, identity};

/// In a generation, the links that keep its packages from their manager's collector.
const ROOTS: &str = "roots";

/// How many other toolchains are tested in search of a hint.
const MAX_TRIALS: usize = 3;

pub struct Job<'a> {
    pub request: Request,
    /// The lock that must come out again.
    pub locked: Option<&'a Lock>,
    /// `None` for a dry run.
    pub destination: Option<&'a Destination>,
    pub is_checked: bool,
    /// This program.
    pub gpushim: &'a Utf8Path,
}

pub struct Assembled {
    pub lock: Lock,
    pub explanation: Explanation,
    pub warnings: Vec<String>,
    /// False if the profile already was this one.
    pub is_new: bool,
}

pub fn assemble(job: &Job, sources: Vec<Box<dyn Source>>) -> Result<Assembled, AssembleError> {
    let started = identity::now();
    let memo_file = memo_file(job, &sources);
    if let Some(unchanged) = recall(job, &memo_file, &sources) {
        return Ok(unchanged);
    }
    let mut catalog = Catalog::new(sources)?;
    if let Some(lock) = job.locked {
        locked::check_installed(lock, &catalog)?;
    }
    let mut survey = probe::survey(&mut catalog, &job.request)?;
    if let Some(lock) = job.locked {
        locked::leave_out_additions(lock, &mut survey.candidates);
    }
    match make(job, &survey, &mut catalog, started, Some(&memo_file)) {
        Err(AssembleError::SelfTest(mut failed)) if job.locked.is_none() => {
            failed.fix = passing_pin(job, &survey, &mut catalog, &failed);
            Err(AssembleError::SelfTest(failed))
        }
        outcome => outcome,
    }
}

/// Another package for the suspect part, or else another clang, that passes the self-test in its place.
fn passing_pin(job: &Job, survey: &Survey, catalog: &mut Catalog, failed: &FailedTest) -> Option<String> {
    let scratch = dir::scratch().ok()?;
    let destination = Destination::new(&scratch.path().join("trial"), false).ok()?;
    let roles = failed.suspect.iter().map(|(role, _)| *role).chain([Role::Clang]);
    let requests = roles.flat_map(|role| {
        let chosen = failed.lock.components.get(&role).map(|part| &part.package);
        let mut others = Vec::from_iter(survey.candidates.iter().filter(|other| {
            other.role == role && Some(&other.package) != chosen && other.package.manager != Manager::Path
        }));
        others.sort_by_key(|other| Reverse(&other.version));
        others.dedup_by_key(|other| &other.package);
        others.into_iter().map(move |other| {
            let mut request = job.request.clone();
            request.pins.insert(role, Selector::naming(&other.package));
            (role, request)
        })
    });
    let serves = |(_, request): &(Role, Request)| {
        let choice = resolve::resolve(&survey.candidates, request).choice;
        choice.is_ok_and(|choice| choice.languages.contains(&failed.language))
    };
    requests.filter(serves).take(MAX_TRIALS).find_map(|(role, request)| {
        let trial = Job { request, destination: Some(&destination), ..*job };
        make(&trial, survey, catalog, identity::now(), None).ok()?;
        let instead = if job.request.pins.contains_key(&role) { " in place of yours" } else { "" };
        Some(format!("`--use {role}={}`{instead}", trial.request.pins[&role]))
    })
}

/// Chooses among the survey's candidates, and puts the profile in place.
fn make(
    job: &Job,
    survey: &Survey,
    catalog: &mut Catalog,
    started: i64,
    memo_file: Option<&CacheFile>,
) -> Result<Assembled, AssembleError> {
    let mut warnings: Vec<_> = catalog.sources().flat_map(|(_, source)| source.warnings()).collect();
    let missed =
        || survey.failures.iter().map(|failure| format!("{failure}, so a part may have been missed"));
    warnings.extend(missed());
    let (request, resolution) =
        resolve_with_defaults(&survey.candidates, &job.request, catalog, &mut warnings);
    let unserved = resolution.unserved.iter().map(|(language, gap)| (*language, gap.to_string())).collect();
    let mut explanation = Explanation {
        searched: survey.searched.clone(),
        candidates: resolution.verdicts,
        unserved,
        ..Explanation::default()
    };
    let mut choice = match resolution.choice {
        Ok(choice) => choice,
        Err(failure) => {
            let hint = hint::way_to_complete(&request, &survey.candidates, catalog);
            let warnings = missed().collect();
            return Err(AssembleError::NoToolchain {
                failure,
                explanation: explanation.into(),
                hint,
                warnings,
            });
        }
    };
    warnings.extend(choice.warnings.iter().cloned());
    warnings.extend(hint::unused_active_sources(
        &request,
        &choice,
        &explanation,
        &survey.candidates,
        catalog,
    ));
    let cxx_stdlib = resolve::cxx_stdlib_for_runtimes(&choice.parts);
    if let Some((part, warning)) = &cxx_stdlib {
        choice.parts.insert(part.role, part);
        warnings.extend(warning.clone());
    }
    let parts = Vec::from_iter(choice.parts.values().copied());
    let locked_libraries = job.locked.map(|lock| lock.libraries.as_slice());
    let gathered = probe::libraries::gather(&parts, &survey.candidates, &request, locked_libraries, catalog)?;
    warnings.extend(gathered.warnings);
    let recorded = recorded::compilers(&request, &choice.parts, catalog)?;
    let frozen = freeze::freeze(&choice, gathered.libraries, recorded, &request, catalog)?;
    (explanation.libraries, explanation.recorded) = (gathered.verdicts, frozen.lock.recorded.clone());
    if let Some(lock) = job.locked {
        locked::check_same(lock, &frozen.lock)?;
    }

    let mut assembled = Assembled { lock: frozen.lock.clone(), explanation, warnings, is_new: false };
    if let Some(destination) = job.destination {
        let mut watched = [survey.looked_at.clone(), gathered.listed].concat();
        watched.extend(frozen.lock.libraries.iter().flat_map(|library| library.links.values().cloned()));
        watched.extend(frozen.lock.recorded.values().map(|compiler| compiler.path.clone()));
        watched.extend(catalog.sources().flat_map(|(_, source)| source.records()));
        watched.extend(
            frozen.pinned.iter().flat_map(|file| file.path.ancestors().take(2)).map(Utf8PathBuf::from),
        );
        let generation = install(job, destination, frozen, catalog, started, &mut assembled)?;
        if let Some(memo_file) = memo_file.filter(|_| survey.failures.is_empty()) {
            Memo::keep(memo_file, generation, assembled.warnings.clone(), watched, started);
        }
    }
    Ok(assembled)
}

/// With no architecture named, those that the packages were built for are tried.
fn resolve_with_defaults<'a>(
    candidates: &'a [Candidate],
    request: &Request,
    catalog: &Catalog,
    warnings: &mut Vec<String>,
) -> (Request, Resolution<'a>) {
    let hinted = catalog.sources().flat_map(|(_, source)| source.offload_archs());
    let hinted: BTreeSet<TargetId> = hinted.filter_map(|arch| arch.parse().ok()).collect();
    let plain = resolve::resolve(candidates, request);
    if hinted.is_empty() || !request.offload_archs.is_empty() || request.only_pins {
        return (request.clone(), plain);
    }
    for left_out in [None, Some(Vendor::Nvidia), Some(Vendor::Amd)] {
        let offload_archs: Vec<_> =
            hinted.iter().filter(|arch| Some(arch.vendor()) != left_out).cloned().collect();
        let request = Request { offload_archs, ..request.clone() };
        let resolution = resolve::resolve(candidates, &request);
        if resolution.choice.is_ok() && !request.offload_archs.is_empty() {
            return (request, resolution);
        }
    }
    let hinted: Vec<_> = hinted.iter().map(ToString::to_string).collect();
    warnings.push(format!("the packages were built for {}, which no one toolchain serves, so the profile has no default architecture", hinted.join(", ")));
    (request.clone(), plain)
}

/// Gives the generation's directory.
fn install(
    job: &Job,
    destination: &Destination,
    frozen: Frozen,
    catalog: &Catalog,
    started: i64,
    assembled: &mut Assembled,
) -> Result<Utf8PathBuf, AssembleError> {
    let Frozen { lock, packages, pinned, databases, ambient, entries } = frozen;
    let layout = Layout::new(&lock, &shim_program(job.gpushim))?;
    let mut staged = destination.stage(&layout)?;
    let sources = catalog.sources().map(|(_, source)| source.origin().to_owned()).collect();
    // What Nix builds must not hold the time. Its paths never change owner, even when they are copied.
    let is_nix_build =
        destination.is_in_place && lock.packages().all(|package| package.manager == Manager::Nix);
    let inventory = Inventory {
        assembled_at: if is_nix_build { i64::MAX } else { started },
        gpushim: job.gpushim.into(),
        sources,
        databases: identity::stamps(databases, started),
        packages,
        pinned,
        ambient,
        placed: layout.placed(),
    };
    // These two describe the generation without being part of what it does, so a later run renews them.
    for (name, text) in [
        (inventory::FILE_NAME, serde_json::json!(inventory).to_string()),
        (explanation::FILE_NAME, profile::to_json(&assembled.explanation)),
    ] {
        let path = staged.dir.join(name);
        file::write_atomically(path.as_std_path(), text.as_bytes())
            .map_err(ProfileError::unwritable(&path))?;
    }

    let passed = CacheFile::new("self-tests", &profile::to_json(&lock));
    if job.is_checked && passed.read().is_none() {
        self_test::read_bitcode(&lock, job.gpushim)?;
        let profile = Profile { dir: staged.dir.clone(), lock };
        self_test::run(&profile, &assembled.warnings)?;
        passed.write(b"");
    }
    staged.settle()?;
    for (index, source) in catalog.sources() {
        let own: Vec<_> = entries.iter().filter(|id| id.source == index).map(|id| id.index).collect();
        let failure = source.protect(&own, &staged.dir.join(ROOTS)).err();
        assembled.warnings.extend(failure.map(|error| error.to_string()));
    }
    assembled.is_new = staged.switch()?;
    Ok(staged.dir.clone())
}

/// The small program that is installed beside this one, which can otherwise stand in for it.
pub fn shim_program(gpushim: &Utf8Path) -> Utf8PathBuf {
    Some(gpushim.with_file_name("gpushim-shim")).filter(|shim| shim.exists()).unwrap_or(gpushim.into())
}

fn memo_file(job: &Job, sources: &[Box<dyn Source>]) -> CacheFile {
    // An origin such as `nix:INSTALLABLE` can come to mean other packages without any file changing.
    let describe = |source: &dyn Source| {
        let ids: String = source.entries().iter().map(|entry| entry.package.id.as_str()).collect();
        (source.origin().to_owned(), ids)
    };
    let sources: BTreeSet<_> = sources.iter().map(|source| describe(source.as_ref())).collect();
    let place = job.destination.map(|destination| &destination.path);
    let (locked, library_path) = (job.locked.map(|lock| &lock.id), env::var_os("LD_LIBRARY_PATH"));
    let program_path = env::var_os("PATH").filter(|_| !job.request.record.is_empty());
    let key = (place, &job.request, locked, job.is_checked, library_path, program_path, sources);
    CacheFile::new("assemblies", &format!("{key:?}"))
}

fn recall(job: &Job, memo_file: &CacheFile, sources: &[Box<dyn Source>]) -> Option<Assembled> {
    let profile = profile::open(job.destination?.path.as_std_path()).ok()?;
    let memo = Memo::recall(memo_file).filter(|memo| memo.generation == profile.dir)?;
    let layout = Layout::new(&profile.lock, &shim_program(job.gpushim)).ok()?;
    let is_whole = layout.differences(&profile.dir).is_empty();
    let is_same = profile.dir.file_name()?.trim_end_matches('+') == layout.name();
    let explanation = profile::read_json(&profile.dir.join(explanation::FILE_NAME)).ok()?;
    (is_whole && is_same && protect_again(&profile, sources)).then_some(())?;
    Some(Assembled { lock: profile.lock, explanation, warnings: memo.warnings, is_new: false })
}

/// Nix forgets a root that was away while it looked. False if a whole `assemble` is needed for it.
fn protect_again(profile: &Profile, sources: &[Box<dyn Source>]) -> bool {
    let packages: BTreeSet<_> =
        profile.lock.packages().filter(|package| package.manager == Manager::Nix).collect();
    let mut unprotected = packages.clone();
    for source in sources {
        let entries = source.entries();
        let own: Vec<_> = (0..entries.len()).filter(|at| packages.contains(&entries[*at].package)).collect();
        if source.protect(&own, &profile.dir.join(ROOTS)).is_ok() {
            own.iter().for_each(|at| _ = unprotected.remove(&entries[*at].package));
        }
    }
    unprotected.is_empty()
}
