use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{LLVMS, clang, hip, opencl, workspace};
use crate::support::oracles::{self, assert_agrees, inspect, llvm_tool, outline, readelf};
use crate::support::workspace::{Run, Workspace, assert_mentions};

const FILL: [&str; 2] = ["gfx1030: fill", "gfx90a:xnack+: fill"];

#[track_caller]
fn assert_holds(workspace: &Workspace, file: &str, images: &[PathBuf]) {
    let expected: Value = images.iter().map(|image| readelf(workspace, image)).collect();
    assert_agrees(&inspect(workspace, file).into(), &expected);
}

#[apply(test!)]
fn code_objects_read_as_llvm_readelf_and_comgr_read_them() {
    let workspace = workspace();
    let cases = [
        (15, 4, "gfx906:sramecc-:xnack+"),
        (15, 4, "gfx1030"),
        (19, 5, "gfx90a:xnack-"),
        (19, 5, "gfx1100"),
        (22, 6, "gfx942:sramecc+"),
        (22, 6, "gfx11-generic"),
    ];
    for (llvm, version, arch) in cases {
        opencl(&workspace, llvm, arch).args(["-o", "k.co"]).succeeds();
        let [found] = &inspect(&workspace, "k.co")[..] else { panic!("not one code object") };
        assert_agrees(found, &readelf(&workspace, "k.co"));
        assert_agrees(found, &json!({ "arch": arch, "code_object_version": version }));
        for (kernel, resource) in
            [(0, "lds_bytes"), (1, "scratch_bytes"), (2, "sgpr_spills"), (2, "vgpr_spills")]
        {
            assert_ne!(found["kernels"][kernel][resource], 0, "{arch} {resource}");
        }
        let library = oracles::comgr_library(version);

        let mut read = oracles::comgr(&workspace, &library, &["k.co".into()]).remove(0);
        // comgr adds the version of a generic processor.
        read["arch"] = read["arch"].as_str().unwrap().trim_end_matches("-v1").into();
        assert_agrees(found, &read);
    }
}

#[apply(test!)]
fn versions_2_and_3_show_what_version_4_does() {
    let workspace = workspace();
    let compile = |version: u32| {
        let option = format!("-mcode-object-version={version}");
        opencl(&workspace, 15, "gfx900:xnack+").args([&option, "-o", "k.co"]).succeeds();
    };
    compile(4);
    let mut expected = readelf(&workspace, "k.co");
    for version in [2, 3] {
        compile(version);
        expected["code_object_version"] = version.into();
        assert_agrees(&inspect(&workspace, "k.co")[0], &expected);
    }
}

#[apply(test!)]
fn every_processor_number_has_the_name_that_llvm_gives_it() {
    let workspace = workspace();
    // Without a kernel the file has no note, which leaves only the ELF header to name the processor.
    workspace.write("empty.s", "");
    let mut assembler = clang(&workspace, 22);
    assembler.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-c", "empty.s"]).succeeds();
    let mut bytes = fs::read(workspace.path("empty.o")).unwrap();
    let files = Vec::from_iter((0x20..=0x7f).map(|number| {
        bytes[48..50].copy_from_slice(&[number, 0]);
        workspace.write(format!("{number}.o"), &bytes)
    }));

    let headers = workspace.command(llvm_tool(22, "llvm-readelf")).arg("-h").args(&files).succeeds();
    let flags = headers.lines().filter(|line| line.contains("Flags:"));
    let found = workspace.gpushim(["inspect", "--json"]).args(&files).json();
    let mut named = 0;
    for (flags, object) in flags.zip(found["code_objects"].as_array().unwrap()) {
        if let Some(name) = flags.split(", ").find(|word| word.starts_with("gfx")) {
            assert_eq!(object["arch"], name);
            named += 1;
        }
    }
    assert!(named > 40, "{headers}");
}

