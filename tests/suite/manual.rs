//! The manual's tour of the commands runs, and its links lead somewhere.

use std::fs;

use crate::support::components::checkout;
use crate::support::guide::shell_blocks;
use crate::support::profiles;
use crate::support::workspace::{GPUSHIM, Run, Workspace, assert_mentions};

#[test]
fn the_tour_of_the_commands_runs() {
    let Some(_) = profiles::debian() else { return };
    let workspace = Workspace::new();
    workspace.write("saxpy.hip", fs::read(checkout("examples/saxpy.hip")).unwrap());
    let script = format!("gpushim() {{ \"$0\" \"$@\"; }}\n{}", shell_blocks("commands.md").concat());
    let output = workspace.command("bash").args(["-euc", &script, GPUSHIM]).succeeds();
    assert_mentions(&output, &["chosen", "gfx90a code object", "none foreign", "HIP version"]);
}

#[test]
fn every_link_leads_to_a_file_and_every_page_is_in_the_readme() {
    let pages: Vec<_> = fs::read_dir(checkout("docs")).unwrap().map(|page| page.unwrap().path()).collect();
    for page in pages.iter().cloned().chain(["README.md", "ARCHITECTURE.md"].map(checkout)) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
    let readme = fs::read_to_string(checkout("README.md")).unwrap();
    for page in pages {
        assert_mentions(&readme, &[&format!("(docs/{})", page.file_name().unwrap().display())]);
    }
}
