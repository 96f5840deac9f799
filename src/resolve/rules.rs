//! The constraints. Each looks at one candidate beside the parts that are already chosen.

use crate::model::candidate::Candidate;
use crate::model::explanation::Rule;
use crate::model::package::Manager;
use crate::model::request::{Request, Selector};
use crate::roles::{Kind, Role, Vendor};

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub rule: Rule,
    pub reason: String,
}

/// The parts that the others must fit.
#[derive(Clone, Copy)]
pub struct Anchors<'a> {
    pub clang: &'a Candidate,
    pub hip: Option<&'a Candidate>,
    pub cxx_stdlib: Option<&'a Candidate>,
}

enum Ruling {
    Fine,
    /// Broken, but `--use` may insist.
    Waivable(String),
    Broken(String),
}

type Constraint = fn(&Candidate, Anchors, &Request) -> Ruling;

const CONSTRAINTS: &[(Rule, Constraint)] = &[
    (Rule::Use, is_pinned_one),
    (Rule::Usable, is_usable),
    (Rule::Needed, is_needed),
    (Rule::HostSource, comes_from_host_source),
    (Rule::LlvmMajor, shares_llvm_major),
    (Rule::BitcodeProducer, was_produced_by_clangs_llvm),
    (Rule::Backend, has_backend),
    (Rule::Architecture, serves_architectures),
    (Rule::CodeObjectVersion, serves_code_object_version),
    (Rule::HeadersFitClang, headers_fit_clang),
    (Rule::RuntimeFitsHeaders, runtime_fits_headers),
];

/// The first rule that `candidate` breaks, or else the rules that `--use` made it get away with.
pub fn judge(candidate: &Candidate, anchors: Anchors, request: &Request) -> Result<Vec<Finding>, Finding> {
    let mut waived = Vec::new();
    for &(rule, constraint) in CONSTRAINTS {
        match constraint(candidate, anchors, request) {
            Ruling::Fine => {}
            Ruling::Waivable(reason) if request.pins.contains_key(&candidate.role) => {
                waived.push(Finding { rule, reason });
            }
            Ruling::Waivable(reason) => {
                let reason =
                    format!("{reason}; `--use {}={}` takes it anyway", candidate.role, handle(candidate));
                return Err(Finding { rule, reason });
            }
            Ruling::Broken(reason) => return Err(Finding { rule, reason }),
        }
    }
    Ok(waived)
}

/// What to give `--use` to get this candidate.
pub fn handle(candidate: &Candidate) -> String {
    match (candidate.package.manager, candidate.package.short_hash()) {
        (Manager::Spack | Manager::Nix, Some(hash)) => format!("/{hash}"),
        _ => candidate.path.to_string(),
    }
}

pub fn is_selected(candidate: &Candidate, selector: &Selector) -> bool {
    match selector {
        Selector::Path(_) => candidate.provenance.at_pinned_path,
        Selector::Exact(package) => package.is(&candidate.package),
        _ => candidate.packages().any(|package| selector.matches(package)),
    }
}

/// The version of the code objects that `clang` will make with these device libraries.
pub fn code_object_version(clang: &Candidate, device_libs: &Candidate, request: &Request) -> Option<u32> {
    if request.code_object_version.is_some() {
        return request.code_object_version;
    }
    let default = clang.facts.clang.as_ref()?.default_code_object_version?;
    Some((4..=default).rev().find(|version| device_libs.facts.has_abi_library(*version)).unwrap_or(default))
}

fn broken_if(condition: bool, reason: impl FnOnce() -> String) -> Ruling {
    if condition { Ruling::Broken(reason()) } else { Ruling::Fine }
}

fn is_pinned_one(candidate: &Candidate, _: Anchors, request: &Request) -> Ruling {
    match request.pins.get(&candidate.role) {
        Some(selector) => {
            broken_if(!is_selected(candidate, selector), || format!("the request names {selector}"))
        }
        None => broken_if(request.only_pins, || "the lock leaves this role empty".into()),
    }
}

fn is_usable(candidate: &Candidate, _: Anchors, _: &Request) -> Ruling {
    candidate.defect.clone().map_or(Ruling::Fine, Ruling::Broken)
}

fn is_needed(candidate: &Candidate, _: Anchors, request: &Request) -> Ruling {
    let row = candidate.role.row();
    let is_needed = request.languages.is_empty()
        || request.pins.contains_key(&candidate.role)
        || request
            .languages
            .iter()
            .any(|language| row.needed_by.contains(language) || row.used_by.contains(language));
    broken_if(!is_needed, || "no requested language uses this role".into())
}

/// A Spack store holds many compilers, none of which is the host's just by being there.
fn comes_from_host_source(candidate: &Candidate, anchors: Anchors, request: &Request) -> Ruling {
    let (clang, manager) = (anchors.clang, candidate.package.manager);
    let belongs = !candidate.role.is_host()
        || request.pins.contains_key(&candidate.role)
        || candidate.provenance.configured_for.contains(&clang.path)
        || clang.provenance.distances.contains_key(&candidate.package.id)
        || manager.is_system()
        || (matches!(manager, Manager::Nix | Manager::Conda) && manager == clang.package.manager);
    broken_if(!belongs, || {
        format!("it is neither the system's nor one that {} is set up with", clang.package)
    })
}

