//! The lines that `-E -dD -dI` prints.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, BufRead};

use super::text::is_word_char;

pub const ECHO: &str = " /* clang -E -dI */";

/// Whether the output has two lines `mark`, with no code between them and the same macros at both.
pub fn does_nothing_between(output: impl BufRead, mark: &str) -> bool {
    let (mut macros, mut at_first) = (HashMap::new(), None);
    for line in output.split(b'\n') {
        let Ok(line) = line else { return false };
        match Line::of(&String::from_utf8_lossy(&line)) {
            Line::Define(name, text) => drop(macros.insert(hash(name), hash(text))),
            Line::Undef(name) => drop(macros.remove(&hash(name))),
            Line::Code(code) if at_first.is_some() => return code == mark && at_first == Some(macros),
            Line::Code(code) if code == mark => at_first = Some(macros.clone()),
            _ => {}
        }
    }
    false
}

/// Gives `visit` each line of the output, with its file and its number there.
pub fn each_line(output: impl BufRead, mut visit: impl FnMut(&str, usize, &str)) -> io::Result<()> {
    let (mut file, mut number) = (String::new(), 0);
    for line in output.split(b'\n') {
        let line = line?;
        let text = String::from_utf8_lossy(&line);
        if let Line::Marker(next, name, _) = Line::of(&text) {
            (file, number) = (unescape(name).ok_or(io::ErrorKind::InvalidData)?, next);
        } else {
            visit(&file, number, &text);
            number = number.saturating_add(1);
        }
    }
    Ok(())
}

pub enum Line<'a> {
    Blank,
    /// The number of the next line, the file's escaped name, and the flags.
    Marker(usize, &'a str, &'a str),
    /// The name, and the whole line.
    Define(&'a str, &'a str),
    Undef(&'a str),
    Include(&'a str),
    /// Pragmas too.
    Code(&'a str),
}

impl<'a> Line<'a> {
    pub fn of(line: &'a str) -> Self {
        let marker = || {
            let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
            let (name, flags) = rest.rsplit_once('"')?;
            Some(Self::Marker(number.parse().ok()?, name, flags))
        };
        let name_after = |directive| line.strip_prefix(directive)?.split(|c| !is_word_char(c)).next();
        match line.trim_ascii() {
            "" => Self::Blank,
            code => marker()
                .or_else(|| Some(Self::Define(name_after("#define ")?, line)))
                .or_else(|| name_after("#undef ").map(Self::Undef))
                .or_else(|| line.strip_suffix(ECHO).filter(|_| line.starts_with('#')).map(Self::Include))
                .unwrap_or(Self::Code(code)),
        }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A line marker has a file's name as a C string.
pub fn unescape(name: &str) -> Option<String> {
    let (mut bytes, mut rest) = (Vec::new(), name);
    while let Some((before, after)) = rest.split_once('\\') {
        let (byte, length) = match after.as_bytes().first()? {
            b'0'..=b'3' => (u8::from_str_radix(after.get(..3)?, 8).ok()?, 3),
            byte @ (b'\\' | b'"') => (*byte, 1),
            _ => return None,
        };
        bytes.extend(before.bytes().chain([byte]));
        rest = &after[length..];
    }
    bytes.extend(rest.bytes());
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_inclusion_may_redefine_a_macro_only_as_it_was() {
        let is = |between: &str| {
            does_nothing_between(format!("#define A 1\nint a;\nmark\n{between}mark\n").as_bytes(), "mark")
        };
        assert!(is("# 1 \"a.h\" 1\n#undef A\n#define A 1\n\n"));
        assert!(!is("#undef A\n") && !is("#define B 1\n") && !is("int a;\n"));
    }

    #[test]
    fn names_are_unescaped() {
        assert_eq!(unescape(r#"caf\303\251 \"\\.h"#).unwrap(), "café \"\\.h");
    }
}
