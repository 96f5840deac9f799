//! Signals, so that a wrapper looks to its parent like the program that it wraps.
#![allow(unsafe_code)]

use rustix::process::{Resource, Rlimit, setrlimit};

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
