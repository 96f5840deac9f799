//! dpkg's database: Debian, Ubuntu and their kin.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::file_lists::{self, FileLists};
use super::read;
use super::source::{Entry, Found, Integrity, PackageSet};
use crate::model::package::{Manager, Package};

/// The packages that dpkg installed under `root`, a real path.
pub fn open(root: &Utf8Path) -> Found {
    let database = root.join("var/lib/dpkg");
    let (status_file, info) = (database.join("status"), database.join("info"));
    if !read::exists(&database)? {
        return Ok(None);
    }
    let lists = read::optional(read::names(&info))?.unwrap_or_default();
    let mut lists: BTreeSet<_> = lists.iter().filter_map(|name| name.strip_suffix(".list")).collect();
    if lists.is_empty() && !read::exists(&status_file)? {
        return Ok(None);
    }

    // dpkg journals each change in `updates`, and folds those into `status` when it finishes.
    let updates = database.join("updates");
    let journal = read::optional(read::names(&updates))?.unwrap_or_default();
    let journal = journal.iter().filter(|name| name.bytes().all(|byte| byte.is_ascii_digit()));
    let mut records: Vec<_> =
        [status_file].into_iter().chain(journal.map(|name| updates.join(name))).collect();
    let texts = records.iter().map(|file| whole_lines(file)).collect::<Result<Vec<_>, _>>()?;
    let mut latest = BTreeMap::new();
    for (file, text) in records.iter().zip(&texts) {
        let malformed = |cause| SourceError::malformed(file, "a dpkg status file", cause);
        for stanza in parse_status(text).map_err(malformed)? {
            if stanza.state.is_empty() {
                return Err(malformed(format!("{} has no `Status`", stanza.name)));
            }
            latest.insert((stanza.name, stanza.arch), stanza);
        }
    }

    let (mut stanzas, mut stems, mut gaps, mut warnings) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for stanza in latest.into_values() {
        let (name, stem) = (stanza.name, stem(&stanza));
        let has_list = lists.remove(stem.as_str());
        match stanza.state {
            "not-installed" | "config-files" => continue,
            "half-installed" => {
                warnings.push(format!("dpkg did not finish installing {name}, so files may be missing"))
            }
            _ => {}
        }
        if !has_list && gaps.is_empty() {
            gaps.push(format!(
                "{info}/{stem}.list is missing\nhint: `apt-get install --reinstall {name}` writes it again"
            ));
        }
        stems.push(has_list.then_some(stem));
        stanzas.push(stanza);
    }
    gaps.extend(lists.first().map(|stem| {
        format!("{database}/status has lost {stem}, whose files dpkg still lists\nhint: restore it from status-old")
    }));

    let diversions_file = database.join("diversions");
    let diversions = read::optional(whole_lines(&diversions_file))?.unwrap_or_default();
    if !diversions.lines().count().is_multiple_of(3) {
        return Err(SourceError::malformed(&diversions_file, "a list of diversions", "it is cut short"));
    }
    records.push(diversions_file);
    let lists =
        InfoFiles { dir: info, stems, diversions: parse_diversions(&diversions), sums: OnceLock::new() };
    let entries = entries(&stanzas, root);
    file_lists::source(root, PackageSet { entries, records, warnings, gaps, ..PackageSet::default() }, lists)
}

/// dpkg ends every line, so a file that ends otherwise was cut short.
fn whole_lines(file: &Utf8Path) -> Result<String, SourceError> {
    let text = read::lossy_text(file)?;
    if text.is_empty() || text.ends_with('\n') {
        Ok(text)
    } else {
        Err(SourceError::malformed(file, "a whole file of dpkg's", "its last line is cut short"))
    }
}

