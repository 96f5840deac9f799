//! What other tools say about GPU code, in the shape of `inspect --json`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::components::{checkout, component, need};
use super::workspace::{Run, Workspace};

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// One of Debian's LLVM tools.
pub fn llvm_tool(llvm: u32, name: &str) -> PathBuf {
    let tool = format!("/usr/lib/llvm-{llvm}/bin/{name}");
    need(&[&tool]);
    tool.into()
}

pub fn kernel_source(name: &str) -> PathBuf {
    checkout("tests/fixtures/kernels").join(name)
}

pub fn inspect(workspace: &Workspace, file: impl AsRef<Path>) -> Vec<Value> {
    let report = workspace.gpushim(["inspect", "--json"]).arg(file.as_ref()).json();
    report["code_objects"].as_array().unwrap().clone()
}

/// `ARCH: KERNEL KERNEL` for each, sorted.
pub fn outline(objects: &[Value]) -> Vec<String> {
    let line = |object: &Value| {
        let kernels = object["kernels"].as_array().unwrap().iter();
        let mut names: Vec<_> = kernels.map(|kernel| kernel["name"].as_str().unwrap()).collect();
        names.sort();
        format!("{}: {}", object["arch"].as_str().unwrap(), names.join(" "))
    };
    let mut lines: Vec<_> = objects.iter().map(line).collect();
    lines.sort();
    lines
}

/// Asserts that `found` has everything that an oracle reported. It may have further keys.
#[track_caller]
pub fn assert_agrees(found: &Value, oracle: &Value) {
    fn covers(found: &Value, oracle: &Value) -> bool {
        match (found, oracle) {
            (_, Value::Object(keys)) => keys.iter().all(|(key, value)| covers(&found[key], value)),
            (Value::Array(ours), Value::Array(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| covers(a, b))
            }
            _ => found == oracle,
        }
    }
    assert!(covers(found, oracle), "gpushim: {found:#}\noracle: {oracle:#}");
}

fn readelf_prints(workspace: &Workspace, options: &[&str], file: &Path) -> String {
    workspace.command(llvm_tool(22, "llvm-readelf")).args(options).arg(file).succeeds()
}

/// An AMD code object of version 4 or later, as llvm-readelf reads it.
pub fn readelf(workspace: &Workspace, file: impl AsRef<Path>) -> Value {
    let text = readelf_prints(workspace, &["--file-header", "--notes", "-p", ".comment"], file.as_ref());
    let field = |name: &str| text.split_once(name).unwrap().1.lines().next().unwrap().trim();
    let notes = text.split("---\n").skip(1).map(|rest| rest.split_once("\n...").unwrap().0);
    let notes: Vec<Value> = notes.map(|yaml| serde_saphyr::from_str(yaml).unwrap()).collect();
    let kernels = notes.iter().flat_map(|note| note["amdhsa.kernels"].as_array().unwrap()).map(|kernel| {
        json!({
            "name": kernel[".name"],
            "sgprs": kernel[".sgpr_count"],
            "vgprs": kernel[".vgpr_count"],
            "agprs": kernel[".agpr_count"].as_u64().unwrap_or(0),
            "lds_bytes": kernel[".group_segment_fixed_size"],
            "scratch_bytes": kernel[".private_segment_fixed_size"],
            "sgpr_spills": kernel[".sgpr_spill_count"],
            "vgpr_spills": kernel[".vgpr_spill_count"],
            "wavefront_size": kernel[".wavefront_size"],
        })
    });
    let comments = text.lines().filter(|line| line.starts_with('['));
    let mut producers: Vec<_> = comments.map(|line| line.split_once("] ").unwrap().1).collect();
    producers.sort();
    producers.dedup();
    json!({
        "arch": notes[0]["amdhsa.target"].as_str().unwrap().split_once("--").unwrap().1,
        "code_object_version": field("ABI Version:").parse::<u32>().unwrap() + 2,
        "relocatable": field("Type:").starts_with("REL"),
        "producers": producers,
        "kernels": Vec::from_iter(kernels),
    })
}

