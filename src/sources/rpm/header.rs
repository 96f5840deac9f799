//! An installed package's header, as rpm's database stores it.

use super::record::{FileRecord, Record};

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

/// Linux's `PATH_MAX`. Many files share one directory name, so its length multiplies.
const MAX_DIR_NAME: usize = 4096;

/// `None` for a damaged header.
pub fn parse(blob: &[u8]) -> Option<Record> {
    let header = Header::split(blob)?;
    let string = |tag| header.strings(tag).map(|strings| strings.into_iter().next().unwrap_or_default());
    let number = |tag| header.numbers(tag).map(|numbers| numbers.first().copied());
    Some(Record {
        name: string(NAME).filter(|name| !name.is_empty())?,
        epoch: number(EPOCH)?,
        version: string(VERSION)?,
        release: string(RELEASE)?,
        arch: string(ARCH)?,
        digest_algorithm: number(FILE_DIGEST_ALGORITHM)?,
        provides: header.strings(PROVIDE_NAMES)?,
        requires: header.strings(REQUIRE_NAMES)?,
        files: header.files()?,
    })
}

/// Two counts, an index of tag, type, offset and count, and then the data; all big-endian.
struct Header<'a> {
    index: &'a [[u8; 16]],
    data: &'a [u8],
}

fn word(bytes: &[u8], position: usize) -> Option<u32> {
    bytes.as_chunks().0.get(position).copied().map(u32::from_be_bytes)
}

impl<'a> Header<'a> {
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

    fn files(&self) -> Option<Vec<FileRecord>> {
        let (dirs, dir_indexes) = (self.strings(DIR_NAMES)?, self.numbers(DIR_INDEXES)?);
        let (flags, verify_flags) = (self.numbers(FILE_FLAGS)?, self.numbers(FILE_VERIFY_FLAGS)?);
        let states = self.bytes(FILE_STATES)?;
        let mut digests = self.strings(FILE_DIGESTS)?.into_iter();
        let file = |(position, name): (usize, String)| {
            let dir =
                dirs.get(*dir_indexes.get(position)? as usize).filter(|dir| dir.len() <= MAX_DIR_NAME)?;
            Some(FileRecord {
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

    use super::{BASE_NAMES, DIR_INDEXES, DIR_NAMES, NAME, parse};

    fn header(name: &str, files: &[String]) -> Vec<u8> {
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
            let mut blob = header(&name, &files);
            let record = parse(&blob).unwrap();
            prop_assert_eq!(record.name, name);
            let names: Vec<_> = record.files.iter().filter_map(|file| file.path.strip_prefix("/opt/")).collect();
            prop_assert_eq!(names, files);

            let place = place.index(blob.len());
            prop_assert!(parse(&blob[..place]).is_none());
            blob[place] = byte;
            prop_assert!(parse(&blob).is_none_or(|record| record.files.len() < blob.len()));
        }
    }
}