fn entries(stanzas: &[Stanza], root: &Utf8Path) -> Vec<Entry> {
    let mut named = HashMap::<&str, Vec<usize>>::new();
    let mut providers = named.clone();
    for (index, stanza) in stanzas.iter().enumerate() {
        named.entry(stanza.name).or_default().push(index);
        for name in &stanza.provides {
            providers.entry(name).or_default().push(index);
        }
    }
    let entry = |(index, stanza): (usize, &Stanza)| {
        let dependencies = stanza.depends.iter().flat_map(|alternatives| {
            let installed = alternatives.iter().find_map(|name| named.get(name).or(providers.get(name)));
            // A 64-bit program does not need the 32-bit build of its library.
            file_lists::prefer(installed.map_or(&[], Vec::as_slice), |other| {
                stanzas[other].arch == stanza.arch
            })
        });
        let package = Package {
            manager: Manager::Dpkg,
            name: stanza.name.into(),
            version: stanza.version.into(),
            id: format!("{}_{}_{}", stanza.name, stanza.version, stanza.arch),
            prefix: file_lists::prefix(root),
        };
        Entry::new(index, package, dependencies)
    };
    stanzas.iter().enumerate().map(entry).collect()
}

/// What a package's files in `info/` are called, less the extension.
fn stem(stanza: &Stanza) -> String {
    if stanza.multi_arch_same { format!("{}:{}", stanza.name, stanza.arch) } else { stanza.name.into() }
}

/// From `dpkg-divert`: every package but `keeper` installs the diverted path at `moved_to`.
pub struct Diversion {
    moved_to: String,
    keeper: String,
}

/// The file has three lines for each diversion.
pub fn parse_diversions(text: &str) -> HashMap<String, Diversion> {
    let lines: Vec<_> = text.lines().map(|line| line.trim_start_matches('/')).collect();
    let diversion = |&[from, to, keeper]: &[&str; 3]| {
        (from.to_owned(), Diversion { moved_to: to.into(), keeper: keeper.into() })
    };
    lines.as_chunks().0.iter().map(diversion).collect()
}

/// The `NAME.list` and `NAME.md5sums` of each package.
struct InfoFiles {
    dir: Utf8PathBuf,
    /// `None` for a package whose list is missing.
    stems: Vec<Option<String>>,
    diversions: HashMap<String, Diversion>,
    /// Every package's `md5sums`, read only to confirm that a file has no owner.
    sums: OnceLock<Result<Vec<String>, String>>,
}

impl InfoFiles {
    fn read(&self, entry: usize, extension: &str) -> Result<Option<String>, SourceError> {
        let file = self.stems[entry].as_ref().map(|stem| self.dir.join(format!("{stem}.{extension}")));
        match (file, extension) {
            (None, _) => Ok(None),
            (Some(file), "list") => whole_lines(&file).map(Some),
            // These come from the package's builder, who may leave them out, or leave the last line open.
            (Some(file), _) => read::optional(read::lossy_text(&file)),
        }
    }

    fn divert<'a>(&'a self, entry: usize, path: &'a str) -> &'a str {
        let path = path.trim_start_matches('/');
        let name = || self.stems[entry].as_ref()?.split(':').next();
        match self.diversions.get(path) {
            Some(diversion) if name() != Some(&diversion.keeper) => &diversion.moved_to,
            _ => path,
        }
    }
}

