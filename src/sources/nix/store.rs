//! Nix stores: which one a path is in, where its files are, and its `db.sqlite`.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};
use rusqlite::{Connection, OptionalExtension};

use super::path_info::{PathInfo, StorePath, is_base_name, parse_sha256};
use crate::sources::read;

pub const DEFAULT_DIR: &str = "/nix/store";
const DEFAULT_STATE_DIR: &str = "/nix/var/nix";
/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Debug, Clone)]
pub struct Store {
    /// The directory that recorded paths start with.
    pub dir: String,
    /// Where the files are. It differs from `dir` in a chroot store.
    pub real_dir: Utf8PathBuf,
    pub state_dir: Utf8PathBuf,
}

impl Store {
    /// The store, and the store path in it, that `path` leads into.
    pub fn locate(path: &Utf8Path) -> Option<(Store, StorePath)> {
        let real = resolve(path)?;
        let mut candidates: Vec<_> =
            real.ancestors().filter(|at| at.file_name().is_some_and(is_base_name)).collect();
        candidates.reverse();
        candidates.into_iter().find_map(|top| {
            let store = Self::with_files_in(top.parent()?)?;
            let path = StorePath::in_dir(&store.dir, top.file_name()?)?;
            Some((store, path))
        })
    }

    /// A directory is a store when a database, or the user's settings, say so.
    fn with_files_in(real_dir: &Utf8Path) -> Option<Store> {
        let store = |dir: &str, state_dir| Store { dir: dir.into(), real_dir: real_dir.into(), state_dir };
        let is_here = |dir: &str| Utf8Path::new(dir).canonicalize_utf8().is_ok_and(|real| real == real_dir);

        let beside = real_dir.parent()?.join("var/nix");
        let chroots = chroot_roots().into_iter().map(|root| root.join("nix/var/nix"));
        let elsewhere =
            variable("NIX_STATE_DIR").into_iter().chain(chroots).chain([DEFAULT_STATE_DIR.into()]);
        for state_dir in [beside.clone()].into_iter().chain(elsewhere) {
            let Some(dir) = recorded_store_dir(&state_dir) else { continue };
            if is_here(&dir) || (state_dir == beside && real_dir.ends_with("store")) {
                return Some(store(&dir, state_dir));
            }
        }

        // No database can be read, but a daemon may answer for it.
        if real_dir.ends_with("store") && beside.join("db").exists() {
            let dir = if is_here(DEFAULT_DIR) { DEFAULT_DIR } else { real_dir.as_str() };
            return Some(store(dir, beside));
        }
        let dir = variable("NIX_STORE_DIR").unwrap_or(DEFAULT_DIR.into());
        is_here(dir.as_str())
            .then(|| store(dir.as_str(), variable("NIX_STATE_DIR").unwrap_or(DEFAULT_STATE_DIR.into())))
    }

    /// The path of this store that `path` leads into.
    pub fn path_holding(&self, path: &Utf8Path) -> Option<StorePath> {
        StorePath::in_dir(&self.dir, resolve(path)?.strip_prefix(&self.real_dir).ok()?.iter().next()?)
    }

    pub fn real_path(&self, path: &StorePath) -> Utf8PathBuf {
        self.real_dir.join(path.base())
    }

    /// `text` with each recorded path changed to where its files are.
    pub fn relocate(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.dir), &format!("{}/", self.real_dir))
    }
}

/// The real path. A link into a chroot store dangles, and is looked up under the store's root.
fn resolve(path: &Utf8Path) -> Option<Utf8PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        if let Ok(real) = path.canonicalize_utf8() {
            return Some(real);
        }
        path = match path.read_link_utf8() {
            Ok(target) => path.parent()?.join(target),
            Err(_) => {
                let below_root = path.strip_prefix("/").ok()?;
                let mut rooted = chroot_roots().into_iter().map(|root| root.join(below_root));
                rooted.find(|rooted| rooted.symlink_metadata().is_ok())?
            }
        };
    }
    None
}

/// The chroot store that the user chose, and the one that Nix makes where there is no `/nix`.
fn chroot_roots() -> Vec<Utf8PathBuf> {
    let chosen = env::var("NIX_REMOTE").ok().and_then(|uri| {
        let parameter = uri.split(['?', '&']).find_map(|parameter| parameter.strip_prefix("root="));
        Some(Utf8PathBuf::from(parameter.unwrap_or(&uri))).filter(|root| root.is_absolute())
    });
    let data_home = variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
    chosen.into_iter().chain(data_home.map(|data| data.join("nix/root"))).collect()
}

fn variable(name: &str) -> Option<Utf8PathBuf> {
    env::var(name).ok().map(Utf8PathBuf::from).filter(|path| path.is_absolute())
}

pub fn database_in(state_dir: &Utf8Path) -> Utf8PathBuf {
    state_dir.join("db/db.sqlite")
}

/// The directory that the paths in this database start with.
fn recorded_store_dir(state_dir: &Utf8Path) -> Option<String> {
    let first = read::sqlite(&database_in(state_dir), |database| {
        database.query_row("select path from ValidPaths limit 1", [], |row| row.get::<_, String>(0))
    });
    Some(StorePath::parse(&first.ok()?)?.dir().into())
}

/// `None` for a path that is not valid.
pub fn query_path_info(database: &Connection, path: &StorePath) -> rusqlite::Result<Option<PathInfo>> {
    let row: Option<(i64, String, Option<String>)> = database
        .prepare_cached("select id, hash, deriver from ValidPaths where path = ?")?
        .query_row([path.as_str()], |row| row.try_into())
        .optional()?;
    let Some((id, hash, deriver)) = row else {
        return Ok(None);
    };
    let references: Vec<String> = database
        .prepare_cached("select path from Refs join ValidPaths on reference = id where referrer = ?")?
        .query_map([id], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let parse =
        |text: &String| StorePath::parse(text).ok_or_else(|| rusqlite::Error::InvalidPath(text.into()));
    Ok(Some(PathInfo {
        deriver: deriver.as_deref().and_then(StorePath::parse),
        references: references.iter().map(parse).collect::<Result<_, _>>()?,
        nar_sha256: parse_sha256(&hash),
        ..PathInfo::bare(path.clone())
    }))
}
