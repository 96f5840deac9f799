//! Which package owns a file, whichever manager installed it.

use std::collections::{BTreeSet, HashSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::readers::rooted_at;
use super::source::{Entry, SYSTEM, Source};
use crate::model::package::{Manager, Package, is_system_prefix};

/// A package, by the index of its source and its index there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId {
    pub source: usize,
    pub index: usize,
}

#[derive(Default)]
pub struct Owners {
    /// The given sources, then those found around the files that were asked about.
    pub sources: Vec<Box<dyn Source>>,
    searched: HashSet<Utf8PathBuf>,
    /// Whether the machine is known to have had a package database.
    pub(super) expects_system: bool,
    /// Why a source could not be opened, with the directory whose files it would have answered for.
    pub(super) failures: Vec<(Utf8PathBuf, String)>,
}

impl Owners {
    pub fn among(sources: Vec<Box<dyn Source>>) -> Self {
        Self { sources, ..Self::default() }
    }

    pub fn entry(&self, id: EntryId) -> &Entry {
        &self.sources[id.source].entries()[id.index]
    }

    /// The records behind the answers so far. Nix and Spack are left out: their paths never change owner.
    pub fn databases(&self) -> Vec<Utf8PathBuf> {
        let is_by_prefix = |entry: &Entry| matches!(entry.package.manager, Manager::Nix | Manager::Spack);
        let mutable = self.sources.iter().filter(|source| !source.entries().iter().any(is_by_prefix));
        mutable.flat_map(|source| source.records()).collect()
    }

    /// For files that have no owner: the largest directories around them in which no open source has a file.
    pub fn unowned_trees(&self, real_paths: &[&Utf8Path]) -> Result<Vec<Utf8PathBuf>, SourceError> {
        if real_paths.is_empty() {
            return Ok(Vec::new());
        }
        let dirs = self.sources.iter().map(|source| source.directories()).collect::<Result<Vec<_>, _>>()?;
        let used: HashSet<_> =
            dirs.iter().flatten().flat_map(|dir| dir.ancestors()).chain(["/".into()]).collect();
        let largest = |path: &&Utf8Path| {
            Some(path.ancestors().skip(1).take_while(|dir| !used.contains(dir)).last()?.into())
        };
        Ok(BTreeSet::from_iter(real_paths.iter().filter_map(largest)).into_iter().collect())
    }

    /// The error is one line.
    pub fn owner(&mut self, real_path: &Utf8Path) -> Result<Option<Package>, String> {
        match self.find(real_path) {
            Ok(id) => Ok(id.map(|id| self.entry(id).package.clone())),
            Err(error) => Err(Vec::from_iter(error.to_string().lines().map(str::trim)).join("; ")),
        }
    }

    /// `None` only if every database that could list the file was read whole, and none does.
    pub fn find(&mut self, real_path: &Utf8Path) -> Result<Option<EntryId>, SourceError> {
        let (mut best, mut doubt, mut asked) = (None, None, 0);
        let mut ancestors = real_path.ancestors();
        loop {
            for (source, found) in self.sources.iter().enumerate().skip(asked) {
                match found.owner(real_path) {
                    Ok(Some(index)) => {
                        let claim = (Claim::of(&found.entries()[index]), EntryId { source, index });
                        if claim.0 == Claim::Installed {
                            return Ok(Some(claim.1));
                        }
                        best = best.into_iter().chain([claim]).min();
                    }
                    Ok(None) if real_path.starts_with(root_of(found.as_ref())) => {
                        doubt = doubt.or_else(|| found.set().gaps.first().cloned());
                    }
                    Ok(None) => {}
                    Err(error) => doubt = doubt.or(Some(error.to_string())),
                }
            }
            asked = self.sources.len();
            let Some(root) = ancestors.next() else { break };
            self.open_rooted_at(root);
        }
        let failure = self.failures.iter().find(|(dir, _)| real_path.starts_with(dir));
        match (failure.map(|(_, cause)| cause.clone()).or(doubt), best) {
            (_, Some((Claim::Wheel, id))) => Ok(Some(id)),
            (Some(cause), _) => Err(SourceError::UnknownOwner { path: real_path.into(), cause }),
            // A stray file in a tree that a manager installed does not make the tree a package.
            (None, Some((Claim::Tree, id))) => match self.sources[id.source].records().first() {
                Some(key_file)
                    if key_file != real_path && key_file.starts_with(self.sources[id.source].origin()) =>
                {
                    Ok(self.find(key_file)?.filter(|owner| *owner == id))
                }
                _ => Ok(Some(id)),
            },
            (None, best) => Ok(best.map(|(_, id)| id)),
        }
    }

