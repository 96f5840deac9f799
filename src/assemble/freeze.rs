//! Turns a choice into a lock and an inventory: every file hashed, every needed package named.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

use super::error::AssembleError;
use crate::model::candidate::Candidate;
use crate::model::inventory::{PackageFiles, PinnedFile};
use crate::model::library::{Library, Recorded};
use crate::model::lock::{self, Component, Lock, Settings};
use crate::model::package::{Package, is_system_prefix};
use crate::model::profile::{self, CMAKE_PACKAGES, PKG_CONFIG, TOOLS};
use crate::model::request::Request;
use crate::probe::{self, Catalog, EntryId};
use crate::resolve::Choice;
use crate::roles::{RESOURCE_DIR, Role, TRIPLE};
use crate::sources::SYSTEM;
use crate::sys::dir::{self, Entry, Links, Unreadable};
use crate::sys::identity::Identity;
use crate::sys::{digest, file, machine, parallel};

pub struct Frozen {
    pub lock: Lock,
    pub packages: Vec<PackageFiles>,
    pub pinned: Vec<PinnedFile>,
    /// The records that list the files of `packages`.
    pub databases: BTreeSet<Utf8PathBuf>,
    pub ambient: BTreeMap<Utf8PathBuf, Option<Package>>,
    /// Where the catalog has the lock's packages.
    pub entries: BTreeSet<EntryId>,
}

/// A library's file that is larger counts by its size, and is left to its manager's hashes. rocBLAS has 1 GB.
pub const MAX_HASHED_SIZE: u64 = 16 << 20;

