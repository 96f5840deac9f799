//! The host's C library, and the GCC whose C++ library and start files clang uses.

use camino::Utf8PathBuf;

use super::symbols;
use crate::model::version::Version;
use crate::probe::files::{above, child_names, defined_version, is_searched_by_loader};
use crate::probe::part::{Context, Part};
use crate::probe::search::Hit;
use crate::roles::host::{CXX_RUNTIME, GCC, LIBC_START_FILES};
use crate::roles::{TRIPLE, names};

pub fn libc(mut part: Part, hit: &Hit, context: Context) -> Option<Part> {
    let headers = part.path.clone();
    headers.join("stdio.h").exists().then_some(())?;
    part.version = defined_version(&hit.real, &["__GLIBC__", "__GLIBC_MINOR__"]).unwrap_or_default();
    part.facts.inputs.insert(hit.real.clone());
    if headers == "/usr/include" {
        return Some(part);
    }
    // Another C library, such as musl, is only the host's where the machine itself uses it.
    (!part.version.is_empty()).then_some(())?;
    if headers.ends_with("usr/include") {
        part.facts.flags.c = vec![format!("--sysroot={}", above(&headers, 2))];
        return Some(part);
    }
    Some(part.examined(|part| {
        let start_files = context.companion(hit, above(&headers, 1), LIBC_START_FILES);
        let dir = &start_files.ok_or("its package has headers, but no crt1.o to link a program with")?.path;
        let loader =
            child_names(dir)?.into_iter().find(|name| names::matches_any("ld-linux* ld64.so*", name));
        let loader = dir.join(loader.ok_or(format!("{dir} has no dynamic loader"))?);
        // A root that does not exist hides /usr. `-nostdlibinc` would also turn off `-stdlib++-isystem`.
        part.facts.flags.c = vec!["--sysroot=/nonexistent".into(), "-idirafter".into(), headers.to_string()];
        part.facts.flags.link = vec![format!("-B{dir}"), format!("-L{dir}"), "-Wl,--sysroot=/".into()];
        part.facts.flags.link.extend(["-Xlinker".into(), format!("--dynamic-linker={loader}")]);
        part.facts.inputs.extend(loader.canonicalize_utf8());
        // A loader with another C library than its own would crash.
        part.facts.runtime_dirs.insert(dir.clone());
        Ok(())
    }))
}

/// The marker lies in `PREFIX/lib/gcc/TRIPLE/VERSION`, which is GCC's own layout.
pub fn gcc(mut part: Part, hit: &Hit, context: Context) -> Option<Part> {
    let dir = part.path.clone();
    let (release, triple, prefix) = (dir.file_name()?, above(&dir, 1).file_name()?, above(&dir, 4));
    above(&dir, 2).ends_with("gcc").then_some(())?;
    part.version = Version::find_in(release);
    let headers = [
        dir.join("include/c++"),
        dir.join(format!("include/g++-v{}", part.version.major())),
        prefix.join(triple).join("include/c++").join(release),
        prefix.join("include/c++").join(release),
        prefix.join("include/c++"),
    ];
    Some(part.examined(|part| {
        let real = |path: Utf8PathBuf| path.canonicalize_utf8().ok();
        let headers = headers.into_iter().find(|headers| headers.join("cmath").exists()).and_then(real);
        let headers = headers.ok_or(format!(
            "GCC {release} is installed without its C++ headers, so `cmath` would not be found"
        ))?;
        part.key_file = real(headers.join("cmath")).unwrap_or_default();
        part.content = headers.clone();
        let for_target =
            [headers.join(triple), prefix.join("include").join(triple).join("c++").join(release)];
        let for_target = for_target.into_iter().find(|dir| dir.join("bits/c++config.h").exists());
        part.facts.include_dirs = [Some(headers.clone()), for_target, Some(headers.join("backward"))]
            .into_iter()
            .flatten()
            .filter_map(real)
            .collect();

        part.link_children(format!("{GCC}/lib/gcc/{TRIPLE}/{release}"), &dir, "crt* libgcc* libstdc++.*");
        let beside = [dir.clone(), prefix.join("lib64"), prefix.join("lib")]
            .into_iter()
            .find(|dir| dir.join("libstdc++.so").exists());
        let library_dir = beside.or_else(|| Some(context.companion(hit, &dir, CXX_RUNTIME)?.path.clone()));
        part.facts.flags.link.push(format!("-L{dir}"));
        if let Some(library_dir) = library_dir
            && let Some(library) = real(library_dir.join("libstdc++.so"))
        {
            part.facts.flags.link.extend((library_dir != dir).then(|| format!("-L{library_dir}")));
            part.facts
                .runtime_dirs
                .extend(Some(above(&library, 1).to_owned()).filter(|dir| !is_searched_by_loader(dir)));
            part.facts.inputs.insert(library.clone());
            symbols::note_cxx_library(part, library)?;
        }
        Ok(())
    }))
}
