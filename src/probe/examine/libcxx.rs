//! LLVM's C++ library. Its headers, its ABI library and its unwinder may each be a package, and the
//! start files are still GCC's.

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::elf;
use crate::model::candidate::USE_LIBCXX;
use crate::model::package::Manager;
use crate::model::version::Version;
use crate::probe::files::{above, child_names, defined_version, is_searched_by_loader};
use crate::probe::part::{Context, Part};
use crate::probe::search::Hit;
use crate::roles::host::{GCC, GCC_RUNTIME, LIBCXX, LIBCXX_ABI, LIBUNWIND};
use crate::roles::{LIBRARIES, Marker, TRIPLE, names};

/// The marker lies in `PREFIX/include/c++/v1`.
pub fn examine(mut part: Part, hit: &Hit, context: Context) -> Option<Part> {
    let headers = part.path.clone();
    headers.ends_with("c++/v1").then_some(())?;
    part.version = version(defined_version(&headers.join("__config"), &["_LIBCPP_VERSION"])?.major());
    let prefix = above(&headers, 3);
    let per_target = part.or_defect(for_this_machine(&prefix.join("lib")));
    let library_dir = |marker: Marker| {
        let name = marker.names().next()?;
        let beside = per_target.iter().cloned().chain([prefix.join("lib"), prefix.join("lib64")]);
        let mut dirs = beside.chain(context.companion(hit, prefix, marker).map(|found| found.path.clone()));
        dirs.find(|dir| dir.join(name).exists())
    };
    Some(part.examined(|part| {
        let own = library_dir(LIBCXX).ok_or("it has libc++'s headers, but no libc++.so to link with")?;
        link_libraries(part, &own, "libc++.* libc++experimental.a");
        let abi = library_dir(LIBCXX_ABI);
        abi.iter().for_each(|dir| link_libraries(part, dir, "libc++abi.*"));
        // Another project's unwinder has the same name, and the number 8.
        let unwinder = library_dir(LIBUNWIND).filter(|dir| is_llvms_unwinder(&dir.join("libunwind.so")));
        unwinder.iter().for_each(|dir| link_libraries(part, dir, "libunwind.so libunwind.so.1 libunwind.a"));

        let for_target = for_this_machine(above(&headers, 2))?.into_iter().map(|dir| dir.join("c++/v1"));
        let of_abi = abi.filter(|_| !headers.join("cxxabi.h").exists());
        let dirs = for_target.chain([headers.clone()]).chain(of_abi.map(|dir| dir.join("../include/c++/v1")));
        part.facts.include_dirs = dirs.filter_map(|dir| dir.canonicalize_utf8().ok()).collect();
        part.facts.inputs.insert(hit.real.clone());
        part.facts.flags.cxx = vec![USE_LIBCXX.into()];

        // A clang that links with compiler-rt needs none.
        if let Some(gcc) = gcc_for(hit, context) {
            link_start_files(part, gcc, context);
        }
        Ok(())
    }))
}

/// `_LIBCPP_VERSION` is 15006 for 15.0.6, and from 16 on 190107 for 19.1.7.
fn version(number: u64) -> Version {
    let major = if number < 100_000 { 1000 } else { 10_000 };
    Version::new(&[number / major, number % major / 100, number % 100])
}

/// The subdirectories that are named for the host's triple, as a build with per-target runtimes has them.
fn for_this_machine(dir: &Utf8Path) -> Result<Vec<Utf8PathBuf>, String> {
    Ok(child_names(dir)?
        .iter()
        .filter(|name| names::is_host_triple(name))
        .map(|name| dir.join(name))
        .collect())
}

fn is_llvms_unwinder(library: &Utf8Path) -> bool {
    elf::dynamic(library.as_std_path()).is_ok_and(|found| found.soname.as_deref() == Some("libunwind.so.1"))
}

fn link_libraries(part: &mut Part, dir: &Utf8Path, patterns: &str) {
    part.link_children(LIBRARIES, dir, patterns);
    part.facts.runtime_dirs.extend((!is_searched_by_loader(dir)).then(|| dir.to_owned()));
}

/// The newest of the GCCs that share a C library with this libc++: Nix's, conda's or else the system's.
fn gcc_for<'a>(libcxx: &Hit, context: Context<'a>) -> Option<&'a Hit> {
    let manager = |hit: &Hit| hit.holders().map(|id| context.catalog.entry(id).package.manager).min();
    let own = manager(libcxx).filter(|own| matches!(own, Manager::Nix | Manager::Conda));
    let is_kin = |gcc: &&Hit| manager(gcc).is_some_and(|its| own.map_or(its.is_system(), |own| own == its));
    let gccs = context.search.of(libcxx.marker).filter(|hit| above(&hit.path, 2).ends_with("gcc"));
    gccs.filter(is_kin).max_by_key(|gcc| gcc.path.file_name().map(Version::find_in))
}

fn link_start_files(part: &mut Part, gcc: &Hit, context: Context) {
    let release = gcc.path.file_name().unwrap_or_default();
    part.link_children(format!("{GCC}/lib/gcc/{TRIPLE}/{release}"), &gcc.path, "crt* libgcc*");
    if let Some(runtime) = context.companion(gcc, above(&gcc.path, 4), GCC_RUNTIME)
        && !is_searched_by_loader(&runtime.path)
    {
        link_libraries(part, &runtime.path, "libgcc_s.so*");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_spellings_of_the_version_are_read() {
        let read = [15006, 14000, 160006, 190107].map(|number| super::version(number).to_string());
        assert_eq!(read, ["15.0.6", "14.0.0", "16.0.6", "19.1.7"]);
    }
}
