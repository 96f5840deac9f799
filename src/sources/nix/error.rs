//! Why Nix could not say what is in a store, or do what it was asked.

use std::io;

use camino::Utf8PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum NixError {
    #[error(
        "{0} is not a valid path of its Nix store\n\
         hint: build it or fetch it again, as with `nix-store --realise {0}`"
    )]
    NotValid(String),
    #[error(
        "cannot read the records of the Nix store {store}\n  its database: {database}\n  its daemon: {daemon}\n\
         hint: start nix-daemon, or ask for read access to the database"
    )]
    NoRecords { store: Utf8PathBuf, database: String, daemon: CommandError },
    #[error("Nix cannot realise `{installable}`: {cause}\nhint: `nix build {installable}` must work first")]
    NotRealised { installable: String, cause: CommandError },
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
    RootsNotRegistered { store: Utf8PathBuf, cause: CommandError },
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("cannot run `{program}`: {cause}")]
    NotStarted { program: String, cause: io::Error },
    #[error("`{program}` failed: {message}")]
    Failed { program: String, message: String },
    #[error("`nix` printed something unexpected: {0}")]
    Unexpected(String),
}
