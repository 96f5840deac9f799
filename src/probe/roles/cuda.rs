//! One CUDA root, gathered around a ptxas from the packages that Nix and conda split the toolkit into.

use camino::Utf8Path;

use super::llvm::link_siblings;
use crate::model::profile::{CUDA, TOOLS};
use crate::model::target::TargetId;
use crate::model::version::Version;
use crate::probe::draft::{Draft, above, defined_version};
use crate::probe::landmark::Landmark;
use crate::probe::search::Sighting;
use crate::probe::surroundings::Surroundings;

/// How CUDA's headers start, for when they lie among the C library's.
const HEADER_NAMES: &[&str] = &[
    "builtin_types",
    "channel_descriptor",
    "common_functions",
    "cooperative_groups",
    "crt",
    "cub",
    "cuComplex",
    "cuda",
    "curand",
    "device_",
    "driver_",
    "host_",
    "library_types",
    "math_constants",
    "math_functions",
    "mma.h",
    "nv",
    "sm_",
    "surface_",
    "texture_",
    "thrust",
    "vector_",
];

pub fn examine(draft: Draft, sighting: &Sighting, around: Surroundings) -> Draft {
    draft.examined(|draft| {
        let root = above(&sighting.real, 2);
        let (ptxas, printed) = around.start(sighting, draft, "ptxas", &["--version"])?;
        let release = Version::find_in(printed.split_once("release ").ok_or("it does not say that it is ptxas")?.1);
        draft.version = release.clone();
        let help = ptxas.ask(&["--help"])?;
        let targets = help.split('\'').filter_map(|word| word.parse::<TargetId>().ok());
        draft.facts.processors = targets.map(|target| target.processor).collect();
        // The linker wrapper's own clang is not told the CUDA root, and looks among the tools.
        for place in [&format!("{CUDA}/bin"), TOOLS] {
            draft.link(Utf8Path::new(place).join("ptxas"), &sighting.real);
            link_siblings(draft, sighting, place, &["fatbinary", "nvlink"]);
        }

        let parts = |landmark| {
            let mut found = around.around(sighting, root, landmark);
            found.retain(|(part, distance)| distance.is_some() || part.offers(draft.role));
            let is_other_release = |part: &Sighting| {
                let versions = part.holders().map(|holder| Version::find_in(&around.catalog.entry(holder).package.version));
                !versions.into_iter().any(|version| (version.major(), version.part(1)) == (release.major(), release.part(1)))
            };
            found.sort_by_key(|(part, distance)| (*distance != Some(0), is_other_release(part)));
            found.into_iter().map(|(part, _)| part)
        };
        let missing = |file: &str, package: &str| format!("no source has {file}, which is part of CUDA's {package}");
        let libdevice = parts(Landmark::Libdevice).next().ok_or_else(|| missing("libdevice.10.bc", "nvcc or nvvm"))?;
        let mut headers: Vec<_> = parts(Landmark::CudaHeaders).filter_map(|part| Some((part, toolkit_version(&part.place)?))).collect();
        headers.sort_by_key(|(_, version)| *version > release);
        let (headers, version) = headers.first().ok_or_else(|| missing("cuda.h and cuda_runtime.h", "cudart"))?;
        // Clang takes the PTX version from cuda.h.
        if *version > release {
            return Err(format!("its ptxas is from CUDA {release}, and cannot read the PTX version that clang emits for the CUDA {version} headers in {}", headers.place));
        }
        let crt = parts(Landmark::CudaCrtHeaders).find(|part| part.place.ends_with("crt"));
        let crt = crt.ok_or_else(|| missing("crt/host_runtime.h", "nvcc or crt"))?;
        let curand = parts(Landmark::CurandHeaders).next().ok_or_else(|| missing("curand_mtgp32_kernel.h", "curand"))?;
        let cccl = parts(Landmark::CudaCxxHeaders).find(|part| part.place.ends_with("nv"));
        let runtimes: Vec<_> = parts(Landmark::CudaRuntime).filter(|part| !part.place.ends_with("stubs")).collect();

        draft.link(format!("{CUDA}/nvvm/libdevice/libdevice.10.bc"), &libdevice.real);
        let include_dirs = [headers.place.as_path(), above(&crt.place, 1), &curand.place];
        for dir in include_dirs.into_iter().chain(cccl.map(|cccl| above(&cccl.place, 1))) {
            let is_shared = dir.join("stdio.h").exists();
            let is_cudas = |name: &str| !is_shared || HEADER_NAMES.iter().any(|start| name.starts_with(start));
            draft.link_children(format!("{CUDA}/include"), dir, is_cudas);
        }
        for name in ["libcudart.so", "libcudart_static.a"] {
            let Some(runtime) = runtimes.iter().find(|part| part.place.join(name).exists()) else { continue };
            let is_runtime = |name: &str| ["libcudart", "libcudadevrt", "libculibos"].iter().any(|start| name.starts_with(start));
            draft.link_children(format!("{CUDA}/lib"), &runtime.place, is_runtime);
        }
        let shared = draft.links.get(Utf8Path::new(&format!("{CUDA}/lib/libcudart.so")));
        draft.facts.runtime_dirs.extend(shared.map(|library| above(library, 1).to_owned()));
        Ok(())
    })
}

/// `CUDA_VERSION` is 12040 for 12.4.
fn toolkit_version(include_dir: &Utf8Path) -> Option<Version> {
    let number = defined_version(&include_dir.join("cuda.h"), &["CUDA_VERSION"])?.major();
    Some(Version::new(&[number / 1000, number % 1000 / 10]))
}
