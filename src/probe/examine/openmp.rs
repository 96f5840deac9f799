//! libomptarget's device runtimes, in each form that LLVM has shipped, and the host's libraries.

use camino::Utf8Path;

use super::clang::version_of_resource_dir;
use crate::formats::{bitcode, elf, gpu_code};
use crate::model::profile::{self, LIBRARIES, OPENMP_ARCHIVE};
use crate::model::target::Vendor;
use crate::model::version::Version;
use crate::probe::files::{above, child_names, unless_absent};
use crate::probe::part::{Context, Part};
use crate::probe::search::Hit;
use crate::roles::openmp::HEADERS;
use crate::sys::file;

/// One bitcode module of a runtime.
struct Module {
    producer: Version,
    /// `None` when it serves all of its vendor's.
    processor: Option<String>,
    /// Whether it is wrapped for the host's linker, as in `libomptarget.devicertl.a`.
    is_embedded: bool,
}

/// Files are linked under the names that clang expects for their content, whatever they are called.
pub fn device_runtime(mut part: Part, hit: &Hit, vendor: Vendor) -> Option<Part> {
    let dir = profile::openmp_dir(vendor);
    let (mut modules, mut archived) = (Vec::new(), Vec::new());
    for path in &hit.names {
        let Some(bytes) = part.or_defect(unless_absent(path, file::map(path.as_std_path()))) else {
            continue;
        };
        let found = modules_in(&bytes, vendor);
        let Some(first) = found.first() else { continue };
        if bytes.starts_with(bitcode::MAGIC) {
            part.link(dir.join(profile::openmp_bitcode(vendor, first.processor.as_deref())), path);
            modules.extend(found);
        } else {
            let place = match first.is_embedded {
                true => dir.join(OPENMP_ARCHIVE),
                false => format!("toolchain/lib/{}/libompdevice.a", vendor.triple()).into(),
            };
            part.link(place, path);
            archived.extend(found);
        }
    }
    let Some(file) = part.links.values().next() else {
        let is_pinned = hit.scopes.iter().any(|scope| scope.pinned_for == Some(part.role));
        return (is_pinned || part.defect.is_some())
            .then(|| part.examined(|_| Err(format!("it holds no bitcode for {}", vendor.triple()))));
    };
    part.key_file = file.clone();
    part.content = file.clone();
    let producers = || modules.iter().chain(&archived).map(|module| module.producer.clone());
    part.version = producers().max()?;
    part.facts.oldest_producer = producers().min()?;
    // Where both forms exist, clang links AMD's from the archive and NVIDIA's from the single files.
    let in_use = if modules.is_empty() || (vendor == Vendor::Amd && !archived.is_empty()) {
        archived
    } else {
        modules
    };
    part.facts.processors =
        in_use.into_iter().map(|module| module.processor).collect::<Option<_>>().unwrap_or_default();
    Some(part)
}

fn modules_in(bytes: &[u8], vendor: Vendor) -> Vec<Module> {
    let module = |bytes: &[u8], processor: Option<String>, is_embedded| {
        let identity =
            bitcode::identify(bytes).ok().filter(|identity| identity.triple.starts_with(vendor.backend()))?;
        Some(Module { producer: identity.producer, processor, is_embedded })
    };
    if bytes.starts_with(bitcode::MAGIC) {
        let processor = bitcode::processors(bytes).ok().and_then(|mut processors| processors.pop_first());
        return module(bytes, processor, false).into_iter().collect();
    }
    let mut modules = Vec::new();
    let visited = gpu_code::visit(bytes, &mut |object, bytes| {
        let processor = Some(object.arch).filter(|arch| arch != "generic");
        modules.extend(module(bytes, processor, object.location.len() > 1));
    });
    visited.map_or(Vec::new(), |()| modules)
}

pub fn host_runtime(mut part: Part, hit: &Hit, context: Context) -> Part {
    let dir = above(&hit.real, 1);
    part.link_library(hit);
    part.link_children(LIBRARIES, dir, "libomptarget.so* libomptarget.rtl.*");
    part.version = part.or_defect(version_beside(dir));

    // Where OpenMP is a package of its own, its header is not among clang's.
    let headers = context.companion(hit, &above(dir, 1).join("include"), HEADERS);
    if let Some(headers) = headers.filter(|headers| headers.path.join("omp-tools.h").exists())
        && !headers.path.join("stdarg.h").exists()
    {
        part.link_children("include", &headers.path, "omp*.h");
    }
    part
}

/// libomp's own version is always 5. libomptarget's soname has LLVM's, and so has a resource directory.
fn version_beside(dir: &Utf8Path) -> Result<Version, String> {
    let soname =
        elf::dynamic(dir.join("libomptarget.so").as_std_path()).ok().and_then(|dynamic| dynamic.soname);
    let resource_dirs = dir.join("clang");
    let children = child_names(&resource_dirs)?;
    let of_resource_dir = || match &children[..] {
        [only] => version_of_resource_dir(&resource_dirs.join(only)),
        _ => Version::default(),
    };
    let in_soname = Version::find_in(&soname.unwrap_or_default());
    Ok(if in_soname.is_empty() { of_resource_dir() } else { in_soname })
}
