//! Tables of packages: those that sources hold, and those that `assemble` chose.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;

use super::{abbreviated, table};
use crate::model::explanation::{Explanation, Outcome, Rule};
use crate::model::lock::{Component, Lock};
use crate::model::package::{Manager, Package};
use crate::roles::Role;

#[derive(Serialize)]
pub struct Listed<'a> {
    #[serde(flatten)]
    pub package: &'a Package,
    pub installed: bool,
    pub external: bool,
}

pub fn write_text(out: &mut impl Write, packages: &[Listed]) -> io::Result<()> {
    let row = |Listed { package, installed, external }: &Listed| {
        let prefix = package.prefix.as_ref().map_or("", |prefix| prefix.as_str());
        let place = match (installed, external) {
            (false, _) => "(not installed)".into(),
            (true, true) => format!("{prefix} (external)"),
            (true, false) => prefix.into(),
        };
        let hash = package.short_hash().unwrap_or("");
        [&package.name, &package.version, package.manager.as_str(), hash, &place].map(str::to_owned)
    };
    writeln!(out, "{}", table(["NAME", "VERSION", "MANAGER", "HASH", "PREFIX"], packages.iter().map(row)))
}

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
