//! When precompiled headers are built, built again and removed.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, SystemTime};

use super::{BARE_HOST, Log, always, cached, clangxx, effects, filler, same};
use crate::support::project::{Project, files_below};
use crate::support::small::backdate;
use crate::support::workspace::Run;

const BIG: &str = "\"big.h\"";

fn project() -> Project {
    let project = Project::new();
    write_header(&project, 41);
    project.write("main.hip", "#include \"big.h\"\nint answer = ANSWER;\n");
    project
}

fn write_header(project: &Project, answer: usize) {
    project.write("big.h", format!("#pragma once\n#define ANSWER {answer}\n{}", filler("big")));
    // A file that has only just changed is not cached.
    thread::sleep(Duration::from_millis(30));
}

#[apply(test!)]
fn they_are_built_once_when_wanted_twice_and_again_when_damaged() {
    let project = project();
    let args = format!("{BARE_HOST} main.hip");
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
    assert!(!stale.exists(), "the cache is over its limit");
    assert_eq!(same(&project, 1, &args).used(), [BIG]);

    let expected = fs::read(project.path("out")).unwrap();
    for name in ["headers.pch", "manifest"] {
        let [file] = &cached(&project, name)[..] else { panic!("there is not exactly one {name}") };
        let mut bytes = fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(file, bytes).unwrap();
        let (effects, log) = effects(&project, &mut always(clangxx(&project, &args)));
        assert_eq!((log.all("building"), log.used()), (vec![BIG], vec![BIG]), "{name}");
        assert!(effects.output.unwrap() == expected && effects.stderr.is_empty());
    }

    project.gpushim(["gc", "--max-size=0"]).succeeds();
    assert!(cached(&project, "headers.pch").is_empty());
}

#[apply(test!)]
fn an_entry_waits_until_enough_sources_have_wanted_it() {
    let project = project();
    project.write("large.h", format!("#pragma once\n{}", filler("large")));
    let builds = |numbers: RangeInclusive<usize>, text: &str| {
        numbers.clone().for_each(|number| _ = project.write(format!("{number}.hip"), text));
        let built = |number: usize| {
            let (_, log) = effects(&project, &mut clangxx(&project, &format!("{BARE_HOST} {number}.hip")));
            Vec::from_iter(log.all("building").into_iter().map(|includes| format!("{number}: {includes}")))
        };
        Vec::from_iter(numbers.flat_map(built))
    };
    assert_eq!(builds(1..=8, "#include \"large.h\"\n"), ["2: \"large.h\""]);
    // Half of this one is in the first, and only a compile shows that the sources now go further.
    assert_eq!(builds(11..=22, "#include \"large.h\"\n#include \"big.h\"\n"), ["22: \"large.h\" \"big.h\""]);
}

#[apply(test!)]
fn no_smaller_entry_is_built_while_another_compile_builds_a_larger_one() {
    let project = project();
    project.write("large.h", format!("#pragma once\n{}", filler("large")));
    project.write("main.hip", "#include \"large.h\"\n#include \"big.h\"\n");
    let compile = |name: &str| clangxx(&project, &format!("{BARE_HOST} {name}.hip"));
    let builds = |name: &str| effects(&project, &mut compile(name)).1.all("building").join(", ");
    for name in ["a", "b", "c", "d", "e"] {
        project.write(format!("{name}.hip"), "#include \"large.h\"\n");
        assert_eq!(builds(name), "");
    }
    effects(&project, &mut always(compile("main")));
    let [manifest] = &cached(&project, "manifest")[..] else { panic!("there is not exactly one entry") };
    fs::rename(manifest, manifest.with_file_name("building")).unwrap();
    assert_eq!(builds("main"), "");
    assert_eq!(builds("a"), "\"large.h\"");
}