/// `libraries` and `recorded` get their digests here.
pub fn freeze(
    choice: &Choice,
    mut libraries: Vec<Library>,
    mut recorded: BTreeMap<String, Recorded>,
    request: &Request,
    catalog: &mut Catalog,
) -> Result<Frozen, AssembleError> {
    let parts: Vec<_> = choice.parts.values().copied().collect();
    let completed = parallel::map(&parts, |part| component(part, &choice.parts));
    let completed = completed.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut components: BTreeMap<Role, Component> = choice.parts.keys().copied().zip(completed).collect();

    let mut contents = Vec::new();
    for component in components.values() {
        contents.push(Contents::new(&component.package, named_files(component))?);
    }
    for library in &libraries {
        contents.push(Contents::new(&library.package, library_files(library))?.without_large()?);
    }
    for compiler in recorded.values() {
        let real = compiler
            .path
            .canonicalize_utf8()
            .map_err(|cause| Unreadable { path: compiler.path.clone().into(), cause });
        contents.push(Contents::new(&compiler.package, real.map(|real| vec![("program".into(), real)]))?);
    }
    let mut holders = BTreeMap::<&Utf8Path, &Package>::new();
    for Contents { package, files, .. } in &contents {
        files.iter().for_each(|(_, file)| _ = holders.entry(file).or_insert(package));
    }
    let files: Vec<_> = holders.into_iter().collect();
    let hash = |file: &Utf8Path| {
        io::Result::Ok((Identity::of(file.as_std_path())?, digest::of_file_cached(file.as_std_path())?))
    };
    let mut hashes = BTreeMap::new();
    for ((file, package), hashed) in files.iter().zip(parallel::map(&files, |(file, _)| hash(file))) {
        hashes.insert(*file, hashed.map_err(|cause| unreadable(package, file, cause))?);
    }
    let digests = components.values_mut().map(|component| &mut component.digest);
    let digests = digests.chain(libraries.iter_mut().map(|library| &mut library.digest));
    for (own, contents) in
        digests.chain(recorded.values_mut().map(|compiler| &mut compiler.digest)).zip(&contents)
    {
        let hashed = contents.files.iter().map(|(name, file)| (name, hashes[file.as_path()].1.clone()));
        let sized = contents.large.iter().map(|(name, _, size)| (name, size.to_string()));
        let mut manifest: Vec<_> = hashed.chain(sized).filter(|(name, _)| !name.is_empty()).collect();
        manifest.sort();
        *own = digest::of_bytes(json!(manifest).to_string().as_bytes());
    }

    let owners = files.iter().map(|(file, _)| catalog.owner(file)).collect::<Result<Vec<_>, _>>()?;
    let large = contents.iter().flat_map(|contents| &contents.large);
    let helpers =
        recorded.values().filter(|compiler| !compiler.is_implied).flat_map(super::recorded::helpers);
    let unhashed = large.map(|(_, file, _)| file.clone()).chain(helpers);
    let owners_of_unhashed = unhashed.map(|file| catalog.owner(&file)).collect::<Result<Vec<_>, _>>()?;
    let mut roots: BTreeSet<_> = owners
        .iter()
        .chain(&owners_of_unhashed)
        .flatten()
        .copied()
        .filter(|id| !catalog.entry(*id).external)
        .collect();
    let own = parts
        .iter()
        .flat_map(|part| part.packages())
        .chain(contents.iter().map(|contents| &contents.package));
    roots.extend(own.flat_map(|package| catalog.ids_of(package)));
    let rivals = probe::libraries::rival_parts(&libraries, &parts, catalog)?;
    let needed = catalog
        .closure(roots.iter().copied())
        .into_keys()
        .filter(|id| roots.contains(id) || !rivals.contains(id));
    let entries = with_shared_externals(needed.collect(), catalog);

    let mut packages = BTreeMap::<Package, Option<Vec<Utf8PathBuf>>>::new();
    for id in &entries {
        let entry = catalog.entry(*id);
        let has_whole_system =
            entry.external && entry.package.prefix.as_deref().is_some_and(is_system_prefix);
        let files =
            if has_whole_system { Some(Vec::new()) } else { catalog.source(id.source).files(id.index)? };
        packages.entry(entry.package.clone()).or_insert(files);
    }
    contents.iter().for_each(|contents| _ = packages.entry(contents.package.clone()).or_default());
    let index: BTreeMap<&Package, usize> = packages.keys().zip(0..).collect();
    let pin = |((file, holder), owner): (&(&Utf8Path, &Package), &Option<EntryId>)| {
        let installer = owner.map(|id| catalog.entry(id)).filter(|entry| !entry.external);
        let (identity, sha256) = hashes[file].clone();
        let package = index[installer.map_or(*holder, |entry| &entry.package)];
        PinnedFile { path: file.into(), package, size: identity.size, modified: identity.modified, sha256 }
    };
    let pinned = files.iter().zip(&owners).map(pin).collect();

    let lists_files = |id: &&EntryId| {
        let entry = catalog.entry(**id);
        !entry.external && packages[&entry.package].is_some()
    };
    let sources: BTreeSet<_> = entries.iter().filter(lists_files).map(|id| id.source).collect();
    let databases = sources.into_iter().flat_map(|source| catalog.source(source).records()).collect();
    let ambient = ambient_owners(&databases, catalog);

    let is_named = |package: &&Package| contents.iter().any(|contents| contents.package == **package);
    let mut lock = Lock {
        format: lock::FORMAT,
        id: String::new(),
        languages: choice.languages.clone(),
        offload_archs: request.offload_archs.clone(),
        needed: packages.keys().filter(|package| !is_named(package)).cloned().collect(),
        components,
        settings: Settings {
            code_object_version: choice.code_object_version,
            keep_env: request.keep_env.clone(),
        },
        libraries,
        recorded,
    };
    lock.id = identity(&lock, catalog);
    let packages = packages.into_iter().map(|(package, files)| PackageFiles { package, files }).collect();
    Ok(Frozen { lock, packages, pinned, databases, ambient, entries })
}

/// Spares a first compile the reading of the system's lists. A shim asks about any file that is left out.
fn ambient_owners(
    databases: &BTreeSet<Utf8PathBuf>,
    catalog: &mut Catalog,
) -> BTreeMap<Utf8PathBuf, Option<Package>> {
    let system = catalog.sources().filter(|(_, source)| source.origin() == SYSTEM);
    let records = BTreeSet::from_iter(system.flat_map(|(_, source)| source.records()));
    if records.is_empty() || !records.is_subset(databases) {
        return BTreeMap::new();
    }
    let paths = machine::ambient_paths().into_iter().flatten();
    let files = paths
        .filter_map(|path| Utf8Path::from_path(&path)?.canonicalize_utf8().ok())
        .filter(|path| path.is_file());
    let with_owner = |file: Utf8PathBuf| {
        let owner = catalog.owner(&file).ok()?;
        Some((file, owner.map(|id| catalog.entry(id).package.clone())))
    };
    files.filter_map(with_owner).collect()
}

/// The files of a component, a library or a recorded compiler, each under its name in the digest.
struct Contents {
    package: Package,
    files: Vec<(String, Utf8PathBuf)>,
    /// Those that are not hashed, with their sizes.
    large: Vec<(String, Utf8PathBuf, u64)>,
}