    fn open_rooted_at(&mut self, root: &Utf8Path) {
        if self.searched.insert(root.into())
            && self.sources.iter().all(|source| root_of(source.as_ref()) != root)
        {
            for opened in rooted_at(root) {
                match opened {
                    Ok(source)
                        if self.sources.iter().any(|known| is_same(known.as_ref(), source.as_ref())) => {}
                    Ok(source) => self.sources.push(source),
                    Err(error) => self.failures.push((root.into(), error.to_string())),
                }
            }
            if root == "/"
                && self.expects_system
                && self.sources.iter().all(|source| source.origin() != SYSTEM)
            {
                self.failures.push((root.into(), "the system's package database is gone".into()));
            }
        }
    }
}

fn is_same(a: &dyn Source, b: &dyn Source) -> bool {
    a.origin() == b.origin() && a.records() == b.records()
}

fn root_of(source: &dyn Source) -> &Utf8Path {
    if source.origin() == SYSTEM { "/".into() } else { source.origin().into() }
}

/// The ways in which a package can claim a file, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Installed,
    /// Conda, Spack and Nix install Python packages too, with their `dist-info`.
    Wheel,
    External,
    /// A vendor's tree, as one package.
    Tree,
    /// An external whose prefix holds the whole machine's software.
    SystemExternal,
}

