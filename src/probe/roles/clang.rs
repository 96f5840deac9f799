//! Asks a clang what it is and what it can do.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::clang_config;
use super::llvm::{OFFLOAD_TOOLS, link_siblings};
use crate::formats::gpu_code;
use crate::model::candidate::ClangFacts;
use crate::model::profile::TOOLS;
use crate::model::target::{TargetId, Vendor};
use crate::model::version::Version;
use crate::probe::draft::Draft;
use crate::probe::search::Sighting;
use crate::probe::surroundings::Surroundings;
use crate::probe::tool::Tool;
use crate::sys::parallel;

/// The options that gpushim passes only to a clang that knows them.
const OPTIONS: &[&str] = &[
    "--hip-path=",
    "--no-default-config",
    "--no-offload-new-driver",
    "--offload-compress",
    "--offload-new-driver",
    "--start-no-unused-arguments",
    "-cuid=",
    "-fno-openmp-implicit-rpath",
    "-no-hip-rt",
    "-parallel-jobs=",
];

pub fn examine(draft: Draft, sighting: &Sighting, around: Surroundings) -> Draft {
    draft.examined(|draft| {
        let (tool, report) = around.start(sighting, draft, "clang", &["-v", "-print-targets"])?;
        let (_, version) = report.split_once("clang version ").ok_or("it does not say that it is clang")?;
        draft.version = Version::find_in(version);
        for name in ["clang", "clang++"] {
            draft.link(Utf8Path::new(TOOLS).join(name), &sighting.real);
        }

        link_siblings(draft, sighting, TOOLS, OFFLOAD_TOOLS);

        draft.host_hints.extend(reported(&report, "Selected GCC installation: ").map(Utf8PathBuf::from));
        // Each answer costs a start of clang.
        let ((cxx_report, known, default), processors) = parallel::join(
            || {
                (
                    tool.ask(&["--driver-mode=g++", "--version"]),
                    tool.ask(&["--autocomplete=-"]),
                    emitted_version(&tool, None),
                )
            },
            || Vendor::ALL.iter().flat_map(|vendor| processors(&tool, *vendor)).collect(),
        );
        let (cxx_report, known) = (cxx_report?, known?);
        clang_config::carry(draft, reported(&report, CONFIG), reported(&cxx_report, CONFIG))?;
        draft.host_hints.extend(wrapped_host_parts(&sighting.real, around));
        draft.host_hints = draft.host_hints.iter().filter_map(|dir| dir.canonicalize_utf8().ok()).collect();

        let listed: BTreeSet<_> = report.lines().filter_map(|line| line.split_whitespace().next()).collect();
        let backends = Vendor::ALL.iter().copied().filter(|vendor| listed.contains(vendor.backend()));
        let known: BTreeSet<_> = known.lines().filter_map(|line| line.split('\t').next()).collect();
        let asked = around
            .request
            .code_object_version
            .filter(|asked| emitted_version(&tool, Some(*asked)) == Some(*asked));
        draft.facts.code_object_versions = default.into_iter().chain(asked).collect();
        draft.facts.processors = processors;
        draft.facts.clang = Some(ClangFacts {
            triple: reported(&report, "Target: ").next().ok_or("it does not name its target")?.into(),
            resource_name: match draft.version.major() {
                ..16 => draft.version.to_string(),
                major => major.to_string(),
            },
            backends: backends.collect(),
            options: OPTIONS
                .iter()
                .filter(|option| known.contains(*option))
                .map(|option| (*option).into())
                .collect(),
            default_code_object_version: default,
            libllvm: None,
        });
        Ok(())
    })
}

const CONFIG: &str = "Configuration file: ";

fn reported<'a>(report: &'a str, label: &'a str) -> impl Iterator<Item = &'a str> {
    report.lines().filter_map(move |line| line.strip_prefix(label))
}

/// Where the clang of `draft` looks for its own headers when it is left alone.
pub fn reported_resource_dir(draft: &Draft) -> Option<Utf8PathBuf> {
    let library_dirs = || draft.facts.library_dirs.clone();
    let (_, printed) = Tool::start(&draft.path, "clang", &["-print-resource-dir"], library_dirs).ok()?;
    Some(printed.lines().last()?.into())
}

/// The front end lists them when it is given a wrong one, with or without the backend.
fn processors(tool: &Tool, vendor: Vendor) -> Vec<String> {
    let output = tool.output(&["-cc1", "-triple", vendor.triple(), "-target-cpu", "none", "-fsyntax-only"]);
    let complaint =
        String::from_utf8_lossy(&output.map(|output| output.stderr).unwrap_or_default()).into_owned();
    let targets = complaint.split([' ', ',', '\n']).filter_map(|word| word.parse::<TargetId>().ok());
    targets.filter(|target| target.vendor() == vendor).map(|target| target.processor).collect()
}

/// Neither clang's flags nor the ABI library that it names tell the version reliably; an output does.
fn emitted_version(tool: &Tool, asked: Option<u32>) -> Option<u32> {
    let flag = asked.map(|version| format!("-mcode-object-version={version}"));
    let mut args =
        vec!["--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib", "-nostdinc", "-cl-no-stdinc"];
    args.extend(flag.as_deref());
    args.extend(["-x", "cl", "-c", "-", "-o", "-"]);
    gpu_code::find(&tool.output(&args).ok()?.stdout).ok()?.first()?.code_object_version
}

/// The C library, GCC and binutils that a Nix wrapper gives this clang.
fn wrapped_host_parts(clang: &Utf8Path, around: Surroundings) -> Vec<Utf8PathBuf> {
    let wrappers = around.catalog.sources().flat_map(|(_, source)| source.compiler_wrappers());
    let wraps_it =
        |prefix: &Utf8Path| prefix.join("bin/clang").canonicalize_utf8().is_ok_and(|real| real == clang);
    let mut parts = Vec::new();
    for wrapper in wrappers.filter(|wrapper| wraps_it(&wrapper.compiler)) {
        let gcc = wrapper.cflags.iter().filter_map(|flag| {
            ["--gcc-toolchain=", "--gcc-install-dir=", "-B"].iter().find_map(|start| flag.strip_prefix(start))
        });
        parts.extend(gcc.map(Utf8PathBuf::from));
        parts.extend([wrapper.libc_dev, wrapper.libc, wrapper.bintools].into_iter().flatten());
    }
    parts
}