/// A cubin, as llvm-readelf reads it.
pub fn readelf_cubin(workspace: &Workspace, file: impl AsRef<Path>) -> Value {
    let text = readelf_prints(workspace, &["--file-header", "--symbols"], file.as_ref());
    let flags = text.lines().find(|line| line.contains("Flags:")).unwrap();
    let arch = flags.split([',', ' ']).find(|word| word.starts_with("sm_")).unwrap();
    let entries = text.lines().filter(|line| line.contains("FUNC") && line.contains("[<other: 0x10>]"));
    let kernels = entries.map(|line| json!({ "name": line.split_whitespace().last() }));
    json!({ "arch": arch, "kind": "cubin", "kernels": Vec::from_iter(kernels) })
}

pub fn undefined_symbols(workspace: &Workspace, file: impl AsRef<Path>) -> Vec<String> {
    let text = readelf_prints(workspace, &["--symbols"], file.as_ref());
    let names = text.lines().filter_map(|line| Some(line.split_once(" UND ")?.1.trim()));
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// Debian's reads code objects up to version 4, and conda's the later ones.
pub fn comgr_library(code_object_version: u64) -> PathBuf {
    match code_object_version {
        ..=4 => {
            let library = "/usr/lib/x86_64-linux-gnu/libamd_comgr.so";
            need(&[library]);
            library.into()
        }
        _ => component("conda/lib/libamd_comgr.so"),
    }
}

/// AMD code objects, as the library that AMD's runtime loads them with reads them.
pub fn comgr(workspace: &Workspace, library: &Path, files: &[PathBuf]) -> Vec<Value> {
    let mut python = workspace.command("python3");
    let read = python.arg(checkout("tests/fixtures/comgr_read.py")).arg(library).args(files).json();
    read.as_array().unwrap().clone()
}

/// A new file with a section's contents, from llvm-objcopy.
pub fn section(workspace: &Workspace, file: impl AsRef<Path>, name: &str) -> PathBuf {
    let dumped = new_file(workspace);
    let mut objcopy = workspace.command(llvm_tool(22, "llvm-objcopy"));
    objcopy.arg(format!("--dump-section={name}={}", dumped.display())).arg(file.as_ref());
    objcopy.arg(new_file(workspace)).succeeds();
    dumped
}

/// A new file for each GPU entry of a bundle, from clang-offload-bundler, sorted by target.
pub fn unbundle(workspace: &Workspace, llvm: u32, bundle: impl AsRef<Path>) -> Vec<PathBuf> {
    let bundler = || {
        let mut command = workspace.command(llvm_tool(llvm, "clang-offload-bundler"));
        command.arg("--type=o").arg(format!("--input={}", bundle.as_ref().display()));
        command
    };
    let listed = bundler().arg("--list").succeeds();
    let mut targets: Vec<_> = listed.lines().filter(|target| !target.starts_with("host-")).collect();
    targets.sort();
    let extract = |target: &&str| {
        let image = new_file(workspace);
        let options = [format!("--targets={target}"), format!("--output={}", image.display())];
        bundler().arg("--unbundle").args(options).succeeds();
        image
    };
    targets.iter().map(extract).collect()
}

/// The code objects of a host object, library or program. The bundler reads only one bundle, so
/// plain ones that a linker has joined are cut apart first.
pub fn hip_images(workspace: &Workspace, llvm: u32, file: impl AsRef<Path>) -> Vec<PathBuf> {
    let joined = fs::read(section(workspace, file, ".hip_fatbin")).unwrap();
    let mut starts: Vec<_> = memchr::memmem::find_iter(&joined, BUNDLE_MAGIC).collect();
    if !joined.starts_with(BUNDLE_MAGIC) {
        starts = vec![0];
    }
    let images = |start: &usize| {
        let bundle = new_file(workspace);
        fs::write(&bundle, &joined[*start..]).unwrap();
        unbundle(workspace, llvm, bundle)
    };
    starts.iter().flat_map(images).collect()
}

/// A new file with one architecture's image from `.llvm.offloading`, from clang-offload-packager.
pub fn offload_image(workspace: &Workspace, file: impl AsRef<Path>, arch: &str) -> PathBuf {
    let image = new_file(workspace);
    let mut packager = workspace.command(llvm_tool(19, "clang-offload-packager"));
    packager.arg(file.as_ref()).arg(format!("--image=file={},arch={arch}", image.display())).succeeds();
    assert_ne!(fs::metadata(&image).unwrap().len(), 0, "no image for {arch}");
    image
}

fn new_file(workspace: &Workspace) -> PathBuf {
    tempfile::NamedTempFile::new_in(workspace.home()).unwrap().keep().unwrap().1
}
