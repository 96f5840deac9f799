//! How many jobs may run beside the one that every process is entitled to.

use std::num::NonZero;
use std::sync::OnceLock;
use std::{env, fs, thread};

use jobserver::{Acquired, Client, FromEnvErrorKind};

enum Make {
    Jobserver(Client),
    /// It has a limit, and gave this recipe no means to share it.
    Closed,
    NoLimit,
}

/// The right to one more job, given back when dropped.
pub struct Slot {
    _token: Option<Acquired>,
}

pub struct Slots {
    make: &'static Make,
    asked: Option<NonZero<usize>>,
}

impl Slots {
    /// The first call must come before this process opens a pipe: make may have closed the
    /// descriptors that it names, and ours would be taken for them.
    pub fn new(asked: Option<NonZero<usize>>) -> Self {
        static MAKE: OnceLock<Make> = OnceLock::new();
        Self { make: MAKE.get_or_init(find_make), asked }
    }

    /// The most jobs that can ever run at once.
    pub fn limit(&self) -> usize {
        match (self.asked, self.make) {
            (Some(asked), _) => asked.get(),
            (None, Make::Closed) => 1,
            (None, _) => thread::available_parallelism().map_or(1, usize::from),
        }
    }

    pub fn try_take(&self, running: usize) -> Option<Slot> {
        let limit = Some(self.limit()).filter(|limit| running < *limit)?;
        match self.make {
            Make::Jobserver(client) => Some(Slot { _token: Some(client.try_acquire().ok()??) }),
            // Ninja and `xargs -P` announce nothing, so only a busy machine shows a parallel build.
            _ => (self.asked.is_some() || others_runnable() < limit).then_some(Slot { _token: None }),
        }
    }
}

#[allow(unsafe_code)]
fn find_make() -> Make {
    // SAFETY: the descriptors are taken once, and only if they are open pipes; see `Slots::new`.
    match unsafe { Client::from_env_ext(true) }.client {
        Ok(client) => Make::Jobserver(client),
        Err(error) if matches!(error.kind(), FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver) => {
            let flags = env::var_os("MAKEFLAGS").unwrap_or_default();
            if flags.to_string_lossy().split(' ').any(|flag| flag == "-j1") {
                Make::Closed
            } else {
                Make::NoLimit
            }
        }
        Err(_) => Make::Closed,
    }
}

/// The threads of the whole machine that want a core at this moment, besides the caller.
fn others_runnable() -> usize {
    let text = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let runnable = text.split(' ').nth(3).and_then(|field| field.split('/').next()?.parse::<usize>().ok());
    runnable.unwrap_or_default().saturating_sub(1)
}
