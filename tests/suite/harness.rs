//! No test is forgotten, and none passes without having run.

use std::fs;

use libtest_mimic::Completion;

use crate::support::components::checkout;
use crate::support::harness::{Test, run, skip};
use crate::support::project::files_below;

#[apply(test!)]
fn a_skipped_test_is_ignored_with_its_reason_and_a_failed_one_is_not() {
    let skipped = run("skipped", || skip("needs a GPU"));
    assert!(
        matches!(skipped, Ok(Completion::Ignored { reason }) if reason.as_deref() == Some("needs a GPU"))
    );
    assert!(matches!(run("passing", || ()), Ok(Completion::Completed)));
    let failed = run("failing", || std::panic::resume_unwind(Box::new("wrong")));
    assert_eq!(failed.err().unwrap().message(), Some("wrong"));
}

/// An unmarked function is dead code, which clippy refuses. But the compiler says nothing of one that is
/// marked for Rust's own harness, or of a file that no module declares.
#[apply(test!)]
fn every_test_is_registered() {
    let files = files_below(&checkout("tests/suite"));
    let sources: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let marked = |mark: &str| sources.lines().filter(|line| line.trim() == mark).count();
    assert_eq!(marked("#[test]"), 0, "mark a test of the suite `#[apply(test!)]`");
    let registered = inventory::iter::<Test>.into_iter().count();
    assert_eq!(marked("#[apply(test!)]"), registered, "a file of tests is in no module");
}
