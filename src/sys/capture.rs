//! Holding back what a child prints, without its noticing.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::OwnedFd;
use std::thread::{self, JoinHandle};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

pub struct Capture(JoinHandle<Vec<u8>>);

impl Capture {
    /// Also gives the end to write to, which is a terminal if `stream` is: compilers choose colours by that.
    pub fn in_place_of(stream: impl IsTerminal + std::os::fd::AsFd) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer): (OwnedFd, OwnedFd) = if stream.is_terminal() {
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
            let master = openpt(flags)?;
            unlockpt(&master)?;
            let terminal = ioctl_tiocgptpeer(&master, flags)?;
            let mut settings = tcgetattr(&terminal)?;
            settings.make_raw();
            tcsetattr(&terminal, OptionalActions::Now, &settings)?;
            tcsetwinsize(&terminal, tcgetwinsize(stream)?)?;
            (master, terminal)
        } else {
            let (reader, writer) = io::pipe()?;
            (reader.into(), writer.into())
        };
        let read = || {
            let mut bytes = Vec::new();
            // A terminal ends with an error.
            let _ = File::from(reader).read_to_end(&mut bytes);
            bytes
        };
        Ok((Self(thread::Builder::new().spawn(read)?), writer))
    }

    /// Waits until every copy of the other end is closed.
    pub fn finish(self) -> Vec<u8> {
        self.0.join().unwrap_or_default()
    }
}
