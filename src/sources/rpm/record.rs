//! What rpm records about an installed package, whichever way it was read.

use crate::sources::checksum::Algorithm;

#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub name: String,
    pub epoch: Option<u32>,
    pub version: String,
    pub release: String,
    pub arch: String,
    /// OpenPGP's number for the algorithm of the files' digests.
    pub digest_algorithm: Option<u32>,
    pub provides: Vec<String>,
    pub requires: Vec<String>,
    pub files: Vec<FileRecord>,
}

#[derive(Debug, Default, PartialEq)]
pub struct FileRecord {
    pub path: String,
    /// Empty for anything but a regular file.
    pub digest: String,
    pub state: u32,
    pub flags: u32,
    pub verify_flags: u32,
}

impl Record {
    /// `[EPOCH:]VERSION-RELEASE`, as rpm prints it.
    pub fn full_version(&self) -> String {
        let epoch = self.epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default();
        format!("{epoch}{}-{}", self.version, self.release)
    }

    pub fn id(&self) -> String {
        format!("{}-{}.{}", self.name, self.full_version(), self.arch)
    }

    pub fn algorithm(&self) -> Option<Algorithm> {
        match self.digest_algorithm {
            None | Some(1) => Some(Algorithm::Md5),
            Some(8) => Some(Algorithm::Sha256),
            Some(_) => None,
        }
    }

    /// Leaves out files that were excluded, or that another package or architecture replaced.
    pub fn installed_files(&self) -> impl Iterator<Item = &FileRecord> {
        const NORMAL: u32 = 0;
        const NET_SHARED: u32 = 3;
        self.files.iter().filter(|file| matches!(file.state, NORMAL | NET_SHARED))
    }

    /// Each capability or file that it requires.
    pub fn required_names(&self) -> impl Iterator<Item = &str> {
        self.requires.iter().flat_map(|requirement| names_in(requirement))
    }
}

impl FileRecord {
    pub fn relative_path(&self) -> &str {
        self.path.trim_start_matches('/')
    }

    /// Whether a change to its content is damage.
    pub fn is_fixed(&self) -> bool {
        const CONFIG_OR_GHOST: u32 = 1 | 1 << 6;
        const VERIFY_DIGEST: u32 = 1;
        !self.digest.is_empty() && self.flags & CONFIG_OR_GHOST == 0 && self.verify_flags & VERIFY_DIGEST != 0
    }
}

/// A plain requirement is one name. A boolean one, such as `(a >= 1 or b(x86-64) if c)`, has several,
/// and those in its condition are not required.
fn names_in(requirement: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut words = requirement.split_whitespace().take_while(|word| !matches!(*word, "if" | "unless"));
    while let Some(word) = words.next() {
        match word {
            "and" | "or" | "with" => {}
            "<" | "<=" | "=" | ">=" | ">" | "without" => _ = words.next(),
            _ => {
                let name = word.trim_start_matches('(');
                let unmatched = name.matches(')').count().saturating_sub(name.matches('(').count());
                names.extend(name.strip_suffix(&")".repeat(unmatched)));
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::names_in;

    #[test]
    fn finds_the_names_in_boolean_requirements() {
        assert_eq!(names_in("libc.so.6()(64bit)"), ["libc.so.6()(64bit)"]);
        assert_eq!(names_in("((a >= 1.0 and b) or c(x86-64))"), ["a", "b", "c(x86-64)"]);
        assert_eq!(names_in("(a = 2-1 if (b or c))"), ["a"]);
    }
}
