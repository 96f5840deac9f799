//! The Makefile rules that clang writes for `-M` and its kin.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const MAX_COLUMNS: usize = 75;

/// The rule for one source. Names are compared as they are spelled, so they are not paths.
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    /// As written, up to and including the colon.
    targets: Vec<u8>,
    pub prerequisites: Vec<OsString>,
    /// The files that `-MP` gave an empty rule of their own.
    pub phony: Vec<OsString>,
    /// Up to clang 15, a blank line comes before each of those.
    has_blank_lines: bool,
}

/// `None` unless it is text that clang could have written. It has several rules after `-M` on several sources.
pub fn parse(mut text: &[u8]) -> Option<Vec<Rule>> {
    let mut rules: Vec<Rule> = Vec::new();
    while !text.is_empty() {
        if let Some(rest) = text.strip_prefix(b"\n") {
            (rules.last_mut()?.has_blank_lines, text) = (true, rest);
            continue;
        }
        let colon = text.windows(2).position(|pair| matches!(pair, b": " | b":\n"))?;
        let (targets, rest) = text.split_at(colon + 1);
        let prerequisites;
        (prerequisites, text) = names(rest)?;
        match rules.last_mut().filter(|_| prerequisites.is_empty()) {
            Some(rule) => rule.phony.extend(names(&[b" ", &targets[..colon], b"\n"].concat())?.0),
            None => {
                let targets = targets.into();
                rules.push(Rule { targets, prerequisites, phony: Vec::new(), has_blank_lines: false });
            }
        }
    }
    Some(rules)
}

/// The names up to the end of a line, each after a space, and what follows the line.
fn names(mut text: &[u8]) -> Option<(Vec<OsString>, &[u8])> {
    let mut names: Vec<Vec<u8>> = Vec::new();
    loop {
        text = match text {
            [b' ', b'\\', b'\n', b' ', rest @ ..] => rest,
            [b'\n', rest @ ..] => return Some((names.into_iter().map(OsString::from_vec).collect(), rest)),
            [b' ', rest @ ..] => {
                names.push(Vec::new());
                rest
            }
            [b'\\', b'\\', b'\\', byte @ b';', rest @ ..]
            | [b'\\', byte @ (b' ' | b'#'), rest @ ..]
            | [b'$', byte @ b'$', rest @ ..]
            | [byte, rest @ ..] => {
                names.last_mut()?.push(*byte);
                rest
            }
            [] => return None,
        };
    }
}

/// The text, with its lines broken where clang breaks them.
pub fn write(rules: &[Rule]) -> Vec<u8> {
    let mut text = Vec::new();
    for rule in rules {
        text.extend(&rule.targets);
        let mut columns = rule.targets.iter().rev().take_while(|byte| **byte != b'\n').count();
        for file in &rule.prerequisites {
            if columns + file.len() + 3 > MAX_COLUMNS {
                text.extend(b" \\\n ");
                columns = 2;
            }
            text.push(b' ');
            text.extend(escape(file));
            columns += file.len() + 1;
        }
        text.push(b'\n');
        for file in &rule.phony {
            text.extend(rule.has_blank_lines.then_some(b'\n').into_iter().chain(escape(file)).chain(*b":\n"));
        }
    }
    text
}

fn escape(file: &OsStr) -> impl Iterator<Item = u8> {
    file.as_bytes().iter().flat_map(|&byte| {
        let before: &[u8] = match byte {
            b' ' | b'#' => b"\\",
            b'$' => b"$",
            // Make looks for the start of a recipe twice, and drops a level of quoting each time.
            b';' => br"\\\",
            _ => b"",
        };
        before.iter().copied().chain([byte])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_clang_wrote_is_written_again_as_it_was() {
        let long = "x".repeat(70);
        for text in [
            "a.o a.d: a\\ b.c /old\\ $$/x\\#.h\n\n/old\\ $$/x\\#.h:\nb.o: b.c\n".into(),
            format!("a.o: a.c \\\n  {long}\n{long}:\n"),
            format!("{long} \\\n  a:b.o: a\\\\\\;b.c\n"),
            String::new(),
        ] {
            assert_eq!(String::from_utf8(write(&parse(text.as_bytes()).unwrap())).unwrap(), text);
        }
    }

    #[test]
    fn names_are_unescaped() {
        let rules = parse(b"a.o: a\\ b.c $$x\\#.h\n$$x\\#.h:\nb.o: b.c\n").unwrap();
        assert_eq!(rules[0].prerequisites, ["a b.c", "$x#.h"]);
        assert_eq!((&rules[0].phony[..], rules.len()), (&["$x#.h".into()][..], 2));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["int x;\n", "a.o: a.c", "\na.o: a.c\n"] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }
}
