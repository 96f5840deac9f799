//! What nixpkgs' stdenv leaves behind: the variables of a shell or a build, and cc-wrapper's settings.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};

use super::path_info::{StorePath, is_base_name};
use super::store::Store;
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
pub fn compiler_wrapper(entry: usize, prefix: &Utf8Path, store: Option<&Store>) -> Option<CompilerWrapper> {
    let cc = NixSupport { dir: prefix.join("nix-support"), store };
    // ROCm's toolchain is a real clang, merged with the wrapper of a linker.
    let merged =
        || cc.path("orig-bintools").filter(|_| prefix.join("bin/clang").exists()).map(|_| prefix.into());
    let compiler = cc.path("orig-cc").or_else(merged)?;
    // The linker has a wrapper of its own, which the compiler's propagates.
    let bintools = cc
        .words("propagated-build-inputs")
        .into_iter()
        .map(|input| NixSupport { dir: Utf8Path::new(&input).join("nix-support"), store })
        .find(|input| input.path("orig-bintools").is_some());
    let either = |name| cc.path(name).or_else(|| bintools.as_ref()?.path(name));

    Some(CompilerWrapper {
        entry,
        compiler,
        libc: either("orig-libc"),
        libc_dev: either("orig-libc-dev"),
        bintools: either("orig-bintools"),
        cflags: cc.words("cc-cflags"),
    })
}

struct NixSupport<'a> {
    dir: Utf8PathBuf,
    store: Option<&'a Store>,
}

impl NixSupport<'_> {
    /// The wrapper splits these files at white space, with no quoting. A missing one is empty.
    fn words(&self, name: &str) -> Vec<String> {
        let contents = read::text(&self.dir.join(name)).unwrap_or_default();
        let relocate = |word: &str| self.store.map_or_else(|| word.into(), |store| store.relocate(word));
        contents.split_whitespace().map(relocate).collect()
    }

    fn path(&self, name: &str) -> Option<Utf8PathBuf> {
        self.words(name).into_iter().next().map(Utf8PathBuf::from).filter(|path| path.is_absolute())
    }
}
