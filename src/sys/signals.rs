//! Signals, so that a wrapper looks to its parent like the program that it wraps.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;
use std::{mem, ptr, thread};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};

const ENDING: [i32; 6] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];
/// A signal to the whole group reaches the children by itself, and a second would cut their cleaning up short.
const GRACE: Duration = Duration::from_millis(100);

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static WAKE_FD: AtomicI32 = AtomicI32::new(-1);
static STATE: Mutex<State> = Mutex::new(State { deferrals: 0, children: Vec::new() });

struct State {
    deferrals: usize,
    children: Vec<Pid>,
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While one exists, a signal that would end this process goes to its children instead.
/// When the last is dropped, the process dies by that signal.
pub struct Deferral(());

impl Deferral {
    pub fn begin() -> Self {
        static HANDLERS: Once = Once::new();
        state().deferrals += 1;
        // Without the handlers a signal ends this process at once, and its children with it.
        HANDLERS.call_once(|| install_handlers().unwrap_or_default());
        Self(())
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        let mut state = state();
        state.deferrals -= 1;
        if let (0, Some(signal)) = (state.deferrals, received()) {
            die_by(signal.as_raw());
        }
    }
}

/// A child that gets deferred signals. It must not be reaped while this exists.
pub struct Recipient(Pid);

impl Recipient {
    pub fn new(child: Pid) -> Self {
        state().children.push(child);
        if let Some(signal) = received() {
            let _ = kill_process(child, signal);
        }
        Self(child)
    }
}

impl Drop for Recipient {
    fn drop(&mut self) {
        state().children.retain(|child| *child != self.0);
    }
}

fn received() -> Option<Signal> {
    Signal::from_named_raw(RECEIVED.load(Ordering::SeqCst))
}

fn install_handlers() -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    thread::Builder::new().spawn(move || forward(reader))?;
    WAKE_FD.store(writer.into_raw_fd(), Ordering::SeqCst);
    for signal in ENDING {
        // SAFETY: all zeroes is a valid `sigaction`, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            // What `nohup` ignored stays ignored, for the children too.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction =
                    note as extern "C" fn(i32, &libc::siginfo_t, *mut libc::c_void) as usize;
                action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
    Ok(())
}

extern "C" fn note(signal: i32, info: &libc::siginfo_t, _: *mut libc::c_void) {
    let is_typed = matches!(signal, libc::SIGINT | libc::SIGQUIT) && info.si_code == libc::SI_KERNEL;
    RECEIVED.store(signal, Ordering::SeqCst);
    // SAFETY: the descriptor is never closed, and the buffer holds the one byte written.
    unsafe { libc::write(WAKE_FD.load(Ordering::SeqCst), [u8::from(is_typed)].as_ptr().cast(), 1) };
}

fn forward(mut wake: PipeReader) {
    let mut was_typed = [0];
    while wake.read_exact(&mut was_typed).is_ok() {
        let Some(signal) = received() else { continue };
        if state().deferrals == 0 {
            die_by(signal.as_raw());
        }
        // The terminal has signalled the children itself. To `srun`, a second Ctrl-C means "kill the job".
        if was_typed == [1] {
            continue;
        }
        thread::sleep(GRACE);
        for child in &state().children {
            let _ = kill_process(*child, signal);
        }
    }
}

/// Returns only if `signal` is one that does not end a process.
pub fn die_by(signal: i32) {
    // The child's core is the one worth having.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: neither call takes a pointer, and the default action runs none of our code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
