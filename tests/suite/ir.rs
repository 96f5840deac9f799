//! `compile` of LLVM IR, through libLLVM and through clang.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::components::{checkout, need, need_landlock};
use crate::support::harness::skip;
use crate::support::lock::lock_of;
use crate::support::oracles::{self, inspect, llvm_tool, outline, readelf, readelf_cubin, undefined_symbols};
use crate::support::profiles;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const MLIR_TRANSLATE: &str = "/usr/lib/llvm-15/bin/mlir-translate";
const SINE: &str = "declare float @__ocml_sin_f32(float)
define amdgpu_kernel void @wave(ptr addrspace(1) %out, float %x) {
  %y = call float @__ocml_sin_f32(float %x)
  store float %y, ptr addrspace(1) %out
  ret void
}
";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Route {
    Library,
    Clang,
}

struct Toolchain {
    workspace: Workspace,
    profile: PathBuf,
    route: Route,
}

impl Toolchain {
    fn through_library(profile: PathBuf) -> Self {
        Self { workspace: Workspace::new(), profile, route: Route::Library }
    }

    /// The second is a copy of the profile whose libLLVM the loader refuses, as it does one for another glibc.
    fn both_routes(profile: PathBuf) -> [Self; 2] {
        let workspace = Workspace::new();
        let copy = workspace.outside("profile");
        workspace.command("cp").arg("-a").arg(profile.canonicalize().unwrap()).arg(&copy).succeeds();
        let mut lock = lock_of(&copy);
        let libllvm = &mut lock["components"]["clang"]["facts"]["clang"]["libllvm"];
        assert!(libllvm.is_string());
        *libllvm = json!(workspace.write("libLLVM.so", "not a library"));
        fs::write(copy.join("gpushim.lock"), lock.to_string()).unwrap();
        [Self::through_library(profile), Self { workspace, profile: copy, route: Route::Clang }]
    }

    fn compile(&self, args: &str) -> Command {
        let mut command = self.workspace.gpushim(["compile", "-p"]);
        command.arg(&self.profile).args(args.split(' '));
        command
    }

    fn builds(&self, args: &str) {
        let outcome = self.compile(args).outcome();
        assert_eq!(
            (outcome.code, &*outcome.stderr),
            (Some(0), ""),
            "{:?} {:?} {args}",
            self.profile,
            self.route
        );
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.workspace.path(file)).unwrap()
    }

    fn fixture(&self, name: &str) {
        fs::copy(checkout("tests/fixtures/ir").join(name), self.workspace.path(name)).unwrap();
    }

    fn write_mlir(&self, dialect: &str, sine: &str) {
        self.fixture("wave.mlir");
        self.workspace
            .write("k.mlir", self.text("wave.mlir").replace("DIALECT", dialect).replace("SINE", sine));
        self.workspace
            .command(MLIR_TRANSLATE)
            .args(["--mlir-to-llvmir", "k.mlir", "-o", "mlir.ll"])
            .succeeds();
    }

    /// The names of the files that went into an output.
    fn used(&self, output: &str) -> Vec<String> {
        let audit = self.workspace.gpushim(["audit", "--deny-foreign", "--format=json", output]).json();
        assert_eq!(audit["unowned"], json!(["/etc/ld.so.cache"]));
        // What another program emitted has no record. Nothing else may be missing.
        let reasons = audit["reasons"].as_array().unwrap();
        assert!(
            reasons.iter().all(|reason| reason.as_str().unwrap().ends_with(".ll has no record")),
            "{reasons:?}"
        );
        let files = audit["packages"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|package| package["files"].as_array().unwrap());
        let name = |file: &Value| {
            Path::new(file.as_str().unwrap()).file_name().unwrap().to_str().unwrap().to_owned()
        };
        files.map(name).collect()
    }

    #[track_caller]
    fn assert_wave(&self, file: &str, arch: &str, version: u32) -> Value {
        let read = readelf(&self.workspace, file);
        let expected =
            json!({ "arch": arch, "code_object_version": version, "kernels": [{ "name": "wave" }] });
        oracles::assert_agrees(&read, &expected);
        assert_eq!(undefined_symbols(&self.workspace, file), [""; 0]);
        read
    }
}

