//! Several gpushims at once, and packages that go while one runs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

use crate::support::oracles::readelf;
use crate::support::profiles::OPENCL_KERNEL;
use crate::support::small::Small;
use crate::support::workspace::{Run, assert_mentions};

fn all_succeed_at_once(commands: impl IntoIterator<Item = Command>) {
    thread::scope(|scope| {
        commands.into_iter().for_each(|mut command| _ = scope.spawn(move || command.succeeds()))
    });
}

/// Starts a compile, calls `meanwhile` once clang has opened a header, and lets the compile go on.
fn compile_around(small: &Small, flags: &[&str], meanwhile: impl FnOnce()) -> std::process::Output {
    small.workspace.write("wave.cl", format!("#include \"gate.h\"\n{OPENCL_KERNEL}"));
    small.workspace.command("mkfifo").arg("gate.h").succeeds();
    let compile = small.compile("wave.co").args(flags).stderr(Stdio::piped()).spawn().unwrap();
    let mut gate = File::options().write(true).open(small.workspace.path("gate.h")).unwrap();
    meanwhile();
    gate.write_all(b"\n").unwrap();
    drop(gate);
    small.workspace.write("wave.cl", OPENCL_KERNEL);
    compile.wait_with_output().unwrap()
}

#[apply(test!)]
fn racing_assembles_all_succeed() {
    let small = Small::new();
    all_succeed_at_once(["gfx90a", "gfx908"].repeat(3).into_iter().map(|arch| small.assemble(arch)));
    assert_eq!(small.generations().len(), 2, "{:?}", small.generations());
    for generation in small.generations() {
        small.workspace.gpushim(["verify", "-p"]).arg(generation).succeeds();
    }
    assert!(["gfx90a", "gfx908"].contains(&&*small.compiled_arch()));
}

#[apply(test!)]
fn a_compile_stays_on_the_generation_that_it_started_with() {
    let small = Small::assembled();
    small.compile("before.co").succeeds();
    let first = small.generation();
    let output = compile_around(&small, &[], || {
        small.assemble("gfx908").succeeds();
        // Whatever it now looked up through the profile's path, the linker for one, would be gone.
        fs::remove_dir_all(small.generation()).unwrap();
    });
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(readelf(&small.workspace, "wave.co"), readelf(&small.workspace, "before.co"));
    assert_eq!(small.generations(), [first]);
}

#[apply(test!)]
fn a_verbose_compile_that_a_new_generation_overtakes_leaves_no_output() {
    // The second case switches there and back.
    for archs in [&["gfx908"][..], &["gfx908", "gfx90a"]] {
        let small = Small::assembled();
        let output = compile_around(&small, &["-v"], || {
            archs.iter().for_each(|arch| _ = small.assemble(arch).succeeds());
        });
        let printed = String::from_utf8_lossy(&output.stderr);
        assert_mentions(&printed, &["/.gpushim/toolchain/bin", "was assembled again during this compile"]);
        assert!(output.status.code() == Some(1) && !small.workspace.path("wave.co").exists());
    }
}

#[apply(test!)]
fn a_verbose_compile_outlasts_an_assemble_that_changes_nothing() {
    let small = Small::assembled();
    let output = compile_around(&small, &["-v"], || _ = small.assemble("gfx90a").succeeds());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(readelf(&small.workspace, "wave.co")["arch"], "gfx90a");
}

#[apply(test!)]
fn a_source_that_is_saved_during_its_compile_makes_the_audit_incomplete() {
    let small = Small::assembled();
    let output = compile_around(&small, &[], || _ = small.workspace.write("wave.cl", "// edited\n"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let audit = small.workspace.gpushim(["audit", "--deny-incomplete", "wave.co"]).outcome();
    assert_eq!(audit.code, Some(1));
    assert_mentions(&audit.stdout, &["wave.cl was changed or removed during the compile"]);
}

#[apply(test!)]
fn sixty_four_shims_at_once_are_all_recorded() {
    let small = Small::assembled();
    fs::create_dir(small.workspace.path("build")).unwrap();
    // Otherwise each of them reads the system's package lists, which takes an unoptimised build a second.
    small.compile("first.co").succeeds();
    all_succeed_at_once((0..64).map(|number| {
        let mut compile = small.compile(&format!("build/{number}.o"));
        compile.args(["-c", "-nogpulib", "-Xclang", "-disable-llvm-passes", &format!("-Dwave=wave{number}")]);
        compile
    }));
    let audit = small.workspace.gpushim(["audit", "--deny-incomplete", "--deny-foreign", "build"]).succeeds();
    assert_mentions(&audit, &["64 compiles"]);
    let outputs = (0..64).map(|number| fs::read(small.workspace.path(format!("build/{number}.o"))).unwrap());
    assert_eq!(BTreeSet::from_iter(outputs).len(), 64);
}

#[apply(test!)]
fn a_package_that_is_removed_during_a_build_is_named_and_never_replaced() {
    let small = Small::assembled();
    // The system has the same libraries, in the place where this clang looks by itself.
    let during = compile_around(&small, &[], || fs::remove_dir_all(&small.libs).unwrap());
    // Clang may have read them already.
    assert_eq!(during.status.success(), small.workspace.path("wave.co").exists());
    let compile = small.workspace.gpushim(["compile", "wave.cl", "-o", "next.co"]);
    for mut next in [small.compile("next.co"), compile] {
        assert_mentions(&next.fails(), &["unmanaged (path /", "device-libs", "gpushim verify"]);
        assert!(!small.workspace.path("next.co").exists());
    }
}
