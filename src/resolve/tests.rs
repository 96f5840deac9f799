use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Failure, Gap, resolve};
use crate::model::candidate::{Candidate, ClangFacts, Facts, Provenance};
use crate::model::explanation::{Outcome, Rule};
use crate::model::package::{Manager, Package};
use crate::model::request::{Request, Selector};
use crate::model::version::Version;
use crate::roles::{Language, Role, Vendor};

const LLVM_PARTS: [Role; 6] =
    [Role::Clang, Role::ResourceDir, Role::Lld, Role::Llvm, Role::OffloadBundler, Role::DeviceLibs];

fn candidate(role: Role, id: &str, version: &[u64]) -> Candidate {
    let version = Version::new(version);
    let manager = if role.is_host() { Manager::Dpkg } else { Manager::Spack };
    let clang = ClangFacts {
        backends: [Vendor::Amd].into(),
        default_code_object_version: Some(5),
        ..ClangFacts::default()
    };
    let facts = Facts {
        processors: ["gfx90a".into()].into(),
        code_object_versions: [4, 5].into(),
        oldest_producer: version.clone(),
        clang: (role == Role::Clang).then_some(clang),
        ..Facts::default()
    };
    let package =
        Package { manager, name: id.into(), version: version.to_string(), id: id.into(), prefix: None };
    let path = format!("/store/{id}/{role}").into();
    Candidate {
        role,
        package,
        path,
        version,
        links: BTreeMap::new(),
        facts,
        defect: None,
        provenance: Provenance::default(),
    }
}

fn llvm(id: &str, major: u64) -> Vec<Candidate> {
    LLVM_PARTS.map(|role| candidate(role, id, &[major])).into()
}

fn hip(id: &str, version: &[u64], built_with: &str) -> Candidate {
    let mut hip = candidate(Role::Hip, id, version);
    hip.provenance.distances.insert(built_with.into(), 1);
    hip
}

fn host() -> Vec<Candidate> {
    vec![candidate(Role::Libc, "libc", &[2]), candidate(Role::CxxStdlib, "gcc", &[12])]
}

fn for_hip() -> Request {
    Request {
        languages: [Language::Hip].into(),
        offload_archs: vec!["gfx90a".parse().unwrap()],
        ..Request::default()
    }
}

fn chosen(candidates: &[Candidate], request: &Request) -> Result<BTreeMap<Role, String>, Failure> {
    let choice = resolve(candidates, request).choice?;
    Ok(choice.parts.iter().map(|(role, part)| (*role, part.package.id.clone())).collect())
}

#[test]
fn the_newest_consistent_set_wins_and_the_other_is_mentioned() {
    let mut incomplete = llvm("llvm20", 20);
    incomplete.retain(|part| part.role != Role::DeviceLibs);
    let all = [
        llvm("llvm17", 17),
        llvm("llvm19", 19),
        incomplete,
        host(),
        vec![candidate(Role::Hip, "hip", &[6, 4])],
    ]
    .concat();
    let resolution = resolve(&all, &for_hip());
    let clangs = resolution.verdicts.iter().filter(|verdict| verdict.role == Role::Clang);
    let clangs: Vec<_> =
        clangs.map(|verdict| (&*verdict.package.id, verdict.outcome, verdict.rule)).collect();
    let expected = [
        ("llvm19", Outcome::Chosen, Rule::Newest),
        ("llvm17", Outcome::PassedOver, Rule::Newest),
        ("llvm20", Outcome::Rejected, Rule::Complete),
    ];
    assert_eq!(clangs, expected);
}

