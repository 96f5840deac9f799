//! What clang says of its own work: the jobs that `-###` lists, and the headers that a job read.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::model::invocation::Step;

/// The lines that `-###` prints about clang itself, after its version.
const BANNER: &[&str] = &["Target: ", "Thread model: ", "InstalledDir: ", "Build config: ", " (in-process)"];

#[derive(Default)]
pub struct JobListing {
    /// What the driver would have printed before its first job.
    pub warnings: Vec<u8>,
    pub jobs: Vec<Step>,
    /// Whether it also has an error, or any other line that is not understood.
    pub has_other_lines: bool,
}

impl JobListing {
    /// A job is one line, with each argument in double quotes as for a shell.
    pub fn parse(log: &[u8]) -> Self {
        let mut listing = Self::default();
        let mut lines = log.split_inclusive(|byte| *byte == b'\n').peekable();
        while let Some(line) = lines.next() {
            let is_version = lines.peek().is_some_and(|next| next.starts_with(BANNER[0].as_bytes()));
            if line.starts_with(b" \"") {
                let mut argv = shlex::bytes::split(line).into_iter().flatten().map(OsString::from_vec);
                match argv.next() {
                    Some(program) => listing.jobs.push(Step::new(program, argv.collect())),
                    None => listing.has_other_lines = true,
                }
            } else if memmem::find(line, b"warning: ").is_some() {
                listing.warnings.extend(line);
            } else if !is_version && !BANNER.iter().any(|start| line.starts_with(start.as_bytes())) {
                listing.has_other_lines = true;
            }
        }
        listing
    }
}

/// Reads the file of `-header-include-file`: one path a line, with `\` before `\` and `"`.
pub fn headers(list: &[u8]) -> Vec<PathBuf> {
    let unescape = |line: &[u8]| {
        let mut bytes = line.iter().copied();
        let next = || bytes.next().and_then(|byte| if byte == b'\\' { bytes.next() } else { Some(byte) });
        OsString::from_vec(std::iter::from_fn(next).collect()).into()
    };
    list.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(unescape).collect()
}

/// Writes such a file.
pub fn write_headers<'a>(headers: impl Iterator<Item = &'a Path>) -> Vec<u8> {
    let escape = |&byte: &u8| b"\\\"".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    headers
        .flat_map(|header| header.as_os_str().as_encoded_bytes().iter().flat_map(escape).chain(*b"\n"))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn warnings_are_kept_and_anything_else_is_noticed() {
        let log =
            "clang version 15\nTarget: x86_64\nclang: warning: -lm unused\n (in-process)\n \"cc\" \"a\"\n";
        let listing = JobListing::parse(log.as_bytes());
        assert_eq!(
            (&listing.warnings[..], listing.has_other_lines),
            (&b"clang: warning: -lm unused\n"[..], false)
        );
        for line in ["clang: error: no such file\n", " \"/p/clang\" \"-D\" \"two\nlines\"\n"] {
            assert!(JobListing::parse(format!("{log}{line}").as_bytes()).has_other_lines, "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn names_come_back_as_clang_had_them(names in prop::collection::vec("[a-c \"'$#é\\\\]{1,8}", 1..5)) {
            let escaped = names.iter().map(|name| name.replace('\\', "\\\\").replace('"', "\\\""));
            let list: String = escaped.clone().map(|name| name + "\n").collect();
            prop_assert_eq!(headers(list.as_bytes()), names.iter().map(PathBuf::from).collect::<Vec<_>>());
            prop_assert_eq!(write_headers(names.iter().map(Path::new)), list.as_bytes());

            let line: String = escaped.map(|name| format!(" \"{}\"", name.replace('$', "\\$"))).collect();
            let listing = JobListing::parse(format!(" \"cc\"{line}\n").as_bytes());
            prop_assert_eq!(&listing.jobs[0].args, &names.iter().map(OsString::from).collect::<Vec<_>>());
        }
    }
}
