//! What nixpkgs' stdenv leaves behind: the variables of a shell or a build, and cc-wrapper's settings.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};

use super::path_info::{StorePath, is_base_name};
use super::store::Store;
use crate::sources::error::SourceError;
use crate::sources::read;
use crate::sources::source::CompilerWrapper;

/// With structured attributes the lists of inputs are not exported, but what stdenv made of them is.
const INPUT_VARIABLES: [&str; 13] = [
    "buildInputs",
    "nativeBuildInputs",
    "propagatedBuildInputs",
    "propagatedNativeBuildInputs",
    "depsBuildBuild",
    "depsBuildTarget",
    "depsHostHost",
    "depsTargetTarget",
    "NIX_CC",
    "NIX_BINTOOLS",
    "NIX_CFLAGS_COMPILE",
    "NIXPKGS_CMAKE_PREFIX_PATH",
    "PATH",
];

/// The store paths that the active shell names. Links into the store, as on the user's own PATH, do not count.
pub fn shell_inputs() -> Vec<Utf8PathBuf> {
    if env::var_os("IN_NIX_SHELL").is_none_or(|kind| kind.is_empty()) {
        return Vec::new();
    }
    let values: Vec<String> = INPUT_VARIABLES.iter().filter_map(|name| env::var(name).ok()).collect();
    let words = values.iter().flat_map(|value| value.split([' ', '\n', ':'])).map(Utf8Path::new);
    let store_paths = words
        .filter(|word| word.is_absolute())
        .filter_map(|word| word.ancestors().find(|ancestor| ancestor.file_name().is_some_and(is_base_name)));
    store_paths.map(Utf8Path::to_owned).collect()
}

/// The input that holds `real_path`, in a build. Its sandbox has no records, and only valid paths.
pub fn build_input(real_path: &Utf8Path) -> Option<StorePath> {
    env::var_os("NIX_BUILD_TOP")?;
    let dir = env::var("NIX_STORE").ok()?;
    StorePath::in_dir(&dir, real_path.strip_prefix(&dir).ok()?.iter().next()?)
}

/// The settings that cc-wrapper keeps in `nix-support/`. They are read, never sourced.
pub fn compiler_wrapper(
    entry: usize,
    prefix: &Utf8Path,
    store: Option<&Store>,
) -> Result<Option<CompilerWrapper>, SourceError> {
    // The wrapper splits these files at white space, with no quoting. A missing one is empty.
    let words = |prefix: &Utf8Path, name: &str| -> Result<Vec<String>, SourceError> {
        let file = prefix.join("nix-support").join(name);
        let contents = if read::exists(&file)? { read::lossy_text(&file)? } else { String::new() };
        let relocate = |word: &str| store.map_or_else(|| word.into(), |store| store.relocate(word));
        Ok(contents.split_whitespace().map(relocate).collect())
    };
    let path = |prefix: &Utf8Path, name: &str| {
        words(prefix, name)
            .map(|words| words.first().map(Utf8PathBuf::from).filter(|path| path.is_absolute()))
    };
    let compiler = match path(prefix, "orig-cc")? {
        Some(compiler) => compiler,
        // ROCm's toolchain is a real clang, merged with the wrapper of a linker.
        None if path(prefix, "orig-bintools")?.is_some() && prefix.join("bin/clang").exists() => {
            prefix.into()
        }
        None => return Ok(None),
    };
    // The linker has a wrapper of its own, which the compiler's propagates.
    let mut bintools = prefix.to_owned();
    for input in words(prefix, "propagated-build-inputs")? {
        if path(input.as_str().into(), "orig-bintools")?.is_some() {
            bintools = input.into();
            break;
        }
    }
    let either = |name| Ok::<_, SourceError>(path(prefix, name)?.or(path(&bintools, name)?));
    let mut cxxflags = Vec::new();
    for name in ["libcxx-cxxflags", "libcxx-ldflags", "cc-cflags"] {
        cxxflags.extend(words(prefix, name)?);
    }
    let beside_clang =
        cxxflags.iter().any(|flag| flag == "-stdlib=libc++").then(|| compiler.join("include/c++/v1"));
    let libcxx =
        cxxflags.into_iter().map(Utf8PathBuf::from).find(|dir| dir.ends_with("c++/v1")).or(beside_clang);
    Ok(Some(CompilerWrapper {
        entry,
        compiler,
        libc: either("orig-libc")?,
        libc_dev: either("orig-libc-dev")?,
        bintools: either("orig-bintools")?,
        cflags: words(prefix, "cc-cflags")?,
        libcxx,
    }))
}
