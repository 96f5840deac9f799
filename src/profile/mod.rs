//! Profiles on disk: finding one, opening it, and making one from a lock.

mod cmake;
mod error;
mod generation;
mod layout;
mod retired;
mod shim_copy;
mod stored;
mod variables;

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use camino::Utf8PathBuf;

pub use self::error::ProfileError;
pub use self::generation::Destination;
pub use self::layout::Layout;
pub use self::retired::Generations;
pub use self::stored::{read_inventory, read_json, read_lock, to_json};
pub use self::variables::Variables;
use crate::model::lock;
use crate::model::profile::{DEFAULT_NAME, Profile, VARIABLE};

/// The profile that the user means: `given`, else the variable's, else the nearest `.gpushim`.
pub fn locate(given: Option<&Path>) -> Option<PathBuf> {
    let nearest = || {
        let cwd = env::current_dir().ok()?;
        cwd.ancestors().map(|dir| dir.join(DEFAULT_NAME)).find(|path| path.symlink_metadata().is_ok())
    };
    let by_variable = || env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    given.map(Path::to_owned).or_else(by_variable).or_else(nearest)
}

pub fn find(given: Option<&Path>) -> Result<Profile, ProfileError> {
    open(&locate(given).ok_or(ProfileError::NoneFound)?)
}

/// The variables for the profile that the user means. They name its link, and so outlast a generation.
pub fn variables(given: Option<&Path>) -> Result<Variables, ProfileError> {
    let path = locate(given).ok_or(ProfileError::NoneFound)?;
    let profile = open(&path)?;
    let named = generation::resolve_parent(&path, false)?;
    let root = if named.is_symlink() { named } else { profile.lasting_path(|link| link.canonicalize().ok()) };
    generation::check_name(&root)?;
    Ok(Variables::new(&root, &profile.lock))
}

/// Resolves `path` to the generation that it is now.
pub fn open(path: &Path) -> Result<Profile, ProfileError> {
    // One that is closed to this user is still there, and `assemble` would be the wrong advice.
    if let Err(cause) = path.join(lock::FILE_NAME).metadata()
        && !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
    {
        return Err(ProfileError::Unreadable { path: path.to_string_lossy().as_ref().into(), cause });
    }
    let real = path.canonicalize().ok().filter(|dir| is_profile(dir));
    let real = real.ok_or_else(|| ProfileError::NotAProfile(path.into()))?;
    let dir = Utf8PathBuf::from_path_buf(real).map_err(ProfileError::NotUtf8)?;
    Ok(Profile { lock: read_lock(&dir.join(lock::FILE_NAME))?, dir })
}

/// A project's directory has a lock too, but no shim.
pub fn is_profile(dir: &Path) -> bool {
    dir.join(lock::FILE_NAME).exists() && dir.join(crate::model::profile::SHIM).exists()
}