#[apply(test!)]
fn plain_and_compressed_bundles_hold_what_the_bundler_takes_out() {
    let workspace = workspace();
    for (llvm, compress) in [(15, false), (19, false), (19, true), (22, false), (22, true)] {
        let mut compile = hip(&workspace, llvm, "fill");
        compile.args(compress.then_some("--offload-compress"));
        compile.args(["--cuda-device-only", "-o", "k.hipfb"]).succeeds();
        assert_eq!(fs::read(workspace.path("k.hipfb")).unwrap().starts_with(b"CCOB"), compress);
        assert_holds(&workspace, "k.hipfb", &oracles::unbundle(&workspace, llvm, "k.hipfb"));
        assert_eq!(outline(&inspect(&workspace, "k.hipfb")), FILL);
    }
}

#[apply(test!)]
fn objects_archives_libraries_and_programs_show_every_unit() {
    let workspace = workspace();
    workspace.write("main.c", "int main(void) { return 0; }\n");
    clang(&workspace, 19).args(["-c", "main.c"]).succeeds();
    assert_eq!(workspace.gpushim(["inspect", "main.o"]).succeeds(), "main.o: no GPU code\n");

    for llvm in LLVMS {
        hip(&workspace, llvm, "first").args(["-o", "first.o"]).succeeds();
        let mut second = hip(&workspace, llvm, "second");
        second.args((llvm > 15).then_some("--offload-compress")).args(["-o", "second.o"]).succeeds();
        let first = oracles::hip_images(&workspace, llvm, "first.o");
        assert_holds(&workspace, "first.o", &first);
        let both = [first, oracles::hip_images(&workspace, llvm, "second.o")].concat();
        assert_eq!(both.len(), 4);

        let objects = ["first.o", "second.o", "main.o"];
        let link = |options: &[&str]| workspace.command("cc").args(objects).args(options).succeeds();
        link(&["-shared", "-o", "libk.so"]);
        link(&["-s", "-Wl,--unresolved-symbols=ignore-all", "-o", "program"]);
        link(&["-r", "-o", "joined.o"]);
        workspace.command("ar").args(["rc", "libk.a"]).args(objects).succeeds();
        for file in ["libk.so", "program", "joined.o", "libk.a"] {
            assert_holds(&workspace, file, &both);
        }
        let location = &inspect(&workspace, "libk.a")[2]["location"];
        assert_eq!([&location[0], &location[1]], ["second.o", ".hip_fatbin"]);
    }
}

#[apply(test!)]
fn relocatable_device_code_is_shown_from_either_driver() {
    let workspace = workspace();
    let new = "--offload-new-driver";
    let old = "--no-offload-new-driver";
    // Clang 15 leaves its default version to the link.
    let cases =
        [(15, old, None), (19, old, Some(5)), (19, new, Some(5)), (22, old, Some(6)), (22, new, Some(6))];
    for (llvm, driver, version) in cases {
        hip(&workspace, llvm, "fill").args(["-fgpu-rdc", driver, "-o", "k.o"]).succeeds();
        let found = inspect(&workspace, "k.o");
        assert_eq!(outline(&found), FILL, "{llvm} {driver}");
        assert_agrees(
            &found[0],
            &json!({ "kind": "bitcode", "relocatable": true, "code_object_version": version }),
        );
        assert!(found[0]["producers"][0].as_str().unwrap().starts_with(&format!("LLVM {llvm}.")));
        if driver == new {
            let image = oracles::offload_image(&workspace, "k.o", "gfx1030");
            assert_eq!(found[0]["size"], fs::metadata(image).unwrap().len());
        }
    }
}

#[apply(test!)]
fn the_text_has_a_row_for_each_kernel_and_needs_no_llvm() {
    let workspace = workspace();
    opencl(&workspace, 19, "gfx90a").args(["-o", "k.co"]).succeeds();
    let text = workspace.gpushim(["inspect", "k.co"]).env("PATH", "").succeeds();
    assert_mentions(&text, &["k.co: gfx90a code object v5", "producer Linker: Debian LLD 19."]);
    let columns =
        ["sgprs", "vgprs", "agprs", "lds_bytes", "scratch_bytes", "sgpr_spills", "vgpr_spills", "name"];
    for kernel in readelf(&workspace, "k.co")["kernels"].as_array().unwrap() {
        let row = columns.map(|column| kernel[column].to_string().replace('"', ""));
        assert!(text.lines().any(|line| line.split_whitespace().eq(&row)), "{row:?}\n{text}");
    }
}
