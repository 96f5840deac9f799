//! Bounds a store of records by age and size. Compiles may write to it meanwhile, and a kill at any
//! point leaves every remaining record whole: records go first, and then what nothing refers to.

use std::collections::HashSet;
use std::fs::Metadata;

use crate::model::record::{DocumentId, FileList, Record};
use crate::sys::digest;
use crate::sys::dir::{directories_in, names_in};
use crate::sys::store::{INDEX, Index, SHARED, Store, StoreError};
use crate::sys::sweep::{self, Limits, Sweeper};

pub fn expire(store: &Store, limits: Limits, sweeper: &mut Sweeper) {
    let mut kept = Kept::default();
    let mut index = Index::new(store.clone());
    let records = store.records();
    let mut is_kept = |(name, metadata): &(String, Metadata)| {
        if kept.bytes > limits.bytes || !(sweep::age(metadata) < limits.age || kept.inputs.contains(name)) {
            return false;
        }
        kept.bytes += metadata.len();
        let added = kept.add(records.get(name), &mut index);
        if kept.bytes > limits.bytes {
            added.iter().for_each(|shared| _ = kept.shared.remove(shared));
        }
        kept.bytes <= limits.bytes
    };
    // The latest come first, so one pass meets a link before the compiles that fed it, unless times tie.
    let mut rest = match records.list() {
        Ok(all) => all,
        Err(cause) => return sweeper.failures.push((records.dir, cause)),
    };
    loop {
        let before = rest.len();
        rest.retain(|record| !is_kept(record));
        if rest.len() == before {
            break;
        }
    }
    rest.iter().for_each(|(name, _)| sweeper.remove(&records.dir.join(name)));
    let expired = rest.into_iter().map(|(name, _)| name).collect();
    sweeper.remove_abandoned(&records.dir);
    sweep_index(store, &expired, sweeper);
    if !kept.has_unknown_needs {
        sweep_shared(store, &kept.shared, sweeper);
    }
}

#[derive(Default)]
struct Kept {
    bytes: u64,
    shared: HashSet<DocumentId>,
    /// The records of the objects that kept links read. They last as long as those links.
    inputs: HashSet<String>,
    /// A record could not be read now, or only by a later gpushim, so any list may be one of its.
    has_unknown_needs: bool,
}

impl Kept {
    /// Gives the shared documents that no earlier record needed.
    fn add(&mut self, record: Result<Record, StoreError>, index: &mut Index) -> Vec<DocumentId> {
        let record = match record {
            Ok(record) => record,
            Err(fault) => {
                self.has_unknown_needs |= !matches!(fault, StoreError::Damaged(_));
                return Vec::new();
            }
        };
        self.add_inputs(&record.own, index);
        let added: Vec<_> =
            record.shared().filter(|shared| self.shared.insert((*shared).clone())).cloned().collect();
        for DocumentId { group, name } in &added {
            let group = index.store.shared(group);
            self.bytes += group.dir.join(name).metadata().map_or(0, |metadata| metadata.len());
            if let Ok(list) = group.get(name) {
                self.add_inputs(&list, index);
            }
        }
        added
    }

    fn add_inputs(&mut self, list: &FileList, index: &mut Index) {
        let of_parts =
            list.files.iter().flat_map(|file| &file.parts).flat_map(|part| part.fingerprint.keys());
        // What `-E` or `-S` wrote is another compile's source.
        let of_text =
            list.files.iter().filter(|file| file.owner.is_none()).filter_map(|file| file.sha256.as_ref());
        for key in of_parts.chain(of_text) {
            self.inputs.extend(index.records_of(key).unwrap_or_default().iter().cloned());
        }
    }
}

fn sweep_index(store: &Store, expired: &HashSet<String>, sweeper: &mut Sweeper) {
    let records = store.records().dir;
    for shard in directories_in(&store.root.join(INDEX)) {
        for entry in names_in(&shard) {
            let Some((key, record)) = entry.split_once('.') else { continue };
            // A record is written before its entries, so one that is absent is gone for good.
            let is_gone =
                || expired.contains(record) || records.join(record).try_exists().is_ok_and(|exists| !exists);
            if digest::is_name(key) && digest::is_name(record) && is_gone() {
                sweeper.remove(&shard.join(&entry));
            }
        }
    }
}

fn sweep_shared(store: &Store, needed: &HashSet<DocumentId>, sweeper: &mut Sweeper) {
    for dir in directories_in(&store.root.join(SHARED)) {
        let Some(group) = dir.file_name().and_then(|name| name.to_str()).filter(|name| digest::is_name(name))
        else {
            continue;
        };
        for name in names_in(&dir).filter(|name| digest::is_name(name)) {
            let path = dir.join(&name);
            if !needed.contains(&DocumentId { group: group.into(), name }) && sweep::is_idle(&path) {
                sweeper.remove(&path);
            }
        }
        sweeper.remove_abandoned(&dir);
        sweeper.remove_if_empty(&dir);
    }
}
