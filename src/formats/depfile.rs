//! The Makefile rules that clang writes for `-M` and its kin.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// `rules` with the paths that `relocate` changes, and with `extra` as a last prerequisite of each rule
/// that has any. Everything else stays byte for byte.
pub fn rewrite(rules: &[u8], extra: &Path, relocate: impl Fn(&Path) -> Option<PathBuf>) -> Vec<u8> {
    let mut out = Vec::new();
    let (mut rest, mut is_past_colon, mut has_prerequisite) = (rules, false, false);
    while !rest.is_empty() {
        let length = match rest {
            [b'\\', b'\n', ..] => 2,
            [b' ' | b'\t', ..] => 1,
            [b'\n', ..] => {
                if has_prerequisite {
                    out.extend([b" \\\n  ", &escape(extra)[..]].concat());
                }
                (is_past_colon, has_prerequisite) = (false, false);
                1
            }
            _ => {
                let (length, text) = word(rest);
                let target = text.strip_suffix(b":").filter(|_| !is_past_colon);
                has_prerequisite |= is_past_colon;
                is_past_colon |= target.is_some();
                if let Some(moved) = relocate(OsStr::from_bytes(target.unwrap_or(&text)).as_ref()) {
                    out.extend(escape(&moved).into_iter().chain(target.map(|_| b':')));
                    rest = &rest[length..];
                    continue;
                }
                length
            }
        };
        out.extend(&rest[..length]);
        rest = &rest[length..];
    }
    out
}

pub fn mentions(rules: &[u8], path: &Path) -> bool {
    memchr::memmem::find(rules, &escape(path)).is_some()
}

/// A rule with neither prerequisites nor a recipe, as `-MP` gives each header.
pub fn empty_rule(target: &Path) -> Vec<u8> {
    [&escape(target)[..], b":\n"].concat()
}

/// The length of the first word, and its text.
fn word(rules: &[u8]) -> (usize, Vec<u8>) {
    let (mut length, mut text) = (0, Vec::new());
    loop {
        let (byte, taken) = match &rules[length..] {
            [] | [b' ' | b'\t' | b'\n', ..] | [b'\\', b'\n', ..] => return (length, text),
            [b'\\', byte @ (b' ' | b'#'), ..] | [b'$', byte @ b'$', ..] => (*byte, 2),
            [byte, ..] => (*byte, 1),
        };
        text.push(byte);
        length += taken;
    }
}

pub fn escape(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_bytes().iter().flat_map(|&byte| match byte {
        b' ' | b'#' => vec![b'\\', byte],
        b'$' => vec![byte, byte],
        // Make looks for the start of a recipe twice, and drops a level of quoting each time.
        b';' => br"\\\;".into(),
        _ => vec![byte],
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_semicolon_starts_no_recipe() {
        assert_eq!(empty_rule("/a;b".as_ref()), b"/a\\\\\\;b:\n");
    }

    #[test]
    fn paths_move_and_each_real_rule_gains_the_prerequisite() {
        let rules = "a.o a.d: a\\ b.c \\\n  /old\\ $$/x\\#.h\n\n/old\\ $$/x\\#.h:\nb.o: b.c\n";
        let relocate = |path: &Path| Some(Path::new("/new").join(path.strip_prefix("/old $").ok()?));
        assert_eq!(
            String::from_utf8(rewrite(rules.as_bytes(), "/my lock".as_ref(), relocate)).unwrap(),
            "a.o a.d: a\\ b.c \\\n  /new/x\\#.h \\\n  /my\\ lock\n\n/new/x\\#.h:\nb.o: b.c \\\n  /my\\ lock\n"
        );
    }
}
