//! When precompiled headers are built, built again and removed.

use std::fs::{self, File};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, SystemTime};

use super::{Log, cached, clangxx, effects, same};
use crate::support::components::need;
use crate::support::project::Project;
use crate::support::workspace::{Run, Workspace};

const FLAGS: &str = "-O1 --offload-host-only -c";
const SOURCE: &str = "double root(double x) { return sqrt(x); }\n";

#[apply(test!)]
fn they_are_built_once_when_wanted_twice_and_again_when_damaged() {
    let project = Project::new();
    project.write("main.hip", SOURCE);
    let args = format!("{FLAGS} main.hip");
    assert!(same(&project, 1, &args).0.is_empty() && cached(&project, "headers.pch").is_empty());

    let stale = project.home().join(".cache/gpushim/precompiled").join("0".repeat(32));
    let oversized = File::create(&stale).unwrap();
    oversized.set_len(2 << 30).unwrap();
    oversized.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    let racers: Vec<_> = (0..3)
        .map(|index| {
            let mut command = project.command(project.profile.join("bin/clang++"));
            command.args(format!("{args} -o {index}.o").split(' '));
            command.env("GPUSHIM_LOG", "1").stderr(Stdio::piped()).spawn().unwrap()
        })
        .collect();
    let logs = racers.into_iter().map(|racer| racer.wait_with_output().unwrap().stderr);
    let builds: usize = logs.map(|log| Log::of(&String::from_utf8_lossy(&log)).all("building").len()).sum();
    assert_eq!(builds, 1);
    let expected = fs::read(project.path("out")).unwrap();
    assert!((0..3).all(|index| fs::read(project.path(format!("{index}.o"))).unwrap() == expected));
    assert!(!stale.exists(), "the cache is over its limit");

    for name in ["headers.pch", "manifest"] {
        let [file] = &cached(&project, name)[..] else { panic!("there is not exactly one {name}") };
        let mut bytes = fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(file, bytes).unwrap();
        let (effects, log) = effects(&project, &mut clangxx(&project, &args));
        assert_eq!((log.all("building"), log.used()), (vec![""], vec![""]), "{name}");
        assert!(effects.output.unwrap() == expected && effects.stderr.is_empty());
    }

    project.gpushim(["gc", "--max-size=0"]).succeeds();
    assert!(cached(&project, "headers.pch").is_empty());
}

#[apply(test!)]
fn further_headers_wait_until_many_sources_have_wanted_them() {
    let project = Project::new();
    let built = |index: usize| {
        project.write(format!("{index}.hip"), "#include <map>\n");
        let (_, log) = effects(&project, &mut clangxx(&project, &format!("{FLAGS} {index}.hip")));
        log.all("building").into_iter().map(|includes| format!("{index}: own {includes}")).collect::<Vec<_>>()
    };
    assert_eq!(Vec::from_iter((1..=16).flat_map(built)), ["2: own ", "16: own <map>"]);
}

#[apply(test!)]
fn an_edit_to_a_toolchain_header_is_seen() {
    need(&["/usr/lib/llvm-15/bin/clang", "/usr/include/hip"]);
    let workspace = Workspace::new();
    let hip = workspace.outside("hip");
    for part in ["include", "share"] {
        fs::create_dir_all(hip.join(part)).unwrap();
        workspace.command("cp").arg("-rL").arg(format!("/usr/{part}/hip")).arg(hip.join(part)).succeeds();
    }
    let header = hip.join("include/hip/answer.h");
    fs::write(&header, "#pragma once\n#define ANSWER 41\n").unwrap();
    let profile = workspace.outside("profile");
    let choice = ["--from=system", "--use=clang=clang-15", "--lang=hip", "--offload-arch=gfx90a"];
    let mut assemble = workspace.gpushim(["assemble", "--no-check", &format!("--use=hip={}", hip.display())]);
    assemble.args(choice).arg("-o").arg(&profile).succeeds();
    let project = Project::with(workspace, profile);
    project.write("main.hip", "#include <hip/answer.h>\nint answer = ANSWER;\n");
    let args = format!("{FLAGS} main.hip");
    // A file that has only just changed is not precompiled.
    thread::sleep(Duration::from_secs(2));
    assert_eq!(same(&project, 2, &args).used(), ["<hip/answer.h>"]);
    let before = fs::read(project.path("out")).unwrap();

    // Clang itself compares only the size and this time.
    let modified = header.metadata().unwrap().modified().unwrap();
    fs::write(&header, "#pragma once\n#define ANSWER 42\n").unwrap();
    File::open(&header).unwrap().set_modified(modified).unwrap();
    same(&project, 1, &args);
    assert!(fs::read(project.path("out")).unwrap() != before);
}

/// Adds a header to the C++ library, which makes it the toolchain's, and gives the flags for that.
fn with_library_header(project: &Project, name: &str, text: &str) -> String {
    project.write(format!("library/{name}"), text);
    let own = format!("{}/library", project.dir().display());
    // A file that has only just changed is not precompiled.
    thread::sleep(Duration::from_secs(2));
    let dirs = ["/usr/include/c++/12", "/usr/include/x86_64-linux-gnu/c++/12", &own];
    format!("{FLAGS} {}", dirs.map(|dir| format!("-stdlib++-isystem {dir}")).join(" "))
}

#[apply(test!)]
fn headers_whose_definitions_would_change_places_are_not_precompiled() {
    let project = Project::new();
    let header = "#pragma once\nextern \"C\" { void second() {} void first() {} }\n";
    let flags = with_library_header(&project, "pair", header);
    project.write("main.hip", "#include <pair>\n");
    let log = same(&project, 2, &format!("{flags} main.hip"));
    assert_eq!((log.all("building"), log.used()), (vec!["", "<pair>"], vec![""]));
}

#[apply(test!)]
fn a_header_that_redefines_assert_is_not_precompiled_after_cassert() {
    let project = Project::new();
    let header = "#pragma once\n#undef assert\n#define assert(x) if (!(x)) __builtin_trap()\n";
    let flags = with_library_header(&project, "trapping", header);
    project.write("main.hip", "#include <cassert>\n#include <trapping>\nvoid f(int x) { assert(x); }\n");
    let log = same(&project, 2, &format!("{flags} main.hip"));
    assert_eq!((log.all("building"), log.used()), (vec!["", "<cassert> <trapping>"], vec![""]));
}

#[apply(test!)]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let project = Project::new();
    project.write("main.hip", SOURCE);
    fs::write(project.home().join(".cache"), "").unwrap();
    assert!(same(&project, 1, &format!("{FLAGS} main.hip")).0.is_empty());
}
