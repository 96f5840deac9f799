//! A module flag is a metadata node of three: a merge behaviour, a key and a value. Nodes refer to
//! metadata and constants by their position in the file, so both have to be counted.

use std::collections::HashMap;

use super::bitstream::{Block, Damaged, DataRecord, Entry, packed_numbers};

const INFO_BLOCK: u64 = 0;
const CONSTANTS_BLOCK: u64 = 11;
const METADATA_BLOCK: u64 = 15;

/// Variable, function, old alias, alias, ifunc.
const GLOBAL_RECORDS: [u64; 5] = [7, 8, 9, 14, 15];

const SET_TYPE_RECORD: u64 = 1;
const INTEGER_RECORD: u64 = 4;

const VALUE_RECORD: u64 = 2;
const NODE_RECORD: u64 = 3;
const STRINGS_RECORD: u64 = 35;
/// Name, kind, named node, attachment, index offset, index.
const UNNUMBERED_METADATA: [u64; 6] = [4, 6, 10, 36, 38, 39];

/// `None` unless the flag is there and is a positive integer.
pub fn integer(mut module: Block, key: &str) -> Result<Option<u64>, Damaged> {
    let mut info = None;
    let mut values: Vec<Option<u64>> = Vec::new();
    while let Some(entry) = module.next_entry()? {
        match entry {
            Entry::Record(record) if GLOBAL_RECORDS.contains(&record.code) => values.push(None),
            Entry::Block(block) if block.id == INFO_BLOCK => info = Some(block),
            Entry::Block(mut block) if block.id == CONSTANTS_BLOCK => {
                info.take().map_or(Ok(()), |info| block.inherit(info))?;
                read_constants(block, &mut values)?;
            }
            Entry::Block(block) if block.id == METADATA_BLOCK => {
                return Ok(value_index(block, key)?.and_then(|index| *values.get(index as usize)?));
            }
            _ => {}
        }
    }
    Ok(None)
}

fn read_constants(mut block: Block, values: &mut Vec<Option<u64>>) -> Result<(), Damaged> {
    while let Some(record) = block.next_record()? {
        match (record.code, record.values.as_slice()) {
            (SET_TYPE_RECORD, _) => {}
            // The lowest bit is the sign.
            (INTEGER_RECORD, &[signed]) if signed & 1 == 0 => values.push(Some(signed >> 1)),
            _ => values.push(None),
        }
    }
    Ok(())
}

fn value_index(mut block: Block, key: &str) -> Result<Option<u64>, Damaged> {
    // In a node, zero stands for null, and so numbers start at one.
    let mut number: u64 = 1;
    let mut key_number = None;
    let mut value_indices = HashMap::new();
    while let Some(record) = block.next_record()? {
        match (record.code, record.values.as_slice()) {
            (STRINGS_RECORD, &[count, offset]) => {
                let position = string_position(&record, count, offset, key);
                key_number = key_number.or(position.map(|position| number.wrapping_add(position as u64)));
                number = number.wrapping_add(count);
                continue;
            }
            (code, _) if UNNUMBERED_METADATA.contains(&code) => continue,
            (VALUE_RECORD, &[_type, index]) => drop(value_indices.insert(number, index)),
            (NODE_RECORD, &[_behaviour, name, value]) if Some(name) == key_number => {
                return Ok(value_indices.get(&value).copied());
            }
            _ => {}
        }
        number = number.wrapping_add(1);
    }
    Ok(None)
}

/// The blob holds the strings' lengths, and from `offset` on their characters.
fn string_position(record: &DataRecord, count: u64, offset: u64, wanted: &str) -> Option<usize> {
    let (lengths, mut characters) = record.blob.split_at_checked(offset as usize)?;
    let strings = packed_numbers(lengths).map_while(|length| characters.split_off(..length as usize));
    strings.take(count as usize).position(|string| string == wanted.as_bytes())
}
