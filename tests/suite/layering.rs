//! Holds the source to the import table of ARCHITECTURE.md, and keeps it free of import circles.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::components::checkout;
use crate::support::imports::Imports;
use crate::support::project::files_below;

/// Each folder of Rust in the page's table, and what it may import.
fn table() -> Vec<(String, Vec<String>)> {
    let page = fs::read_to_string(checkout("ARCHITECTURE.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with("| `src/") || line.starts_with("| `shims`"));
    let rows: Vec<Vec<_>> =
        rows.map(|row| row.split('|').map(|cell| cell.trim().trim_matches('`')).collect()).collect();
    let all = || rows.iter().filter_map(|cells| cells[1].strip_prefix("src/")).map(String::from).collect();
    let allowed = |cell: &str| {
        if cell.starts_with("all of") { all() } else { cell.split(", ").map(String::from).collect() }
    };
    rows.iter().map(|cells| (cells[1].into(), allowed(cells[3]))).collect()
}

const MAY_BE_UNSAFE: [&str; 2] = ["src/sys", "src/llvm"];

fn rust_files(dir: &Path) -> Vec<PathBuf> {
    let files = files_below(dir).into_iter();
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// Without comments and unit tests, which end a file.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    product.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The word after each `crate::`. It is empty for `crate::{...}`, which no folder may import.
fn imports(code: &str) -> BTreeSet<&str> {
    let paths = code.split("crate::").skip(1);
    paths.map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()).collect()
}

#[apply(test!)]
fn each_folder_imports_only_what_the_table_allows() {
    let mut breaches = Vec::new();
    for (folder, allowed) in &table() {
        for file in rust_files(&checkout(folder)) {
            let code = code_of(&file);
            let others = imports(&code)
                .into_iter()
                .filter(|module| !Path::new(folder).ends_with(module) || module.is_empty());
            for module in others.filter(|module| !allowed.iter().any(|name| name == module)) {
                breaches.push(format!("{} imports `crate::{module}`", file.display()));
            }
            let depth = file.strip_prefix(checkout(folder)).unwrap().iter().count();
            let steps_to_root = depth + usize::from(!file.ends_with("mod.rs"));
            if code.contains(&"super::".repeat(steps_to_root)) {
                breaches.push(format!("{} leaves its folder through `super::`", file.display()));
            }
        }
    }
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}

#[apply(test!)]
fn the_table_covers_every_folder() {
    for file in rust_files(&checkout("src")) {
        let is_root = ["src/lib.rs", "src/main.rs", "src/fuzzing.rs"].map(checkout).contains(&file);
        let is_covered = table().iter().any(|(folder, _)| file.starts_with(checkout(folder)));
        assert!(is_root || is_covered, "{} is in no folder of the table", file.display());
    }
}

#[apply(test!)]
fn a_circle_is_found_however_its_imports_are_written() {
    let circles = |parent: &str, a: &str, b: &str| {
        let files = [("lib.rs", ""), ("f/mod.rs", parent), ("f/a.rs", a), ("f/b.rs", b)];
        Imports::read(files.map(|(file, code)| (file.into(), code.into()))).circles().len()
    };
    let exports = "pub use a::A;\npub use b::{\nB,\n};";
    assert_eq!(circles("", "use super::b::B;", "use super::{a::{self, A as C}};"), 1);
    assert_eq!(circles("", "use super::b;\nb::make();", "fn make() -> crate::f::a::A"), 1);
    assert_eq!(circles(exports, "use super::B;", "use crate::f::A;"), 1);
    assert_eq!(circles("struct Shared;\nfn go() { a::go() }", "use super::Shared;", ""), 1);
    assert_eq!(circles("pub use a::A;\nstruct Shared(A);", "use super::*;", ""), 1);

    assert_eq!(circles(exports, "use super::B;", "use std::fs;"), 0);
    assert_eq!(circles(&format!("{exports}\nstruct Shared;"), "use super::Shared;", ""), 0);
    assert_eq!(circles("pub use b::B;\nfn go() { a::go() }", "use super::B;", ""), 0);
}

/// The compiler denies `unsafe` wherever its lint is not allowed.
#[apply(test!)]
fn only_sys_and_llvm_allow_unsafe_code() {
    assert!(fs::read_to_string(checkout("Cargo.toml")).unwrap().contains(r#"unsafe_code = "deny""#));
    for file in ["src", "shims"].into_iter().flat_map(|dir| rust_files(&checkout(dir))) {
        let may = MAY_BE_UNSAFE.iter().any(|folder| file.starts_with(checkout(folder)));
        assert!(may || !fs::read_to_string(&file).unwrap().contains("unsafe_code"), "{}", file.display());
    }
}
#[apply(test!)]
fn no_files_import_each_other_in_a_circle() {
    for root in ["src", "shims"].map(checkout) {
        let read =
            |file: PathBuf| (file.strip_prefix(&root).unwrap().to_str().unwrap().into(), code_of(&file));
        let circles = Imports::read(rust_files(&root).into_iter().map(read)).circles();
        assert!(circles.is_empty(), "{circles:#?}");
    }
}