impl Contents {
    fn new(
        package: &Package,
        files: Result<Vec<(String, Utf8PathBuf)>, Unreadable>,
    ) -> Result<Self, AssembleError> {
        let files = files.map_err(|Unreadable { path, cause }| {
            unreadable(package, path.to_string_lossy().as_ref().into(), cause)
        })?;
        Ok(Self { package: package.clone(), files, large: Vec::new() })
    }

    fn without_large(mut self) -> Result<Self, AssembleError> {
        for (name, file) in std::mem::take(&mut self.files) {
            match file.metadata().map_err(|cause| unreadable(&self.package, &file, cause))?.len() {
                size if size > MAX_HASHED_SIZE => self.large.push((name, file, size)),
                _ => self.files.push((name, file)),
            }
        }
        Ok(self)
    }
}

fn unreadable(package: &Package, path: &Utf8Path, cause: io::Error) -> AssembleError {
    AssembleError::Unreadable { package: package.clone().into(), path: path.into(), cause }
}

/// A candidate with its places settled, and with the libraries that its programs load.
fn component(part: &Candidate, parts: &BTreeMap<Role, &Candidate>) -> Result<Component, AssembleError> {
    let clang = parts[&Role::Clang];
    let clang_facts = clang.facts.clang.as_ref();
    let settle = |place: &Utf8PathBuf| {
        let place = place.as_str().replace(RESOURCE_DIR, profile::resource_dir(clang_facts).as_str());
        Utf8PathBuf::from(place.replace(TRIPLE, clang_facts.map_or("", |clang| &clang.triple)))
    };
    // Clang's package supplies the offload tools only where the bundler's has none.
    let bundler = parts.get(&Role::OffloadBundler).filter(|_| part.role == Role::Clang);
    let own = part
        .links
        .iter()
        .filter(|(place, _)| bundler.is_none_or(|bundler| !bundler.links.contains_key(*place)));
    let links: BTreeMap<_, _> = own.map(|(place, target)| (settle(place), target.clone())).collect();

    let mut facts = part.facts.clone();
    // GNU ld opens what a linked library needs, so the runtimes count as well as the programs.
    let is_loaded = |place: &Utf8Path| place.starts_with(TOOLS) || place.extension() == Some("so");
    let loaded: BTreeSet<_> =
        links.iter().filter(|(place, _)| is_loaded(place)).map(|(_, target)| target).collect();
    for file in loaded {
        let unreadable = |cause| unreadable(&part.package, file, cause);
        facts.inputs.extend(probe::loaded_libraries(file, &part.facts.library_dirs).map_err(unreadable)?);
    }
    if let Some(clang) = &mut facts.clang {
        let is_libllvm = |name: &str| name.starts_with("libLLVM.so") || name.starts_with("libLLVM-");
        clang.libllvm = facts.inputs.iter().find(|file| file.file_name().is_some_and(is_libllvm)).cloned();
    }
    Ok(Component {
        package: part.package.clone(),
        path: part.path.clone(),
        version: part.version.clone(),
        source: part
            .provenance
            .sources
            .intersection(&clang.provenance.sources)
            .chain(&part.provenance.sources)
            .next()
            .cloned()
            .unwrap_or_default(),
        digest: String::new(),
        links,
        facts,
    })
}

/// Each file, under a name that does not depend on where its package is installed. One that cannot
/// change output has an empty name, and stays out of the digest.
fn named_files(component: &Component) -> Result<Vec<(String, Utf8PathBuf)>, Unreadable> {
    let mut files = Vec::new();
    for (place, target) in &component.links {
        files.extend(list(if place.ends_with("clang-scan-deps") { "" } else { place.as_str() }, target)?);
    }
    for dir in &component.facts.include_dirs {
        files.extend(list("c++", dir)?);
    }
    // The C library is updated often and changes no code; a tool's other libraries may be the compiler itself.
    let is_compiler = |name: &str| {
        ["libLLVM", "libclang", "liblld", "libbfd"].iter().any(|start| name.starts_with(start))
            || !name.contains(".so")
    };
    for input in &component.facts.inputs {
        let name = input.file_name().unwrap_or_default();
        files.push((if is_compiler(name) { name.into() } else { String::new() }, input.clone()));
    }
    Ok(files)
}

/// The files for CMake and pkg-config hold the package's prefix, and so stay out of the digest.
fn library_files(library: &Library) -> Result<Vec<(String, Utf8PathBuf)>, Unreadable> {
    let mut files = Vec::new();
    for (place, target) in library.links.iter().chain(&library.cmake) {
        let has_prefix = place.starts_with(CMAKE_PACKAGES) || place.starts_with(PKG_CONFIG);
        files.extend(list(if has_prefix { "" } else { place.as_str() }, target)?);
    }
    Ok(files)
}

