//! The manual: its commands run and print what it shows, and what it refers to exists.

mod commands;
mod references;
mod troubleshooting;

use std::fs;

use crate::support::components::checkout;

/// Each from the checkout.
fn pages() -> Vec<String> {
    let names = fs::read_dir(checkout("docs")).unwrap().map(|page| page.unwrap().file_name());
    let manual = names.map(|name| format!("docs/{}", name.display()));
    manual.chain(["README.md", "ARCHITECTURE.md"].map(String::from)).collect()
}

fn read(file: &str) -> String {
    fs::read_to_string(checkout(file)).unwrap()
}
