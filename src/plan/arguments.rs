//! A compiler's command line, split into flags and inputs.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::caller::Caller;
use super::error::PlanError;
use super::flags::{ALIASES, Form, WITH_VALUE};
use crate::formats::response;

const MAX_RESPONSE_FILES: usize = 1000;

#[derive(Debug, Clone, PartialEq)]
pub struct Arg {
    /// The table's name for it, or the flag up to and including its `=`. Empty for an input.
    pub name: String,
    pub value: OsString,
    /// As the user wrote it.
    pub words: Vec<OsString>,
}

#[derive(Debug, Clone, Default)]
pub struct CommandLine {
    pub args: Vec<Arg>,
    /// The words with their response files unopened, where clang would read the same from them.
    pub unexpanded: Option<Vec<OsString>>,
    pub response_files: Vec<PathBuf>,
    /// Whether the last flag lacks its value, and so would take the next word added.
    pub is_cut_short: bool,
}

impl Arg {
    pub fn is_input(&self) -> bool {
        self.name.is_empty()
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        self.value.to_string_lossy()
    }
}

impl CommandLine {
    pub fn read(words: &[OsString], caller: &Caller) -> Result<Self, PlanError> {
        let (mut expanded, mut response_files) = (Vec::new(), Vec::new());
        let mut pending: Vec<_> = words.iter().rev().cloned().collect();
        while let Some(word) = pending.pop() {
            let file =
                word.as_bytes().strip_prefix(b"@").map(|path| caller.absolute(OsStr::from_bytes(path)));
            match file.map(|path| (caller.files.read(&path), path)) {
                // Clang takes it for the name of an input.
                Some((Err(cause), _)) if cause.kind() == io::ErrorKind::NotFound => expanded.push(word),
                Some((Err(cause), path)) => return Err(PlanError::ResponseFile { path, cause }),
                Some((Ok(_), path)) if response_files.len() == MAX_RESPONSE_FILES => {
                    let cause = io::Error::other("it includes itself, or over 1,000 others");
                    return Err(PlanError::ResponseFile { path, cause });
                }
                Some((Ok(contents), path)) => {
                    pending.extend(response::words(&contents).into_iter().rev());
                    response_files.push(path);
                }
                None => expanded.push(word),
            }
        }
        // A pipe can be read only once, and no flag can follow `--`.
        let can_pass_on = response_files.iter().all(|path| caller.files.is_regular_file(path))
            && expanded.iter().all(|word| word != "--");
        Ok(Self { unexpanded: can_pass_on.then(|| words.to_vec()), response_files, ..Self::parse(expanded) })
    }

    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Self {
        let mut line = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            if word == "--" {
                line.args.extend(words.by_ref().map(input));
            } else if word == "-" || !word.as_bytes().starts_with(b"-") {
                line.args.push(input(word));
            } else {
                let (name, joined) = split_flag(&word);
                let mut arg =
                    Arg { name, value: joined.unwrap_or_default().into(), words: vec![word.clone()] };
                if joined.is_none() {
                    arg.words.extend(words.next());
                    line.is_cut_short = arg.words.len() == 1;
                    arg.value = arg.words.get(1).cloned().unwrap_or_default();
                }
                line.args.push(arg);
            }
        }
        line
    }

    pub fn words(&self) -> Vec<OsString> {
        let expanded = || self.args.iter().flat_map(|arg| arg.words.clone()).collect();
        self.unexpanded.clone().unwrap_or_else(expanded)
    }

    pub fn named<'a>(&'a self, names: &'a [&str]) -> impl DoubleEndedIterator<Item = &'a Arg> {
        self.args.iter().filter(|arg| names.contains(&arg.name.as_str()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.has_any(&[name])
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        self.named(names).next().is_some()
    }

    pub fn last(&self, name: &str) -> Option<&Arg> {
        self.args.iter().rfind(|arg| arg.name == name)
    }

    /// Whether `on` is given, and no `off` after it.
    pub fn is_on(&self, on: &str, off: &str) -> bool {
        self.named(&[on, off]).next_back().is_some_and(|arg| arg.name == on)
    }
}

fn input(value: OsString) -> Arg {
    // Only possible after `--`, which is not passed on.
    let looks_like_flag = value != "-" && value.as_bytes().starts_with(b"-");
    let word = if looks_like_flag { PathBuf::from(".").join(&value).into() } else { value };
    Arg { name: String::new(), value: word.clone(), words: vec![word] }
}

/// The flag's name, and its value unless that is the next word.
fn split_flag(word: &OsStr) -> (String, Option<&OsStr>) {
    let bytes = word.as_bytes();
    for (spelling, form, name) in WITH_VALUE {
        let joined = match (bytes.strip_prefix(spelling.as_bytes()), form) {
            (Some([]), _) | (Some(_), Form::JoinedAndSeparate) => None,
            (Some([b'=', value @ ..]), Form::EqualsOrSeparate) | (Some(value), Form::JoinedOrSeparate) => {
                Some(value)
            }
            _ => continue,
        };
        return ((*name).into(), joined.map(OsStr::from_bytes));
    }
    let end = match bytes {
        [b'-', b'W', b'l' | b'p' | b'a', b',', ..] => 4,
        _ => bytes.iter().position(|&byte| byte == b'=').map_or(bytes.len(), |at| at + 1),
    };
    let spelling = String::from_utf8_lossy(&bytes[..end]);
    let alias = ALIASES.iter().find(|(alias, _)| *alias == spelling);
    (alias.map_or(&*spelling, |(_, name)| name).into(), Some(OsStr::from_bytes(&bytes[end..])))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> CommandLine {
        CommandLine::parse(text.split(' ').map(OsString::from))
    }

    #[test]
    fn a_flags_value_is_not_an_input() {
        let line = parse(
            "-I inc -oout.o -Xarch_gfx90a -O1 --sysroot root -include-pch a.pch a.hip --cuda-gpu-arch=sm_80",
        );
        let inputs: Vec<_> = line.args.iter().filter(|arg| arg.is_input()).map(Arg::text).collect();
        assert_eq!(inputs, ["a.hip"]);
        assert_eq!(line.last("-o").unwrap().value, "out.o");
        assert_eq!(line.last("--offload-arch=").unwrap().value, "sm_80");
    }

    #[test]
    fn a_missing_value_is_noticed() {
        assert!(parse("a.hip -o").is_cut_short && !parse("a.hip -o a.o").is_cut_short);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn parsing_loses_no_word(words in prop::collection::vec("(-|--|-X|-W)?[a-zIL,=é]{1,6}", 0..9)) {
            let words: Vec<_> = words.into_iter().map(OsString::from).collect();
            prop_assert_eq!(CommandLine::parse(words.clone()).words(), words);
        }
    }
}