impl Claim {
    fn of(Entry { package, external, .. }: &Entry) -> Self {
        match package.manager {
            _ if *external && package.prefix.as_deref().is_some_and(is_system_prefix) => Self::SystemExternal,
            _ if *external => Self::External,
            Manager::Pypi => Self::Wheel,
            Manager::Vendor => Self::Tree,
            _ => Self::Installed,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const STATUS: &str = "Package: a\nStatus: install ok installed\nVersion: 1\n\n\
        Package: z\nStatus: install ok installed\nVersion: 1\n\n";
    const FILES: [(&str, &str); 19] = [
        ("deb/usr/z.h", ""),
        ("deb/var/lib/dpkg/status", STATUS),
        ("deb/var/lib/dpkg/diversions", ""),
        ("deb/var/lib/dpkg/info/a.list", "/usr/a.h\n"),
        ("deb/var/lib/dpkg/info/z.list", "/usr\n/usr/z.h\n"),
        ("deb/var/lib/dpkg/info/z.md5sums", "0  usr/z.h\n"),
        ("conda/usr/z.h", ""),
        ("conda/conda-meta/history", "==> 1 <==\n+channel::z-1-0\n"),
        ("conda/conda-meta/z.json", r#"{"name": "z", "version": "1", "build": "0", "files": ["usr/z.h"]}"#),
        ("spack/usr/z.h", ""),
        ("spack/.spack/spec.json", r#"{"spec": {"nodes": [{"name": "z", "version": "1", "hash": "h"}]}}"#),
        ("spack/.spack/install_manifest.json", "{}"),
        ("rpm/usr/z.h", ""),
        ("venv/usr/z.h", ""),
        ("venv/pyvenv.cfg", ""),
        ("venv/lib/python3/site-packages/z.dist-info/METADATA", "Name: z\nVersion: 1\n"),
        (
            "venv/lib/python3/site-packages/z.dist-info/RECORD",
            "../../../usr/z.h,,\nz/METADATA,,\nz/RECORD,,\n",
        ),
        ("nix/store/00000000000000000000000000000000-z/usr/z.h", ""),
        ("nix/var/nix/db/schema", "10"),
    ];

    /// The owner of `usr/z.h` below `tree`, once `file` has these contents or is removed.
    fn owner_after(tree: &str, file: &str, contents: Option<&str>) -> Result<Option<String>, String> {
        let scratch = tempfile::tempdir().unwrap();
        let root = Utf8PathBuf::try_from(scratch.path().canonicalize().unwrap()).unwrap();
        let changed = format!("{tree}/{file}");
        let kept = FILES.into_iter().filter(|(path, _)| !path.starts_with(&changed));
        for (path, text) in kept.chain(contents.map(|text| (changed.as_str(), text))) {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        let package = if tree == "nix" { "nix/store/00000000000000000000000000000000-z" } else { tree };
        let owner = Owners::default().owner(&root.join(package).join("usr/z.h"))?;
        Ok(owner.map(|package| format!("{}@{}", package.name, package.version)))
    }

    #[test]
    fn damaged_records_give_a_reason_and_never_no_owner() {
        for (tree, file, contents, reason) in [
            ("deb", "var/lib/dpkg/status", Some("garbage\n"), "expected `Field: value`"),
            ("deb", "var/lib/dpkg/status", Some(""), "status has lost a"),
            ("deb", "var/lib/dpkg/status", Some(&STATUS[..52]), "status has lost z"),
            ("deb", "var/lib/dpkg/status", Some(&STATUS[..60]), "cut short"),
            ("deb", "var/lib/dpkg/status", Some(&STATUS[..63]), "z has no `Status`"),
            ("deb", "var/lib/dpkg/status", None, "cannot read"),
            ("deb", "var/lib/dpkg/diversions", Some("/usr/z.h\n"), "cut short"),
            ("deb", "var/lib/dpkg/info", None, "a.list is missing"),
            ("deb", "var/lib/dpkg/info/z.list", None, "z.list is missing"),
            ("deb", "var/lib/dpkg/info/z.list", Some("/usr\n/us"), "cut short"),
            ("deb", "var/lib/dpkg/info/z.list", Some("garbage\n"), "not an absolute path"),
            ("deb", "var/lib/dpkg/info/z.list", Some("/usr\n"), "z.list has lost /usr/z.h"),
            ("conda", "conda-meta/z.json", Some(r#"{"name": "#), "a conda package record"),
            (
                "conda",
                "conda-meta/z.json",
                Some(r#"{"name": "z", "version": "1", "build": "0"}"#),
                "files of z",
            ),
            ("conda", "conda-meta/z.json", None, "files of z"),
            ("spack", ".spack/spec.json", Some("{"), "a Spack spec"),
            ("spack", ".spack/spec.json", None, "lost its spec.json"),
            ("rpm", "var/lib/rpm/rpmdb.sqlite", Some("garbage"), "rpm database"),
            ("rpm", "var/lib/rpm/rpmdb.sqlite", Some(""), "rpm database"),
            ("venv", "lib/python3/site-packages/z.dist-info/RECORD", None, "lost its RECORD"),
            ("venv", "lib/python3/site-packages/z.dist-info/RECORD", Some("z/METADATA,,\n"), "cut short"),
            ("venv", "lib/python3/site-packages/z.dist-info/METADATA", Some(""), "lost its name"),
            ("nix", "var/nix/db/db.sqlite", Some("garbage"), "Nix store"),
        ] {
            let answer = owner_after(tree, file, contents);
            assert!(
                answer.as_ref().is_err_and(|error| error.contains(reason)),
                "{file} {contents:?}: {answer:?}"
            );
        }
    }

    #[test]
    fn whole_records_answer_despite_damage_to_another_package() {
        for (tree, file, contents, expected) in [
            ("deb", "var/lib/dpkg/info/a.list", None, "z@1"),
            ("deb", "var/lib/dpkg/info/a.list", Some("/us"), "z@1"),
            (
                "deb",
                "var/lib/dpkg/updates/0000",
                Some("Package: z\nStatus: install ok unpacked\nVersion: 2\n"),
                "z@2",
            ),
            ("conda", "conda-meta/history", Some("+channel::lost-1-0\n"), "z@1"),
            ("spack", ".spack/install_manifest.json", None, "z@1"),
            ("venv", "lib/python3/site-packages/lost.dist-info/METADATA", Some(""), "z@1"),
            ("rpm", ".info/version", Some("6.4.3-47\n"), "rocm@6.4.3-47"),
            ("deb", ".info/version", Some("6.4.3-47\n"), "z@1"),
        ] {
            assert_eq!(owner_after(tree, file, contents), Ok(Some(expected.into())), "{file}");
        }
        assert_eq!(owner_after("rpm", "README", Some("")), Ok(None));
    }
}
