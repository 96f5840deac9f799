//! Clang names only the link that it could not open. This names the package behind it.

use crate::model::lock::Lock;

/// Prints one line for each component that has lost a file since the profile was assembled.
pub fn explain(lock: &Lock) {
    let mut is_any_gone = false;
    for (role, component) in &lock.components {
        let mut files = component.links.values().chain(&component.facts.inputs);
        if let Some(gone) = files.find(|file| file.try_exists().is_ok_and(|exists| !exists)) {
            say!("gpushim: note: {}, the profile's {role}, needs {gone}, which is gone", component.package);
            is_any_gone = true;
        }
    }
    if is_any_gone {
        say!("hint: `gpushim verify` lists all that has changed, and `gpushim assemble` chooses anew");
    }
}
