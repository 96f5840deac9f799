//! What rpm records about an installed package, and the binary form in which its database stores that.

use crate::sources::file_lists::{self, Checksum};

const NAME: u32 = 1000;
const VERSION: u32 = 1001;
const RELEASE: u32 = 1002;
const EPOCH: u32 = 1003;
const ARCH: u32 = 1022;
const FILE_STATES: u32 = 1029;
const FILE_DIGESTS: u32 = 1035;
const FILE_FLAGS: u32 = 1037;
const FILE_VERIFY_FLAGS: u32 = 1045;
const PROVIDE_NAMES: u32 = 1047;
const REQUIRE_NAMES: u32 = 1049;
const DIR_INDEXES: u32 = 1116;
const BASE_NAMES: u32 = 1117;
const DIR_NAMES: u32 = 1118;
const FILE_DIGEST_ALGORITHM: u32 = 5011;

/// Linux's `PATH_MAX`. Each file's path copies its directory name, so a huge one would fill the memory.
const MAX_DIR_NAME: usize = 4096;

#[derive(Debug, Default, PartialEq)]
pub struct Header {
    pub name: String,
    pub epoch: Option<u32>,
    pub version: String,
    pub release: String,
    pub arch: String,
    /// OpenPGP's number for the algorithm of the files' digests.
    pub digest_algorithm: Option<u32>,
    pub provides: Vec<String>,
    pub requires: Vec<String>,
    pub files: Vec<File>,
}

#[derive(Debug, Default, PartialEq)]
pub struct File {
    pub path: String,
    /// Empty for anything but a regular file.
    pub digest: String,
    pub state: u32,
    pub flags: u32,
    pub verify_flags: u32,
}

impl Header {
    /// `[EPOCH:]VERSION-RELEASE`, as rpm prints it.
    pub fn full_version(&self) -> String {
        let epoch = self.epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default();
        format!("{epoch}{}-{}", self.version, self.release)
    }

    pub fn id(&self) -> String {
        format!("{}-{}.{}", self.name, self.full_version(), self.arch)
    }

    pub fn checksum(&self) -> Option<Checksum> {
        match self.digest_algorithm {
            None | Some(1) => Some(file_lists::MD5),
            Some(8) => Some(file_lists::SHA256),
            Some(_) => None,
        }
    }

    /// Leaves out files that were excluded, or that another package or architecture replaced.
    pub fn installed_files(&self) -> impl Iterator<Item = &File> {
        const NORMAL: u32 = 0;
        const NET_SHARED: u32 = 3;
        self.files.iter().filter(|file| matches!(file.state, NORMAL | NET_SHARED))
    }

    /// Each capability or file that it requires.
    pub fn required_names(&self) -> impl Iterator<Item = &str> {
        self.requires.iter().flat_map(|requirement| names_in(requirement))
    }
}

impl File {
    pub fn relative_path(&self) -> &str {
        self.path.trim_start_matches('/')
    }

    /// Whether a change to its content is damage.
    pub fn is_verified(&self) -> bool {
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

/// `None` for a damaged header.
pub fn parse(blob: &[u8]) -> Option<Header> {
    let blob = Blob::split(blob)?;
    let string = |tag| blob.strings(tag).map(|strings| strings.into_iter().next().unwrap_or_default());
    let number = |tag| blob.numbers(tag).map(|numbers| numbers.first().copied());
    Some(Header {
        name: string(NAME).filter(|name| !name.is_empty())?,
        epoch: number(EPOCH)?,
        version: string(VERSION)?,
        release: string(RELEASE)?,
        arch: string(ARCH)?,
        digest_algorithm: number(FILE_DIGEST_ALGORITHM)?,
        provides: blob.strings(PROVIDE_NAMES)?,
        requires: blob.strings(REQUIRE_NAMES)?,
        files: blob.files()?,
    })
}

/// Two counts, an index of tag, type, offset and count, and then the data; all big-endian.
struct Blob<'a> {
    index: &'a [[u8; 16]],
    data: &'a [u8],
}

fn word(bytes: &[u8], position: usize) -> Option<u32> {
    bytes.as_chunks().0.get(position).copied().map(u32::from_be_bytes)
}

impl<'a> Blob<'a> {
    fn split(blob: &'a [u8]) -> Option<Self> {
        let (index, rest) = blob.get(8..)?.split_at_checked((word(blob, 0)? as usize).checked_mul(16)?)?;
        Some(Self { index: index.as_chunks().0, data: rest.get(..word(blob, 1)? as usize)? })
    }

