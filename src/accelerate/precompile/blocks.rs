//! Pairs the braces of preprocessed text. A macro can make a function, and the syntax tree then does not say where.

use std::io::{self, BufRead};
use std::mem;

use super::preprocessed::each_line;
use super::text::{is_word_char, words};

const RAW_PREFIXES: [&str; 5] = ["R", "LR", "uR", "UR", "u8R"];

pub struct Block<'a> {
    /// Of its opening brace.
    pub file: &'a str,
    pub line: usize,
    /// The code between the declaration or statement before it and that brace, without literals.
    pub head: &'a str,
    /// Each mention of a word that was sought, in its head or inside it.
    pub mentions: &'a [String],
}

#[derive(Default)]
struct Head {
    text: String,
    first_mention: usize,
}

/// Gives `visit` each block as it closes, and `visit_statement` the same for what ends with `;`.
/// False if some braces have no pair.
pub fn each_block(
    preprocessed: impl BufRead,
    is_sought: impl Fn(&str) -> bool,
    mut visit: impl FnMut(Block),
    mut visit_statement: impl FnMut(Block),
) -> io::Result<bool> {
    let (mut open, mut head, mut mentions) = (Vec::new(), Head::default(), Vec::new());
    let (mut raw_end, mut follows_block, mut is_paired) = (None, false, true);
    each_line(preprocessed, |file, line, text| {
        if raw_end.is_none() && text.trim_start().starts_with('#') {
            return;
        }
        let code = without_literals(text, &mut raw_end).replace("<%", "{").replace("%>", "}");
        for piece in code.split_inclusive(['{', '}', ';']).map(str::trim).filter(|piece| !piece.is_empty()) {
            // Otherwise the head goes on, as in `S() : a{1}, b{2} {`.
            if mem::take(&mut follows_block) && piece.starts_with(is_word_char) {
                head = Head { text: String::new(), first_mention: mentions.len() };
            }
            head.text.extend([piece, " "]);
            mentions.extend(words(piece).filter(|word| is_sought(word)).map(String::from));
            let next = Head { text: String::new(), first_mention: mentions.len() };
            match piece.chars().next_back() {
                Some('{') => open.push((file.to_owned(), line, mem::replace(&mut head, next))),
                Some('}') => {
                    is_paired &= !open.is_empty();
                    let (file, line, own) = open.pop().unwrap_or_default();
                    visit(Block {
                        file: &file,
                        line,
                        head: &own.text,
                        mentions: &mentions[own.first_mention..],
                    });
                    (head, follows_block) = (own, true);
                }
                Some(';') => {
                    visit_statement(Block {
                        file,
                        line,
                        head: &head.text,
                        mentions: &mentions[head.first_mention..],
                    });
                    head = next;
                }
                _ => {}
            }
        }
    })?;
    Ok(is_paired && open.is_empty())
}

/// `raw_end` is what closes a raw string that goes on beyond a line.
fn without_literals(mut line: &str, raw_end: &mut Option<String>) -> String {
    let mut code = String::new();
    loop {
        if let Some(end) = raw_end {
            let Some((_, after)) = line.split_once(&**end) else { return code };
            (line, *raw_end) = (after, None);
        }
        let Some(at) = line.find(['"', '\'']) else { return code + line };
        let quote = char::from(line.as_bytes()[at]);
        code += &line[..at];
        line = &line[at + 1..];
        let word = code.rsplit(|c| !is_word_char(c)).next().unwrap_or_default();
        if quote == '\'' && word.starts_with(|c: char| c.is_ascii_digit()) {
            continue;
        } else if quote == '"' && RAW_PREFIXES.contains(&word) {
            *raw_end = line.split_once('(').map(|(delimiter, _)| format!("){delimiter}\""));
        } else {
            let mut is_escaped = false;
            let ends = |c| {
                let was_escaped = is_escaped;
                is_escaped = !was_escaped && c == '\\';
                !was_escaped && c == quote
            };
            line = line.split_once(ends).map_or("", |(_, after)| after);
        }
        code.push(' ');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line, the first word and the number of `x` of each block.
    fn blocks(text: &str) -> Option<Vec<(usize, String, usize)>> {
        let mut found = Vec::new();
        let note =
            |it: Block| found.push((it.line, words(it.head).next().unwrap().into(), it.mentions.len()));
        each_block(text.as_bytes(), |word| word == "x", note, |_| {}).unwrap().then_some(found)
    }

    #[test]
    fn a_head_goes_on_over_lines_and_braced_initializers() {
        let found = blocks("# 5 \"a.h\"\nint x; S(x)\n: a{x}\n<% x; %> f() {}").unwrap();
        assert_eq!(found, [(6, "S".into(), 2), (7, "S".into(), 3), (7, "f".into(), 0)]);
    }

    #[test]
    fn braces_in_literals_and_directives_do_not_count() {
        let text =
            "f() { '}' '\\'' 1'000'000 u8'}' \"x\\\"}\\\\\" x\n#define A }\nR\"a(\")\" }\n# x )a\" x }";
        assert_eq!(blocks(text).unwrap(), [(0, "f".into(), 2)]);
        assert_eq!(blocks("f() {"), None);
    }
}
