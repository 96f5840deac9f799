//! The programs beside clang, and the two parts of its resource directory.

use camino::Utf8Path;

use crate::model::candidate::{RESOURCE_DIR, TRIPLE};
use crate::model::profile::TOOLS;
use crate::model::role::Role;
use crate::model::version::Version;
use crate::probe::draft::{Draft, above};
use crate::probe::landmark;
use crate::probe::search::Sighting;
use crate::probe::surroundings::Surroundings;

const LLVM_TOOLS: &[&str] = &[
    "llc",
    "llvm-ar",
    "llvm-as",
    "llvm-dis",
    "llvm-link",
    "llvm-mc",
    "llvm-nm",
    "llvm-objdump",
    "llvm-offload-binary",
    "llvm-ranlib",
    "llvm-readelf",
    "llvm-readobj",
    "llvm-strip",
    "opt",
];

pub const OFFLOAD_TOOLS: &[&str] = &[
    "amdgpu-arch",
    "clang-linker-wrapper",
    "clang-nvlink-wrapper",
    "clang-offload-packager",
    "clang-offload-wrapper",
    "nvptx-arch",
    "offload-arch",
];

/// A role whose landmark is a program that answers `--version`.
pub fn tools(draft: Draft, sighting: &Sighting, around: Surroundings) -> Draft {
    // The names of the program itself, the words before its version, and the programs that come with it.
    let (names, label, siblings): (&[&str], _, &[&str]) = match draft.role {
        Role::Lld => (&["ld.lld", "lld"], "LLD ", &[]),
        Role::Llvm => (&["llvm-objcopy"], "LLVM version ", LLVM_TOOLS),
        Role::OffloadBundler => (&["clang-offload-bundler"], " version ", OFFLOAD_TOOLS),
        _ => (&["ld"], "", &["ld.bfd", "ld.gold"]),
    };
    draft.examined(|draft| {
        let (_, printed) = around.start(sighting, draft, names[0], &["--version"])?;
        let (_, version) =
            printed.split_once(label).ok_or(format!("it does not say that it is {}", names[0]))?;
        // GNU ld names its distribution in parentheses first.
        let version = version
            .lines()
            .next()
            .and_then(|line| line.split_once(") "))
            .filter(|_| label.is_empty())
            .map_or(version, |(_, rest)| rest);
        draft.version = Version::find_in(version);
        for name in names {
            draft.link(Utf8Path::new(TOOLS).join(name), &sighting.real);
        }
        link_siblings(draft, sighting, TOOLS, siblings);
        if draft.role == Role::Llvm {
            // Clang gives this to GNU ld for -flto, and looks for it beside its own `bin`.
            draft.link("toolchain/lib/LLVMgold.so", &above(&sighting.real, 2).join("lib/LLVMgold.so"));
        }
        Ok(())
    })
}

/// Links the programs that lie beside the sighted one and carry the same version suffix.
pub fn link_siblings(draft: &mut Draft, sighting: &Sighting, place: &str, names: &[&str]) {
    // A package that links to another installation's program may still have the others itself.
    let own = sighting.paths.get(&sighting.real).into_iter();
    for path in own.chain(&sighting.paths).chain([&sighting.real]) {
        let (_, suffix) = landmark::split_suffix(path.file_name().unwrap_or_default());
        for name in names {
            draft.link(Utf8Path::new(place).join(name), &path.with_file_name(format!("{name}{suffix}")));
        }
    }
}

/// Neither the headers nor the builtins say which LLVM they are from, so the `N` of clang's own
/// `lib/clang/N` has to. Empty for a directory of another shape.
pub fn version_of_resource_dir(dir: &Utf8Path) -> Version {
    let name = dir.file_name().filter(|_| above(dir, 1).ends_with("clang"));
    Version::find_in(name.filter(|name| name.starts_with(|c: char| c.is_ascii_digit())).unwrap_or_default())
}

pub fn resource_dir(mut draft: Draft) -> Option<Draft> {
    let headers = draft.path.clone();
    headers.join("stdarg.h").exists().then_some(())?;
    draft.path = above(&headers, 1).into();
    draft.version = version_of_resource_dir(&draft.path);
    draft.link(format!("{RESOURCE_DIR}/include"), &headers);
    Some(draft)
}

pub fn compiler_rt(mut draft: Draft) -> Option<Draft> {
    let dir = draft.path.clone();
    let is_per_target = dir.join("libclang_rt.builtins.a").exists();
    if is_per_target && !dir.file_name().is_some_and(landmark::is_host_triple) {
        return None;
    }
    draft.version = version_of_resource_dir(above(&dir, 2));
    draft.link(format!("{RESOURCE_DIR}/lib/{}", if is_per_target { TRIPLE } else { "linux" }), &dir);
    let lists = above(&dir, 2).join("share");
    draft.link_children(format!("{RESOURCE_DIR}/share"), &lists, |name| name.ends_with("list.txt"));
    Some(draft)
}