/// The real files that a link to `target` brings into a profile.
pub fn files_behind(target: &Utf8Path) -> Result<Vec<Utf8PathBuf>, Unreadable> {
    Ok(list("", target)?.into_iter().map(|(_, file)| file).collect())
}

/// A compiler can open a file in a directory that cannot be listed, so only a broken link is passed over.
fn list(name: &str, root: &Utf8Path) -> Result<Vec<(String, Utf8PathBuf)>, Unreadable> {
    let unreadable = |path: &Path, cause| Unreadable { path: path.into(), cause };
    let kind_of = |path: &Path| file::if_present(path.metadata()).map_err(|cause| unreadable(path, cause));
    match kind_of(root.as_std_path())? {
        Some(found) if found.is_file() => return Ok(vec![(name.into(), root.into())]),
        Some(_) => {}
        None => return Ok(Vec::new()),
    }
    let mut files = Vec::new();
    for entry in dir::walk(root.as_std_path(), Links::Followed, |_| true) {
        let Entry { mut path, name: rest, kind } = entry?;
        if kind.is_symlink() && kind_of(&path)?.is_some_and(|found| found.is_file()) {
            path = path.canonicalize().map_err(|cause| unreadable(&path, cause))?;
        } else if !kind.is_file() {
            continue;
        }
        let not_text = || unreadable(&path, io::Error::other("its name is not UTF-8"));
        let (rest, real) = rest.to_str().zip(path.to_str()).ok_or_else(not_text)?;
        files.push((format!("{name}/{rest}"), real.into()));
    }
    Ok(files)
}

/// Externals have no edges, so those of one tree count as needing each other.
fn with_shared_externals(mut entries: BTreeSet<EntryId>, catalog: &Catalog) -> BTreeSet<EntryId> {
    let tree = |id: EntryId| {
        let entry = catalog.entry(id);
        entry
            .package
            .prefix
            .as_deref()
            .filter(|prefix| entry.external && !is_system_prefix(prefix))
            .map(probe::installation)
    };
    let trees: BTreeSet<_> = entries.iter().filter_map(|id| tree(*id)).collect();
    entries.extend(
        catalog.entries().map(|(id, _)| id).filter(|id| tree(*id).is_some_and(|tree| trees.contains(tree))),
    );
    entries
}

/// Covers everything that can change output, but not where the profile or a package is.
fn identity(lock: &Lock, catalog: &Catalog) -> String {
    let mut prefixes: Vec<_> = lock
        .packages()
        .filter_map(|package| Some((package.prefix.as_ref()?.as_str(), &package.id)))
        .collect();
    prefixes.sort_by_key(|(prefix, id)| (std::cmp::Reverse(prefix.len()), *id));
    let placeless = |word: &String| match prefixes.iter().find(|(prefix, _)| word.contains(prefix)) {
        Some((prefix, id)) => word.replace(prefix, id),
        None => word.clone(),
    };
    let describe = |(role, component): (&Role, &Component)| {
        let flags = &component.facts.flags;
        let flags =
            [&flags.c, &flags.cxx, &flags.link].map(|words| words.iter().map(placeless).collect::<Vec<_>>());
        // The C library's headers include the kernel's, which a package of their own may hold.
        let ids = catalog.ids_of(&component.package).filter(|_| *role == Role::Libc).take(1);
        let direct = catalog.closure(ids).into_iter().filter(|(_, edges)| *edges == 1);
        let dependencies: BTreeSet<_> = direct.map(|(id, _)| &catalog.entry(id).package.id).collect();
        json!([role, component.package.manager, component.package.id, component.digest, flags, dependencies])
    };
    let components: Vec<_> = lock.components.iter().map(describe).collect();
    let mut all =
        vec![json!(components), json!(lock.languages), json!(lock.offload_archs), json!(lock.settings)];
    let libraries = lock.libraries.iter().map(|library| (&library.package, &library.digest));
    let recorded = lock.recorded.values().filter(|compiler| !compiler.is_implied);
    let others = libraries.chain(recorded.map(|compiler| (&compiler.package, &compiler.digest)));
    all.extend(others.map(|(package, digest)| json!([package.manager, package.id, digest])));
    digest::of_bytes(json!(all).to_string().as_bytes())
}
