//! Why a source could not be read.

use std::io;

use camino::{Utf8Path, Utf8PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: Utf8PathBuf, cause: io::Error },
    #[error("{path} is not {expected}: {cause}")]
    Malformed { path: Utf8PathBuf, expected: &'static str, cause: String },
    #[error("cannot tell which package owns {path}: {cause}")]
    UnknownOwner { path: Utf8PathBuf, cause: String },
    /// Records that should be there are missing or cut short.
    #[error("{0}")]
    Incomplete(String),
    #[error(
        "{path} holds no package metadata: no Spack environment, store, prefix, spec or lock, \
         no Nix store path or profile, no conda-meta, no dist-info, no dpkg or rpm database, \
         and no version file of ROCm or CUDA\n\
         hint: to take a part from a plain file or directory, pass `--use ROLE=PATH` instead"
    )]
    NoMetadata { path: Utf8PathBuf },
    #[error(
        "the source `{0}` does not exist, as a path or as a named Spack environment\n\
         hint: a source is `system`, a path, `nix:INSTALLABLE` or a name from `spack env list`"
    )]
    Unknown(String),
    #[error(
        "this machine has no packages in a dpkg or rpm database\n\
         hint: name a source with `--from`, or each part with `--use ROLE=PATH`"
    )]
    NoSystem,
    #[error(
        "{path} holds more than {limit} files, too many to identify by content\n\
         hint: name the part's own directory, or its package"
    )]
    TooManyFiles { path: Utf8PathBuf, limit: usize },
    #[error(
        "cannot read {path} through the `rpm` program: {cause}\n\
         hint: this form of database needs an `rpm` on PATH that can run `rpm --query --all` on it"
    )]
    RpmQuery { path: Utf8PathBuf, cause: String },

    // Spack
    #[error(
        "the Spack environment {0} has no spack.lock, so its packages are not decided yet\n\
         hint: run `spack -e {0} install`"
    )]
    NotConcretized(Utf8PathBuf),
    #[error("Spack has no environment named `{0}`\nhint: see `spack env list`, or give its directory")]
    UnknownEnvironment(String),
    #[error("{0} and {1} are Spack environments of one name\nhint: give --from the directory of one")]
    AmbiguousEnvironment(Utf8PathBuf, Utf8PathBuf),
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

    // Nix
    #[error(
        "{0} is not a valid path of its Nix store\n\
         hint: build it or fetch it again, as with `nix-store --realise {0}`"
    )]
    InvalidStorePath(String),
    #[error(
        "cannot read the records of the Nix store {store}\n  its database: {database}\n  its daemon: {daemon}\n\
         hint: start nix-daemon, or ask for read access to the database"
    )]
    UnreadableNixStore { store: Utf8PathBuf, database: String, daemon: String },
    #[error("Nix cannot realise `{installable}`: {cause}\nhint: `nix build {installable}` must work first")]
    NotRealised { installable: String, cause: String },
    #[error("`nix:` names nothing\nhint: add an installable, as in `nix:nixpkgs#rocmPackages.clr`")]
    NoInstallable,
    #[error(
        "the outputs of `{0}` are in no store on this machine\n\
         hint: for a chroot store, set NIX_REMOTE to its root directory"
    )]
    NoLocalOutputs(String),
    #[error("cannot make the garbage collector root {link}: {cause}")]
    RootNotLinked { link: Utf8PathBuf, cause: io::Error },
    #[error(
        "cannot register garbage collector roots in the Nix store {store}: {cause}\n\
         hint: start nix-daemon; until then `nix-collect-garbage` may delete the profile's packages"
    )]
    RootsNotRegistered { store: Utf8PathBuf, cause: String },
}

impl SourceError {
    pub fn malformed(path: &Utf8Path, expected: &'static str, cause: impl ToString) -> Self {
        Self::Malformed { path: path.into(), expected, cause: cause.to_string() }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Unreadable { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    /// For `map_err`.
    pub fn unreadable(path: &Utf8Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Unreadable { path: path.into(), cause }
    }
}
