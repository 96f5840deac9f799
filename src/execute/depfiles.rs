//! Completes the Makefile rules of a compile. They come to depend on the profile, but on no one
//! generation of it, and on the headers that only a GPU's pass reads.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitStatus;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::stdio::dup2_stdout;

use super::error::ExecuteError;
use crate::clang::depfile::{self, Rule};
use crate::clang::jobs;
use crate::model::invocation::{Depfiles, Invocation};
use crate::model::lock;
use crate::model::profile::Profile;
use crate::sys::file;

/// Runs `compile`, and amends the rules that it wrote.
pub fn amending(
    profile: &Profile,
    invocation: &Invocation,
    compile: impl FnOnce() -> Result<ExitStatus, ExecuteError>,
) -> Result<ExitStatus, ExecuteError> {
    let depfiles = &invocation.depfiles;
    if depfiles.is_stdout {
        let failed = |cause| ExecuteError::Depfile { path: "stdout".into(), cause };
        let (status, text) = capturing_stdout(compile).map_err(failed)?;
        let text = amended(profile, depfiles, &text).map_err(failed)?;
        io::stdout().write_all(&text).and_then(|()| io::stdout().flush()).map_err(failed)?;
        return status;
    }
    let status = compile()?;
    // One may well be `/dev/null` or `/dev/stdout`. A failed compile can leave one too.
    let is_stream = |path: &Path| path.starts_with("/dev") && path.is_symlink();
    if let [whole] = &depfiles.files[..]
        && status.success()
        && !depfiles.parts.is_empty()
    {
        let parts = depfiles.parts.iter().map(fs::read).collect::<io::Result<Vec<_>>>();
        let joined = parts.and_then(|parts| fs::write(whole, parts.concat()));
        joined.map_err(|cause| fail(invocation, whole, cause))?;
    }
    for path in depfiles.files.iter().filter(|path| path.is_file() && !is_stream(path)) {
        amend_file(profile, depfiles, path).map_err(|cause| fail(invocation, path, cause))?;
    }
    Ok(status)
}

/// An output without its rules would never be rebuilt.
fn fail(invocation: &Invocation, depfile: &Path, cause: io::Error) -> ExecuteError {
    let outputs = invocation.outputs.iter().map(|output| output.path.as_path()).chain([depfile]);
    outputs.filter(|path| path.is_file() && !path.is_symlink()).for_each(|path| _ = fs::remove_file(path));
    ExecuteError::Depfile { path: depfile.into(), cause }
}

/// An error means that the file may be damaged.
fn amend_file(profile: &Profile, depfiles: &Depfiles, path: &Path) -> io::Result<()> {
    let original = fs::read(path)?;
    let text = amended(profile, depfiles, &original)?;
    // A full disk has no room for a second copy, and may have none for the added lines.
    let written = file::write_atomically(&path.canonicalize()?, &text).or_else(|_| fs::write(path, &text));
    written.or_else(|cause| {
        fs::write(path, original)?;
        say!("gpushim: warning: {} is as clang wrote it, without the profile ({cause})", path.display());
        Ok(())
    })
}

/// Headers get the paths that they have in their packages, since `gc` removes generations.
fn amended(profile: &Profile, depfiles: &Depfiles, text: &[u8]) -> io::Result<Vec<u8>> {
    let root = profile.lasting_path(|link| link.canonicalize().ok());
    let relocate = |path: &Path| {
        let place = path.strip_prefix(&profile.dir).or(path.strip_prefix(&root)).ok()?;
        let real = profile.dir.as_std_path().join(place).canonicalize().ok()?;
        Some(
            real.strip_prefix(&profile.dir).map_or_else(|_| real.clone(), |own| root.as_std_path().join(own)),
        )
    };
    // The lock's time moves exactly when the profile's id does.
    let lock = root.as_std_path().join(lock::FILE_NAME).into_os_string();
    // Whatever clang did not write stays. So does an earlier compile's, which this one did not get to replace.
    let is_new = |rules: &Vec<Rule>| rules.iter().all(|rule| !rule.prerequisites.contains(&lock));
    let Some(mut rules) = depfile::parse(text).filter(is_new) else { return Ok(text.into()) };
    for rule in &mut rules {
        for file in unlisted_headers(rule, depfiles)?.into_iter().chain([lock.clone()]) {
            rule.phony.extend(depfiles.has_phony_targets.then(|| file.clone()));
            rule.prerequisites.push(file);
        }
        for file in rule.prerequisites.iter_mut().chain(&mut rule.phony) {
            *file = relocate(file.as_ref()).map_or(file.clone(), Into::into);
        }
    }
    Ok(depfile::write(&rules))
}

/// Sorted, since the passes that list them may run side by side.
fn unlisted_headers(rule: &Rule, depfiles: &Depfiles) -> io::Result<BTreeSet<OsString>> {
    // A depfile has no `./` at the start of a name.
    let plain = |path: &Path| path.strip_prefix(".").unwrap_or(path).to_owned();
    let listed: HashSet<_> = rule.prerequisites.iter().map(|file| plain(file.as_ref())).collect();
    let mut unlisted = BTreeSet::new();
    // A rule does not name standard input.
    let is_its_source = |source: &Path| source == Path::new("-") || listed.contains(&plain(source));
    for (_, list) in depfiles.header_lists.iter().filter(|(source, _)| is_its_source(source)) {
        let headers = jobs::headers(&fs::read(list)?).into_iter().map(|header| plain(&header));
        // A line marker can name a file that is not there.
        unlisted
            .extend(headers.filter(|header| !listed.contains(header) && header.exists()).map(OsString::from));
    }
    Ok(unlisted)
}

fn capturing_stdout<T>(work: impl FnOnce() -> T) -> io::Result<(T, Vec<u8>)> {
    let mut capture = File::from(memfd_create("rules", MemfdFlags::CLOEXEC)?);
    let original = io::stdout().as_fd().try_clone_to_owned()?;
    dup2_stdout(&capture)?;
    let result = work();
    dup2_stdout(original)?;
    let mut text = Vec::new();
    capture.rewind()?;
    capture.read_to_end(&mut text)?;
    Ok((result, text))
}