#[apply(test!)]
fn while_another_compile_builds_for_the_gpu_this_one_builds_for_the_host() {
    let project = project();
    let both = BARE_HOST.replace("--offload-host-only", "main.hip");
    let compile = || effects(&project, clangxx(&project, &both).env("GPUSHIM_JOBS", "1")).1;
    effects(&project, &mut always(clangxx(&project, &format!("{both} --offload-device-only"))));
    let [manifest] = &cached(&project, "manifest")[..] else { panic!("there is not exactly one entry") };
    fs::rename(manifest, manifest.with_file_name("building")).unwrap();
    assert!(compile().0.is_empty());
    project.write("next.hip", "#include \"big.h\"\n");
    let next = both.replace("main", "next");
    let (_, log) = effects(&project, clangxx(&project, &next).env("GPUSHIM_JOBS", "1"));
    assert_eq!((log.all("building"), log.used()), (vec![BIG], vec![BIG]));
}

#[apply(test!)]
fn a_header_that_was_edited_since_the_first_compile_is_not_precompiled_at_the_second() {
    let project = project();
    project.write("stable.h", format!("#pragma once\n{}", filler("stable")));
    project.write("main.hip", "#include \"stable.h\"\n#include \"big.h\"\n");
    let args = format!("{BARE_HOST} main.hip");
    same(&project, 1, &args);
    write_header(&project, 42);
    assert_eq!(same(&project, 1, &args).all("building"), ["\"stable.h\""]);
}

#[apply(test!)]
fn an_edit_is_seen_and_a_header_that_keeps_changing_is_left_alone() {
    let project = project();
    let args = format!("{BARE_HOST} main.hip");
    assert_eq!(same(&project, 2, &args).used(), [BIG]);

    // Clang itself compares only the size and this time.
    let modified = project.path("big.h").metadata().unwrap().modified().unwrap();
    write_header(&project, 42);
    File::open(project.path("big.h")).unwrap().set_modified(modified).unwrap();
    assert_eq!(same(&project, 2, &args).used(), [BIG]);

    write_header(&project, 43);
    assert!(same(&project, 3, &args).0.is_empty());
    assert_eq!(effects(&project, &mut always(clangxx(&project, &args))).1.used(), [BIG]);
}

#[apply(test!)]
fn an_entry_that_keeps_costing_a_second_compile_is_left_alone() {
    let project = project();
    project.write("big.h", format!("#pragma once\n{}static void unused() {{}}\n", filler("big")));
    let is_compiled_twice = |number: usize| {
        project.write(format!("{number}.hip"), "#include \"big.h\"\n");
        let log = same(&project, if number == 0 { 2 } else { 1 }, &format!("{BARE_HOST} -Wall {number}.hip"));
        !log.all("compiling again without").is_empty()
    };
    assert_eq!([0, 1, 2, 3].map(is_compiled_twice), [true, true, true, false]);
}

#[apply(test!)]
fn a_source_that_cost_a_second_compile_is_tried_again_once_edited_or_after_several_builds() {
    let project = project();
    project.write("big.h", format!("#pragma once\n{}static void unused() {{}}\n", filler("big")));
    project.write("main.hip", "#include \"big.h\"\n");
    let args = format!("{BARE_HOST} -Wall main.hip");
    same(&project, 2, &args);
    let is_tried_an_hour_later = || {
        let files = files_below(&project.home().join(".cache/gpushim/precompiled"));
        let marks =
            files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "plain"));
        marks.for_each(|mark| backdate(mark, 1));
        !effects(&project, &mut clangxx(&project, &args)).1.all("compiling again without").is_empty()
    };
    assert!(is_tried_an_hour_later());
    backdate(&project.path("main.hip"), 2);
    assert_eq!((1..=10).find(|_| is_tried_an_hour_later()), Some(10));
}

#[apply(test!)]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let project = project();
    fs::write(project.home().join(".cache"), "").unwrap();
    assert!(same(&project, 2, &format!("{BARE_HOST} main.hip")).0.is_empty());
}
