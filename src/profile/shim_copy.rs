//! A profile's copy of the shim, which is "the compiler" to ccache and sccache. They know it by its
//! bytes, or by its size and time, so all three follow the profile's id.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, SystemTime};

use camino::Utf8Path;

use crate::sys::digest;

/// The times lie between 2001 and 2019, so that none is in the future.
const EARLIEST: Duration = Duration::from_secs(1_000_000_000);
const SPAN_IN_NANOSECONDS: u64 = 1 << 59;

/// The program, then the id. The padding varies the size for a Nix store, where all times are equal.
pub fn contents(program: &Utf8Path, lock_id: &str) -> io::Result<Vec<u8>> {
    let mut bytes = fs::read(program)?;
    bytes.extend(format!("\ngpushim profile {lock_id}\n").bytes());
    bytes.extend(vec![0; usize::from(number_of(lock_id) as u16)]);
    Ok(bytes)
}

/// One `identity` always gives one time, so a cache outlives a profile that is deleted and assembled again.
pub fn write(copy: &Utf8Path, contents: &[u8], identity: &str) -> io::Result<()> {
    // Who may run it is up to the umask, as for the rest, and not to how gpushim was installed.
    let mut file = File::options().write(true).create_new(true).mode(0o777).open(copy)?;
    file.write_all(contents)?;
    let offset = Duration::from_nanos(number_of(identity) % SPAN_IN_NANOSECONDS);
    file.set_modified(SystemTime::UNIX_EPOCH + EARLIEST + offset)
}

fn number_of(text: &str) -> u64 {
    u64::from_str_radix(&digest::of_bytes(text.as_bytes())[..16], 16).unwrap_or_default()
}
