//! GPU architectures, written as target ids: `gfx90a:xnack+`, `sm_90`.

use std::collections::BTreeMap;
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
    use super::TargetId;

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
