use std::fs;
use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{hip, nvidia, opencl, workspace};
use crate::support::oracles::{inspect, outline, section};
use crate::support::small::within;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const ID: &str = "hipv4-amdgcn-amd-amdhsa--gfx90a";

/// By hand, since the bundler would refuse most of these.
pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &entries.len().to_le_bytes()].concat();
    let mut offset = bytes.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, contents) in entries {
        bytes.extend([offset, contents.len(), id.len()].map(usize::to_le_bytes).concat());
        bytes.extend(id.as_bytes());
        offset += contents.len();
    }
    bytes.extend(entries.iter().flat_map(|(_, contents)| *contents));
    bytes
}

/// With a version 3 header, which claims `size` bytes.
fn compressed(plain: &[u8], size: usize) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    let data = encoder.finish().unwrap();
    [b"CCOB\x03\0\0\0".to_vec(), [32 + data.len(), size, 0].map(usize::to_le_bytes).concat(), data].concat()
}

fn capped_inspect(workspace: &Workspace) -> Command {
    within("--as=300000000", &workspace.gpushim(["inspect"]))
}

#[apply(test!)]
fn input_past_a_limit_is_refused_with_the_cause() {
    let workspace = Workspace::new();
    let small = bundle(&[(ID, b"contents")]);
    let packed = compressed(&small, small.len());
    workspace.write("sound", &packed);
    assert_eq!(outline(&inspect(&workspace, "sound")), ["gfx90a: "]);

    let with = |bytes: &[u8], at: usize, number: usize| {
        [&bytes[..at], &number.to_le_bytes(), &bytes[at + 8..]].concat()
    };
    let two = bundle(&[(ID, &[1; 1000]), (ID, b"")]);
    let second_entry = 32 + 24 + ID.len();
    let overlapping = with(&with(&two, second_entry, two.len() - 1000), second_entry + 8, 1000);
    let cases = [
        (compressed(&small, 1 << 40), "the limit is 17179869184"),
        (compressed(&small, 15 << 30), "does not come to the 16106127360 bytes"),
        (compressed(&vec![0; 1 << 20], 100), "does not come to the 100 bytes"),
        (compressed(&packed, packed.len()), "compressed data holds more compressed data"),
        ((0..20).fold(small.clone(), |inner, _| bundle(&[(ID, &inner)])), "nested more than 12 deep"),
        (with(&small, 24, usize::MAX), "damaged or truncated offload bundle"),
        (with(&small, 32, usize::MAX), "damaged or truncated offload bundle"),
        (overlapping, "its entries overlap"),
        ([b"CCOB\x09", &packed[5..]].concat(), "unknown compressed bundle version 9"),
        (b"!<thin>\n".to_vec(), "a thin archive"),
        (b"int main() {}\n".to_vec(), "not an ELF file, archive"),
        (Vec::new(), "not an ELF file, archive"),
    ];
    for (bytes, cause) in cases {
        workspace.write("bad", bytes);
        assert_mentions(&capped_inspect(&workspace).arg("bad").fails(), &["error: bad: ", cause]);
    }
}

#[apply(test!)]
fn a_file_that_cannot_be_read_does_not_hide_the_others() {
    let workspace = Workspace::new();
    workspace.write("sound", bundle(&[(ID, b"contents")]));
    workspace.command("mkfifo").arg("pipe").succeeds();
    let outcome = workspace.gpushim(["inspect", "absent", "pipe", ".", "sound"]).outcome();
    assert_eq!(outcome.code, Some(1));
    assert_mentions(
        &outcome.stderr,
        &["absent: No such file", "pipe: not a regular file", ".: not a regular"],
    );
    assert_mentions(&outcome.stdout, &["sound: gfx90a"]);
}

/// Headers come first, so half of the edits go there. One copy in ten is cut short.
fn damage(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let patch = prop_oneof![prop::collection::vec(any::<u8>(), 1..3), Just(vec![0xff; 8]), Just(vec![0; 8])];
    let edits = prop::collection::vec((any::<Index>(), any::<bool>(), patch), 1..4);
    (edits, prop::option::weighted(0.1, any::<Index>())).prop_map(move |(edits, cut)| {
        let mut bytes = original.clone();
        for (place, in_header, patch) in edits {
            let start = place.index(if in_header { bytes.len().min(200) } else { bytes.len() });
            bytes[start..].iter_mut().zip(patch).for_each(|(byte, new)| *byte = new);
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(original.len())));
        bytes
    })
}

fn assert_survives_damage(workspace: &Workspace, samples: &[&str]) {
    const COPIES: usize = 200;
    let mut runner = TestRunner::deterministic();
    for sample in samples {
        assert!(!inspect(workspace, sample).is_empty(), "{sample}");
        let damaged = damage(fs::read(workspace.path(sample)).unwrap());
        let write =
            |copy| workspace.write(format!("{copy}"), damaged.new_tree(&mut runner).unwrap().current());
        let outcome = capped_inspect(workspace).arg("--json").args((0..COPIES).map(write)).outcome();
        assert_eq!(outcome.code, Some(1), "{sample}\n{}", outcome.stderr);
        assert!(serde_json::from_str::<serde_json::Value>(&outcome.stdout).is_ok(), "{sample}");
    }
}

#[apply(test!)]
fn damaged_amd_files_end_in_a_result_or_a_message() {
    let workspace = workspace();
    opencl(&workspace, 19, "gfx90a").args(["-o", "v5.co"]).succeeds();
    opencl(&workspace, 15, "gfx900").args(["-mcode-object-version=2", "-o", "v2.co"]).succeeds();
    opencl(&workspace, 22, "gfx90a").args(["-c", "-emit-llvm", "-o", "k.bc"]).succeeds();
    hip(&workspace, 19, "fill").args(["--cuda-device-only", "-o", "plain"]).succeeds();
    hip(&workspace, 22, "fill").args(["--cuda-device-only", "--offload-compress", "-o", "zstd"]).succeeds();
    hip(&workspace, 19, "fill").args(["-fgpu-rdc", "--offload-new-driver", "-o", "new.o"]).succeeds();
    fs::rename(section(&workspace, "new.o", ".llvm.offloading"), workspace.path("binary")).unwrap();
    workspace.command("ar").args(["rc", "libk.a", "new.o"]).succeeds();
    assert_survives_damage(
        &workspace,
        &["v5.co", "v2.co", "k.bc", "plain", "zstd", "new.o", "binary", "libk.a"],
    );
}

#[apply(test!)]
fn damaged_nvidia_files_end_in_a_result_or_a_message() {
    let workspace = nvidia::workspace_with_samples();
    assert_survives_damage(&workspace, &["sm_80.ptx", "sm_80.cubin", "plain.fatbin", "small.fatbin"]);
}
