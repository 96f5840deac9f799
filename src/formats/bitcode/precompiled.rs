//! The order of the definitions in one of clang's precompiled headers.
//!
//! A record lists those that must be emitted, such as variables with initializers. Clang emits them in
//! that order, which is mostly by name. In the source's order, they are initialized and laid out as they
//! are without a precompiled header. The format is private to clang, so the result must be checked.

use super::bitstream::{Block, Entry};

const MAGIC: &[u8] = b"CPCH";
const AST_BLOCK: u64 = 8;
const SOURCE_MANAGER_BLOCK: u64 = 9;

const DECL_OFFSETS: u64 = 2;
const EAGER_DECLS: u64 = 6;
const FILE_SORTED_DECLS: u64 = 42;

const FILE_ENTRY: u64 = 1;
const BUFFER_ENTRY: u64 = 2;
const EXPANSION_ENTRY: u64 = 5;

/// The number of predefined declarations grows with each release.
const FIRST_IDS: std::ops::Range<u64> = 16..40;
const MACRO_BIT: u32 = 1 << 31;
const RELEASE_EVERY: usize = 1 << 15;

/// An offset in the file, and the bytes to write there. `release` is called whenever much has been read that is
/// not needed again.
pub fn source_order(file: &[u8], release: &dyn Fn()) -> Option<(usize, Vec<u8>)> {
    let mut top = Block::top(file.strip_prefix(MAGIC)?);
    let mut ast = std::iter::from_fn(|| top.next_entry().ok()?).find_map(|entry| match entry {
        Entry::Block(block) if block.id == AST_BLOCK => Some(block),
        _ => None,
    })?;
    let (mut regions, mut locations, mut sorted, mut eager) = (Vec::new(), None, None, None);
    while let Some(entry) = ast.next_entry().ok()? {
        match entry {
            Entry::Block(block) if block.id == SOURCE_MANAGER_BLOCK => {
                regions = read_regions(block, release)?
            }
            Entry::Record(record) => match record.code {
                DECL_OFFSETS => locations = Some(Table::new(record.blob, *record.values.first()?)?),
                FILE_SORTED_DECLS => sorted = Table::new(record.blob, *record.values.first()?),
                EAGER_DECLS => eager = Some((record.values, ast.bit_position_in(file))),
                _ => {}
            },
            Entry::Block(_) => {}
        }
        release();
    }
    let (locations, sorted, (mut ids, end)) = (locations?, sorted?, eager?);
    // Up to clang 18 an item is 12 bytes, and has a location as it is.
    let location = |index: u64| {
        locations.get(index).map(|raw| if locations.stride == 12 { raw & !MACRO_BIT } else { raw >> 1 })
    };
    // Each file's declarations are listed by position, which only the right first id bears out. A `using` gives
    // several at one position.
    let first_id = FIRST_IDS.max_by_key(|first| {
        let location = |index| location(u64::from(sorted.get(index)?).checked_sub(*first)?);
        (0..2000)
            .filter(|index| location(*index).zip(location(index + 1)).is_some_and(|(a, b)| a <= b))
            .count()
    })?;
    ids.sort_by_cached_key(|id| path_to(location(id.checked_sub(first_id)?)?, &regions));
    overwrite(file, end, &ids)
}

/// Items of one size, each of which starts with the number that is wanted.
struct Table<'a> {
    bytes: &'a [u8],
    stride: usize,
}

impl<'a> Table<'a> {
    fn new(bytes: &'a [u8], count: u64) -> Option<Self> {
        Some(Self { bytes, stride: bytes.len().checked_div(count as usize)? })
    }

    fn get(&self, index: u64) -> Option<u32> {
        let item = self.bytes.get((index as usize).checked_mul(self.stride)?..)?;
        Some(u32::from_le_bytes(*item.first_chunk()?))
    }
}

/// Each inclusion and each macro expansion has a range of locations. Gives where each range starts, and
/// the location that brought it in. That is 0 for the main file, and 1 for what comes before it.
fn read_regions(mut block: Block, release: &dyn Fn()) -> Option<Vec<(u32, u32)>> {
    let (mut regions, mut has_differences) = (Vec::new(), None);
    while let Some(record) = block.next_record().ok()? {
        let parent = match (record.code, &record.values[..]) {
            (FILE_ENTRY, [_, included_at, ..]) => included_at >> 1,
            (BUFFER_ENTRY, [_, included_at, ..]) => (included_at >> 1).max(1),
            // Up to clang 20, each location but the first is a signed difference, plus one.
            (EXPANSION_ENTRY, &[_, spelling, start, end, ..]) => {
                match *has_differences.get_or_insert(end < start || start < spelling / 2) {
                    true if spelling != 0 => {
                        let step = start.checked_sub(1)?;
                        u64::from(
                            (spelling as u32)
                                .wrapping_add((step >> 1) as u32 ^ ((step & 1) as u32).wrapping_neg())
                                >> 1,
                        )
                    }
                    _ => start >> 1,
                }
            }
            _ => continue,
        };
        regions.push(((*record.values.first()? as u32).checked_add(2)?, parent as u32));
        if regions.len() % RELEASE_EVERY == 0 {
            release();
        }
    }
    Some(regions)
}

/// The locations from the outermost file down to this one. They sort as the preprocessor met them.
fn path_to(mut location: u32, regions: &[(u32, u32)]) -> Option<Vec<u32>> {
    let mut path = Vec::new();
    loop {
        path.insert(0, location);
        let (start, parent) =
            regions[regions.partition_point(|(start, _)| *start <= location).checked_sub(1)?];
        if parent <= 1 {
            path.insert(0, 1 - parent);
            return Some(path);
        }
        location = Some(parent).filter(|parent| *parent < start)?;
    }
}

/// The bytes with `ids` in place of the same numbers in another order, which end at bit `end`.
fn overwrite(file: &[u8], end: usize, ids: &[u64]) -> Option<(usize, Vec<u8>)> {
    let mut bits = Vec::new();
    for mut rest in ids.iter().copied() {
        loop {
            bits.extend((0..5).map(|bit| rest >> bit & 1 == 1).chain([rest >> 5 != 0]));
            rest >>= 5;
            if rest == 0 {
                break;
            }
        }
    }
    let start = end.checked_sub(bits.len())?;
    let mut bytes = file.get(start / 8..end.div_ceil(8))?.to_vec();
    for (at, is_set) in (start % 8..).zip(bits) {
        bytes[at / 8] = bytes[at / 8] & !(1 << (at % 8)) | u8::from(is_set) << (at % 8);
    }
    Some((start / 8, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_included_file_sorts_at_its_include_and_forced_headers_first() {
        // The main file, clang's definitions, a forced header, and a header included at 50.
        let regions = [(2, 0), (100, 1), (200, 150), (300, 50)];
        let mut locations = [60, 310, 40, 210];
        locations.sort_by_key(|location| path_to(*location, &regions).unwrap());
        assert_eq!(locations, [210, 40, 310, 60]);
    }

    #[test]
    fn only_the_numbers_bits_are_written() {
        assert_eq!(overwrite(&[0xff; 4], 22, &[1, 32]), Some((0, vec![0x1f, 0x80, 0xc1])));
    }
}
