//! What must hold of each parser on any bytes. `fuzz/` feeds these functions, and so do the seeded
//! property tests below.

use std::ffi::OsString;

use crate::accelerate::precompile;

use crate::clang::{CommandLine, depfile, jobs, response};
use crate::cli::gc::parse_size;

use crate::plan::testing::{self, FakeFiles};
use crate::plan::{self, hipcc};

use crate::formats::{bitcode, elf, fingerprint, gpu_code, ir};
use crate::model::request::Selector;
use crate::model::target::TargetId;
use crate::model::version::Version;

pub use crate::sources::fuzzing::{records, spack};
use crate::sys::trace::interpreter_named_in;

/// ELF files, `#!` lines, archives, bundles, fat binaries, offload binaries, AMDGPU notes and PTX.
pub fn binaries(bytes: &[u8]) {
    let _ = gpu_code::visit(bytes, &mut |object, contents| assert_eq!(object.size, contents.len()));
    let _ = (elf::dynamic_in(bytes), fingerprint::gpu_code(bytes), fingerprint::thin_members(bytes));
    let _ = interpreter_named_in(bytes);
    assert_eq!(fingerprint::parts(bytes, String::new())[0].member, None);
}

pub fn bitcode(bytes: &[u8]) {
    let _ = (bitcode::identify(bytes), bitcode::processors(bytes));
    let _ = (bitcode::code_object_version(bytes), bitcode::kernels(bytes));
}

/// What compilers write as text: LLVM IR, PTX, Makefile rules and job lists. Also C headers.
pub fn text(bytes: &[u8]) {
    let _ = ir::describe(bytes);
    assert!([0, ", debug".len()].contains(&(bytes.len() - gpu_code::without_debug_target(bytes).len())));
    if let Some(rules) = depfile::parse(bytes) {
        depfile::write(&rules);
    }
    let _ = (jobs::JobListing::parse(bytes), jobs::headers(bytes));
    let _ = (
        precompile::lead::parse(bytes, "/profile", &|_| Some(bytes.into())),
        precompile::findings::Findings::read(bytes, bytes, true, true, |_| true),
    );
    let _ = bitcode::precompiled::source_order(bytes, &|| {});
}

/// Response files, clang's configuration files and arguments, target ids, versions, sizes and selectors.
pub fn words(bytes: &[u8]) {
    let _ = response::split_config(bytes);
    let words = response::split(bytes);
    let before_inputs: Vec<OsString> = words.iter().take_while(|word| *word != "--").cloned().collect();
    assert_eq!(CommandLine::expanded(&before_inputs).argv(), before_inputs);
    for word in words.iter().filter_map(|word| word.to_str()) {
        let version = Version::find_in(word);
        assert_eq!(Version::find_in(&version.to_string()), version);
        if let Ok(target) = word.parse::<TargetId>() {
            assert_eq!(target.to_string().parse().ok(), Some(target));
        }
        if let Ok(size) = parse_size(word) {
            assert_eq!(parse_size(&size.to_string()), Ok(size));
        }
        if let Some(selector) = Selector::package(word) {
            assert_eq!(selector.to_string(), word);
        }
    }
}

