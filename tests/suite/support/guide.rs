//! The commands on a page of the manual, for a test to run as they are written.

use std::fs;

use super::components::checkout;

/// The text of each `sh` block of a file in `docs/`, in order.
pub fn shell_blocks(page: &str) -> Vec<String> {
    let text = fs::read_to_string(checkout("docs").join(page)).unwrap();
    text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}
