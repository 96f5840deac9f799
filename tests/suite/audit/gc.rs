//! `gpushim gc`

use std::fs;

use crate::support::project::{Project, files_below};
use crate::support::small::{backdate, backdate_files_below};
use crate::support::workspace::{Run, assert_mentions};

fn is_recorded(project: &Project, output: &str) -> bool {
    let outcome = project.gpushim(["audit", "--deny-incomplete", output]).outcome();
    assert!(outcome.code == Some(0) || outcome.stderr.contains("has no audit record"), "{}", outcome.stderr);
    outcome.code == Some(0)
}

#[apply(test!)]
fn old_records_go_unless_a_kept_link_needs_them() {
    let project = Project::new();
    project.shell("echo 'int old;' > old.c; $CC -c main.c; $CC -c old.c");
    backdate_files_below(&project.state(), 40 * 24);
    project.shell("$CC main.o -o app");
    project.gpushim(["gc"]).succeeds();
    assert_mentions(&project.gpushim(["gc", "--max-age", "30d", "--dry-run"]).succeeds(), &["would remove"]);
    assert!(is_recorded(&project, "old.o"));
    project.gpushim(["gc", "--max-age", "30d"]).succeeds();
    assert!(!is_recorded(&project, "old.o") && is_recorded(&project, "app"));
}

#[apply(test!)]
fn a_kept_link_keeps_every_step_behind_it_whatever_their_times() {
    let project = Project::new();
    // Each record is dated before its input's, as a coarse clock or a copy of the store can leave them.
    for (step, days) in [("-E main.c -o main.i", 40), ("-S main.i", 41), ("-c main.s", 42)] {
        let earlier = project.records();
        project.clang(step).succeeds();
        let made = project.records().into_iter().find(|record| !earlier.contains(record)).unwrap();
        backdate(&made, days * 24);
    }
    project.clang("main.o -o app").succeeds();
    project.gpushim(["gc", "--max-age", "30d"]).succeeds();
    assert_eq!(project.audit("app").names("sources"), ["main.c", "main.i", "main.s"]);

    backdate_files_below(&project.state(), 40 * 24);
    project.gpushim(["gc", "--max-age", "30d"]).succeeds();
    assert!(project.records().is_empty());
}

#[apply(test!)]
fn the_oldest_records_go_until_the_rest_fit() {
    let project = Project::new();
    project.shell("echo 'int old;' > old.c; $CC -c old.c");
    backdate_files_below(&project.state(), 24);
    project.shell("$CC -c main.c");
    let size =
        || files_below(&project.state()).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    let limit = size() - 1;
    project.gpushim(["gc", "--max-size", &limit.to_string()]).succeeds();
    assert!(size() <= limit && !is_recorded(&project, "old.o") && is_recorded(&project, "main.o"));
    for size in ["", "1.5G", "G", "3X", "99999999999T"] {
        assert_eq!(project.gpushim(["gc", "--max-size", size]).outcome().code, Some(2), "{size}");
    }
}

#[apply(test!)]
fn only_gpushims_own_files_are_removed() {
    let project = Project::new();
    project.shell(
        "head -c 2000000 /dev/zero | tr '\\0' ' ' > large.h; sleep 2.1; $CC -c main.c -include large.h",
    );
    let (state, cache) = (project.state(), project.home().join(".cache/gpushim"));
    assert!(!files_below(&cache.join("hashes")).is_empty());
    project.write(state.join("records/.gpushim-tmp-left"), "by a killed compile");

    let hash = "0123456789abcdef0123456789abcdef";
    let elsewhere = project.write(project.outside("elsewhere").join(hash), "mine");
    let strays = ["notes.txt", "records/notes.txt", "index/0/notes.txt", "shared/mine/notes.txt"]
        .map(|name| state.join(name));
    let mut mine: Vec<_> =
        strays.into_iter().chain([cache.join("notes.txt"), cache.join("hashes/notes.txt")]).collect();
    mine.iter().for_each(|file| _ = project.write(file, "mine"));
    for link in [cache.join("linked"), state.join("shared").join(hash)] {
        symlink::symlink_dir(elsewhere.parent().unwrap(), &link).unwrap();
        mine.push(link.join(hash));
    }
    backdate_files_below(&project.home(), 24);

    project.gpushim(["gc", "--max-size", "0"]).succeeds();
    let mut left = [files_below(&state), files_below(&cache)].concat();
    left.sort();
    mine.sort();
    assert_eq!(left, mine);
    assert_eq!(fs::read(elsewhere).unwrap(), b"mine");
}

#[apply(test!)]
fn a_build_that_races_with_gc_is_fully_recorded() {
    let project = Project::new();
    project.shell("$CC -c main.c");
    backdate_files_below(&project.state(), 365 * 24);
    std::thread::scope(|scope| {
        let build = scope.spawn(|| project.shell("for n in 1 2 3 4 5 6; do echo \"int v$n;\" > u$n.c; $CC -c u$n.c; done; $CC main.c u?.o -o app"));
        while !build.is_finished() {
            project.gpushim(["gc"]).succeeds();
        }
    });
    assert!(is_recorded(&project, "app"));
}