/// The first line has the arguments of clang, hipcc or a cc1 job, and the second hipcc's variables.
/// The rest is in every file.
pub fn arguments(bytes: &[u8]) {
    let mut lines = bytes.splitn(3, |byte| *byte == b'\n');
    let [args, appended, contents] = std::array::from_fn(|_| lines.next().unwrap_or_default());
    let (profile, args, appended) =
        (&testing::profile(), response::split(args), String::from_utf8_lossy(appended));
    let files = FakeFiles::everywhere(contents);
    let caller = &files.caller(
        &["HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND", "CPATH"].map(|name| (name, &*appended)),
    );
    let _ = hipcc::hipconfig(profile, &args, caller);
    if let Ok(line) = caller.command_line(&args) {
        hipcc::is_meant_for_clang(&line);
        let as_hipcc =
            hipcc::translate(profile, line.clone(), caller).ok().and_then(|(_, invocation)| invocation);
        for invocation in plan::compiler(profile, "clang++", line, caller).into_iter().chain(as_hipcc) {
            assert!(invocation.steps.iter().all(|step| step.program.starts_with(&profile.dir)));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    /// Random bytes alone would stop at a parser's first check.
    fn mixture(start: &'static [&[u8]], pieces: &'static [&str]) -> impl Strategy<Value = Vec<u8>> {
        let piece = prop_oneof![4 => select(pieces).prop_map(Vec::from), 1 => vec(any::<u8>(), 1..3)];
        (select(start), vec(piece, 0..60)).prop_map(|(start, rest)| [start, &rest.concat()].concat())
    }

    const MAGICS: &[&[u8]] = &[
        b"\x7fELF\x02\x01\x01",
        b"!<arch>\n",
        b"!<thin>\n",
        b"__CLANG_OFFLOAD_BUNDLE__",
        b"CCOB",
        b"#!",
        b"\x50\xed\x55\xba",
        b"\x10\xff\x10\xad",
        b".version 8.0\n.target sm_90\n",
    ];
    const NUMBERS: &[&str] =
        &["\0", "\x01", "\0\0\0\0", "\x01\0\0\0", "\x20\0\0\0\0\0\0\0", ".entry ", "`\n"];
    const BITCODE: &[&[u8]] = &[b"BC\xc0\xde\x35\x14\0\0\x05\0\0\0", b"BC\xc0\xde\x21\x0c\0\0\x08\0\0\0"];
    const WORDS: &[&str] = &[
        " ",
        " ",
        " ",
        "\n",
        "'",
        "\\",
        "#",
        "-",
        "-o",
        "-I",
        "=",
        "gfx90a",
        "sm_",
        ":xnack+",
        ":sramecc-",
        "@",
        "/",
        "1",
        ".",
        "99999999999999999999",
    ];
    const ARGUMENTS: &[&str] = &[
        " a.hip",
        " b.o",
        " @c.rsp",
        " -c",
        " -o",
        " -x",
        " hip",
        " -fgpu-rdc",
        " --genco",
        " -I",
        " -Wl,",
        "-rpath",
        " --offload-arch=",
        "gfx90a",
        ",",
        ":",
        "\n",
        "#include <d.h>\n",
    ];
    const RECORDS: &[&str] = &[
        "\n",
        "Package: a",
        "Depends: ",
        "|",
        ",",
        "(",
        ":",
        "\x1e",
        "\x1f",
        "file",
        "-",
        "1",
        "é",
        "sha256:",
        "sha256-",
        "/nix/store/",
        "0123456789abcdfghijklmnpqrsvwxyz",
        ".drv",
    ];
    const TEXT: &[&str] = &[
        "\n",
        " ",
        ":",
        "\\",
        "$",
        "#",
        "a.o",
        ";",
        "\"",
        "=",
        "}",
        "#include <",
        "/*",
        "target triple",
        "\"target-cpu\"",
        ".target ",
        ", debug",
        "\ndefine @f(",
        "\ndeclare @g(",
        "@g",
    ];
    const YAML: &[&str] =
        &["\n", "  ", "- ", ": ", "spec", "spack", "include", "hash", "&a ", "*a", "[", "{"];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

        #[test]
        fn binaries(bytes in mixture(MAGICS, NUMBERS)) {
            super::binaries(&bytes);
        }

        #[test]
        fn bitcode(bytes in mixture(BITCODE, NUMBERS)) {
            super::bitcode(&bytes);
        }

        #[test]
        fn text(bytes in mixture(&[b""], TEXT)) {
            super::text(&bytes);
        }

        #[test]
        fn words(bytes in mixture(&[b"", b"\xef\xbb\xbf", b"\xff\xfe"], WORDS)) {
            super::words(&bytes);
        }

        #[test]
        fn arguments(bytes in mixture(&[b""], ARGUMENTS)) {
            super::arguments(&bytes);
        }

        #[test]
        fn records(bytes in mixture(&[b"", b"/nix/store/0123456789abcdfghijklmnpqrsvwxyz-"], RECORDS)) {
            super::records(&bytes);
        }

        #[test]
        fn spack(bytes in mixture(&[b"spec:\n- a:\n    ", b"spack:\n  "], YAML)) {
            super::spack(&bytes);
        }
    }
}
