//! Asks a clang what it is and what it can do, and examines the two parts of its resource directory.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::clang_config;
use crate::formats::gpu_code;
use crate::model::candidate::ClangFacts;
use crate::model::target::{TargetId, Vendor};
use crate::model::version::Version;
use crate::probe::files::above;
use crate::probe::part::{Context, Part};
use crate::probe::search::Hit;
use crate::probe::tool::Tool;
use crate::roles::{RESOURCE_DIR, TOOLS, TRIPLE, names};
use crate::sources::CompilerWrapper;
use crate::sys::parallel;

/// The options that gpushim passes only to a clang that knows them.
const OPTIONS: &str = "--hip-path= --no-default-config --no-offload-new-driver --offload-compress \
    --offload-new-driver --start-no-unused-arguments -cuid= -fno-openmp-implicit-rpath -no-hip-rt \
    -parallel-jobs=";

pub fn examine(part: Part, hit: &Hit, context: Context) -> Part {
    part.examined(|part| {
        let (tool, report) = context.start(hit, part, &["-v", "-print-targets"])?;
        let (_, version) = report.split_once("clang version ").ok_or("it does not say that it is clang")?;
        part.version = Version::find_in(version);
        part.link_programs(TOOLS, hit);
        part.host_hints.extend(reported(&report, "Selected GCC installation: ").map(Utf8PathBuf::from));
        // Each answer costs a start of clang.
        let list_options = ["--autocomplete=-"];
        let ((cxx_report, known, default), processors) = parallel::join(
            || (as_cxx(&tool), tool.ask(&list_options), emitted_version(&tool, None)),
            || Vendor::ALL.iter().map(|vendor| processors(&tool, *vendor)).collect::<Result<Vec<_>, _>>(),
        );
        let (cxx_report, known, default) = (cxx_report?, known?, default?);
        clang_config::carry(part, reported(&report, CONFIG), reported(&cxx_report, CONFIG))?;
        let wrappers = wrappers_of(&hit.real, context);
        part.host_hints.extend(wrappers.iter().flat_map(wrapped_host_parts));
        let runtimes = Vec::from_iter(wrappers.iter().flat_map(wrapped_runtimes).cloned());
        part.facts.flags.c.extend_from_slice(&runtimes);
        part.facts.flags.cxx.extend(runtimes);
        let links_libcxx = cxx_report.contains(r#" "-lc++""#);
        part.host_hints.extend(links_libcxx.then(|| above(&hit.real, 2).join("include/c++/v1")));
        part.host_hints = part.host_hints.iter().filter_map(|dir| dir.canonicalize_utf8().ok()).collect();

        let listed: BTreeSet<_> = report.lines().filter_map(|line| line.split_whitespace().next()).collect();
        let backends = Vendor::ALL.iter().copied().filter(|vendor| listed.contains(vendor.backend()));
        let known = known.lines().filter_map(|line| line.split('\t').next());
        let asked = context.request.code_object_version;
        let asked = if asked.is_some() && emitted_version(&tool, asked)? == asked { asked } else { None };
        part.facts.code_object_versions = default.into_iter().chain(asked).collect();
        part.facts.processors = processors?.into_iter().flatten().collect();
        part.facts.clang = Some(ClangFacts {
            triple: reported(&report, "Target: ").next().ok_or("it does not name its target")?.into(),
            resource_name: match part.version.major() {
                ..16 => part.version.to_string(),
                major => major.to_string(),
            },
            backends: backends.collect(),
            options: known.filter(|option| names::matches_any(OPTIONS, option)).map(String::from).collect(),
            default_code_object_version: default,
            wraps_cuda_links: part.version.major() >= 19 && links_cuda_through_wrapper(&tool)?,
            libllvm: None,
            uses_libcxx: links_libcxx || wrappers.iter().any(|wrapper| wrapper.libcxx.is_some()),
        });
        Ok(())
    })
}

/// Its configuration files for C++ and, unless it cannot find its linker, the libraries that it would link.
fn as_cxx(tool: &Tool) -> Result<String, String> {
    let mode = "--driver-mode=g++";
    tool.ask(&[mode, "-###", "/dev/null"]).or_else(|_| tool.ask(&[mode, "--version"]))
}

const CONFIG: &str = "Configuration file: ";

fn reported<'a>(report: &'a str, label: &'a str) -> impl Iterator<Item = &'a str> {
    report.lines().filter_map(move |line| line.strip_prefix(label))
}

/// Where the clang of `part` looks for its own headers when it is left alone.
pub fn reported_resource_dir(part: &Part) -> Option<Utf8PathBuf> {
    let library_dirs = || part.facts.library_dirs.clone();
    let (_, printed) = Tool::start(&part.path, "clang", &["-print-resource-dir"], library_dirs).ok()?;
    Some(printed.lines().last()?.into())
}

/// The front end lists them when it is given a wrong one, with or without the backend.
fn processors(tool: &Tool, vendor: Vendor) -> Result<Vec<String>, String> {
    let output =
        tool.output(&["-cc1", "-triple", vendor.triple(), "-target-cpu", "none", "-fsyntax-only"])?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let targets = complaint.split([' ', ',', '\n']).filter_map(|word| word.parse::<TargetId>().ok());
    Ok(targets.filter(|target| target.vendor() == vendor).map(|target| target.processor).collect())
}

/// Upstream does from 20 on. A vendor's clang of the release before may already.
fn links_cuda_through_wrapper(tool: &Tool) -> Result<bool, String> {
    let args = ["-###", "-xcuda", "--offload-arch=sm_80", "-nogpuinc", "-nogpulib", "/dev/null"];
    Ok(String::from_utf8_lossy(&tool.output(&args)?.stderr).contains("clang-linker-wrapper"))
}

/// Neither clang's flags nor the ABI library that it names tell the version reliably; an output does.
fn emitted_version(tool: &Tool, asked: Option<u32>) -> Result<Option<u32>, String> {
    let flag = asked.map(|version| format!("-mcode-object-version={version}"));
    let mut args =
        vec!["--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib", "-nostdinc", "-cl-no-stdinc"];
    args.extend(flag.as_deref());
    args.extend(["-x", "cl", "-c", "-", "-o", "-"]);
    // A clang without the backend, or without that version, emits nothing.
    let objects = gpu_code::find(&tool.output(&args)?.stdout).unwrap_or_default();
    Ok(objects.first().and_then(|object| object.code_object_version))
}

fn wrappers_of(clang: &Utf8Path, context: Context) -> Vec<CompilerWrapper> {
    // The search has read them already, and reported any that cannot be read.
    let wrappers = context.catalog.sources().flat_map(|(_, source)| source.compiler_wrappers()).flatten();
    let is_it =
        |prefix: &Utf8Path| prefix.join("bin/clang").canonicalize_utf8().is_ok_and(|real| real == clang);
    wrappers.filter(|wrapper| is_it(&wrapper.compiler)).collect()
}

/// The flags by which a wrapper with libc++ puts compiler-rt and libunwind in the place of libgcc.
fn wrapped_runtimes(wrapper: &CompilerWrapper) -> impl Iterator<Item = &String> {
    let chooses = |flag: &&String| names::matches_any("rtlib=* unwindlib=*", flag.trim_start_matches('-'));
    wrapper.cflags.iter().filter(|_| wrapper.libcxx.is_some()).filter(chooses)
}

/// The C and C++ libraries, GCC and binutils that a Nix wrapper gives its clang.
fn wrapped_host_parts(wrapper: &CompilerWrapper) -> Vec<Utf8PathBuf> {
    let gcc = wrapper.cflags.iter().filter_map(|flag| {
        ["--gcc-toolchain=", "--gcc-install-dir=", "-B"].iter().find_map(|start| flag.strip_prefix(start))
    });
    let others = [&wrapper.libc_dev, &wrapper.libc, &wrapper.bintools, &wrapper.libcxx];
    gcc.map(Utf8PathBuf::from).chain(others.into_iter().flatten().cloned()).collect()
}

/// Neither the headers nor the builtins say which LLVM they are from, so the `N` of clang's own
/// `lib/clang/N` has to. Empty for a directory of another shape.
pub fn version_of_resource_dir(dir: &Utf8Path) -> Version {
    let name = dir.file_name().filter(|_| above(dir, 1).ends_with("clang"));
    Version::find_in(name.filter(|name| name.starts_with(|c: char| c.is_ascii_digit())).unwrap_or_default())
}

pub fn resource_dir(mut part: Part) -> Option<Part> {
    let headers = part.path.clone();
    headers.join("stdarg.h").exists().then_some(())?;
    part.path = above(&headers, 1).into();
    part.version = version_of_resource_dir(&part.path);
    part.link(part.role.row().place, &headers);
    Some(part)
}

pub fn compiler_rt(mut part: Part) -> Option<Part> {
    let dir = part.path.clone();
    let is_per_target = dir.join("libclang_rt.builtins.a").exists();
    if is_per_target && !dir.file_name().is_some_and(names::is_host_triple) {
        return None;
    }
    part.version = version_of_resource_dir(above(&dir, 2));
    part.link(format!("{RESOURCE_DIR}/lib/{}", if is_per_target { TRIPLE } else { "linux" }), &dir);
    let lists = above(&dir, 2).join("share");
    part.link_children(format!("{RESOURCE_DIR}/share"), &lists, "*list.txt");
    Some(part)
}
