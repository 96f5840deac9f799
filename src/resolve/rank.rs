//! The preferences, which order the candidates that no rule rejects.

use super::release;
use super::rules::Anchors;
use crate::model::candidate::Candidate;
use crate::model::explanation::Rule;
use crate::model::package::Manager;
use crate::model::request::Request;
use crate::model::version::Version;
use crate::roles::Role;

/// Scores in order of importance; more is better. Each is tagged with the rule that it stands for.
#[derive(Debug, Clone, Default)]
pub struct Rank(Vec<(Rule, Version)>);

impl Rank {
    pub fn number(self, rule: Rule, score: impl Into<u64>) -> Self {
        self.version(rule, Version::new(&[score.into()]))
    }

    pub fn version(mut self, rule: Rule, version: Version) -> Self {
        self.0.push((rule, version));
        self
    }

    pub fn scores(&self) -> Vec<Version> {
        self.0.iter().map(|(_, score)| score.clone()).collect()
    }

    /// The rule by which `loser` first falls behind. `None` if the two are equal.
    pub fn separator(&self, loser: &Rank) -> Option<Rule> {
        self.0.iter().zip(&loser.0).find(|(own, other)| own.1 != other.1).map(|(_, other)| other.0)
    }
}

/// Zero for one package or installation tree, else the number of edges from either to the other.
pub fn distance(a: &Candidate, b: &Candidate) -> Option<u32> {
    if a.package.is(&b.package) || !a.provenance.trees.is_disjoint(&b.provenance.trees) {
        return Some(0);
    }
    edges(a, b).into_iter().chain(edges(b, a)).min()
}

fn edges(from: &Candidate, to: &Candidate) -> Option<u32> {
    to.packages().filter_map(|package| from.provenance.distances.get(&package.id)).min().copied()
}

pub fn closeness(distance: Option<u32>) -> u32 {
    distance.map_or(0, |edges| u32::MAX - edges)
}

pub fn package_version(candidate: &Candidate) -> Version {
    let version = &candidate.package.version;
    Version::find_in(version.split_once(':').map_or(version, |(_epoch, rest)| rest))
}

/// How well a part other than clang suits the anchors.
pub fn of_part(part: &Candidate, anchors: Anchors, request: &Request) -> Rank {
    let clang = anchors.clang;
    let from_hip = anchors.hip.and_then(|hip| distance(part, hip));
    // Every build of the device libraries depends on the same LLVM, so only HIP's edge tells them apart.
    let asked_by_hip = anchors.hip.filter(|_| part.role == Role::DeviceLibs).and_then(|hip| edges(hip, part));
    let edges = match part.role {
        Role::HipRuntime => from_hip,
        _ => distance(part, clang).into_iter().chain(from_hip).min(),
    };
    // A C++ library only works with a libc at least as new as the one that it was built for.
    let is_from_host_source = match (part.role, anchors.cxx_stdlib) {
        (Role::Libc | Role::Linker, Some(cxx_stdlib)) => part.package.manager == cxx_stdlib.package.manager,
        _ => {
            let brings_own_host = matches!(clang.package.manager, Manager::Nix | Manager::Conda);
            part.role.is_host() && brings_own_host && part.package.manager == clang.package.manager
        }
    };
    let is_same_release = match (part.role, anchors.hip) {
        (Role::HipRuntime, Some(hip)) => part.version.part(1) == hip.version.part(1),
        _ => part.version == clang.version,
    };
    Rank::default()
        .number(Rule::HostSource, is_from_host_source)
        .number(Rule::ClangConfig, part.facts.is_libcxx() == clang.facts.uses_libcxx())
        .number(Rule::SameRelease, anchors.release.is_some_and(|anchor| release::is_shared(part, anchor)))
        .number(Rule::SameRelease, !release::is_bundled(part, clang))
        .number(Rule::ActiveSource, release::is_preferred(part, request))
        .number(Rule::ClangConfig, part.provenance.configured_for.contains(&clang.path))
        .number(Rule::DependencyEdge, distance(part, clang) == Some(0))
        .number(Rule::DependencyEdge, closeness(asked_by_hip))
        .number(Rule::DependencyEdge, closeness(edges))
        .number(Rule::Newest, is_same_release)
        .version(Rule::Newest, part.version.clone())
        .version(Rule::Newest, part.provenance.rocm_release.clone().unwrap_or_default())
        .number(Rule::SameSource, !part.provenance.sources.is_disjoint(&clang.provenance.sources))
        .version(Rule::Newest, package_version(part))
        // conda-forge has one linker in two packages, as `ld` and as `ld.bfd`. Clang calls the first.
        .number(Rule::ClangConfig, part.role == Role::Linker && part.path.extension() != Some("bfd"))
}

/// An order that depends on neither the sources' order nor, across packages, directory names.
pub fn identity(candidate: &Candidate) -> impl Ord + use<'_> {
    let Candidate { role, package, path, .. } = candidate;
    (role, package.manager, &package.id, path.components().count(), path)
}
