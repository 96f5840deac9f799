//! Keeps a release of ROCm together, and puts the sources that the shell names before the machine's.

use crate::model::candidate::Candidate;
use crate::model::package::Manager;
use crate::model::request::Request;
use crate::roles::Role;

/// The part that fixes the release, if all of `parts` that lie in a release lie in the same one.
pub fn common_to<'a>(parts: impl Iterator<Item = &'a Candidate>) -> Option<&'a Candidate> {
    let mut parts = parts.filter(|part| part.provenance.rocm_release.is_some());
    parts.next().filter(|first| parts.all(|other| is_shared(first, other)))
}

pub fn is_shared(a: &Candidate, b: &Candidate) -> bool {
    a.provenance.rocm_release.is_some() && a.provenance.rocm_release == b.provenance.rocm_release
}

/// Why `part` does not go with `anchor`.
pub fn conflict(part: &Candidate, anchor: &Candidate) -> Option<String> {
    let (own, other) = (part.provenance.rocm_release.as_ref()?, anchor.provenance.rocm_release.as_ref()?);
    (own != other).then(|| format!("it is from ROCm {own}, and {} is from ROCm {other}", anchor.package))
}

/// Triton's and PyTorch's wheels bundle a few of ROCm's files for their own use.
pub fn is_bundled(part: &Candidate, clang: &Candidate) -> bool {
    part.package.manager == Manager::Pypi
        && part.role != Role::Cuda
        && part.provenance.rocm_release.is_none()
        && !part.package.is(&clang.package)
}

pub fn is_preferred(part: &Candidate, request: &Request) -> bool {
    !part.provenance.sources.is_disjoint(&request.preferred_sources)
}
