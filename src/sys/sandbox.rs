//! Landlock: the kernel lets a process read and execute only what was listed.

use std::io;
use std::path::Path;

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, RulesetStatus,
};
use rustix::fs::{Mode, OFlags, open};

pub struct Sandbox(RulesetCreated);

impl Sandbox {
    /// Admits these files, and everything below these directories. A symlink admits nothing.
    pub fn admitting<'a>(real_paths: impl IntoIterator<Item = &'a Path>) -> io::Result<Self> {
        Self::build(real_paths).map_err(io::Error::other)
    }

    fn build<'a>(real_paths: impl IntoIterator<Item = &'a Path>) -> Result<Self, RulesetError> {
        let reading = AccessFs::ReadFile | AccessFs::Execute;
        let handle =
            |path: &Path| open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(reading)?
            // Any ruleset forbids renaming between directories, unless it grants that.
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::Refer)?
            .create()?;
        if let Ok(root) = handle(Path::new("/")) {
            ruleset = ruleset.add_rule(PathBeneath::new(root, AccessFs::Refer))?;
        }
        for handle in real_paths.into_iter().filter_map(|path| handle(path).ok()) {
            ruleset = ruleset.add_rule(PathBeneath::new(handle, reading))?;
        }
        Ok(Self(ruleset))
    }

    /// Confines the calling thread, and whatever it starts, for good.
    pub fn enter(&self) -> io::Result<()> {
        let status = self.0.try_clone()?.restrict_self().map_err(io::Error::other)?;
        if status.ruleset == RulesetStatus::NotEnforced {
            return Err(io::Error::other("the kernel does not enforce it"));
        }
        Ok(())
    }
}
