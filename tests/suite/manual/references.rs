//! What the pages link to, and what they repeat from elsewhere.

use std::fs;

use super::{pages, read};
use crate::support::components::checkout;
use crate::support::workspace::assert_mentions;

/// As GitHub makes them from headings.
fn anchors(page: &str) -> Vec<String> {
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    let headings = prose.filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").replace(is_dropped, "")).collect()
}

#[apply(test!)]
fn every_link_leads_to_a_file_or_a_heading() {
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { checkout(&page) } else { checkout(&page).with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{page} links to {link}");
        }
    }
}

#[apply(test!)]
fn the_readme_lists_every_page() {
    for page in pages().iter().filter(|page| *page != "README.md") {
        assert_mentions(&read("README.md"), &[&format!("({page})")]);
    }
}

#[apply(test!)]
fn the_oldest_rust_is_the_manifests_and_only_two_pages_state_it() {
    let oldest = env!("CARGO_PKG_RUST_VERSION");
    for page in pages() {
        let text = read(&page);
        let words: Vec<_> = text.split_whitespace().collect();
        let stated = words.windows(2).filter(|pair| pair[0] == "Rust" && pair[1].starts_with("1."));
        let expected = ["README.md", "docs/install.md"].contains(&page.as_str()).then_some(oldest);
        assert_eq!(Vec::from_iter(stated.map(|pair| pair[1])), expected.as_slice(), "{page}");
    }
    let recipe = read("spack/spack_repo/gpushim/packages/gpushim/package.py");
    assert_mentions(&recipe, &[&format!("rust@{oldest}:")]);
}

#[apply(test!)]
fn each_fuzz_target_is_declared_and_listed_and_calls_its_check() {
    let checks = read("src/fuzzing.rs");
    let public = checks.lines().filter(|line| line.starts_with("pub "));
    let exported = Vec::from_iter(
        public.flat_map(|line| line.split(|sign: char| !sign.is_alphanumeric() && sign != '_')),
    );
    for target in fs::read_dir(checkout("fuzz/targets")).unwrap().map(|target| target.unwrap().path()) {
        let name = target.file_stem().unwrap().display();
        assert_mentions(&fs::read_to_string(&target).unwrap(), &[&format!("gpushim::fuzzing::{name}(")]);
        assert!(exported.contains(&&*name.to_string()), "src/fuzzing.rs exports no {name}");
        assert_mentions(&read("fuzz/Cargo.toml"), &[&format!("targets/{name}.rs")]);
        assert_mentions(&read("docs/limits.md"), &[&format!("| `{name}` |")]);
    }
}
