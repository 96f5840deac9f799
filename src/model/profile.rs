//! An assembled profile, and the places inside it.

use camino::Utf8PathBuf;

use super::lock::Lock;

/// The real tools, as clang sees them. It is the whole PATH of a compile.
pub const TOOLS: &str = "toolchain/bin";
/// The device libraries.
pub const BITCODE: &str = "amdgcn/bitcode";

#[derive(Debug, Clone)]
pub struct Profile {
    /// The real path of one immutable generation.
    pub dir: Utf8PathBuf,
    pub lock: Lock,
}

impl Profile {
    pub fn tool(&self, name: &str) -> Utf8PathBuf {
        self.dir.join(TOOLS).join(name)
    }
}
