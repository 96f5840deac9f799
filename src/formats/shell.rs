//! Words as a line for a POSIX shell.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// For a message, in which bytes that are not UTF-8 cannot be kept.
pub fn join_lossy(words: impl IntoIterator<Item = impl Into<OsString>>) -> String {
    String::from_utf8_lossy(&join(words.into_iter().map(Into::into))).into()
}

pub fn join(words: impl IntoIterator<Item = OsString>) -> Vec<u8> {
    // shlex would also quote every `--flag=value`.
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte);
    let quote = |word: OsString| match word.as_bytes() {
        bytes if !bytes.is_empty() && bytes.iter().all(is_plain) => bytes.to_vec(),
        bytes => shlex::bytes::Quoter::new().allow_nul(true).quote(bytes).unwrap_or_default().into_owned(),
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(&b' ')
}
