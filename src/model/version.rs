//! Dotted numbers, compared as numbers so that 6.10 is newer than 6.9.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Version(Vec<u64>);

impl Version {
    pub fn new(numbers: &[u64]) -> Self {
        Self(numbers.to_vec())
    }

    /// The first dotted number in `text`: 19.1.7 in `LLVM19.1.7git`. Empty if there is none.
    pub fn find_in(text: &str) -> Self {
        let from_digit = text.trim_start_matches(|c: char| !c.is_ascii_digit());
        let end = from_digit.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(from_digit.len());
        Self(from_digit[..end].split('.').map_while(|part| part.parse().ok()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The number at `index`, or zero past the end.
    pub fn part(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    pub fn major(&self) -> u64 {
        self.part(0)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
    }
}

impl From<String> for Version {
    fn from(text: String) -> Self {
        Self::find_in(&text)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn finds_the_number_in_a_producer_string() {
        assert_eq!(Version::find_in("LLVM19.1.7git").to_string(), "19.1.7");
        assert!(Version::find_in("develop").is_empty());
    }

    #[test]
    fn compares_numerically() {
        assert!(Version::find_in("6.10") > Version::find_in("6.9.3"));
    }
}
