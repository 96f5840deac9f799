//! `gpushim diff`

use std::fs;

use crate::support::small::Small;
use crate::support::workspace::{GPUSHIM, Run, Workspace, assert_mentions};

fn differences(workspace: &Workspace, a: &str, b: &str) -> String {
    let outcome = workspace.gpushim(["diff", a, b]).outcome();
    assert_eq!((outcome.code, &*outcome.stderr), (Some(i32::from(!outcome.stdout.is_empty())), ""));
    outcome.stdout
}

#[apply(test!)]
fn profiles_locks_and_outputs_are_compared() {
    let mut small = Small::assembled();
    let moved = small.workspace.outside("moved");
    small.workspace.command("cp").arg("-r").arg(&small.libs).arg(&moved).succeeds();
    small.libs = moved;
    let workspace = &small.workspace;
    small.assemble("gfx90a").args(["-o", "moved"]).succeeds();
    assert_eq!(differences(workspace, ".gpushim", "moved"), "");

    fs::remove_file(small.libs.join("asanrtl.bc")).unwrap();
    let saved = small.assemble("gfx908").args(["-o", "other", "--json"]).succeeds();
    workspace.write("saved on Windows", format!("\u{feff}{}", saved.replace('\n', "\r\n")));
    assert_eq!(differences(workspace, "saved on Windows", "other"), "");
    let lines = differences(workspace, ".gpushim/gpushim.lock", "other");
    assert_mentions(&lines, &["~ device-libs: unmanaged (path /", "~ offload-arch: gfx90a -> gfx908\n"]);
    assert_eq!(lines.lines().count(), 2, "{lines}");
    let mut piped = workspace.command("bash");
    piped.args(["-c", r#""$0" diff <(cat .gpushim/gpushim.lock) other"#, GPUSHIM]);
    assert_eq!(piped.outcome().stdout, lines);

    small.compile("a.co").succeeds();
    workspace.write("wave.cl", "kernel void wave(global float *x) { x[0] = 1; }\n");
    small.compile("b.co").succeeds();
    assert_eq!(differences(workspace, "a.co", "a.co"), "");
    assert_mentions(&differences(workspace, "a.co", "b.co"), &["~ file ", "wave.cl"]);
    assert_mentions(
        &workspace.gpushim(["diff", "a.co", "other"]).fails(),
        &["other is a profile", "a.co is neither"],
    );
    assert_mentions(&workspace.gpushim(["diff", "other", "absent"]).fails(), &["cannot read absent"]);
}