#[apply(test!)]
fn modules_of_triton_julia_and_mlir_become_code_objects_on_each_llvm() {
    need(&[MLIR_TRANSLATE]);
    for (profile, default_version) in
        [(profiles::debian(), 4), (profiles::llvm19(), 5), (profiles::llvm22(), 6)]
    {
        for toolchain in Toolchain::both_routes(profile) {
            toolchain.fixture("triton-amd.ll");
            toolchain.fixture("julia.ll");
            toolchain.write_mlir("rocdl", "__ocml_sin_f32");
            toolchain.builds("triton-amd.ll julia.ll mlir.ll");
            toolchain.assert_wave("triton-amd.co", "gfx90a", 4);
            toolchain.assert_wave("mlir.co", "gfx90a", default_version);
            let julia = toolchain.assert_wave("julia.co", "gfx1030", default_version);
            assert_eq!(julia["kernels"][0]["wavefront_size"], 64);

            let comgr = oracles::comgr_library(4);
            let read = oracles::comgr(&toolchain.workspace, &comgr, &["triton-amd.co".into()]);
            assert_eq!(outline(&read), ["gfx90a: wave"]);
        }
    }
}

#[apply(test!)]
fn modules_of_triton_and_mlir_become_ptx_cubins_and_fatbins() {
    need(&[MLIR_TRANSLATE]);
    for toolchain in Toolchain::both_routes(profiles::llvm19()) {
        toolchain.fixture("triton-nvidia.ll");
        toolchain.write_mlir("nvvm", "__nv_sinf");
        toolchain.builds("triton-nvidia.ll mlir.ll --offload-arch sm_80");
        for cubin in ["triton-nvidia.cubin", "mlir.cubin"] {
            assert_eq!(outline(&[readelf_cubin(&toolchain.workspace, cubin)]), ["sm_80: wave"]);
        }
        toolchain.builds("mlir.ll");
        assert_eq!(outline(&[readelf_cubin(&toolchain.workspace, "mlir.cubin")]), ["sm_90: wave"]);
        assert_mentions(&toolchain.used("mlir.cubin").join(" "), &["libdevice.10.bc", "ptxas"]);
        toolchain.builds("mlir.ll --offload-arch sm_80,sm_90a");
        assert_eq!(outline(&inspect(&toolchain.workspace, "mlir.fatbin")), ["sm_80: wave", "sm_90a: wave"]);

        toolchain.builds("mlir.ll --offload-arch sm_80 -o exact.ptx");
        toolchain.builds("mlir.ll --offload-arch sm_80 -o flush.ptx -- -fgpu-flush-denormals-to-zero");
        assert_mentions(&toolchain.text("exact.ptx"), &[".version 8.4", ".entry wave"]);
        assert!(
            !toolchain.text("exact.ptx").contains(".ftz") && toolchain.text("flush.ptx").contains(".ftz")
        );
    }
}

