//! Clang's response and configuration files, split into words as clang splits them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

/// Unlike in a shell, `#` is an ordinary character and a backslash escapes inside both kinds of quotes.
pub fn split(contents: &[u8]) -> Vec<OsString> {
    tokenize(&decode(contents))
}

/// With `--rsp-quoting=windows`, backslashes are special only before a double quote.
pub fn split_windows(contents: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut is_quoted, mut backslashes) = (Vec::new(), Vec::new(), false, 0);
    for byte in decode(contents) {
        match byte {
            b'"' => {
                word.truncate(word.len() - backslashes + backslashes / 2);
                if backslashes % 2 == 1 { word.push(byte) } else { is_quoted = !is_quoted }
            }
            _ if byte.is_ascii_whitespace() && !is_quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

/// A configuration file also has comment lines, and a backslash at the end of a line joins the next.
pub fn split_config(contents: &[u8]) -> Vec<OsString> {
    let text = String::from_utf8_lossy(&decode(contents)).replace("\r\n", "\n");
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    lines.join("\n").replace("\\\n", "").lines().flat_map(|line| tokenize(line.as_bytes())).collect()
}

/// The contents that give these arguments. `None` if one is empty, which clang would drop.
pub fn join(argv: &[OsString]) -> Option<Vec<u8>> {
    let escape = |&byte: &u8| (!byte.is_ascii_alphanumeric()).then_some(b'\\').into_iter().chain([byte]);
    let lines = argv.iter().flat_map(|word| word.as_encoded_bytes().iter().flat_map(escape).chain(*b"\n"));
    argv.iter().all(|word| !word.is_empty()).then(|| lines.collect())
}

/// Clang drops a UTF-8 byte order mark, and takes a UTF-16 one to mean that encoding.
fn decode(contents: &[u8]) -> Vec<u8> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes()
    };
    match contents {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => contents.to_vec(),
    }
}

fn tokenize(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => quote = Some(byte),
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.into_iter().filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn quotes_and_backslashes_follow_clang() {
        assert_eq!(split(br#"-DA="x y" '-DB=\'' a\ b #c"#), ["-DA=x y", "-DB='", "a b", "#c"]);
    }

    #[test]
    fn a_file_saved_on_windows_gives_the_same_words() {
        let text = "-c\r\n\u{e9}.hip\r\n";
        let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for contents in [text.as_bytes(), format!("\u{feff}{text}").as_bytes(), &utf16] {
            assert_eq!(split(contents), ["-c", "\u{e9}.hip"]);
        }
    }

    #[test]
    fn a_configuration_file_has_comments_and_continued_lines() {
        assert_eq!(split_config(b"  # it's a note\r\n-a -b\\\r\nc\n"), ["-a", "-bc"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn escaped_words_come_back(original in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..9), 0..6)) {
            let argv: Vec<_> = original.into_iter().map(OsString::from_vec).collect();
            prop_assert_eq!(split(&join(&argv).unwrap()), argv);
        }
    }
}
