//! Which files a process tree reads and executes, seen through seccomp user notification.

mod call;
mod files;
mod listener;
mod observer;

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::{fs, panic, process, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::thread::gettid;

#[cfg(any(test, fuzzing))]
pub use self::files::interpreter_named_in;
pub use self::files::{Trace, Use};
use self::listener::Listener;
use self::observer::Observer;
use super::child;
use super::sandbox::Sandbox;

#[derive(Debug)]
pub enum TraceError {
    /// The kernel will not trace. Nothing was run.
    Refused(io::Error),
    /// The kernel will not confine. Nothing was run.
    Unconfined(io::Error),
    Start(io::Error),
}

/// Runs `command` to its end. Several threads can each do so at once.
pub fn run(command: &mut Command, sandbox: Option<&Sandbox>) -> Result<(ExitStatus, Trace), TraceError> {
    // Notifications give ids of our pid namespace, and files are looked up by them in /proc.
    if !fs::read_link("/proc/self").is_ok_and(|id| id.as_os_str() == process::id().to_string().as_str()) {
        return Err(TraceError::Refused(io::Error::other("/proc is missing, or is another pid namespace's")));
    }
    let (finished, running) = io::pipe().map_err(TraceError::Refused)?;
    let (sender, receiver) = mpsc::sync_channel(1);
    // A filter and a sandbox bind one thread and its children, so this thread stays free to answer.
    let launch = move || {
        let _running = running;
        sandbox.map(Sandbox::enter).transpose().map_err(TraceError::Unconfined)?;
        let listener = Listener::install().map_err(TraceError::Refused)?;
        let _ = sender.send((listener, gettid()));
        child::run(command).map_err(TraceError::Start)
    };
    thread::scope(|scope| {
        let launcher = thread::Builder::new().spawn_scoped(scope, launch).map_err(TraceError::Refused)?;
        let mut observer = Observer::default();
        let listener = receiver.recv().ok().and_then(|(listener, launcher_id)| {
            observer.ignore(launcher_id);
            // Closing the listener fails the compiler's calls, which would otherwise wait for ever.
            serve(&listener, &finished, &mut observer).map_err(|cause| observer.add_gap(cause)).ok()?;
            Some(listener)
        });
        let status = launcher.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        if status.code().is_none() {
            observer.end_survivors();
        }
        drop(listener);
        Ok((status, observer.into_trace()))
    })
}

fn serve(listener: &Listener, finished: &PipeReader, observer: &mut Observer) -> io::Result<()> {
    let mut watched =
        [listener.as_fd(), finished.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    loop {
        retry_on_intr(|| poll(&mut watched, None))?;
        if !watched[1].revents().is_empty() {
            return Ok(());
        }
        if watched[0].revents().contains(PollFlags::IN)
            && let Some(notification) = listener.receive()
        {
            // While the caller waits, the file system still looks as its call will find it.
            observer.observe(&notification, || listener.is_waiting(&notification));
            listener.resume(&notification);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::PermissionsExt;
    use std::path::{Path, PathBuf};

    use super::*;

    fn inputs_of(script: &str, dir: &Path) -> BTreeMap<PathBuf, Use> {
        let (status, trace) =
            run(Command::new("/bin/sh").args(["-c", script]).current_dir(dir), None).unwrap();
        assert!(status.success() && trace.gaps.is_empty(), "{status} {:?}", trace.gaps);
        trace.into_inputs()
    }

    #[test]
    fn only_files_that_were_there_to_read_are_inputs() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().canonicalize().unwrap();
        let latin1 = dir.join("deep").join(OsStr::from_bytes(b"caf\xe9"));
        let by_dirfd = dir.join("tree/leaf");
        for path in [&latin1, &by_dirfd, &dir.join("target"), &dir.join("unread")] {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "text").unwrap();
        }
        std::os::unix::fs::symlink("target", dir.join("link")).unwrap();
        let script = "cat link missing; (cd deep; cat caf*); grep -r text tree; test -e unread
                      echo > made; mv made moved; cat moved";
        let inputs = inputs_of(&format!("({script}) >/dev/null 2>&1"), &dir);
        let local: Vec<_> = inputs.keys().filter(|path| path.starts_with(&dir)).collect();
        assert_eq!(local, [&latin1, &dir.join("target"), &by_dirfd]);
        assert!(inputs[&dir.join("target")].names.contains(&dir.join("link")));
    }

    #[test]
    fn interpreters_and_the_loader_are_added() {
        let scratch = tempfile::tempdir().unwrap();
        let script = scratch.path().join("script");
        // Written by a child, since a descriptor open here could leak into another test's fork.
        inputs_of("echo '#! /usr/bin/true -x' > script", scratch.path());
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        let inputs = inputs_of("./script", scratch.path());
        assert!(inputs[&fs::canonicalize("/usr/bin/true").unwrap()].executed);
        let is_loader = |path: &Path| path.file_name().unwrap().as_bytes().starts_with(b"ld");
        assert!(inputs.iter().any(|(path, used)| is_loader(path) && used.executed));
    }
}