#[test]
fn a_release_of_rocm_stays_together() {
    let release = |name: &str, patch| {
        let roles = LLVM_PARTS.into_iter().chain([Role::Hip]);
        let part = |role| {
            let mut part =
                candidate(role, &format!("{role}-{name}"), if role == Role::Hip { &[6, 4] } else { &[19] });
            part.provenance.rocm_release = Some(Version::new(&[6, 4, patch]));
            part.provenance.sources.insert(name.into());
            part
        };
        roles.map(part).collect::<Vec<_>>()
    };
    let all = [release("old", 0), release("new", 3), llvm("system", 20), host()].concat();
    let pinned =
        |role, name| Request { pins: [(role, Selector::package(name).unwrap())].into(), ..for_hip() };
    for (request, expected) in [
        (pinned(Role::DeviceLibs, "device-libs-old"), "-old"),
        (pinned(Role::Clang, "clang-old"), "-old"),
        (pinned(Role::Hip, "hip-new"), "-new"),
        (Request { preferred_sources: ["old".into()].into(), ..for_hip() }, "-old"),
    ] {
        let parts = chosen(&all, &request).unwrap();
        assert!(parts.iter().all(|(role, id)| role.is_host() || id.ends_with(expected)), "{parts:?}");
    }
    let parts = chosen(&[release("old", 0), release("new", 3), host()].concat(), &for_hip()).unwrap();
    assert!(parts.iter().all(|(role, id)| role.is_host() || id.ends_with("-new")), "{parts:?}");
}

#[test]
fn hips_edge_beats_a_newer_llvm() {
    let all = [llvm("gpu", 17), llvm("host", 19), host(), vec![hip("hip", &[6, 1], "gpu")]].concat();
    assert_eq!(chosen(&all, &for_hip()).unwrap()[&Role::Clang], "gpu");
}

#[test]
fn each_of_two_stacks_keeps_its_own_hip() {
    let hips = vec![hip("old-hip", &[6, 1], "old"), hip("new-hip", &[6, 4], "new")];
    let all = [llvm("old", 17), llvm("new", 19), host(), hips].concat();
    assert_eq!(chosen(&all, &for_hip()).unwrap()[&Role::Hip], "new-hip");
    let pinned = Request { pins: [(Role::Clang, Selector::package("old").unwrap())].into(), ..for_hip() };
    assert_eq!(chosen(&all, &pinned).unwrap()[&Role::Hip], "old-hip");
    let pinned = Request { pins: [(Role::Hip, Selector::package("old-hip").unwrap())].into(), ..for_hip() };
    assert_eq!(chosen(&all, &pinned).unwrap()[&Role::Clang], "old");
}

#[test]
fn equals_are_a_tie() {
    let all = [llvm("aaaaaaa", 19), llvm("bbbbbbb", 19), host(), vec![candidate(Role::Hip, "hip", &[6, 4])]]
        .concat();
    let Err(Failure::Tie(Role::Clang, equals)) = chosen(&all, &for_hip()) else { panic!("no tie") };
    assert_eq!(equals.iter().map(|(handle, _)| &**handle).collect::<Vec<_>>(), ["/aaaaaaa", "/bbbbbbb"]);
}

#[test]
fn older_device_libraries_need_use_and_newer_ones_never_do() {
    let attempt = |producer, is_pinned: bool| {
        let mut all = [llvm("llvm", 19), host(), vec![candidate(Role::Hip, "hip", &[6, 4])]].concat();
        all.retain(|part| part.role != Role::DeviceLibs);
        all.push(candidate(Role::DeviceLibs, "libs", &[producer]));
        let pins =
            is_pinned.then(|| (Role::DeviceLibs, Selector::package("libs").unwrap())).into_iter().collect();
        resolve(&all, &Request { pins, ..for_hip() }).choice.map(|choice| choice.warnings.len())
    };
    let refused = Err(Failure::Incomplete(Gap::Roles(vec![Role::DeviceLibs])));
    assert_eq!(attempt(17, true), Ok(1));
    assert_eq!(attempt(17, false), refused);
    assert_eq!(attempt(20, true), refused);
}

