//! Chooses one candidate per role. Pure: each constraint is a named rule, each rejection is data.

mod rank;
mod rules;
#[cfg(test)]
mod tests;
mod toolchain;

use std::collections::{BTreeMap, BTreeSet};

use self::rules::{Anchors, Finding};
pub use self::toolchain::Gap;
use self::toolchain::{Toolchain, contest, verdict};
use crate::model::candidate::Candidate;
use crate::model::explanation::{Outcome, Rule, Verdict};
use crate::model::request::Request;
use crate::roles::{Language, Role};

#[derive(Debug)]
pub struct Resolution<'a> {
    pub verdicts: Vec<Verdict>,
    pub unserved: BTreeMap<Language, Gap>,
    pub choice: Result<Choice<'a>, Failure>,
}

#[derive(Debug)]
pub struct Choice<'a> {
    pub parts: BTreeMap<Role, &'a Candidate>,
    pub languages: BTreeSet<Language>,
    /// Set when the user asked for one, or when the device libraries cannot serve clang's default.
    pub code_object_version: Option<u32>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// `--use` names something that holds no candidate for the role.
    NoSuchPin(Role),
    /// No toolchain meets the request. This is what the nearest one lacks.
    Incomplete(Gap),
    /// Nothing separates these. Each comes with what `--use` would take.
    Tie(Role, Vec<(String, String)>),
}

pub fn resolve<'a>(candidates: &'a [Candidate], request: &Request) -> Resolution<'a> {
    let mut candidates: Vec<_> = candidates.iter().collect();
    candidates.sort_by(|a, b| rank::by_identity(a, b));
    let clangs: Vec<_> =
        candidates.iter().copied().filter(|candidate| candidate.role == Role::Clang).collect();

    let mut verdicts = Vec::new();
    let (mut complete, mut incomplete) = (Vec::new(), Vec::new());
    for &clang in &clangs {
        match rules::judge(clang, Anchors { clang, hip: None, cxx_stdlib: None }, request) {
            Err(finding) => verdicts.push(verdict(clang, Outcome::Rejected, finding)),
            Ok(waived) => {
                let toolchain = Toolchain::around(clang, waived, &candidates, request);
                match toolchain.shortfall(request) {
                    None => complete.push(toolchain),
                    Some(gap) => {
                        let finding = Finding { rule: Rule::Complete, reason: format!("with it, {gap}") };
                        verdicts.push(verdict(clang, Outcome::Rejected, finding));
                        incomplete.push((gap, toolchain));
                    }
                }
            }
        }
    }

    let ranks = complete.iter().map(|toolchain| (toolchain.clang, toolchain.rank(&clangs, request)));
    let (clang_verdicts, equals) = contest(ranks.collect(), request);
    verdicts.extend(clang_verdicts);
    let winner = complete.into_iter().find(|toolchain| equals.first() == Some(&toolchain.clang));
    let (explained, choice) = match winner {
        Some(toolchain) => {
            let choice = choose(&toolchain, &equals, request);
            (Some(toolchain), choice)
        }
        None => {
            incomplete.sort_by_cached_key(|(gap, toolchain)| {
                (gap.size(), std::cmp::Reverse(toolchain.rank(&clangs, request)))
            });
            let (gap, nearest) = incomplete.into_iter().next().unzip();
            let failure = match unmatched_pin(&candidates, request) {
                Some(role) => Failure::NoSuchPin(role),
                None => Failure::Incomplete(gap.unwrap_or(Gap::Roles(vec![Role::Clang]))),
            };
            (nearest, Err(failure))
        }
    };

    let (others, unserved) =
        explained.map(|toolchain| (toolchain.verdicts, toolchain.unserved)).unwrap_or_default();
    verdicts.extend(others);
    verdicts.sort_by_key(|verdict| (verdict.role, verdict.outcome));
    Resolution { verdicts, unserved, choice }
}

fn unmatched_pin(candidates: &[&Candidate], request: &Request) -> Option<Role> {
    let is_matched = |role: Role, selector| {
        candidates.iter().any(|candidate| candidate.role == role && rules::is_selected(candidate, selector))
    };
    request.pins.iter().find(|(role, selector)| !is_matched(**role, selector)).map(|(role, _)| *role)
}

fn choose<'a>(
    toolchain: &Toolchain<'a>,
    equal_clangs: &[&'a Candidate],
    request: &Request,
) -> Result<Choice<'a>, Failure> {
    let tie =
        Some(equal_clangs).filter(|clangs| clangs.len() > 1).or(toolchain.ties.first().map(Vec::as_slice));
    if let Some(equals) = tie {
        let describe = |equal: &&Candidate| {
            (
                rules::handle(equal),
                format!("{}@{} {}", equal.package.name, equal.package.version, equal.package.id),
            )
        };
        return Err(Failure::Tie(equals[0].role, equals.iter().map(describe).collect()));
    }

    let waived = toolchain.waived.iter();
    let mut warnings: Vec<_> =
        waived.map(|(part, finding)| format!("{} {}: {}", part.role, part.package, finding.reason)).collect();

    let mut code_object_version = request.code_object_version;
    let default = toolchain.clang.facts.clang.as_ref().and_then(|clang| clang.default_code_object_version);
    if let (None, Some(default), Some(libs)) =
        (code_object_version, default, toolchain.parts.get(&Role::DeviceLibs))
    {
        code_object_version =
            rules::code_object_version(toolchain.clang, libs, request).filter(|version| *version != default);
        warnings.extend(code_object_version.map(|version| {
            format!("pinned code object version {version}: clang's default is {default}, and {} has no ABI library for it", libs.package)
        }));
    }

    if let (Some(hip), Some(runtime)) =
        (toolchain.parts.get(&Role::Hip), toolchain.parts.get(&Role::HipRuntime))
        && let [(major, minor), (own_major, own_minor)] =
            [hip, runtime].map(|part| (part.version.major(), part.version.part(1)))
        && runtime.version.to_string().contains('.')
        && own_major == major
        && own_minor < minor
    {
        warnings.push(format!("{} is HIP {major}.{own_minor}, and may lack functions that the {major}.{minor} headers of {} declare", runtime.package, hip.package));
    }
    if request.languages.contains(&Language::Openmp) {
        let runtimes = request.vendors().into_iter().map(Role::openmp_device);
        warnings.extend(runtimes.filter(|role| !toolchain.parts.contains_key(role)).map(|role| {
            format!("there is no usable {role}, so OpenMP compiles only with -nogpulib; `--use {role}=PATH` gives a runtime")
        }));
    }
    Ok(Choice {
        parts: toolchain.parts.clone(),
        languages: toolchain.languages.clone(),
        code_object_version,
        warnings,
    })
}
