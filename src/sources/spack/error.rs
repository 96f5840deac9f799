//! Why Spack's metadata, though well formed, cannot serve as a source.

use camino::Utf8PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum SpackError {
    #[error(
        "the Spack environment {0} has no spack.lock, so its packages are not decided yet\n\
         hint: run `spack -e {0} install`"
    )]
    NotConcretized(Utf8PathBuf),
    #[error("Spack has no environment named `{0}`\nhint: see `spack env list`, or give its directory")]
    UnknownEnvironment(String),
    #[error("SPACK_ENV is `{0}`, which is not a Spack environment\nhint: run `spack env deactivate`")]
    StaleEnvironment(String),
    #[error(
        "no installed Spack package has the hash /{0}\n\
         hint: set SPACK_ROOT, or list the stores in GPUSHIM_SPACK_STORES; \
         if the package was uninstalled while loaded, run `spack unload`"
    )]
    UnknownHash(String),
    #[error("/{prefix} matches several Spack packages: {}\nhint: give more of the hash", matches.join(", "))]
    AmbiguousHash { prefix: String, matches: Vec<String> },
}
