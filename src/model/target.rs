//! GPU architectures, written as target ids: `gfx90a:xnack+`, `sm_90`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use crate::roles::Vendor;

impl Vendor {
    /// The vendor's own among `archs`.
    pub fn archs_among(self, archs: &[TargetId]) -> impl Iterator<Item = &TargetId> {
        archs.iter().filter(move |arch| arch.vendor() == self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TargetId {
    pub processor: String,
    /// Sorted, which is the canonical order. A feature left out works either way.
    pub features: BTreeMap<String, bool>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a GPU architecture\nhint: write it as gfx90a, gfx90a:xnack+ or sm_90")]
pub struct InvalidTargetId(String);

impl TargetId {
    /// As LLVM writes them: `+xnack`.
    pub fn llvm_features(&self) -> Vec<String> {
        self.features.iter().map(|(name, on)| format!("{}{name}", if *on { '+' } else { '-' })).collect()
    }

    pub fn vendor(&self) -> Vendor {
        Vendor::of(&self.processor)
    }
}

impl FromStr for TargetId {
    type Err = InvalidTargetId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid = || InvalidTargetId(text.to_owned());
        let mut parts = text.split(':');
        let processor = parts.next().unwrap_or_default();
        let model = processor.strip_prefix("gfx").or(processor.strip_prefix("sm_")).ok_or_else(invalid)?;
        let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if !model.starts_with(|c: char| c.is_ascii_digit()) || !model.chars().all(is_word) {
            return Err(invalid());
        }
        let mut features = BTreeMap::new();
        for part in parts {
            let name = part.strip_suffix(['+', '-']).ok_or_else(invalid)?;
            let is_known = processor.starts_with("gfx") && matches!(name, "sramecc" | "xnack");
            if !is_known || features.insert(name.to_owned(), part.ends_with('+')).is_some() {
                return Err(invalid());
            }
        }
        Ok(Self { processor: processor.to_owned(), features })
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features.iter().try_for_each(|(name, on)| write!(f, ":{name}{}", if *on { '+' } else { '-' }))
    }
}

/// What `--offload-arch` takes.
#[derive(Debug, Clone, PartialEq)]
pub enum Architecture {
    /// This machine's GPUs.
    Native,
    Named(TargetId),
}

impl FromStr for Architecture {
    type Err = InvalidTargetId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "native" { Ok(Self::Native) } else { text.parse().map(Self::Named) }
    }
}

/// `native` was asked for, and this machine has no GPU that would do.
#[derive(Debug)]
pub struct NoGpu {
    pub vendor: Option<Vendor>,
    /// The profile's default architectures.
    pub defaults: Vec<TargetId>,
}

impl std::error::Error for NoGpu {}

impl fmt::Display for NoGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whose = self.vendor.map(|vendor| vendor.as_str().to_uppercase() + " ").unwrap_or_default();
        write!(f, "the architecture `native` means this machine's GPUs, but it has no {whose}GPU\nhint: ")?;
        let fitting =
            self.defaults.iter().filter(|arch| self.vendor.is_none_or(|vendor| arch.vendor() == vendor));
        match Vec::from_iter(fitting.map(ToString::to_string)).join(",") {
            list if list.is_empty() => {
                write!(f, "name one, as in --offload-arch={}", self.vendor.unwrap_or(Vendor::Amd).example())
            }
            list => write!(f, "the profile is for {list}; pass --offload-arch={list}"),
        }
    }
}

impl Architecture {
    /// `list` with `native` replaced by those of `gpus()` that are `vendor`'s, or by all.
    pub fn resolve(
        list: &[Self],
        gpus: impl Fn() -> BTreeSet<String>,
        vendor: Option<Vendor>,
        defaults: &[TargetId],
    ) -> Result<Vec<TargetId>, NoGpu> {
        let named = |arch: &Self| if let Self::Named(id) = arch { Some(id.clone()) } else { None };
        let mut archs: Vec<_> = list.iter().filter_map(named).collect();
        if list.contains(&Self::Native) {
            let mut found: Vec<TargetId> = gpus().iter().filter_map(|name| name.parse().ok()).collect();
            found.retain(|gpu| vendor.is_none_or(|vendor| gpu.vendor() == vendor));
            if found.is_empty() {
                return Err(NoGpu { vendor, defaults: defaults.into() });
            }
            // Clang refuses gfx90a beside gfx90a:xnack+.
            found.retain(|gpu| archs.iter().all(|arch| arch.processor != gpu.processor));
            archs.append(&mut found);
        }
        Ok(archs)
    }
}

impl TryFrom<String> for TargetId {
    type Error = InvalidTargetId;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<TargetId> for String {
    fn from(target: TargetId) -> Self {
        target.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::{Architecture, TargetId, Vendor};

    #[test]
    fn native_adds_the_gpus_that_are_not_named_already() {
        let list = ["gfx90a:xnack+", "native"].map(|text| text.parse().unwrap());
        let resolve = |gpus: &[&str], vendor| {
            let gpus = || gpus.iter().map(ToString::to_string).collect();
            let archs = Architecture::resolve(&list, gpus, vendor, &["gfx908".parse().unwrap()]);
            archs.map(|archs| Vec::from_iter(archs.iter().map(ToString::to_string)).join(" "))
        };
        assert_eq!(resolve(&["gfx90a", "gfx942", "sm_90"], None).unwrap(), "gfx90a:xnack+ gfx942 sm_90");
        assert_eq!(resolve(&["gfx942", "sm_90"], Some(Vendor::Amd)).unwrap(), "gfx90a:xnack+ gfx942");
        let error = resolve(&["sm_90"], Some(Vendor::Amd)).unwrap_err().to_string();
        assert!(error.contains("no AMD GPU") && error.contains("--offload-arch=gfx908"), "{error}");
    }

    #[test]
    fn features_are_put_in_canonical_order() {
        let target: TargetId = "gfx90a:xnack+:sramecc-".parse().unwrap();
        assert_eq!(target.to_string(), "gfx90a:sramecc-:xnack+");
    }

    #[test]
    fn malformed_ids_are_refused() {
        for text in ["", "mi250", "gfx", "gfx90a:xnack", "gfx90a:xnack+:xnack-", "sm_90:xnack+", "gfx9/.."] {
            assert!(text.parse::<TargetId>().is_err(), "{text}");
        }
    }
}