impl FileLists for InfoFiles {
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) -> Result<(), SourceError> {
        for line in self.read(entry, "list")?.unwrap_or_default().lines() {
            if !line.starts_with('/') {
                let list =
                    self.dir.join(format!("{}.list", self.stems[entry].as_deref().unwrap_or_default()));
                return Err(SourceError::malformed(
                    &list,
                    "a list of files",
                    "a line is not an absolute path",
                ));
            }
            visit(self.divert(entry, line));
        }
        Ok(())
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Result<Integrity, SourceError> {
        let (Some(list), Some(sums)) = (self.read(entry, "list")?, self.read(entry, "md5sums")?) else {
            return Ok(Integrity::Unverified("dpkg has no md5sums or no list for it".into()));
        };
        // A file that another package took over through `Replaces` leaves the list but not the sums.
        let listed: HashSet<_> = list.lines().map(|line| line.trim_start_matches('/')).collect();
        let recorded = sums.lines().filter_map(|line| line.split_once("  "));
        let recorded = recorded.filter(|(_, path)| listed.contains(path));
        let recorded = recorded.map(|(sum, path)| (self.divert(entry, path), sum));
        Ok(file_lists::compare_checksums(root, file_lists::MD5, recorded))
    }

    /// A list that was cut between two lines looks whole, but `md5sums` still names the file.
    fn confirm_unlisted(&self, relative: &Utf8Path) -> Result<(), SourceError> {
        // Reading them all is slow, and most unowned files, such as /etc/ld.so.cache, lie elsewhere.
        let is_packaged = ["usr", "opt", "lib", "bin"].iter().any(|dir| relative.starts_with(dir));
        if !is_packaged || self.diversions.contains_key(relative.as_str()) {
            return Ok(());
        }
        let sums = self.sums.get_or_init(|| {
            let of_entry = |entry| self.read(entry, "md5sums").map(Option::unwrap_or_default);
            (0..self.stems.len()).map(of_entry).collect::<Result<_, _>>().map_err(|error| error.to_string())
        });
        let sums = sums.as_ref().map_err(|cause| SourceError::Incomplete(cause.clone()))?;
        let line_end = format!("  {relative}\n");
        let Some(stem) = self
            .stems
            .iter()
            .zip(sums)
            .find_map(|(stem, sums)| stem.as_ref().filter(|_| sums.contains(&line_end)))
        else {
            return Ok(());
        };
        Err(SourceError::Incomplete(format!(
            "{}/{stem}.list has lost /{relative}\nhint: `apt-get install --reinstall {stem}` writes it again",
            self.dir
        )))
    }
}

/// One package in the `status` file, whose format is deb822(5).
#[derive(Debug, Default, PartialEq)]
pub struct Stanza<'a> {
    pub name: &'a str,
    version: &'a str,
    arch: &'a str,
    /// The last word of `Status`, such as `installed` or `config-files`.
    state: &'a str,
    /// Several architectures of it can be installed, so its files in `info/` carry the architecture.
    multi_arch_same: bool,
    /// `Depends` and `Pre-Depends`: for each requirement, the names that can meet it.
    depends: Vec<Vec<&'a str>>,
    provides: Vec<&'a str>,
}

pub fn parse_status(text: &str) -> Result<Vec<Stanza<'_>>, String> {
    let mut stanzas = Vec::new();
    let mut current: Option<Stanza> = None;
    // The empty line at the end closes the last stanza.
    for (index, line) in text.lines().chain([""]).enumerate() {
        let error = |problem| format!("line {}: {problem}", index + 1);
        if line.is_empty() {
            match current.take() {
                Some(stanza) if stanza.name.is_empty() => return Err(error("the stanza has no `Package`")),
                finished => stanzas.extend(finished),
            }
        } else if !line.starts_with([' ', '\t']) {
            // dpkg writes each field that matters here on one line, so continuations are skipped.
            let (field, value) = line.split_once(':').ok_or_else(|| error("expected `Field: value`"))?;
            current.get_or_insert_default().set(field, value.trim());
        }
    }
    Ok(stanzas)
}

impl<'a> Stanza<'a> {
    fn set(&mut self, field: &str, value: &'a str) {
        match field {
            "Package" => self.name = value,
            "Version" => self.version = value,
            "Architecture" => self.arch = value,
            "Status" => self.state = value.rsplit(' ').next().unwrap_or_default(),
            "Multi-Arch" => self.multi_arch_same = value == "same",
            "Depends" | "Pre-Depends" => {
                self.depends.extend(value.split(',').map(|choice| choice.split('|').map(name_in).collect()));
            }
            "Provides" => self.provides.extend(value.split(',').map(name_in)),
            _ => {}
        }
    }
}

