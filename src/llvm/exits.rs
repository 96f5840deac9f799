//! The ways in which the worker ends from inside a call to LLVM. None looks like a crash of gpushim.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, process, ptr};

use inkwell::support::error_handling::install_fatal_error_handler;

use super::input::text;
use crate::model::ir_job::UNUSABLE_LIBLLVM;

static IS_VERBOSE: AtomicBool = AtomicBool::new(false);

/// A library that was built for another C library may crash in its constructors.
pub fn while_loading(verbose: bool) {
    extern "C" fn give_up(_signal: c_int) {
        // SAFETY: `_exit` may be called from a signal handler.
        unsafe { libc::_exit(UNUSABLE_LIBLLVM.into()) }
    }
    IS_VERBOSE.store(verbose, Ordering::Relaxed);
    on_crash(give_up);
}

pub fn once_loaded() {
    extern "C" fn report_fatal_error(message: *const c_char) {
        // SAFETY: LLVM passes a C string.
        eprintln!("error: {}", text(unsafe { CStr::from_ptr(message) }));
        process::exit(1);
    }
    extern "C" fn report_crash(_signal: c_int) {
        const MESSAGE: &str = "error: the profile's LLVM crashed on this input\n\
                               hint: it may be damaged, or meant for another target or LLVM\n";
        // SAFETY: both functions may be called from a signal handler.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1)
        }
    }
    // SAFETY: the handler does not return into LLVM, and no other thread exists.
    unsafe { install_fatal_error_handler(report_fatal_error) };
    on_crash(report_crash);
}

/// Quiet by default: the caller has clang to fall back on.
pub fn unusable(reason: &str) -> ! {
    if IS_VERBOSE.load(Ordering::Relaxed) {
        eprintln!("note: cannot use libLLVM: {reason}");
    }
    process::exit(UNUSABLE_LIBLLVM.into())
}

fn on_crash(handler: extern "C" fn(c_int)) {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGTRAP, libc::SIGFPE, libc::SIGABRT] {
        // SAFETY: zeros are a valid `sigaction`. The handler runs on the spare stack that Rust's
        // runtime sets up, and so also after an overflow.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}
