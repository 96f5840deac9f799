//! Whether a runtime library can be linked with the chosen C and C++ libraries, by symbol versions.

use std::collections::BTreeMap;

use crate::model::candidate::{Candidate, Symbols};
use crate::roles::host::CXX_SONAME;
use crate::roles::{Role, names};

/// The first symbol version that `runtime` needs of `host`'s role, and that `host` lacks.
pub fn lacking(runtime: &Candidate, host: &Candidate) -> Option<String> {
    match host.role {
        Role::Libc => {
            let needed = runtime.facts.symbols.needed.get("GLIBC")?;
            (!host.version.is_empty() && *needed > host.version).then(|| format!("GLIBC_{needed}"))
        }
        _ => lacking_in(runtime, &host.facts.symbols),
    }
}

/// Whether the C++ library that the runtime's own run path leads to has all that it needs.
pub fn brings_cxx_library(runtime: &Candidate) -> bool {
    runtime.facts.symbols.cxx_library.is_some() && lacking_in(runtime, &runtime.facts.symbols).is_none()
}

fn lacking_in(runtime: &Candidate, library: &Symbols) -> Option<String> {
    let needed = runtime.facts.symbols.needed.iter();
    let unmet =
        needed.filter(|(family, version)| library.defined.get(*family).is_some_and(|has| has < version));
    let mut names = unmet.map(|(family, version)| format!("{family}_{version}"));
    names.rfind(|name| names::matches_any(Role::CxxStdlib.row().symbol_versions, name))
}

/// The chosen `cxx-stdlib` as the runtimes need it, if that differs, and a warning if the user should know.
///
/// A newer libstdc++.so serves code compiled with older headers. So where a runtime brings a newer one and
/// needs it, programs link that one, as they would with `-L` to the runtime's own directory.
pub fn cxx_stdlib_for_runtimes(parts: &BTreeMap<Role, &Candidate>) -> Option<(Candidate, Option<String>)> {
    let chosen = *parts.get(&Role::CxxStdlib)?;
    let runtimes = || parts.values().filter(|part| !part.role.is_host() && brings_cxx_library(part));
    let unmet = runtimes().filter_map(|runtime| Some((runtime, lacking(runtime, chosen)?)));
    let newest = unmet.max_by_key(|(runtime, _)| runtime.facts.symbols.defined.get("GLIBCXX"));
    if newest.is_none() && !runtimes().any(|runtime| runtime.facts.libraries.contains_key(CXX_SONAME)) {
        return None;
    }
    let mut fitted = chosen.clone();
    let library = newest.as_ref().map_or(chosen, |(runtime, _)| runtime).facts.symbols.cxx_library.clone()?;
    // It lets a host compiler with an older C++ library link the runtime from the profile's `lib`.
    fitted.facts.libraries.insert("libstdc++.so".into(), library.clone());
    let Some((runtime, version)) = newest else { return Some((fitted, None)) };
    fitted.facts.runtime_dirs = library.parent().map(Into::into).into_iter().collect();
    let warning = format!(
        "{} needs {version}, which the cxx-stdlib {} lacks, so programs link its own {library}",
        runtime.package, chosen.package
    );
    Some((fitted, Some(warning)))
}
