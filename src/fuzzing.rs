//! What must hold of each parser on any bytes. `fuzz/` feeds these functions, and so do the seeded
//! property tests below.

use std::ffi::OsString;

use crate::cli::gc::parse_size;
use crate::execute::untraced;
use crate::formats::{bitcode, depfile, elf, fingerprint, gpu_code, ir, response};
use crate::model::request::Selector;
use crate::model::target::TargetId;
use crate::model::version::Version;
pub use crate::plan::fuzzing::arguments;
use crate::plan::{CommandLine, jobs, precompile};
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
    let amended = depfile::rewrite(bytes, "\0".as_ref(), |_| None);
    if !bytes.contains(&0) {
        let [before, after] = [bytes, &amended].map(String::from_utf8_lossy);
        assert_eq!(after.replace(" \\\n  \0", ""), before, "only the prerequisite is added");
    }
    depfile::rewrite(bytes, "lock".as_ref(), |path| Some(path.join("moved")));
    let _ = (precompile::depfile::Depfile::parse(bytes, 0), jobs::Listing::parse(bytes));
    let _ = (untraced::headers(bytes), untraced::jobs(bytes));
    let text = String::from_utf8_lossy(bytes);
    let _ = (precompile::order::Emitted::in_ir(&text), precompile::wrong_side::admitting_builtins(&text));
    assert!(precompile::wrong_side::callers(&text, true).iter().all(|name| !name.contains(',')));
    let _ =
        (precompile::directives::lines(bytes).count(), precompile::directives::probed_names(bytes).count());
}

/// Response files, clang's configuration files and arguments, target ids, versions, sizes and selectors.
pub fn words(bytes: &[u8]) {
    let _ = response::config_words(bytes);
    let words = response::words(bytes);
    let before_inputs: Vec<OsString> = words.iter().take_while(|word| *word != "--").cloned().collect();
    assert_eq!(CommandLine::parse(before_inputs.clone()).words(), before_inputs);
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