/// Several LLVMs and HIPs, with parts missing, architectures missing, and edges at random.
fn stores() -> impl Strategy<Value = Vec<Candidate>> {
    let llvms = prop::collection::vec((17..20u64, prop::array::uniform6(0..12u8)), 1..5);
    let hips = prop::collection::vec((0..4u64, 0..6usize), 1..4);
    (llvms, hips).prop_map(|(llvms, hips)| {
        let mut all = host();
        for (index, (major, fates)) in llvms.into_iter().enumerate() {
            for (mut part, fate) in llvm(&format!("llvm{index}"), major).into_iter().zip(fates) {
                match fate {
                    0 => continue,
                    1 if matches!(part.role, Role::Clang | Role::DeviceLibs) => {
                        part.facts.processors = ["gfx906".into()].into()
                    }
                    2 => part.facts.code_object_versions = [6].into(),
                    3 => part.defect = Some("broken".into()),
                    _ => {}
                }
                all.push(part);
            }
        }
        let hips = hips.into_iter().enumerate();
        all.extend(
            hips.map(|(index, (minor, edge))| {
                hip(&format!("hip{index}"), &[6, minor], &format!("llvm{edge}"))
            }),
        );
        all
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..ProptestConfig::default() })]

    #[test]
    fn neither_order_nor_directory_names_change_the_choice(
        (store, shuffled) in stores().prop_flat_map(|store| (Just(store.clone()), Just(store).prop_shuffle())),
        salt in any::<u32>(),
    ) {
        let mut moved = shuffled;
        for (index, part) in moved.iter_mut().enumerate() {
            part.path = format!("/{:x}/llvm-99", salt.wrapping_mul(index as u32 + 1)).into();
        }
        prop_assert_eq!(chosen(&store, &for_hip()), chosen(&moved, &for_hip()));
    }

    #[test]
    fn a_choice_breaks_no_rule_and_is_made_whenever_one_exists(store in stores()) {
        let fits = |part: &Candidate, major: u64| {
            let has_arch = !matches!(part.role, Role::Clang | Role::DeviceLibs) || part.facts.processors.contains("gfx90a");
            let has_abi = part.role != Role::DeviceLibs || part.facts.code_object_versions.contains(&5);
            part.defect.is_none() && part.version.major() == major && has_arch && has_abi
        };
        let is_whole = |major| LLVM_PARTS.iter().all(|role| store.iter().any(|part| part.role == *role && fits(part, major)));
        match resolve(&store, &for_hip()).choice {
            Ok(choice) => {
                let major = choice.parts[&Role::Clang].version.major();
                prop_assert!(LLVM_PARTS.iter().all(|role| fits(choice.parts[role], major)));
            }
            Err(Failure::Tie(..)) => prop_assert!((17..20).any(is_whole)),
            Err(_) => prop_assert!(!(17..20).any(is_whole)),
        }
    }
}

#[test]
fn hips_edge_chooses_among_device_libraries_of_one_llvm() {
    let mut all = [llvm("llvm", 19), host(), vec![hip("hip", &[6, 4], "llvm")]].concat();
    all.retain(|part| part.role != Role::DeviceLibs);
    all.last_mut().unwrap().provenance.distances.insert("older".into(), 1);
    for (id, patch) in [("older", 0), ("newer", 1)] {
        all.push(candidate(Role::DeviceLibs, id, &[19, patch]));
        all.last_mut().unwrap().provenance.distances.insert("llvm".into(), 1);
    }
    assert_eq!(chosen(&all, &for_hip()).unwrap()[&Role::DeviceLibs], "older");
}

/// Clang 19 and clang 22, each with the LLVM parts, and one CUDA.
fn with_cuda(version: &[u64]) -> Vec<Candidate> {
    let mut all =
        [llvm("llvm19", 19), llvm("llvm22", 22), host(), vec![candidate(Role::Cuda, "cuda", version)]]
            .concat();
    for clang in all.iter_mut().filter_map(|part| part.facts.clang.as_mut()) {
        clang.backends.insert(Vendor::Nvidia);
    }
    all
}

fn for_cuda(pins: &[(Role, &str)]) -> Request {
    let pins = pins.iter().map(|(role, name)| (*role, Selector::package(name).unwrap())).collect();
    Request { languages: [Language::Cuda].into(), pins, ..Request::default() }
}

