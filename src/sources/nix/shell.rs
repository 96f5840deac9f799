//! What the environment of a Nix shell, or of a Nix build, says about its inputs.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};

use super::record::{StorePath, is_base_name};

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

/// The store paths that the active shell names. A link on the user's own PATH is not one.
pub fn inputs() -> Vec<Utf8PathBuf> {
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
