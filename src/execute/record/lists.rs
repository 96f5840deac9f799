//! Describes each file once, however many compiles use it. The shared lists double as the cache: a
//! compile whose files are all in them hashes nothing, and stores one bit for each.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;

use super::describe::{Describer, Descriptions, Files};
use crate::model::package::Package;
use crate::model::record::{DocumentId, FileList, Origin, Selection, UsedFile};
use crate::sys::store::{DocumentDir, Store};
use crate::sys::trace::Use;
use crate::sys::{identity, machine};

/// A file that is not in the most recently used lists goes into a new one, so the cost stays bounded.
const MAX_LISTS: usize = 64;
const MAX_BYTES: u64 = 2 << 20;

pub struct Lists<'a> {
    store: &'a Store,
    pub selections: Vec<Selection>,
    pub own: FileList,
}

impl<'a> Lists<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, selections: Vec::new(), own: FileList::default() }
    }

    pub fn keep_own(&mut self, files: &Files, describer: &mut Describer) {
        describer.describe(files).files.into_iter().for_each(|(file, owner)| add(&mut self.own, file, owner));
    }

    /// Finds the files in a group's lists, and adds a list of the rest unless they are at most `few`.
    pub fn share(
        &mut self,
        name: &str,
        mut files: Files,
        few: usize,
        describer: &mut Describer,
    ) -> io::Result<()> {
        let group = self.store.shared(name);
        if files.len() > few {
            files = self.select(&group, name, files);
        }
        if files.len() <= few {
            self.keep_own(&files, describer);
            return Ok(());
        }
        let started = identity::now();
        let Descriptions { files: described, databases } = describer.describe(&files);
        let is_cacheable = databases.is_some();
        let mut list = FileList { databases: databases.unwrap_or_default(), ..FileList::default() };
        for ((_, used), (file, owner)) in files.iter().zip(described) {
            let is_reliable = is_cacheable
                && used.identity.was_settled_at(started)
                && file.sha256.is_some()
                && file.origin != Origin::Undetermined;
            add(if is_reliable { &mut list } else { &mut self.own }, file, owner);
        }
        if !list.files.is_empty() {
            let shared = DocumentId { group: name.into(), name: group.put(&list)? };
            self.selections.push(Selection::new(shared, &vec![true; list.files.len()]));
        }
        Ok(())
    }

    /// Gives back the files that no list has as they are now.
    fn select<'f>(&mut self, group: &DocumentDir, group_name: &str, mut files: Files<'f>) -> Files<'f> {
        let mut wanted: HashMap<&OsStr, &Use> =
            files.iter().map(|(path, used)| (path.as_os_str(), *used)).collect();
        let mut bytes_read = 0;
        for (name, metadata) in group.list().unwrap_or_default().into_iter().take(MAX_LISTS) {
            if wanted.is_empty() || bytes_read > MAX_BYTES {
                break;
            }
            bytes_read += metadata.len();
            // Passing over a damaged list has its files described afresh.
            let Ok(list) = group.get::<FileList>(&name) else { continue };
            let is_selected: Vec<_> = (list.files.iter())
                .map(|file| {
                    let is_same =
                        |used: &&Use| used.executed == file.executed && used.identity.stamp() == file.stamp;
                    wanted.get(file.path.as_os_str()).is_some_and(is_same)
                })
                .collect();
            if is_selected.contains(&true)
                && identity::are_unchanged(&list.databases)
                && group.touch(&name).is_ok()
            {
                let selection = Selection::new(DocumentId { group: group_name.into(), name }, &is_selected);
                for index in selection.indices() {
                    wanted.remove(list.files[index].path.as_os_str());
                }
                self.selections.push(selection);
            }
        }
        files.retain(|(path, _)| wanted.contains_key(path.as_os_str()));
        files
    }
}

/// A system package's distribution is noted now, since the audit may run on another.
fn add(list: &mut FileList, file: UsedFile, owner: Option<Package>) {
    let next = list.packages.len();
    list.push(file, owner);
    if let Some(new) = list.packages.get(next).filter(|package| package.manager.is_system()) {
        let under = |root: &str| machine::distribution_under(root.as_ref());
        let of_its_root = new.prefix.as_ref().map_or(Ok(None), |root| under(root.as_str()));
        // Without one, an audit takes that of its own machine.
        if let Ok(Some(name)) =
            of_its_root.and_then(|name| if name.is_some() { Ok(name) } else { under("/") })
        {
            list.distributions.insert(next, name);
        }
    }
}
