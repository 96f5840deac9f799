//! Writes the record of a compile that succeeded.

mod describe;
mod lists;
mod project;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use self::describe::Describer;
use self::lists::Lists;
use self::project::ProjectFiles;
use super::profile_files::ProfileFiles;
use crate::formats::fingerprint;
use crate::model::invocation::{Hermetic, Invocation, Output};
use crate::model::profile::Profile;
use crate::model::record::{Artifact, DocumentId, FileList, Intruder, JOURNAL_VARIABLE, Record, Toolchain};
use crate::sys::store::Store;
use crate::sys::trace::Use;
use crate::sys::{digest, file, identity};

/// Up to this many of a project's files stay in the record itself: they change too often to share.
const FEW: usize = 12;

pub struct Evidence {
    pub started: i64,
    pub outputs: Vec<Output>,
    pub inputs: BTreeMap<PathBuf, Use>,
    pub intruders: Vec<Intruder>,
    pub gaps: BTreeSet<String>,
}

/// Never fails the compile: a record that cannot be kept is a warning.
pub fn keep(files: &ProfileFiles, invocation: &Invocation, mut evidence: Evidence) {
    let outputs: Vec<_> = evidence.outputs.iter().filter_map(artifact).collect();
    if outputs.is_empty() {
        return;
    }
    let save = |store: Option<Store>, evidence: &Evidence| {
        let store = store.ok_or(io::Error::other("there is no such directory"))?;
        write(&store, files, invocation, evidence, &outputs)
    };
    let Err(cause) = save(Store::of_user(), &evidence) else { return };
    let problem = format!("the state directory could not be written ({cause})");
    evidence.gaps.insert(format!("{problem}, so records went to a temporary directory, which may lose them"));
    let is_lost = save(Store::make_fallback(), &evidence).is_err();
    if is_lost || invocation.policy.mode == Hermetic::Strict {
        let effect =
            if is_lost { "has no audit record" } else { "is recorded only in a temporary directory" };
        say!(
            "warning: {problem}, so this compile {effect}\nhint: set XDG_STATE_HOME to a writable directory"
        );
    }
}

/// `None` for an output such as `/dev/null`, and for an empty one, which any empty file would match.
fn artifact(output: &Output) -> Option<Artifact> {
    let path = output.path.canonicalize().ok()?;
    let bytes = file::map(&path).ok().filter(|bytes| !bytes.is_empty())?;
    // A link passes on its inputs' GPU code, which must go on leading to the compiles that made it.
    let gpu_code = if output.is_host_link { Vec::new() } else { fingerprint::gpu_code(&bytes) };
    Some(Artifact { fingerprint: fingerprint::of(&bytes), gpu_code, path })
}

fn write(
    store: &Store,
    files: &ProfileFiles,
    invocation: &Invocation,
    evidence: &Evidence,
    outputs: &[Artifact],
) -> io::Result<()> {
    let profile = files.profile;
    let group = digest::name_of(format!("{} {}", profile.lock.id, profile.dir).as_bytes());
    let toolchain =
        DocumentId { name: store.shared(&group).put(&toolchain_of(profile))?, group: group.clone() };

    let mut project_files = ProjectFiles::new(files, invocation, &group);
    let all = evidence.inputs.iter().map(|(path, used)| (path.as_path(), used));
    let (named, found): (Vec<_>, Vec<_>) = all.partition(|(path, _)| project_files.is_named_input(path));
    let (users, installed): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|(path, _)| project_files.is_users(path));
    let mut describer = Describer { files, project_files };
    let mut lists = Lists::new(store);
    lists.share(&group, installed, 0, &mut describer)?;
    let project = [group.as_bytes(), invocation.policy.project.as_os_str().as_bytes()].concat();
    lists.share(&digest::name_of(&project), users, FEW, &mut describer)?;
    lists.keep_own(&named, &mut describer);

    let record = Record {
        started: evidence.started,
        finished: identity::now(),
        command: invocation.command_line.iter().map(|word| word.to_string_lossy().into()).collect(),
        directory: env::current_dir().unwrap_or_default(),
        mode: invocation.policy.mode,
        toolchain,
        outputs: outputs.to_vec(),
        intruders: evidence.intruders.clone(),
        gaps: evidence.gaps.iter().cloned().chain(changed_files(&lists.own)).collect(),
        selections: lists.selections,
        own: lists.own,
    };
    let name = store.records().put(&record)?;
    for key in outputs.iter().flat_map(Artifact::keys) {
        store.add_to_index(key, &name)?;
    }
    if let Some(journal) = env::var_os(JOURNAL_VARIABLE).filter(|journal| !journal.is_empty()) {
        // A compiler cache's server can outlive the journal that it was started with.
        let _ = File::create(Path::new(&journal).join(name));
    }
    Ok(())
}

fn toolchain_of(profile: &Profile) -> Toolchain {
    let components = profile.lock.components.iter().map(|(role, it)| (*role, it.package.clone()));
    Toolchain { id: profile.lock.id.clone(), components: components.collect() }
}

fn changed_files(list: &FileList) -> impl Iterator<Item = String> {
    let changed = list.files.iter().filter(|file| file.sha256.is_none());
    changed.map(|file| format!("{} was changed or removed during the compile", file.path.display()))
}
