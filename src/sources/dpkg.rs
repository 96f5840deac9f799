//! dpkg's database: Debian, Ubuntu and their kin.

use std::collections::{HashMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::error::SourceError;
use super::file_lists::{self, FileLists};
use super::read;
use super::source::{Entry, Found, Integrity, PackageSet};
use crate::model::package::{Manager, Package};

/// The packages that dpkg installed under `root`, a real path.
pub fn open(root: &Utf8Path) -> Found {
    let database = root.join("var/lib/dpkg");
    let (status_file, diversions_file) = (database.join("status"), database.join("diversions"));
    if !status_file.exists() {
        return Ok(None);
    }
    let status = read::lossy_text(&status_file)?;
    let mut stanzas = parse_status(&status)
        .map_err(|error| SourceError::malformed(&status_file, "a dpkg status file", error))?;
    stanzas.retain(|stanza| !matches!(stanza.state, "not-installed" | "config-files"));
    stanzas.sort_by_key(|stanza| (stanza.name, stanza.arch));

    let mut records = vec![status_file];
    let mut diversions = HashMap::new();
    if diversions_file.exists() {
        diversions = parse_diversions(&read::lossy_text(&diversions_file)?);
        records.push(diversions_file);
    }
    let warnings = stanzas
        .iter()
        .filter(|stanza| stanza.state == "half-installed")
        .map(|stanza| format!("dpkg did not finish installing {}, so files may be missing", stanza.name))
        .collect();
    let lists =
        InfoFiles { dir: database.join("info"), stems: stanzas.iter().map(stem).collect(), diversions };
    let entries = entries(&stanzas, root);
    file_lists::source(root, PackageSet { entries, records, warnings, ..PackageSet::default() }, lists)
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

struct InfoFiles {
    dir: Utf8PathBuf,
    stems: Vec<String>,
    diversions: HashMap<String, Diversion>,
}

impl InfoFiles {
    fn read(&self, entry: usize, extension: &str) -> Option<String> {
        let name = format!("{}.{extension}", self.stems[entry]);
        file_lists::is_confined(&name).then(|| read::lossy_text(&self.dir.join(name)).ok())?
    }

    fn divert<'a>(&'a self, entry: usize, path: &'a str) -> &'a str {
        let path = path.trim_start_matches('/');
        match self.diversions.get(path) {
            Some(diversion) if self.stems[entry].split(':').next() != Some(&diversion.keeper) => {
                &diversion.moved_to
            }
            _ => path,
        }
    }
}

impl FileLists for InfoFiles {
    fn each_path(&self, entry: usize, visit: &mut dyn FnMut(&str)) {
        // dpkg, too, takes a missing list for a package without files.
        for line in self.read(entry, "list").unwrap_or_default().lines() {
            visit(self.divert(entry, line));
        }
    }

    fn check_integrity(&self, entry: usize, root: &Utf8Path) -> Integrity {
        let Some(sums) = self.read(entry, "md5sums") else {
            return Integrity::Unverified("dpkg has no md5sums for it".into());
        };
        // A file that another package took over through `Replaces` leaves the list but not the sums.
        let list = self.read(entry, "list").unwrap_or_default();
        let listed: HashSet<_> = list.lines().map(|line| line.trim_start_matches('/')).collect();
        let recorded = sums.lines().filter_map(|line| line.split_once("  "));
        let recorded = recorded.filter(|(_, path)| listed.contains(path));
        file_lists::compare_checksums(
            root,
            file_lists::MD5,
            recorded.map(|(sum, path)| (self.divert(entry, path), sum)),
        )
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
        assert_eq!(source.files(library).unwrap(), [root.join("usr/lib/lib x/libx.so")]);
        assert_eq!(
            source.find_files(&|name| name.starts_with("tool") || name == "bin").unwrap(),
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
                owners.owner(&root.join(path)).map(|package| package.name).as_deref(),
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