    /// The data from a tag's first value on, and how many values it has: none, if it is absent.
    fn values(&self, tag: u32) -> Option<(&'a [u8], usize)> {
        match self.index.iter().find(|entry| word(*entry, 0) == Some(tag)) {
            Some(entry) => Some((self.data.get(word(entry, 2)? as usize..)?, word(entry, 3)? as usize)),
            None => Some((&[], 0)),
        }
    }

    fn bytes(&self, tag: u32) -> Option<&'a [u8]> {
        let (data, count) = self.values(tag)?;
        data.get(..count)
    }

    fn numbers(&self, tag: u32) -> Option<Vec<u32>> {
        let (data, count) = self.values(tag)?;
        (0..count).map(|position| word(data, position)).collect()
    }

    fn strings(&self, tag: u32) -> Option<Vec<String>> {
        let (data, count) = self.values(tag)?;
        let mut strings = data.split_inclusive(|&byte| byte == 0);
        (0..count)
            .map(|_| Some(String::from_utf8_lossy(strings.next()?.strip_suffix(&[0])?).into()))
            .collect()
    }

    fn files(&self) -> Option<Vec<File>> {
        let (dirs, dir_indexes) = (self.strings(DIR_NAMES)?, self.numbers(DIR_INDEXES)?);
        let (flags, verify_flags) = (self.numbers(FILE_FLAGS)?, self.numbers(FILE_VERIFY_FLAGS)?);
        let states = self.bytes(FILE_STATES)?;
        let mut digests = self.strings(FILE_DIGESTS)?.into_iter();
        let file = |(position, name): (usize, String)| {
            let dir =
                dirs.get(*dir_indexes.get(position)? as usize).filter(|dir| dir.len() <= MAX_DIR_NAME)?;
            Some(File {
                path: format!("{dir}{name}"),
                digest: digests.next().unwrap_or_default(),
                state: states.get(position).map_or(0, |&state| state.into()),
                flags: flags.get(position).copied().unwrap_or(0),
                verify_flags: verify_flags.get(position).copied().unwrap_or(u32::MAX),
            })
        };
        self.strings(BASE_NAMES)?.into_iter().enumerate().map(file).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{BASE_NAMES, DIR_INDEXES, DIR_NAMES, NAME, names_in, parse};

    #[test]
    fn finds_the_names_in_boolean_requirements() {
        assert_eq!(names_in("libc.so.6()(64bit)"), ["libc.so.6()(64bit)"]);
        assert_eq!(names_in("((a >= 1.0 and b) or c(x86-64))"), ["a", "b", "c(x86-64)"]);
        assert_eq!(names_in("(a = 2-1 if (b or c))"), ["a"]);
    }

    fn blob_of(name: &str, files: &[String]) -> Vec<u8> {
        let tags = [
            (NAME, 6, 1, format!("{name}\0").into_bytes()),
            (DIR_NAMES, 8, 1, b"/opt/\0".to_vec()),
            (DIR_INDEXES, 4, files.len(), vec![0; 4 * files.len()]),
            (BASE_NAMES, 8, files.len(), files.iter().flat_map(|file| file.bytes().chain([0])).collect()),
        ];
        let (mut index, mut data) = (Vec::new(), Vec::new());
        for (tag, kind, count, bytes) in tags {
            index.extend([tag, kind, data.len() as u32, count as u32]);
            data.extend(bytes);
        }
        [4, data.len() as u32].into_iter().chain(index).flat_map(u32::to_be_bytes).chain(data).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_whole_headers_and_survives_damaged_ones(
            name in "[a-z-]{1,9}",
            files in prop::collection::vec("[a-zé .]{1,9}", 0..5),
            place: prop::sample::Index,
            byte: u8,
        ) {
            let mut blob = blob_of(&name, &files);
            let header = parse(&blob).unwrap();
            prop_assert_eq!(header.name, name);
            let names: Vec<_> = header.files.iter().filter_map(|file| file.path.strip_prefix("/opt/")).collect();
            prop_assert_eq!(names, files);

            let place = place.index(blob.len());
            prop_assert!(parse(&blob[..place]).is_none());
            blob[place] = byte;
            prop_assert!(parse(&blob).is_none_or(|header| header.files.len() < blob.len()));
        }
    }
}