/// `python3` in `python3:any (>= 3.11)`.
fn name_in(relation: &str) -> &str {
    relation.trim_start().split([' ', ':', '(']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use camino::Utf8Path;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse_status;
    use crate::sources::{Integrity, Owners};

    #[test]
    fn names_the_line_that_is_not_a_field() {
        let error = parse_status("Package: a\n\nPackage: b\nrubbish\n").unwrap_err();
        assert_eq!(error, "line 4: expected `Field: value`");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_back_names_whatever_qualifies_them(
            depends in prop::collection::vec(prop::collection::vec("[a-z][a-z0-9+.-]{1,8}", 1..3), 1..4),
            qualifier in "(:any)?( ?\\(>= 1:[0-9]\\))?",
            description in "[ -~]{0,30}",
        ) {
            let choice = |names: &Vec<String>| names.iter().map(|name| format!("{name}{qualifier}")).collect::<Vec<_>>().join(" | ");
            let field = depends.iter().map(choice).collect::<Vec<_>>().join(", ");
            let text = format!("Package: p\nDescription: x\n {description}\n Depends: no\nDepends: {field}");
            prop_assert_eq!(&parse_status(&text).unwrap()[0].depends, &depends);
        }

        #[test]
        fn any_text_gives_named_stanzas_or_an_error(text in "((Package|Status|Depends|é)?:?[ a|,(\r]{0,5}\n){0,8}") {
            prop_assert!(parse_status(&text).unwrap_or_default().iter().all(|stanza| !stanza.name.is_empty()));
        }
    }

    /// `/lib` is merged into `/usr`, and `wrapper` diverts a file of `tool`.
    const SET_UP: &str = r#"
        mkdir -p root/var/lib/dpkg root/usr/lib
        ln -s usr/lib root/lib
        install() {
            mkdir -p -m 755 "$1/DEBIAN" "$1/${2%/*}"
            echo "$1" >"$1/$2"
            printf "Package: $1\nVersion: 1:2-3\nArchitecture: all\nMaintainer: none\nDescription: é\n$3" >"$1/DEBIAN/control"
            dpkg-deb --build "$1"
            dpkg --root="$PWD/root" --log=/dev/null --force-not-root --force-depends --install "$1.deb"
        }
        install library 'lib/lib x/libx.so' 'Provides: virtual (= 1)\nDepends: tool\n'
        install early usr/share/early/data
        install unchosen usr/share/unchosen/data
        install tool usr/bin/tool 'Depends: absent | virtual:any (>= 1) | unchosen\nPre-Depends: early\n'
        dpkg-divert --root="$PWD/root" --package wrapper --rename --divert /usr/bin/tool.real --add /usr/bin/tool
        install wrapper usr/bin/tool
    "#;

    #[test]
    #[ignore = "needs dpkg; `make test` runs it"]
    fn follows_alternatives_diversions_and_a_merged_usr() {
        let scratch = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-ec", SET_UP]).current_dir(&scratch).env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let root = Utf8Path::from_path(scratch.path()).unwrap().join("root").canonicalize_utf8().unwrap();

        let source = super::open(&root).unwrap().unwrap();
        let names: Vec<_> = source.entries().iter().map(|entry| entry.package.name.as_str()).collect();
        assert_eq!(names, ["early", "library", "tool", "unchosen", "wrapper"]);
        let [early, library, tool, wrapper] = [0, 1, 2, 4];
        assert_eq!(source.entries()[tool].dependencies, [early, library]);
        assert_eq!(source.files(library).unwrap().unwrap(), [root.join("usr/lib/lib x/libx.so")]);
        assert_eq!(
            source.find_files(&|name| name.starts_with("tool") || name == "bin").unwrap().unwrap(),
            [(tool, root.join("usr/bin/tool.real")), (wrapper, root.join("usr/bin/tool"))]
        );

        let mut owners = Owners::new(&[root.to_string()]);
        for (path, expected) in [
            ("usr/lib/lib x/libx.so", Some("library")),
            ("usr/lib/lib x", Some("library")),
            ("usr/bin/tool", Some("wrapper")),
            ("usr/bin/tool.real", Some("tool")),
            ("usr/bin", None),
            ("var/lib/dpkg/status", None),
        ] {
            assert_eq!(
                owners.owner(&root.join(path)).unwrap().map(|package| package.name).as_deref(),
                expected,
                "{path}"
            );
        }

        assert_eq!(source.check_integrity(tool), Integrity::Intact);
        fs::write(root.join("usr/bin/tool.real"), "edited").unwrap();
        let difference = format!("{root}/usr/bin/tool.real differs from the file that was installed");
        assert_eq!(source.check_integrity(tool), Integrity::Damaged(vec![difference]));
        assert_eq!(source.check_integrity(wrapper), Integrity::Intact);
    }
}