#[apply(test!)]
fn what_rustc_emits_is_compiled_by_an_llvm_that_is_new_enough() {
    let program = Path::new(env!("CARGO")).with_file_name("rustc");
    let about = Command::new(&program).arg("-vV").succeeds();
    let llvm: u32 = about.split_once("LLVM version: ").unwrap().1.split('.').next().unwrap().parse().unwrap();
    if llvm > 22 {
        skip(format!("this rustc writes the IR of LLVM {llvm}, which is newer than every clang here"));
    }
    let rustc = |toolchain: &Toolchain, target: &str, processor: &str| {
        let mut rustc = Command::new(&program);
        rustc.env("RUSTC_BOOTSTRAP", "1").args([
            "--edition=2024",
            "--crate-type=lib",
            "-O",
            "--emit=llvm-ir,llvm-bc",
        ]);
        rustc.args([format!("--target={target}"), format!("-Ctarget-cpu={processor}")]);
        rustc
            .arg(checkout("tests/fixtures/ir/wave.rs"))
            .arg("--out-dir")
            .arg(toolchain.workspace.dir())
            .succeeds();
    };
    for toolchain in Toolchain::both_routes(profiles::llvm22()) {
        rustc(&toolchain, "amdgcn-amd-amdhsa", "gfx942");
        for input in ["wave.ll", "wave.bc"] {
            toolchain.builds(input);
            toolchain.assert_wave("wave.co", "gfx942", 6);
        }
        let refusal = toolchain.compile("wave.bc --offload-arch gfx90a").fails();
        assert_mentions(&refusal, &["wave.bc was generated for gfx942, and cannot be compiled for gfx90a"]);

        rustc(&toolchain, "nvptx64-nvidia-cuda", "sm_70");
        toolchain.builds("wave.bc --offload-arch sm_80 -- -S -nogpulib");
        assert_mentions(&toolchain.text("wave.ptx"), &[".target sm_80", ".entry wave", ".extern .func"]);
    }
    for toolchain in Toolchain::both_routes(profiles::debian()) {
        rustc(&toolchain, "amdgcn-amd-amdhsa", "gfx90a");
        assert_mentions(
            &toolchain.compile("wave.bc").fails(),
            &[&format!("Producer: 'LLVM{llvm}."), "Reader: 'LLVM 15."],
        );
    }
}

#[apply(test!)]
fn only_the_libraries_that_the_module_and_its_options_need_are_opened() {
    let toolchain = Toolchain::through_library(profiles::debian());
    let libraries = |args: &str, output: &str| {
        toolchain.builds(&format!("-o {output} {args}"));
        Vec::from_iter(toolchain.used(output).into_iter().filter(|name| name.ends_with(".bc")))
    };
    toolchain.workspace.write("plain.ll", "define amdgpu_kernel void @wave() {\n  ret void\n}\n");
    assert_eq!(libraries("plain.ll", "plain.co"), [""; 0]);
    toolchain.workspace.write("k.ll", SINE);
    assert_eq!(
        libraries("k.ll", "exact.co"),
        ["oclc_finite_only_off.bc", "oclc_isa_version_90a.bc", "ocml.bc"]
    );
    let fast = libraries("k.ll -- -ffast-math", "fast.co");
    assert_eq!(fast, ["oclc_finite_only_on.bc", "oclc_isa_version_90a.bc", "ocml.bc"]);
}

#[apply(test!)]
fn both_routes_are_confined_and_audited_and_leave_no_unused_library_code() {
    need_landlock();
    for toolchain in Toolchain::both_routes(profiles::llvm19()) {
        toolchain.fixture("julia.ll");
        toolchain.compile("julia.ll").env("GPUSHIM_HERMETIC", "strict").succeeds();
        let used = toolchain.used("julia.co");
        assert_mentions(&used.join(" "), &["libLLVM.so.19", "lld", "ockl.bc", "oclc_abi_version_500.bc"]);
        assert_eq!(used.iter().any(|name| name == "clang"), toolchain.route == Route::Clang, "{used:?}");

        let outcome = toolchain.compile("julia.ll -o - -- -S -emit-llvm -v").outcome();
        assert_eq!(outcome.stderr.contains("cannot use libLLVM"), toolchain.route == Route::Clang);
        assert_mentions(&outcome.stdout, &["@wave"]);
        assert!(!outcome.stdout.contains("@__ockl_"));
    }
}

