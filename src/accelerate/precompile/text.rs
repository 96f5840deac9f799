//! Searches in text that make no attempt to understand it. Each may find too much, and none too little.

use std::collections::{BTreeSet, HashSet};
use std::mem;

use memchr::memmem;

const TYPE_NAMES: &str = "__PRETTY_FUNCTION__";

pub fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word_char(c)).filter(|word| !word.is_empty())
}

/// Blanks what is certainly a comment. After a quote that may hide the start of one, all the text stays.
pub fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(at) = text.find(['/', '"', '\'', '<']) {
        let (before, rest) = text.split_at(at);
        let line = rest.split('\n').next().unwrap_or_default();
        kept += before;
        text = if rest.starts_with("//") {
            &rest[line.len()..]
        } else if let Some((_, after)) = rest.strip_prefix("/*").and_then(|comment| comment.split_once("*/"))
        {
            kept += " ";
            after
        } else if line.contains("/*") || before.ends_with('R') || line.contains("R\"") {
            return kept + rest;
        } else {
            kept += line;
            &rest[line.len()..]
        };
    }
    kept + text
}

/// With each line that ends in a backslash joined to the next.
pub fn spliced(text: &[u8]) -> String {
    Vec::from_iter(String::from_utf8_lossy(text).lines().map(str::trim_end)).join("\n").replace("\\\n", "")
}

pub fn has_line_directive(text: &str) -> bool {
    let text = without_comments(&spliced(text.as_bytes())).replace("%:", "#");
    let starts = text.split(['\n', '\r']).flat_map(|line| line.split("*/"));
    let mut directives = starts.filter_map(|start| {
        Some(
            start.trim_start_matches(['\u{feff}', ' ', '\t', '\x0b', '\x0c']).strip_prefix('#')?.trim_start(),
        )
    });
    directives
        .any(|rest| words(rest).next() == Some("line") || rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether it may work with the names of types. An assertion only puts them in the output, where they are seen.
pub fn names_types(text: &[u8]) -> bool {
    let names = |line: &str| line.contains(TYPE_NAMES) && !line.to_ascii_lowercase().contains("assert");
    contains(text, TYPE_NAMES) && spliced(text).lines().any(names)
}

/// `-Wdocumentation` warns of these, but not in a job that only preprocesses.
pub fn has_mistyped_doc_comment(text: &[u8]) -> bool {
    contains(text, "/*<") || memmem::find_iter(text, "//<").any(|at| !text[..at].ends_with(b"/"))
}

pub fn contains(text: &[u8], part: impl AsRef<[u8]>) -> bool {
    memmem::find(text, part.as_ref()).is_some()
}

/// The text before and after each place where `word` is a whole word.
pub fn around<'a>(text: &'a [u8], word: &'a str) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let is_in_word =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    memmem::find_iter(text, word)
        .map(move |at| (&text[..at], &text[at + word.len()..]))
        .filter(move |(before, after)| !is_in_word(before.last()) && !is_in_word(after.first()))
}

/// Whether the whole `word` comes just after `before`.
pub fn follows(text: &[u8], before: &str, word: &str) -> bool {
    around(text, word).any(|(start, _)| start.trim_ascii_end().ends_with(before.as_bytes()))
}

/// Whether a word after this text may be a directive's name.
fn may_start_directive(before: &[u8]) -> bool {
    ["#", "%:", "*/"].iter().any(|sign| before.trim_ascii_end().ends_with(sign.as_bytes()))
}

/// A sign is a word, which may have `::` before or after it.
pub fn has_sign(text: &[u8], sign: &str) -> bool {
    match sign.split_once("::") {
        Some(("", member)) => follows(text, "::", member),
        Some((class, _)) => around(text, class).any(|(_, after)| after.trim_ascii_start().starts_with(b"::")),
        None => around(text, sign).next().is_some(),
    }
}

/// The names of the macros that may give a `::member` among the `signs`. Each definition starts with its name.
pub fn macros_with(definitions: &[String], signs: &[String]) -> Vec<String> {
    let giving = definitions.iter().filter(|text| may_give_a_member(text, signs));
    with_users(definitions, giving.filter_map(|text| words(text).next()))
}

/// These macros, and those that may expand to one.
pub fn with_users<'a>(definitions: &'a [String], names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let (mut found, mut known) = (BTreeSet::from_iter(names), 0);
    while mem::replace(&mut known, found.len()) < found.len() {
        let using = definitions.iter().filter(|text| words(text).any(|word| found.contains(word)));
        found.extend(Vec::from_iter(using.filter_map(|text| words(text).next())));
    }
    found.into_iter().map(Into::into).collect()
}

/// Whether a macro's definition has a `::member` among the `signs`, or either half of one.
fn may_give_a_member(definition: &str, signs: &[String]) -> bool {
    let mut members = signs.iter().filter_map(|sign| sign.strip_prefix("::")).peekable();
    members.peek().is_some() && (definition.trim_end().ends_with("::") || qualifies_a_parameter(definition))
        || members.any(|member| {
            follows(definition.as_bytes(), "::", member) || words(definition).last() == Some(member)
        })
}

/// Whether a macro's definition has `::` before a parameter, or before a name that it pastes together.
fn qualifies_a_parameter(definition: &str) -> bool {
    let Some((head, body)) = definition.split_once(')') else { return false };
    let Some((_, parameters)) = head.split_once('(').filter(|(name, _)| name.chars().all(is_word_char))
    else {
        return false;
    };
    body.split("::").skip(1).map(str::trim_start).any(|after| {
        let (word, rest) = after.split_at(after.find(|c| !is_word_char(c)).unwrap_or(after.len()));
        word == "__VA_ARGS__" || words(parameters).any(|it| it == word) || rest.trim_start().starts_with("##")
    })
}

