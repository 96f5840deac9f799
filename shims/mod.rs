//! The program behind a profile's `bin/`. It dispatches on its own name and never resolves.

use std::process::ExitCode;

pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
