//! Running a child that shares this process's fate.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpid, getppid, set_parent_process_death_signal, waitid,
};

use super::signals::Recipient;

/// Like `Command::status`, but the child gets our deferred signals and is killed if we are.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let parent = getpid();
    let die_with_parent = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure makes two system calls and allocates nothing.
    let mut child = unsafe { command.pre_exec(die_with_parent) }.spawn()?;
    let pid = Pid::from_child(&child);
    let recipient = Recipient::new(pid);
    // Not yet reaping it keeps its id from being reused while a signal may still be sent there.
    retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT))?;
    drop(recipient);
    child.wait()
}