#[test]
fn cuda_13_needs_clang_22_for_its_headers_alone() {
    let all = with_cuda(&[13, 0]);
    assert_eq!(chosen(&all, &for_cuda(&[])).unwrap()[&Role::Clang], "llvm22");
    let old = for_cuda(&[(Role::Clang, "llvm19")]);
    assert_eq!(chosen(&all, &old), Err(Failure::Incomplete(Gap::Roles(vec![Role::Cuda]))));
    assert_eq!(
        chosen(&all, &Request { languages: [Language::Ir].into(), ..old }).unwrap()[&Role::Cuda],
        "cuda"
    );
}

#[test]
fn a_clang_that_needs_a_waiver_is_passed_over_by_the_rule_that_was_waived() {
    let all = with_cuda(&[13, 0]);
    let verdicts = resolve(&all, &for_cuda(&[(Role::Cuda, "cuda")])).verdicts;
    let old = verdicts
        .iter()
        .find(|verdict| verdict.role == Role::Clang && verdict.package.id == "llvm19")
        .unwrap();
    assert_eq!((old.outcome, old.rule), (Outcome::PassedOver, Rule::HeadersFitClang));
}

#[test]
fn a_clang_that_links_cuda_through_the_wrapper_needs_it() {
    let mut all = with_cuda(&[13, 0]);
    all.iter_mut()
        .filter_map(|part| part.facts.clang.as_mut())
        .for_each(|clang| clang.wraps_cuda_links = true);
    let request = for_cuda(&[(Role::Clang, "llvm22")]);
    assert_eq!(chosen(&all, &request), Err(Failure::Incomplete(Gap::Roles(vec![Role::OffloadBundler]))));
    for bundler in all.iter_mut().filter(|part| part.role == Role::OffloadBundler) {
        bundler.links.insert("toolchain/bin/clang-linker-wrapper".into(), "/wrapper".into());
    }
    assert!(chosen(&all, &request).is_ok());
}

#[test]
fn a_runtime_needs_its_symbol_versions_from_the_host_parts_or_from_its_own_cxx_library() {
    let versions = |family: &str, number| BTreeMap::from([(family.to_owned(), Version::find_in(number))]);
    let outcome = |needed, own: Option<&'static str>| {
        let mut runtime = candidate(Role::HipRuntime, "runtime", &[6, 4]);
        runtime.facts.symbols.needed = needed;
        runtime.facts.symbols.defined = own.map(|number| versions("GLIBCXX", number)).unwrap_or_default();
        runtime.facts.symbols.cxx_library = own.map(|_| "/runtime/libstdc++.so.6".into());
        let mut all =
            [host(), llvm("llvm", 19), vec![candidate(Role::Hip, "hip", &[6, 4]), runtime]].concat();
        all[0].version = Version::new(&[2, 36]);
        all[1].facts.symbols.defined = versions("GLIBCXX", "3.4.30");
        let choice = resolve(&all, &for_hip()).choice.unwrap();
        let fitted = super::cxx_stdlib_for_runtimes(&choice.parts);
        let run_path = fitted.and_then(|(mut part, _)| part.facts.runtime_dirs.pop_first());
        (choice.parts.contains_key(&Role::HipRuntime), choice.warnings.len(), run_path.map(String::from))
    };
    assert_eq!(outcome(versions("GLIBCXX", "3.4.9"), Some("3.4.33")), (true, 0, None));
    assert_eq!(outcome(versions("GLIBCXX", "3.4.32"), Some("3.4.33")), (true, 0, Some("/runtime".into())));
    assert_eq!(outcome(versions("GLIBCXX", "3.4.32"), Some("3.4.31")), (false, 1, None));
    assert_eq!(outcome(versions("GLIBCXX", "3.4.32"), None), (false, 1, None));
    assert_eq!(outcome(versions("GLIBC", "2.38"), None), (false, 1, None));
}

#[test]
fn one_linker_in_two_packages_is_no_tie() {
    let mut linkers = ["ld_impl", "binutils_impl"].map(|id| candidate(Role::Linker, id, &[2, 46]));
    linkers[1].path = "/env/bin/ld.bfd".into();
    let all = [llvm("llvm", 19), host(), vec![candidate(Role::Hip, "hip", &[6, 4])], linkers.into()].concat();
    assert_eq!(chosen(&all, &for_hip()).unwrap()[&Role::Linker], "ld_impl");
}
