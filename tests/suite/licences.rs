//! Every dependency can be shipped inside a program under this project's licence.

use std::process::Command;

use crate::support::components::checkout;
use crate::support::workspace::Run;

const PERMISSIVE: &[&str] =
    &["Apache-2.0", "MIT", "BSD-2-Clause", "BSD-3-Clause", "0BSD", "ISC", "Zlib", "CC0-1.0", "Unicode-3.0"];

fn is_permissive(expression: &str) -> bool {
    // Older crates write `MIT/Apache-2.0`.
    spdx::Expression::parse_mode(expression, spdx::ParseMode::LAX).is_ok_and(|expression| {
        expression.evaluate(|term| term.license.id().is_some_and(|id| PERMISSIVE.contains(&id.name)))
    })
}

#[apply(test!)]
fn every_dependency_has_a_permissive_licence() {
    assert!(is_permissive("MIT OR GPL-3.0-only") && !is_permissive("MIT AND GPL-3.0-only"));
    let tree = Command::new(env!("CARGO"))
        .args(["tree", "--locked", "--edges=normal,build", "--prefix=none", "--format={l}|{p}"])
        .current_dir(checkout(""))
        .succeeds();
    assert!(tree.contains("|clap "), "{tree}");
    let refused: Vec<_> =
        tree.lines().filter(|line| !is_permissive(line.split('|').next().unwrap())).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}
