//! What `assemble` says of the profile that it made.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::abbreviated;
use super::table;
use crate::model::explanation::{Explanation, Outcome, Rule};
use crate::model::lock::{Component, Lock};
use crate::model::package::Manager;
use crate::model::role::Role;

pub fn write_table(out: &mut impl Write, lock: &Lock) -> io::Result<()> {
    let row = |(role, component): (&Role, &Component)| {
        let package = &component.package;
        let version =
            if package.version.is_empty() { component.version.to_string() } else { package.version.clone() };
        let source = match (package.manager, package.short_hash()) {
            (Manager::Path, _) => component.path.to_string(),
            (Manager::Nix, Some(hash)) => format!("nix /{hash}"),
            (manager, Some(hash)) => format!("{manager} /{hash} in {}", component.source),
            (manager, None) => format!("{manager} in {}", component.source),
        };
        [role.to_string(), package.name.clone(), version, source]
    };
    writeln!(out, "{}", table(["ROLE", "PACKAGE", "VERSION", "SOURCE"], lock.components.iter().map(row)))
}

/// The languages that are not served, and the other toolchains that would have done.
pub fn notes(explanation: &Explanation) -> Vec<String> {
    let unserved = explanation.unserved.iter().map(|(language, reason)| format!("no {language}: {reason}"));
    let passed_over = explanation.candidates.iter().filter(|candidate| {
        candidate.outcome == Outcome::PassedOver
            && candidate.rule != Rule::Use
            && matches!(candidate.role, Role::Clang | Role::Hip | Role::Cuda)
    });
    let others: BTreeSet<_> = passed_over.map(|candidate| candidate.package.to_string()).collect();
    let others = (!others.is_empty())
        .then(|| format!("also usable: {}; see `gpushim why`", Vec::from_iter(others).join(", ")));
    unserved.chain(others).collect()
}

pub fn summary(lock: &Lock) -> String {
    let languages: Vec<_> = lock.languages.iter().map(ToString::to_string).collect();
    let archs: Vec<_> = lock.offload_archs.iter().map(ToString::to_string).collect();
    let archs = if archs.is_empty() {
        "with no default architecture".into()
    } else {
        format!("for {}", archs.join(", "))
    };
    format!("{} {archs} (id {})", languages.join(", "), abbreviated(&lock.id))
}