fn shares_llvm_major(candidate: &Candidate, anchors: Anchors, _: &Request) -> Ruling {
    let (own, clang) = (&candidate.version, anchors.clang);
    // libomp alone, and headers outside `lib/clang/N`, do not say which LLVM they are from.
    broken_if(candidate.role.row().is_llvm && !own.is_empty() && own.major() != clang.version.major(), || {
        format!("it is from LLVM {}, and {} is clang {}", own.major(), clang.package, clang.version.major())
    })
}

fn was_produced_by_clangs_llvm(candidate: &Candidate, anchors: Anchors, _: &Request) -> Ruling {
    if candidate.role.row().marker.kind != Kind::Bitcode {
        return Ruling::Fine;
    }
    let (package, reader) = (&anchors.clang.package, anchors.clang.version.major());
    let (oldest, newest) = (candidate.facts.oldest_producer.major(), candidate.version.major());
    if newest > reader {
        Ruling::Broken(format!(
            "it has bitcode from LLVM {newest}, which clang {reader} of {package} cannot read"
        ))
    } else if oldest < reader {
        Ruling::Waivable(format!("it has bitcode from LLVM {oldest}, older than clang {reader} of {package}"))
    } else {
        Ruling::Fine
    }
}

fn has_backend(candidate: &Candidate, _: Anchors, request: &Request) -> Ruling {
    if candidate.role != Role::Clang {
        return Ruling::Fine;
    }
    let mut wanted = request.vendors();
    wanted.extend(request.languages.iter().filter_map(|language| match language.vendors() {
        [only] => Some(*only),
        _ => None,
    }));
    let has = |vendor: &Vendor| candidate.facts.has_backend(*vendor);
    let missing = match wanted.iter().find(|vendor| !has(vendor)) {
        Some(vendor) => vendor.backend(),
        None if Vendor::ALL.iter().any(has) => return Ruling::Fine,
        None => "amdgcn or nvptx64",
    };
    Ruling::Waivable(format!("it was built without the {missing} backend, so it can only emit IR"))
}

pub fn missing_architectures<'a>(candidate: &Candidate, request: &'a Request) -> Vec<&'a str> {
    let missing = |&vendor: &Vendor| {
        request.processors(vendor).filter(move |processor| !candidate.facts.serves(vendor, processor))
    };
    Vendor::ALL.iter().filter(|vendor| candidate.role.row().is_for(**vendor)).flat_map(missing).collect()
}

fn serves_architectures(candidate: &Candidate, _: Anchors, request: &Request) -> Ruling {
    let complaint = match candidate.role {
        Role::Clang => "it does not know",
        Role::DeviceLibs => "it has no oclc_isa_version library for",
        Role::Cuda => "its ptxas does not know",
        _ => "it has no runtime for",
    };
    let missing = missing_architectures(candidate, request);
    broken_if(!missing.is_empty(), || format!("{complaint} {}", missing.join(", ")))
}

fn serves_code_object_version(candidate: &Candidate, anchors: Anchors, request: &Request) -> Ruling {
    match (candidate.role, request.code_object_version) {
        (Role::Clang, Some(version)) => {
            broken_if(!candidate.facts.code_object_versions.contains(&version), || {
                format!("it cannot make code object version {version}")
            })
        }
        (Role::DeviceLibs, _) => match code_object_version(anchors.clang, candidate, request) {
            Some(version) => broken_if(!candidate.facts.has_abi_library(version), || {
                format!("it has no oclc_abi_version_{version}00.bc, for code object version {version}")
            }),
            None => Ruling::Fine,
        },
        _ => Ruling::Fine,
    }
}

fn headers_fit_clang(candidate: &Candidate, anchors: Anchors, _: &Request) -> Ruling {
    let (version, clang) = (&candidate.version, anchors.clang.version.major());
    let release = (version.major(), version.part(1));
    match candidate.role {
        Role::Hip if clang >= 22 && release.0 < 7 => Ruling::Waivable(format!(
            "HIP {}.{} uses __AMDGCN_WAVEFRONT_SIZE, which clang {clang} of {} no longer defines",
            release.0, release.1, anchors.clang.package
        )),
        Role::Cuda if clang < 16 && release.0 >= 12 => Ruling::Waivable(format!(
            "CUDA {} has dropped the texture references that the headers of clang {clang} use",
            release.0
        )),
        _ => Ruling::Fine,
    }
}

fn runtime_fits_headers(candidate: &Candidate, anchors: Anchors, _: &Request) -> Ruling {
    match anchors.hip {
        Some(hip)
            if candidate.role == Role::HipRuntime && candidate.version.major() != hip.version.major() =>
        {
            let (own, headers) = (candidate.version.major(), hip.version.major());
            Ruling::Waivable(format!("it is HIP {own}, and the headers of {} are HIP {headers}", hip.package))
        }
        _ => Ruling::Fine,
    }
}
