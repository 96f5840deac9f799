//! Clang's depfiles. With a precompiled header it lists other files, and in another order.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::Pass;
use crate::formats::depfile::escape;
use crate::model::invocation::Step;
use crate::plan::caller::Caller;

const MAX_COLUMNS: usize = 75;

#[derive(Debug, PartialEq)]
pub struct Depfile {
    /// Up to and including the colon.
    targets: Vec<u8>,
    /// Compared as they are spelled, which paths are not.
    pub files: Vec<OsString>,
    /// With `-MP`, what comes before each empty rule: a blank line up to clang 15, and later nothing.
    rule_gap: Option<&'static [u8]>,
}

impl Depfile {
    /// `None` unless writing it again gives the same text.
    pub fn parse(text: &[u8], source_at: usize) -> Option<Self> {
        let colon = text.windows(2).position(|pair| matches!(pair, b": " | b":\n"))?;
        let (targets, mut rest) = text.split_at(colon + 1);
        let mut files: Vec<Vec<u8>> = Vec::new();
        let rules = loop {
            match rest {
                [b' ', b'\\', b'\n', b' ', after @ ..] => rest = after,
                [b'\n', after @ ..] => break after,
                [b' ', after @ ..] => {
                    files.push(Vec::new());
                    rest = after;
                }
                [b'\\', byte @ (b' ' | b'#'), after @ ..]
                | [b'$', byte @ b'$', after @ ..]
                | [byte, after @ ..] => {
                    files.last_mut()?.push(*byte);
                    rest = after;
                }
                [] => return None,
            }
        };
        let rule_gap = rules.first().map(|first| if *first == b'\n' { &b"\n"[..] } else { b"" });
        let files = files.into_iter().map(OsString::from_vec).collect();
        Some(Self { targets: targets.into(), files, rule_gap })
            .filter(|depfile| depfile.text(source_at) == text)
    }

    /// The source alone gets no empty rule.
    fn text(&self, source_at: usize) -> Vec<u8> {
        let mut text = self.targets.clone();
        let mut columns = text.iter().rev().take_while(|byte| **byte != b'\n').count();
        for file in &self.files {
            if columns + file.len() + 3 > MAX_COLUMNS {
                text.extend(b" \\\n ");
                columns = 2;
            }
            text.push(b' ');
            text.extend(escape(file.as_ref()));
            columns += file.len() + 1;
        }
        text.push(b'\n');
        if let Some(gap) = self.rule_gap {
            for (_, file) in self.files.iter().enumerate().filter(|(index, _)| *index != source_at) {
                text.extend(gap.iter().copied().chain(escape(file.as_ref())).chain(*b":\n"));
            }
        }
        text
    }
}

/// The depfile that `job` writes without a precompiled header, from the one that it wrote with one.
/// `brought` holds the files that came in with the forced header, and then with each include.
pub fn as_if_plain(
    text: &[u8],
    job: &Step,
    pass: &Pass,
    brought: &[Vec<PathBuf>],
    caller: &Caller,
) -> Option<Vec<u8>> {
    // Clang lists these first, and takes the file after them for the source.
    let extras = job.args.iter().filter(|arg| arg.as_bytes().starts_with(b"-fdepfile-entry=")).count();
    let mut depfile = Depfile::parse(text, extras)?;
    let precompiled: HashSet<_> = brought.iter().flatten().map(|file| file.as_os_str()).collect();
    let source = pass.source.strip_prefix(".").unwrap_or(&pass.source);
    let source_at = depfile.files.iter().position(|file| Path::new(file) == source)?;
    let (before, after) = depfile.files.split_at(source_at + 1);
    let mut own = after.iter().filter(|file| !precompiled.contains(file.as_os_str())).peekable();

    let mut files = [before.get(..extras)?, &before[source_at..]].concat();
    let lists_system_headers = job.args.iter().any(|arg| arg == "-sys-header-deps");
    let project_headers = pass.includes.iter().map(|include| &include.project_headers[..]);
    for (headers, brought) in [&[][..]].into_iter().chain(project_headers).zip(brought) {
        for header in headers {
            files.extend(own.next_if(|file| caller.real_path(file).as_ref() == Some(header)).cloned());
        }
        files.extend(brought.iter().filter(|_| lists_system_headers).map(OsString::from));
    }
    files.extend(own.cloned());
    depfile.files = files;
    Some(depfile.text(extras))
}
