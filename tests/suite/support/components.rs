//! What a test needs of the machine. Each function here skips the test that lacks it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

use super::harness::skip;
use super::project::SYSTEM_BITCODE;

/// A path in this repository.
pub fn checkout(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// Where `tests/install-components.sh` puts what it does not install system-wide.
pub fn components_dir() -> PathBuf {
    env::var_os("GPUSHIM_TEST_COMPONENTS").unwrap_or("/var/tmp/gpushim-test-components".into()).into()
}

/// An installed path below [`components_dir`].
pub fn component(relative: &str) -> PathBuf {
    let path = components_dir().join(relative);
    if !path.exists() && !has_micromamba() && ["conda", "cuda"].iter().any(|top| relative.starts_with(top)) {
        skip("needs a conda prefix, which `make test` installs when micromamba is on PATH");
    }
    need(&[&path]);
    path
}

fn has_micromamba() -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join("micromamba").is_file())
}

/// Paths that `make test` installs. Under `GPUSHIM_TEST_REQUIRE_ALL` a missing one fails the test.
pub fn need<P: AsRef<Path>>(paths: &[P]) {
    if let Some(missing) = paths.iter().map(P::as_ref).find(|path| !path.exists()) {
        let reason = format!("needs {}, which `make test` installs", missing.display());
        assert!(env::var_os("GPUSHIM_TEST_REQUIRE_ALL").is_none(), "{reason}");
        skip(reason);
    }
}

/// Debian 12's own toolchain: clang 15, HIP 5.2 and its device libraries.
pub fn need_debians_hip() {
    need(&["/usr/lib/llvm-15/bin/clang", "/usr/lib/llvm-15/bin/lld", "/usr/include/hip", SYSTEM_BITCODE]);
}

/// The `usr` of Debian testing's HIP headers and device libraries. Their versions move, so assert none.
pub fn debian_testing() -> PathBuf {
    let root = component("debian-testing/usr");
    let is_llvm = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("llvm-");
    if !root.join("lib").read_dir().unwrap().flatten().any(is_llvm) {
        skip("Debian testing has no device libraries that clang 22 can read");
    }
    root
}

/// To run the program itself, and not only to read a prefix that it made.
pub fn need_micromamba() {
    if !has_micromamba() {
        skip("needs micromamba on PATH");
    }
}

/// To act as another user.
pub fn need_root() {
    if !rustix::process::geteuid().is_root() {
        skip("needs root, to act as another user");
    }
}

/// For `strict`.
pub fn need_landlock() {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if ruleset.handle_access(AccessFs::ReadFile).and_then(Ruleset::create).is_err() {
        skip("needs a kernel with Landlock");
    }
}

/// For a mount of the test's own.
pub fn need_user_namespaces() {
    need_unshare(&["-Urm", "mount", "-t", "tmpfs", "tmpfs", "/tmp"], "needs user namespaces that can mount");
}

/// For Nix's sandbox and its chroot stores.
pub fn need_nix_sandbox() {
    need_unshare(&["-Urmpfn", "--mount-proc", "true"], "needs the namespaces of Nix's sandbox");
}

fn need_unshare(args: &[&str], reason: &str) {
    if !Command::new("unshare").args(args).output().is_ok_and(|output| output.status.success()) {
        skip(reason);
    }
}

/// The architecture of the machine's first NVIDIA GPU.
pub fn nvidia_gpu() -> String {
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let answer = Command::new("nvidia-smi").args(query).output().ok().filter(|asked| asked.status.success());
    let printed = answer.map(|asked| String::from_utf8_lossy(&asked.stdout).replace('.', ""));
    match printed.as_deref().and_then(|printed| printed.lines().next()) {
        Some(capability) => format!("sm_{}", capability.trim()),
        None => skip("needs an NVIDIA GPU"),
    }
}

/// A file or directory of the third-party data that is kept beside the checkout.
pub fn shared_data(relative: &str) -> PathBuf {
    let path = checkout("../shared/data").join(relative);
    if !path.exists() {
        skip("needs ../shared/data beside the checkout");
    }
    path
}
