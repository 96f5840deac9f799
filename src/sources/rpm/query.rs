//! Databases in Berkeley DB or ndb form (RHEL 8, SLES 15), read through the `rpm` program.

use std::process::{Command, Stdio};

use camino::Utf8Path;

use super::header::{File, Header};
use crate::sources::error::SourceError;

/// File names can hold tabs and newlines, so ASCII's own separators end rows and fields.
const ROW: char = '\x1e';
const FIELD: char = '\x1f';

const FORMAT: &str = "package\x1f%{NAME}\x1f%{EPOCH}\x1f%{VERSION}\x1f%{RELEASE}\x1f%{ARCH}\x1f%{FILEDIGESTALGO}\x1e\
    [provides\x1f%{PROVIDENAME}\x1e][requires\x1f%{REQUIRENAME}\x1e]\
    [file\x1f%{FILESTATES}\x1f%{FILEFLAGS}\x1f%{FILEVERIFYFLAGS}\x1f%{FILEDIGESTS}\x1f%{FILENAMES}\x1e]";

pub fn read(database: &Utf8Path, gaps: &mut Vec<String>) -> Result<Vec<Header>, SourceError> {
    let failure = |cause| SourceError::RpmQuery { path: database.into(), cause };
    // Otherwise an rpm that lacks this form would create an empty database beside it.
    let backend = if database.extension() == Some("db") { "_db_backend ndb" } else { "_db_backend bdb" };
    // rpm expands macros in `--dbpath`, so the directory's name must not reach it.
    let output = Command::new("rpm")
        .args(["--dbpath", "/proc/self/cwd", "--query", "--all", "--queryformat", FORMAT])
        .args(["--nosignature", "--nodigest", "--define", backend])
        .current_dir(database.parent().unwrap_or(database))
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failure(error.to_string()))?;
    // rpm exits 0 when it cannot open the database.
    if !output.status.success() || (output.stdout.is_empty() && !output.stderr.is_empty()) {
        return Err(failure(String::from_utf8_lossy(&output.stderr).trim().into()));
    }
    // It also exits 0 when it skips a damaged header.
    let complaints = String::from_utf8_lossy(&output.stderr);
    let error = complaints.lines().find(|line| line.starts_with("error:"));
    gaps.extend(
        error.map(|error| format!("{database}: {error}\nhint: `rpm --rebuilddb` repairs the database")),
    );
    parse(&String::from_utf8_lossy(&output.stdout))
        .ok_or_else(|| failure("its output was not understood".into()))
}

/// Reads what `FORMAT` prints. An absent tag is printed as `(none)`.
pub fn parse(text: &str) -> Option<Vec<Header>> {
    let mut headers = Vec::new();
    for row in text.split_terminator(ROW) {
        match *row.split(FIELD).collect::<Vec<_>>() {
            ["package", name, epoch, version, release, arch, algorithm] => headers.push(Header {
                name: name.into(),
                epoch: epoch.parse().ok(),
                version: version.into(),
                release: release.into(),
                arch: arch.into(),
                digest_algorithm: algorithm.parse().ok(),
                ..Header::default()
            }),
            ["provides", name] => headers.last_mut()?.provides.push(name.into()),
            ["requires", name] => headers.last_mut()?.requires.push(name.into()),
            ["file", state, flags, verify_flags, digest, path] => headers.last_mut()?.files.push(File {
                path: path.into(),
                digest: digest.into(),
                state: state.parse().unwrap_or(0),
                flags: flags.parse().unwrap_or(0),
                verify_flags: verify_flags.parse().unwrap_or(u32::MAX),
            }),
            _ => return None,
        }
    }
    Some(headers)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_file_name_survives_and_no_file_precedes_its_package(path in "/[ -~é\n\t]{1,20}") {
            let file = format!("file\x1f0\x1f0\x1f-1\x1f\x1f{path}\x1e");
            let headers = parse(&format!("package\x1fa\x1f(none)\x1f1\x1f2\x1fnoarch\x1f8\x1e{file}")).unwrap();
            prop_assert_eq!(headers[0].id(), "a-1-2.noarch");
            prop_assert_eq!(&headers[0].files[0].path, &path);
            prop_assert!(parse(&file).is_none());
        }
    }
}
