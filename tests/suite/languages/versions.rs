//! Code object versions, and a clang that can make no code object at all.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Project;
use crate::support::components::need;
use crate::support::oracles::{inspect, readelf};
use crate::support::profiles::OPENCL_KERNEL;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn version_of(project: &Project, args: &str) -> serde_json::Value {
    project.workspace.write("k.cl", OPENCL_KERNEL);
    project.compile(&format!("k.cl {args}")).succeeds();
    readelf(&project.workspace, "k.co")["code_object_version"].clone()
}

#[apply(test!)]
fn clangs_default_is_recorded_and_not_passed() {
    for (llvm, default, other) in [(15, 4, 5), (19, 5, 4), (22, 6, 5)] {
        let project = Project::on(llvm);
        assert_eq!(version_of(&project, ""), default);
        assert_eq!(
            project.lock()["components"]["clang"]["facts"]["clang"]["default_code_object_version"],
            default
        );
        assert!(!project.compile("k.cl --print-command").succeeds().contains("code-object-version"));
        assert_eq!(version_of(&project, &format!("-- -mcode-object-version={other}")), other);
    }
}

#[apply(test!)]
fn the_old_spelling_of_version_3_is_translated_with_a_warning() {
    let project = Project::on(15);
    let outcome = project.cxx("-nogpuinc -c bare.hip -mcode-object-v3").outcome();
    assert_mentions(&outcome.stderr, &["warning: -mcode-object-v3 is deprecated"]);
    assert_eq!(inspect(&project.workspace, "bare.o")[0]["code_object_version"], 3);
}

/// No package to be had lacks the backend. This stand-in is the real clang, except that it leaves
/// AMDGPU out when asked for its targets, which is all that gpushim goes by.
#[apply(test!)]
fn a_clang_without_the_backend_still_emits_ir() {
    need(&["/usr/lib/llvm-15/bin/clang"]);
    let home = Workspace::new();
    let script = "#!/bin/sh
case \"$*\" in
*print-targets*) /usr/lib/llvm-15/bin/clang \"$@\" | /bin/grep -v amdgcn ;;
*) exec /usr/lib/llvm-15/bin/clang \"$@\" ;;
esac
";
    let clang = home.write("llvm/bin/clang", script);
    fs::set_permissions(&clang, fs::Permissions::from_mode(0o755)).unwrap();
    let mut assemble = home.gpushim("assemble --from=system --offload-arch=gfx90a --no-check".split(' '));
    assemble.arg(format!("--use=clang={}", clang.display())).succeeds();

    let project = Project::with(home.path(".gpushim"), 15);
    project.workspace.write("k.cl", OPENCL_KERNEL);
    let mut emit = project.compile("k.cl -o k.bc -- -c -emit-llvm");
    emit.env("GPUSHIM_ALLOW", "/usr/lib").succeeds();
    assert_eq!(inspect(&project.workspace, "k.bc")[0]["kind"], "bitcode");
    for source in ["k.cl", "k.bc"] {
        assert_mentions(&project.compile(source).fails(), &["clang", "without the amdgcn backend"]);
    }
}
