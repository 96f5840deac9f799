//! Why a profile or a lock could not be read or written.

use std::io;
use std::path::PathBuf;

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::lock;

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error(
        "there is no profile: no -p, no GPUSHIM_PROFILE, and no .gpushim in or above this directory\n\
         hint: `gpushim assemble` makes one"
    )]
    NoneFound,
    #[error("there is no profile at {path}\nhint: `gpushim assemble -o {path}` makes one", path = .0.display())]
    NotAProfile(PathBuf),
    #[error("{} is not valid UTF-8, which the path of a profile must be", .0.display())]
    NotUtf8(PathBuf),
    #[error(
        "{0} has a `:` or a line break in it, which PATH or a depfile cannot hold\n\
         hint: choose another place with -o"
    )]
    HasSeparator(Utf8PathBuf),
    #[error(
        "cannot read {path}: {cause}{}",
        hint(cause, "its owner must open it to you, as by assembling under `umask 022`")
    )]
    Unreadable { path: Utf8PathBuf, cause: io::Error },
    #[error("{path} is damaged: {cause}\nhint: `gpushim assemble` writes it anew")]
    Damaged { path: Utf8PathBuf, cause: String },
    #[error(
        "{path} has format {format}, and this gpushim reads up to format {}\nhint: upgrade gpushim",
        lock::FORMAT
    )]
    NewerFormat { path: Utf8PathBuf, format: u64 },
    #[error("{0} exists and is not a profile, so it is left alone\nhint: choose another place with -o")]
    InTheWay(Utf8PathBuf),
    #[error(
        "{0} is a profile without generations, which cannot be replaced in one step\n\
         hint: pass --in-place, or choose another place with -o"
    )]
    NotALink(Utf8PathBuf),
    #[error("{package} has a file that would be placed at `{place}`, outside the profile")]
    Escapes { package: String, place: Utf8PathBuf },
    #[error("cannot write {path}: {cause}{}", hint(cause, "choose a place of your own with -o"))]
    Unwritable { path: Utf8PathBuf, cause: io::Error },
}

impl ProfileError {
    /// For `map_err`.
    pub fn unwritable(path: &Utf8Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Unwritable { path: path.into(), cause }
    }
}

fn hint(cause: &io::Error, when_forbidden: &str) -> String {
    match cause.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            format!("\nhint: {when_forbidden}")
        }
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "\nhint: `gpushim gc` removes old generations, records and caches".into()
        }
        _ => String::new(),
    }
}
