//! A source's *opening* is its text after the comments at its top. Sources in one directory that have the same
//! opening, byte for byte, start with the same headers. So what clang said of one holds for the others.

use super::text::{contains, has_mistyped_doc_comment};

pub struct Opening<'a> {
    /// The whole lines before it.
    pub skipped: usize,
    pub text: &'a [u8],
}

impl<'a> Opening<'a> {
    pub fn of(source: &'a [u8]) -> Self {
        let mut rest = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
        let mut text = rest;
        loop {
            rest = match rest {
                [b' ' | b'\t', after @ ..] => after,
                [b'\n', after @ ..] | [b'\r', b'\n', after @ ..] => {
                    text = after;
                    after
                }
                _ => match after_comment(rest) {
                    Some(after) => after,
                    None => break,
                },
            };
        }
        Self { skipped: memchr::memchr_iter(b'\n', &source[..source.len() - text.len()]).count(), text }
    }

    pub fn first_line(&self) -> &'a [u8] {
        self.before(self.skipped + 2)
    }

    /// Its part before this line of the source.
    pub fn before(&self, line: usize) -> &'a [u8] {
        let lines = self.text.split_inclusive(|byte| *byte == b'\n');
        &self.text[..lines.take(line.saturating_sub(self.skipped + 1)).map(<[_]>::len).sum()]
    }
}

/// `None` unless `text` starts with a comment that clang ends at the same place, and is silent about.
fn after_comment(text: &[u8]) -> Option<&[u8]> {
    let (inside, after) = match text {
        [b'/', b'/', rest @ ..] => {
            let end = memchr::memchr(b'\n', rest)?;
            (&rest[..=end], &rest[end..])
        }
        [b'/', b'*', rest @ ..] => {
            let end = memchr::memmem::find(rest, b"*/")?;
            Some((&rest[..=end], &rest[end + 2..])).filter(|(inside, _)| !contains(inside, "/*"))?
        }
        _ => return None,
    };
    let is_plain = |line: &str| {
        !line.trim_end().ends_with('\\')
            && !line.contains("??")
            && line.chars().all(|c| c == '\t' || !c.is_control())
    };
    (str::from_utf8(inside).ok()?.lines().all(is_plain)
        && !has_mistyped_doc_comment(&text[..text.len() - after.len()]))
    .then_some(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_starts_at_the_first_line_with_more_than_comments() {
        let opening =
            Opening::of("\u{feff}// © a/*\r\n\r\n/** \\file\r\n*/ // b\n /* c */ #a\n#b\n#c".as_bytes());
        assert_eq!((opening.skipped, opening.first_line()), (4, &b" /* c */ #a\n"[..]));
        assert_eq!([1, 7, 9].map(|line| opening.before(line).len()), [0, 15, 17]);
    }

    #[test]
    fn a_comment_in_doubt_is_part_of_it() {
        let comments: [&[u8]; 11] = [
            b"//< a\n",
            b"// a \\\n",
            b"// a \\ \r\n",
            b"// a ??/\n",
            b"// a\rint b;\n",
            b"// caf\xe9\n",
            b"// \0\n",
            b"/* a *\\\n/ int b; /* */\n",
            b"/* a /* b */\n",
            b"/* a /*/\n",
            b"/*/\n",
        ];
        for comment in comments {
            let source = [b"// first\n", comment, b"#include <a.h>\n"].concat();
            assert_eq!(Opening::of(&source).skipped, 1, "{}", comment.escape_ascii());
        }
    }
}
