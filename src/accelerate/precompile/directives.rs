//! As much of the preprocessor's grammar as the top of a file needs.

use memchr::memmem;

#[derive(Debug, PartialEq)]
pub enum Line {
    Include {
        name: String,
        is_quoted: bool,
    },
    Define(String),
    IfNotDefined(String),
    /// Any other `#if`.
    If,
    Else,
    EndIf,
    PragmaOnce,
    /// Code, or anything else that is not understood.
    Other,
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The lines that are neither blank nor comments.
pub fn lines(text: &[u8]) -> impl Iterator<Item = Line> {
    let mut reader = Reader(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    // Whether this trigraph joins two lines depends on the language standard.
    let is_ambiguous = memmem::find(text, b"??/").is_some();
    let logical = std::iter::from_fn(move || reader.line()).filter(|line| !line.trim_ascii().is_empty());
    logical.map(move |line| {
        str::from_utf8(&line).ok().filter(|_| !is_ambiguous).and_then(parse).unwrap_or(Line::Other)
    })
}

/// Whether including it a second time does nothing.
pub fn is_guarded(text: &[u8]) -> bool {
    let mut lines = lines(text);
    match (lines.next(), lines.next()) {
        (Some(Line::PragmaOnce), _) => return true,
        (Some(Line::IfNotDefined(tested)), Some(Line::Define(defined))) if tested == defined => {}
        _ => return false,
    }
    let mut depth = 1;
    while depth > 0 {
        match lines.next() {
            Some(Line::If | Line::IfNotDefined(_)) => depth += 1,
            Some(Line::EndIf) => depth -= 1,
            Some(Line::Else) if depth == 1 => return false,
            Some(_) => {}
            None => return false,
        }
    }
    lines.next().is_none()
}

/// The headers that `__has_include` asks about.
pub fn probed_names(text: &[u8]) -> impl Iterator<Item = &str> {
    memmem::find_iter(text, b"__has_include").filter_map(|at| {
        let line = text[at..].split(|byte| *byte == b'\n').next()?;
        str::from_utf8(line.split(|byte| b"<>\"".contains(byte)).nth(1)?).ok()
    })
}

fn parse(line: &str) -> Option<Line> {
    let (directive, rest) = word(line.trim_ascii().strip_prefix('#')?)?;
    let sole = |text| word(text).filter(|(_, rest)| rest.is_empty()).map(|(name, _)| name.to_owned());
    Some(match directive {
        "include" => {
            let between = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
            let name = between('<', '>').or(between('"', '"'))?;
            let is_plain = !name.contains(['<', '>', '"', '\\']);
            is_plain.then(|| Line::Include { name: name.into(), is_quoted: rest.starts_with('"') })?
        }
        // An apostrophe may be a digit separator, which `Reader` would take for a quote.
        "define" if !rest.contains('\'') => Line::Define(word(rest)?.0.into()),
        "ifndef" => sole(rest).map_or(Line::If, Line::IfNotDefined),
        "if" => {
            let operand = rest.strip_prefix('!').and_then(word).filter(|(word, _)| *word == "defined");
            let name = operand.and_then(|(_, operand)| {
                sole(operand.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(operand))
            });
            name.map_or(Line::If, Line::IfNotDefined)
        }
        "ifdef" => Line::If,
        "else" | "elif" | "elifdef" | "elifndef" => Line::Else,
        "endif" => Line::EndIf,
        "pragma" if rest == "once" => Line::PragmaOnce,
        _ => return None,
    })
}

/// The first identifier, and what follows it.
fn word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.bytes().take_while(|byte| is_word_byte(*byte)).count());
    let goes_on = rest.starts_with(|next: char| matches!(next, '$' | '\\') || !next.is_ascii());
    (!word.is_empty() && !goes_on).then(|| (word, rest.trim_ascii_start()))
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    /// The next byte, once lines that end in a backslash are joined.
    fn peek(&mut self) -> Option<u8> {
        while let Some(mut rest) = self.0.strip_prefix(b"\\") {
            while let [b' ' | b'\t' | b'\x0b' | b'\x0c', after @ ..] = rest {
                rest = after;
            }
            match rest {
                [b'\r', b'\n', after @ ..] | [b'\n', b'\r', after @ ..] | [b'\n' | b'\r', after @ ..] => {
                    self.0 = after
                }
                _ => break,
            }
        }
        self.0.first().copied()
    }

    fn take_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let byte = self.peek().filter(|byte| is_wanted(*byte))?;
        self.0 = &self.0[1..];
        Some(byte)
    }

    fn take_in_line(&mut self) -> Option<u8> {
        self.take_if(|byte| !matches!(byte, b'\n' | b'\r'))
    }

    /// One logical line, with a space for each comment.
    fn line(&mut self) -> Option<Vec<u8>> {
        self.peek()?;
        let (mut line, mut quote) = (Vec::new(), None);
        while let Some(byte) = self.take_in_line() {
            match (quote, byte) {
                (None, b'/') if self.take_if(|next| next == b'/').is_some() => {
                    while self.take_in_line().is_some() {}
                }
                (None, b'/') if self.take_if(|next| next == b'*').is_some() => {
                    while self
                        .take_if(|_| true)
                        .is_some_and(|byte| byte != b'*' || self.take_if(|next| next == b'/').is_none())
                    {
                    }
                    line.push(b' ');
                }
                (Some(_), b'\\') => line.extend([byte].into_iter().chain(self.take_in_line())),
                _ => {
                    if matches!(byte, b'"' | b'\'') && quote.is_none_or(|open| open == byte) {
                        quote = quote.xor(Some(byte));
                    }
                    line.push(byte);
                }
            }
        }
        self.take_if(|_| true);
        Some(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(text: &str) -> Option<Line> {
        lines(text.as_bytes()).next()
    }

    #[test]
    fn a_directive_is_found_however_the_file_was_saved() {
        for text in [
            "\u{feff}#include <a.h>",
            "// one\r\n/* two\r\n **/ # /**/ include<a.h> // three\r\n",
            "// joined \\ \n#include <b.h>\r#inc\\\r\nlude <a.h>\n",
        ] {
            assert_eq!(first(text), Some(Line::Include { name: "a.h".into(), is_quoted: false }), "{text}");
        }
        assert_eq!(first("#if !defined ( A_H )"), Some(Line::IfNotDefined("A_H".into())));
        assert_eq!(lines(b"#define A \"/*\"\n#endif").last(), Some(Line::EndIf));
    }

    #[test]
    fn what_could_be_misread_is_not_read() {
        for text in
            ["#include A", "#include <a.h> x", "x /*\n*/ #include <a.h>", "// ??/\n#endif", "#define A$B"]
        {
            assert_eq!(first(text), Some(Line::Other), "{text}");
        }
        assert_eq!(first("#if !defined(A) || defined(B)"), Some(Line::If));
    }

    #[test]
    fn a_guard_must_cover_the_whole_file() {
        let guarded = "#ifndef A\n#define A\n#if B\n#else\n#endif\nint a;\n#endif // A\n";
        assert!(is_guarded(guarded.as_bytes()));
        assert!(!is_guarded(format!("{guarded}int b;").as_bytes()));
        assert!(!is_guarded(guarded.replace("int a;", "#else").as_bytes()));
    }
}
