//! A package, as its manager's records identify it.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

keywords! {
    Manager, "package manager" {
        Spack = "spack",
        Nix = "nix",
        Conda = "conda",
        Dpkg = "dpkg",
        Rpm = "rpm",
        /// A wheel in a Python environment.
        Pypi = "pypi",
        /// A release of ROCm or CUDA that was unpacked, and that no manager knows.
        Vendor = "vendor",
        /// Files that no manager knows, identified by their content.
        Path = "path",
    }
}

impl Manager {
    /// How to get packages that the role table names. `prefix` is a conda environment's.
    pub fn install_command(self, packages: &[String], prefix: Option<&Utf8Path>) -> Option<String> {
        let names = packages.join(" ");
        let quoted = |prefix: &Utf8Path| Some(format!(" -p {}", shlex::try_quote(prefix.as_str()).ok()?));
        Some(match self {
            Self::Dpkg => format!("`apt-get install {names}`"),
            Self::Rpm => format!("`dnf install {names}`"),
            Self::Conda => format!(
                "`conda install{} -c conda-forge {names}`",
                prefix.and_then(quoted).unwrap_or_default()
            ),
            Self::Spack => format!("`spack install --add {names}` in the environment"),
            Self::Nix => format!("{names} of nixpkgs, added to the shell"),
            _ => return None,
        })
    }

    /// Whether it installs a Linux distribution's own packages.
    pub fn is_system(self) -> bool {
        matches!(self, Self::Dpkg | Self::Rpm)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Package {
    pub manager: Manager,
    pub name: String,
    pub version: String,
    /// The manager's own identity for this build: a Spack hash, a store path, `name_version_arch`.
    pub id: String,
    /// Where the files really are. `None` for system packages and for packages not installed.
    pub prefix: Option<Utf8PathBuf>,
}

impl Package {
    /// Whether both are one build of one package, wherever each is installed.
    pub fn is(&self, other: &Package) -> bool {
        self.manager == other.manager && self.id == other.id
    }

    /// What `/hashprefix` is matched against, for the managers that identify by a hash.
    pub fn hash(&self) -> Option<&str> {
        match self.manager {
            Manager::Spack | Manager::Path => Some(&self.id),
            Manager::Nix => self.id.rsplit('/').next()?.split('-').next(),
            Manager::Conda | Manager::Dpkg | Manager::Rpm | Manager::Pypi | Manager::Vendor => None,
        }
    }

    pub fn short_hash(&self) -> Option<&str> {
        self.hash().map(|hash| hash.get(..7).unwrap_or(hash))
    }
}

/// A prefix that holds the whole machine's software, of which an external is a small part.
pub fn is_system_prefix(prefix: &Utf8Path) -> bool {
    matches!(prefix.as_str(), "/" | "/usr" | "/usr/local")
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.version.is_empty() {
            write!(f, "@{}", self.version)?;
        }
        match self.short_hash() {
            Some(hash) => write!(f, " ({} /{hash})", self.manager),
            None => write!(f, " ({})", self.manager),
        }
    }
}