#[apply(test!)]
fn several_modules_are_linked_and_several_architectures_bundled() {
    for (llvm, profile) in [(15, profiles::debian()), (22, profiles::llvm22())] {
        for toolchain in Toolchain::both_routes(profile) {
            let workspace = &toolchain.workspace;
            let mark = if toolchain.route == Route::Library { "\u{feff}" } else { "" };
            workspace.write(
                "-a.ll",
                format!("{mark}{}", SINE.replace("__ocml_sin_f32", "helper").replace('\n', "\r\n")),
            );
            workspace.write("b.ll", "define float @helper(float %x) {\n  ret float %x\n}\n");
            workspace.command(llvm_tool(15, "llvm-as")).args(["b.ll", "-o", "b.bc"]).succeeds();
            assert_mentions(&toolchain.compile("./-a.ll").fails(), &["undefined", "helper"]);

            toolchain.builds(
                "./-a.ll b.bc -o k.co --offload-arch gfx90a:xnack+,gfx1030 -- -mcode-object-version=5",
            );
            let images = oracles::unbundle(workspace, llvm, "k.co");
            assert_eq!(images.len(), 2);
            for (image, (arch, lanes)) in images.iter().zip([("gfx1030", 32), ("gfx90a:xnack+", 64)]) {
                let read = toolchain.assert_wave(image.to_str().unwrap(), arch, 5);
                assert_eq!(read["kernels"][0]["wavefront_size"], lanes);
            }
        }
    }
}

#[apply(test!)]
fn bad_ir_gets_llvms_diagnostic_and_leaves_no_output() {
    let body = |lines: &str| {
        format!("define amdgpu_kernel void @k(ptr addrspace(1) %p) {{\n  {lines}\n  ret void\n}}\n")
    };
    let cases = [
        (body("frob i32 1"), "bad.ll:2:3"),
        (body("store i32 %b, ptr addrspace(1) %p\n  %b = add i32 1, 2"), "does not dominate all uses"),
        (body("call void asm sideeffect \"frob\", \"\"()"), "invalid instruction"),
        (body("call void @llvm.nvvm.membar.gl()") + "declare void @llvm.nvvm.membar.gl()", "Cannot select"),
        ("BC\u{0}\u{1}".to_owned(), "bad.ll"),
    ];
    for toolchain in [profiles::debian(), profiles::llvm22()].into_iter().flat_map(Toolchain::both_routes) {
        for (text, diagnostic) in &cases {
            toolchain.workspace.write("bad.ll", text);
            let message = toolchain.compile("bad.ll").fails();
            assert_mentions(&message, &[diagnostic]);
            assert!(
                !message.contains("Stack dump") && !toolchain.workspace.path("bad.co").exists(),
                "{message}"
            );
        }
    }
}

#[apply(test!)]
fn a_request_that_cannot_be_met_is_refused_before_compiling() {
    let toolchain = Toolchain::through_library(profiles::debian());
    toolchain.workspace.write("k.ll", SINE);
    toolchain.workspace.write("host.ll", "target triple = \"x86_64-pc-linux-gnu\"\n");
    toolchain.workspace.write("xnack.ll", "attributes #0 = { \"target-features\"=\"+xnack\" }\n");
    toolchain.workspace.write("cut.bc", b"BC\xc0\xde\x35\x14");
    toolchain.fixture("triton-amd.ll");
    for (args, message) in [
        ("host.ll", "host.ll is IR for x86_64-pc-linux-gnu"),
        ("cut.bc", "cut.bc: damaged or truncated LLVM bitcode"),
        ("--lang ir -", "must be a regular file"),
        ("triton-amd.ll -- -mcode-object-version=5", "fixes code object version 4"),
        ("triton-amd.ll --offload-arch sm_80", "was generated for amdgcn-amd-amdhsa"),
        ("xnack.ll --offload-arch gfx90a:xnack-", "was generated for xnack+"),
        ("k.ll --offload-arch gfx942", "does not support gfx942"),
        ("k.ll --offload-arch sm_80", "the profile has no cuda"),
        ("k.ll --offload-arch sm_80,gfx90a", "both AMD and NVIDIA"),
        ("k.ll --offload-arch gfx908,gfx90a -- -S", "one architecture's code"),
        ("k.ll -- -mcode-object-version=6", "Unsupported AMDHSA Code Object Version 6"),
        ("k.ll -- -fsanitize=address", "`-fsanitize=address` does not apply"),
        ("k.ll -- -mllvm", "`-mllvm` does not apply"),
        ("k.ll -o k.ll -- -S -emit-llvm", "is one of the inputs"),
    ] {
        assert_mentions(&toolchain.compile(args).fails(), &[message]);
    }
}
