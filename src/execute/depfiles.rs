//! Makes a compile's Makefile rules depend on the profile, and on no one generation of it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitStatus;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::stdio::dup2_stdout;

use super::error::ExecuteError;
use crate::clang::depfile;
use crate::model::invocation::Depfiles;
use crate::model::lock;
use crate::model::profile::Profile;

use crate::sys::file;

/// Runs `compile`, and amends the rules that it wrote.
pub fn amending(
    profile: &Profile,
    depfiles: &Depfiles,
    compile: impl FnOnce() -> Result<ExitStatus, ExecuteError>,
) -> Result<ExitStatus, ExecuteError> {
    let failed = |path: &Path| {
        let path = path.to_owned();
        |cause| ExecuteError::Depfile { path, cause }
    };
    let status = if depfiles.is_stdout {
        let (status, text) = capturing_stdout(compile).map_err(failed("stdout".as_ref()))?;
        io::stdout().write_all(&amended(profile, depfiles, &text)).map_err(failed("stdout".as_ref()))?;
        status?
    } else {
        compile()?
    };
    // One may well be `/dev/null`. A failed compile can leave one too.
    for path in
        depfiles.files.iter().filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_file()))
    {
        fs::read(path)
            .and_then(|text| file::write_atomically(path, &amended(profile, depfiles, &text)))
            .map_err(failed(path))?;
    }
    Ok(status)
}

/// Headers get the paths that they have in their packages, since `gc` removes generations.
fn amended(profile: &Profile, depfiles: &Depfiles, text: &[u8]) -> Vec<u8> {
    let root = profile.lasting_path(|link| link.canonicalize().ok());
    let relocate = |path: &Path| {
        let place = path.strip_prefix(&profile.dir).or(path.strip_prefix(&root)).ok()?;
        let real = profile.dir.as_std_path().join(place).canonicalize().ok()?;
        Some(
            real.strip_prefix(&profile.dir).map_or_else(|_| real.clone(), |own| root.as_std_path().join(own)),
        )
    };
    // The lock's time moves exactly when the profile's id does.
    let lock = root.as_std_path().join(lock::FILE_NAME);
    let lock = lock.into_os_string();
    // Whatever clang did not write stays. So does an earlier compile's, which this one did not get to replace.
    let is_new = |rules: &Vec<depfile::Rule>| rules.iter().all(|rule| !rule.prerequisites.contains(&lock));
    let Some(mut rules) = depfile::parse(text).filter(is_new) else { return text.into() };
    for rule in &mut rules {
        for file in rule.prerequisites.iter_mut().chain(&mut rule.phony) {
            *file = relocate(file.as_ref()).map_or(file.clone(), Into::into);
        }
        rule.prerequisites.push(lock.clone());
        rule.phony.extend(depfiles.has_phony_targets.then(|| lock.clone()));
    }
    depfile::write(&rules)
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
