//! Reads a failed self-test for the package that is likely at fault.

use camino::{Utf8Path, Utf8PathBuf};

use crate::assemble::error::AssembleError;
use crate::model::explanation::{Explanation, Outcome, Rule};
use crate::model::lock::Component;
use crate::model::profile::Profile;
use crate::roles::{Language, Role};

const SHOWN_LINES: usize = 8;

pub fn explain(
    profile: &Profile,
    language: Language,
    complaint: &str,
    explanation: &Explanation,
    warnings: &[String],
) -> AssembleError {
    let is_telling =
        |line: &&str| ["error", "undefined", "cannot", "warning: lib"].iter().any(|word| line.contains(word));
    let telling: Vec<_> = complaint.lines().filter(is_telling).collect();
    // A shim's own message is short, and has its files on further lines.
    let is_whole = telling.is_empty() || complaint.starts_with("gpushim: ");
    let mut lines = if is_whole { complaint.lines().collect() } else { telling };
    lines.dedup();
    let notes = complaint.lines().filter(|line| line.contains("note:"));
    let by_file = lines.iter().copied().chain(notes).find_map(|line| role_of_a_file_in(line, profile));
    let role = by_file.unwrap_or(if complaint.contains("linker command failed") {
        Role::Linker
    } else {
        Role::Clang
    });

    let components = &profile.lock.components;
    let (clang, suspect) =
        (&components[&Role::Clang], components.get(&role).unwrap_or(&components[&Role::Clang]));
    let others = explanation.candidates.iter().filter(|other| {
        other.role == role
            && (other.outcome == Outcome::PassedOver
                || other.rule == Rule::HostSource && other.outcome == Outcome::Rejected)
    });
    let others: Vec<_> = others
        .map(|other| format!("`--use {role}={}@{}`", other.package.name, other.package.version))
        .collect();
    let shown = lines.iter().take(SHOWN_LINES).map(|line| format!("\n  {}", with_real_paths(line, profile)));
    // A rule that `--use` waived is often the cause.
    let warnings = warnings.iter().map(|warning| format!("\nwarning: {warning}"));
    AssembleError::SelfTest {
        language,
        complaint: shown.chain(warnings).collect(),
        suspect: match role {
            Role::Clang => format!("{}, the clang", suspect.package),
            _ => format!(
                "{}, the {role}: its version {} may not suit clang {}",
                suspect.package, suspect.version, clang.version
            ),
        },
        way_out: if others.is_empty() { format!("`--use {role}=PACKAGE|PATH`") } else { others.join(" or ") },
    }
}

/// The profile under test is gone by the time that the user reads of it.
fn with_real_paths(line: &str, profile: &Profile) -> String {
    let mut pieces = line.split(profile.dir.as_str());
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let (below, rest) = piece.split_at(piece.find([':', ',', ' ', '\'']).unwrap_or(piece.len()));
        let path = Utf8PathBuf::from(format!("{}{below}", profile.dir));
        text + path.canonicalize_utf8().unwrap_or(path).as_str() + rest
    })
}

fn role_of_a_file_in(line: &str, profile: &Profile) -> Option<Role> {
    let holds = |component: &Component, file: &Utf8Path| {
        component.links.values().chain(&component.facts.include_dirs).any(|place| file.starts_with(place))
    };
    // A linker starts its lines with its own path, so the last file in a line says more than the first.
    let files = line
        .rsplit([':', ','])
        .filter_map(|piece| Utf8Path::new(&piece[piece.find('/')?..]).canonicalize_utf8().ok());
    let role_of = |file: Utf8PathBuf| {
        profile.lock.components.iter().find(|(_, component)| holds(component, &file)).map(|(role, _)| *role)
    };
    files.filter_map(role_of).find(|role| !matches!(*role, Role::ResourceDir | Role::Linker))
}
