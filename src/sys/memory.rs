//! Keeps this process small, however many passes run side by side.

use std::sync::{Mutex, PoisonError};

/// For short work that takes megabytes. One thread does such work at a time, and then gives back what it freed.
pub fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let result = work();
    // glibc would keep it in that thread's arena.
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    // SAFETY: it only releases memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
    result
}
