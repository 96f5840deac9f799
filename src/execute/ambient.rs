//! Files that describe the machine and the user's locale. Any program may read them.

use std::path::{Path, PathBuf};

const PLACES: &[&str] = &[
    "/etc/os-release",
    "/usr/lib/os-release",
    "/etc/lsb-release",
    "/etc/debian_version",
    "/etc/redhat-release",
    "/etc/SuSE-release",
    "/etc/arch-release",
    "/etc/gentoo-release",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/ld.so.preload",
    "/etc/ld-nix.so.preload",
    "/etc/localtime",
    "/etc/locale.alias",
    "/etc/terminfo",
    "/lib/terminfo",
    "/usr/lib/locale",
    "/usr/lib64/gconv",
    "/usr/share/locale",
    "/usr/share/locale-langpack",
    "/usr/share/terminfo",
    "/usr/share/zoneinfo",
    "/run/current-system/sw/lib/locale/locale-archive",
];

/// The real paths of those that this machine has.
pub fn places() -> Vec<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu/gconv", std::env::consts::ARCH);
    PLACES
        .iter()
        .copied()
        .chain([multiarch.as_str()])
        .filter_map(|place| Path::new(place).canonicalize().ok())
        .collect()
}