/// Whether it defines a macro that may give a `::member` among the `signs`.
pub fn defines_macro_with(text: &[u8], signs: &[String]) -> bool {
    let text = spliced(text);
    let mut definitions = text
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("define"));
    definitions.any(|definition| may_give_a_member(definition.trim_start(), signs))
}

/// The name in each `#pragma clang deprecated`. `None` for a `_Pragma`, whose name may be computed.
pub fn deprecated_macros(text: &[u8]) -> impl Iterator<Item = Option<String>> {
    around(text, "deprecated").filter_map(|(before, after)| {
        let before = before.trim_ascii_end().strip_suffix(b"clang")?.trim_ascii_end();
        let operand =
            after.trim_ascii_start().strip_prefix(b"(")?.split(|byte| b",)".contains(byte)).next()?;
        let name = String::from_utf8_lossy(operand).trim().to_owned();
        let is_directive = before.strip_suffix(b"pragma").is_some_and(may_start_directive);
        Some(Some(name).filter(|name| is_directive && words(name).eq([name])))
    })
}

/// The name in each `push_macro`, also inside `_Pragma`. `None` where it is not written out.
pub fn pushed_macros(text: &[u8]) -> impl Iterator<Item = Option<String>> {
    around(text, "push_macro").filter_map(|(_, after)| {
        let operand = after.trim_ascii_start().strip_prefix(b"(")?.split(|byte| *byte == b')').next()?;
        let operand = String::from_utf8_lossy(operand).replace('\\', "");
        let name = operand.trim().strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        Some(name.filter(|name| words(name).eq([*name])).map(Into::into))
    })
}

/// Whether it has one of the `names` in quotes or brackets, or includes a header whose name is computed.
pub fn may_include(text: &[u8], names: &HashSet<String>) -> bool {
    let is_computed = |(before, after): (&[u8], &[u8])| {
        may_start_directive(before) && !matches!(after.trim_ascii_start().first(), Some(b'"' | b'<'))
    };
    let text = spliced(text);
    text.split(['"', '<', '>']).any(|part| names.contains(part))
        || ["include", "include_next", "import"]
            .iter()
            .any(|word| around(text.as_bytes(), word).any(is_computed))
}

pub fn may_take_column(text: &[u8]) -> bool {
    contains(text, "__builtin_COLUMN") || contains(text, "source_location")
}

/// Whether turning C++20's modules off could change what it means.
pub fn may_see_modules(text: &[u8]) -> bool {
    let starts_a_line = |word| {
        around(text, word).any(|(before, _)| {
            let line = before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
            line.is_empty() || line.ends_with(b"*/")
        })
    };
    starts_a_line("import") || starts_a_line("module") || may_ask_for_modules(text)
}

/// As in `__has_feature(modules)`. The trial compile shows that `__cpp_modules` stays as it is.
pub fn may_ask_for_modules(text: &[u8]) -> bool {
    follows(text, "(", "modules")
}

/// Clang gives no line marker for an embedded file, so nothing would watch it.
pub fn may_embed(text: &[u8]) -> bool {
    let is_directive =
        |(before, _): (&[u8], _)| may_start_directive(before) || before.trim_ascii_end().ends_with(b"\\");
    contains(text, "__has_embed") || around(text, "embed").any(is_directive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_a_line_can_be_a_line_directive() {
        assert!(
            ["a\n  # 12", "#li\\\r\nne 1", "a<b /* c */\n/* d */ #line 1"]
                .into_iter()
                .all(has_line_directive)
        );
        assert!(!has_line_directive("s = \"item #1\";\n#define STR(line) \\\n #line"));
    }

    #[test]
    fn a_pushed_macro_is_named_unless_its_name_is_computed() {
        let text = br#"#pragma push_macro ("A") _Pragma("push_macro(\"b_1\")") // push_macro
            PRAGMA(push_macro(#name)) push_macro("a" B)"#;
        assert_eq!(Vec::from_iter(pushed_macros(text)), [Some("A".into()), Some("b_1".into()), None, None]);
    }

    #[test]
    fn a_deprecated_macro_is_named_only_by_a_directive() {
        let text =
            b"#  pragma clang deprecated (A, \"why\")\n[[clang::deprecated(\"\")]] DO(clang deprecated(x))";
        assert_eq!(Vec::from_iter(deprecated_macros(text)), [Some("A".into()), None]);
    }

    #[test]
    fn a_header_may_be_included_by_its_name_or_by_a_macro() {
        let may = |text: &str| may_include(text.as_bytes(), &["a/b.h".into()].into());
        assert!(may("#include <a/\\\nb.h>") && may("# include NAME") && may("#include /**/ \"c.h\""));
        assert!(!may("#include \"x/a/b.h\"\n// They include a/b.h."));
    }

    #[test]
    fn only_what_is_certainly_a_comment_goes() {
        assert_eq!(without_comments("a // b\nc /* d\ne */ f \"g // h\"\ni"), "a \nc   f \"g // h\"\ni");
        let doubtful = "#define A \"/*\"\nB\n// */";
        assert_eq!(without_comments(doubtful), doubtful);
    }

    #[test]
    fn only_the_start_of_a_line_can_be_a_module_declaration() {
        assert!(
            may_see_modules(b"struct module;\n  module *m;")
                && may_see_modules(b"#if __has_feature(modules)")
        );
        assert!(!may_see_modules(b"hipModule_t module; // import it\nint modules, module_id;"));
    }
}
