//! Turns attempts into a trace, by making each one again: a notification does not show the result.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use libc::seccomp_notif;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, Mode, OFlags, access, open};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::call::{self, Action};
use super::interpreter::{self, Interpreter};
use super::{Trace, Use};
use crate::sys::identity::Identity;

/// The kernel follows at most five scripts to a program, and that to its loader.
const MAX_INTERPRETERS: usize = 7;
const TIME_TO_CLEAN_UP: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

#[derive(Default)]
pub struct Observer {
    trace: Trace,
    /// Names that were found, with whether they were executed. Each pass opens the same headers.
    found: HashSet<(OsString, bool)>,
    /// Every process that executed something. A pidfd stays right when its id is reused.
    processes: Vec<OwnedFd>,
    own_thread: Option<Pid>,
}

impl Observer {
    pub fn ignore(&mut self, own_thread: Pid) {
        self.own_thread = Some(own_thread);
    }

    pub fn observe(&mut self, notification: &seccomp_notif, is_waiting: impl Fn() -> bool) {
        let caller = Pid::from_raw(notification.pid as i32);
        if caller == self.own_thread {
            return;
        }
        match call::decode(notification) {
            Ok(None) => {}
            Ok(Some((Action::Write, name))) => self.trace.written.extend(destination(&name)),
            Ok(Some((action, name))) => {
                let key = (name.into_os_string(), action == Action::Execute);
                if key.1 {
                    self.processes.extend(caller.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()));
                }
                if !self.found.contains(&key) && Self::record(&mut self.trace, key.0.clone().into(), key.1) {
                    self.found.insert(key);
                }
            }
            Err(cause) if is_waiting() => {
                self.trace.gaps.insert(format!("the compiler's calls could not be read ({cause})"));
            }
            Err(_) => {}
        }
    }

    /// Adds the file and, if it is executed, its interpreters. False if it could not have been used.
    pub fn record(trace: &mut Trace, mut name: PathBuf, executed: bool) -> bool {
        for depth in 0..MAX_INTERPRETERS {
            let Some((real_path, identity)) = resolve(&name, executed) else { return depth > 0 };
            let next = executed.then(|| interpreter::of(&real_path)).flatten();
            trace.add(real_path, Use { identity, executed, names: [name.clone()].into() });
            match next {
                Some(Interpreter::Program(program)) => name = program,
                Some(Interpreter::Untraceable) => {
                    trace.gaps.insert(format!("{} is a 32-bit program, which is not traced", name.display()));
                    break;
                }
                None => break,
            }
        }
        true
    }

    /// Ends what a killed driver left running.
    pub fn end_survivors(&self) {
        for process in &self.processes {
            let _ = pidfd_send_signal(process, Signal::TERM);
        }
        for process in &self.processes {
            if poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&TIME_TO_CLEAN_UP)) != Ok(1) {
                let _ = pidfd_send_signal(process, Signal::KILL);
            }
        }
    }

    pub fn into_trace(self) -> Trace {
        self.trace
    }
}

fn resolve(name: &Path, executed: bool) -> Option<(PathBuf, Identity)> {
    // O_PATH has no effect on a FIFO or a device, and saves `realpath` a call for each component.
    let handle = File::from(open(name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?);
    let metadata = handle.metadata().ok().filter(fs::Metadata::is_file)?;
    let real_path = fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd()))
        .or_else(|_| name.canonicalize())
        .ok()?;
    access(&real_path, if executed { Access::EXEC_OK } else { Access::READ_OK }).ok()?;
    let is_kernel_state = real_path.starts_with("/proc") || real_path.starts_with("/sys");
    (!is_kernel_state).then(|| (real_path, Identity::from(&metadata)))
}

/// The real path of a file that need not exist yet.
fn destination(name: &Path) -> Option<PathBuf> {
    Some(name.parent()?.canonicalize().ok()?.join(name.file_name()?))
}
