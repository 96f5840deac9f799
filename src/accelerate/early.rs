//! A job beside the one that makes its last input, as the host's pass beside the GPU's. It is given
//! a pipe in place of that file, at which it waits.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::fs::{Access, CWD, Mode, OFlags, access, fcntl_setfl, mkfifoat, open};

use super::runner::{Outcome, Runner};
use super::{jobs, precompile};
use crate::model::invocation::Step;

use crate::sys::file;

/// Its output must be one that can be put in place afterwards.
pub fn is_possible(job: &Step) -> bool {
    let is_writable = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    jobs::value_of(job, "-o").is_some_and(|output| {
        let is_replaceable = !output.exists() || (output.is_file() && is_writable(output));
        is_replaceable && is_writable(&output.with_file_name("."))
    })
}

/// `is_made` tells, in time, whether the input is there. If not, the output is left as it was.
pub fn run(runner: &Runner, job: &Step, is_made: Receiver<bool>) -> Option<Outcome> {
    let (input, output) = (jobs::late_input(job)?, jobs::value_of(job, "-o")?);
    let dir = tempfile::tempdir_in(runner.scratch).ok()?;
    let (pipe, link) = (dir.path().join("pipe"), dir.path().join("input"));
    let beside = std::path::absolute(output).ok()?.parent()?.canonicalize();
    let prepared = beside.and_then(|beside| {
        mkfifoat(CWD, &pipe, Mode::RUSR | Mode::WUSR)?;
        file::symlink_atomically(&pipe, &link)?;
        let unfinished =
            tempfile::Builder::new().prefix(file::TEMPORARY_PREFIX).make_in(beside, |_| Ok(()))?;
        Ok(unfinished.into_temp_path())
    });
    let Ok(unfinished) = prepared else {
        return is_made.recv().ok()?.then(|| precompile::run(runner, job, &[]))?;
    };

    let mut early = jobs::with_value(job, "-o", &unfinished);
    early.args.iter_mut().filter(|arg| *arg == input).for_each(|arg| *arg = link.clone().into());
    let (running, ended) = mpsc::channel::<()>();
    let (outcome, was_fed) = thread::scope(|scope| {
        let pass = move || {
            let _running = running;
            precompile::run(runner, &early, &[])
        };
        let pass = thread::Builder::new().spawn_scoped(scope, pass).ok()?;
        let is_made = is_made.recv().unwrap_or_default();
        let was_fed =
            feed(if is_made { input } else { Path::new("/dev/null") }, &pipe, &link, &ended).is_ok();
        Some((pass.join().ok()??, is_made && was_fed))
    })?;
    // A linker's messages would name the pipe.
    let is_faithful = was_fed && (jobs::is_cc1(job) || outcome.stderr.is_empty());
    let mut outcome = Some(outcome).filter(|outcome| is_faithful || outcome.was_stopped())?;
    if outcome.status.success() {
        unfinished.persist(output).ok()?;
        // The pipe stood for a file that this compile made.
        outcome.trace.forget_below(&dir.path().canonicalize().ok()?);
        outcome.trace.add_written(fs::canonicalize(output).ok()?);
    }
    Some(outcome)
}

/// A pass that comes later finds the file itself. One that is already at the pipe is served there.
fn feed(file: &Path, pipe: &Path, link: &Path, ended: &Receiver<()>) -> io::Result<()> {
    let redirected = file::symlink_atomically(file, link).inspect_err(|_| drop(fs::remove_file(link)));
    loop {
        // This fails for as long as nobody reads.
        if let Ok(writer) = open(pipe, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            fcntl_setfl(&writer, OFlags::empty())?;
            io::copy(&mut File::open(file)?, &mut File::from(writer))?;
            return redirected;
        }
        if ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Disconnected) {
            return redirected;
        }
    }
}
