//! A command line, split into flags and inputs by the flag table.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::flag::{Flag, Property, Tool, Value};
use super::{flags, response};
use crate::model::invocation::Step;
use crate::roles::Role;

const MAX_RESPONSE_FILES: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the response file {}: {cause}", path.display())]
pub struct ResponseFileError {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// A flag with its value, or an input.
#[derive(Debug, Clone, PartialEq)]
pub struct Arg {
    pub flag: &'static Flag,
    /// The table's name for it or, if it is not listed, the flag up to and including its `=`. Empty for an input.
    pub name: Cow<'static, str>,
    pub value: OsString,
    /// As it was written.
    pub argv: Vec<OsString>,
}

impl Arg {
    pub fn is_input(&self) -> bool {
        self.name.is_empty()
    }

    pub fn is(&self, property: Property) -> bool {
        self.flag.properties.contains(&property)
    }

    pub fn text(&self) -> Cow<'_, str> {
        self.value.to_string_lossy()
    }

    pub fn path(&self) -> &Path {
        self.value.as_ref()
    }

    /// The items of a list such as `-Wl,`'s, or else the one value.
    pub fn values(&self) -> impl Iterator<Item = &OsStr> {
        let is_list = self.is(Property::CommaJoined);
        self.value.as_bytes().split(move |&byte| is_list && byte == b',').map(OsStr::from_bytes)
    }

    /// Whether it says where a part of the toolchain is. `-fuse-ld=lld` only says which kind of linker to use.
    pub fn chooses_toolchain(&self) -> bool {
        let names_a_kind = self.name == "-fuse-ld=" && !self.value.as_bytes().contains(&b'/');
        self.is(Property::ChoosesToolchain) || !(self.flag.overrides.is_empty() || names_a_kind)
    }

    fn input(value: OsString) -> Self {
        // Only possible after `--`, which is not passed on.
        let is_misread = value != "-" && value.as_bytes().starts_with(b"-");
        let value = if is_misread { Path::new(".").join(value).into() } else { value };
        Self { flag: &flags::UNLISTED, name: "".into(), argv: vec![value.clone()], value }
    }
}

#[derive(Debug, Clone, Default)]
pub struct CommandLine {
    pub args: Vec<Arg>,
    pub response_files: Vec<PathBuf>,
    /// Whether the last flag lacks its value, and so would take the next argument added.
    pub is_cut_short: bool,
}

impl CommandLine {
    /// Parses what a user gave. `read` opens the response files.
    pub fn read(
        argv: &[OsString],
        read: impl Fn(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, ResponseFileError> {
        let (mut expanded, mut response_files) = (Vec::new(), Vec::new());
        let is_windows = argv.iter().any(|word| word == "--rsp-quoting=windows");
        let split = if is_windows { response::split_windows } else { response::split };
        let mut pending: Vec<_> = argv.iter().rev().cloned().collect();
        while let Some(word) = pending.pop() {
            let path = word.as_bytes().strip_prefix(b"@").map(|path| PathBuf::from(OsStr::from_bytes(path)));
            match path.map(|path| (read(&path), path)) {
                // Clang takes it for the name of an input.
                Some((Err(cause), _)) if cause.kind() == io::ErrorKind::NotFound => expanded.push(word),
                Some((Err(cause), path)) => return Err(ResponseFileError { path, cause }),
                Some((Ok(_), path)) if response_files.len() == MAX_RESPONSE_FILES => {
                    let cause = io::Error::other("it includes itself, or over 1,000 others");
                    return Err(ResponseFileError { path, cause });
                }
                Some((Ok(contents), path)) => {
                    pending.extend(split(&contents).into_iter().rev());
                    response_files.push(path);
                }
                None => expanded.push(word),
            }
        }
        let mut line = Self { response_files, ..Self::expanded(expanded) };
        line.args.retain(|arg| arg.name != "--rsp-quoting=");
        Ok(line)
    }

    /// Parses arguments that hold no response file: those of a job, or of a line that has been read.
    pub fn expanded(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let mut line = Self::default();
        let mut argv = argv.into_iter().map(Into::into);
        while let Some(word) = argv.next() {
            let bytes = word.as_bytes();
            if bytes == b"--" {
                line.args.extend(argv.by_ref().map(Arg::input));
            } else if bytes == b"-" || !bytes.starts_with(b"-") {
                line.args.push(Arg::input(word));
            } else {
                let (flag, name, value) = identify(bytes);
                let (value, next) = match value {
                    Value::Joined(value) => (OsStr::from_bytes(value).into(), None),
                    Value::Next => {
                        let next = argv.next();
                        line.is_cut_short = next.is_none();
                        (next.clone().unwrap_or_default(), next)
                    }
                };
                line.args.push(Arg { flag, name, value, argv: [word].into_iter().chain(next).collect() });
            }
        }
        line
    }

    /// With the response files expanded.
    pub fn argv(&self) -> Vec<OsString> {
        self.args.iter().flat_map(|arg| arg.argv.iter().cloned()).collect()
    }

    pub fn push(&mut self, argv: &[&str]) {
        self.args.extend(Self::expanded(argv).args);
    }

    pub fn named<'a>(&'a self, names: &'a [&str]) -> impl DoubleEndedIterator<Item = &'a Arg> {
        debug_assert!(names.iter().all(|name| flags::is_name(name)), "not in the table: {names:?}");
        self.args.iter().filter(|arg| names.contains(&&*arg.name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.last(name).is_some()
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        self.named(names).next().is_some()
    }

    pub fn last(&self, name: &str) -> Option<&Arg> {
        debug_assert!(flags::is_name(name), "not in the table: {name}");
        self.args.iter().rfind(|arg| arg.name == name)
    }

    pub fn any(&self, property: Property) -> bool {
        self.args.iter().any(|arg| arg.is(property))
    }

    /// Whether `on` is given, and no `off` after it.
    pub fn is_on(&self, on: &str, off: &str) -> bool {
        self.named(&[on, off]).next_back().is_some_and(|arg| arg.name == on)
    }

    /// Whether it gives its own part for a role, which withdraws the profile's.
    pub fn overrides(&self, role: Role) -> bool {
        self.args.iter().any(|arg| arg.flag.overrides.contains(&role))
    }

    /// What `-Wl,`, `-Xclang` and their kin hand to another tool.
    pub fn passed_to(&self, tool: Tool) -> Self {
        Self::expanded(self.args.iter().filter(|arg| arg.flag.passed_to == Some(tool)).flat_map(Arg::values))
    }

    /// Takes out the flags that `is_unwanted` picks, and those that are passed on to another tool likewise.
    pub fn remove(&mut self, mut is_unwanted: impl FnMut(&Arg) -> bool) {
        let mut kept = Vec::new();
        // A flag and its value may be passed on by two flags.
        for run in
            self.args.chunk_by(|a, b| a.flag.passed_to.is_some() && a.flag.passed_to == b.flag.passed_to)
        {
            let Some(tool) = run[0].flag.passed_to else {
                kept.extend(run.iter().filter(|arg| !is_unwanted(arg)).cloned());
                continue;
            };
            let inner = Self { args: run.into(), ..Self::default() }.passed_to(tool);
            let verdicts = inner.args.iter().flat_map(|arg| vec![is_unwanted(arg); arg.argv.len()]);
            let mut verdicts = verdicts.collect::<Vec<_>>().into_iter();
            for arg in run {
                let values: Vec<_> = arg.values().filter(|_| verdicts.next() != Some(true)).collect();
                if arg.is(Property::CommaJoined) && !values.is_empty() {
                    let word = OsString::from_iter([arg.name.as_ref().as_ref(), &*values.join(",".as_ref())]);
                    kept.extend(Self::expanded([word]).args);
                } else if !values.is_empty() {
                    kept.push(arg.clone());
                }
            }
        }
        self.args = kept;
    }

    /// The files that `-l` finds through `-L`. A directory's shared library comes before its archive.
    pub fn libraries(&self, is_file: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let dirs: Vec<_> = self.named(&["-L"]).map(Arg::path).collect();
        let find = |arg: &Arg| {
            let with = |suffix: &str| OsString::from_iter(["lib".as_ref(), &*arg.value, suffix.as_ref()]);
            let names = match arg.value.as_bytes().strip_prefix(b":") {
                Some(exact) => vec![OsStr::from_bytes(exact).into()],
                None => vec![with(".so"), with(".a")],
            };
            dirs.iter().flat_map(|dir| names.iter().map(|name| dir.join(name))).find(|path| is_file(path))
        };
        self.named(&["-l"]).filter_map(find).collect()
    }
}

fn identify(word: &[u8]) -> (&'static Flag, Cow<'static, str>, Value<'_>) {
    if let Some((flag, value)) = flags::find(word) {
        return (flag, flag.spellings[0].text().into(), value);
    }
    let (name, value) = word.split_at(memchr::memchr(b'=', word).map_or(word.len(), |at| at + 1));
    (&flags::UNLISTED, String::from_utf8_lossy(name).into_owned().into(), Value::Joined(value))
}

/// The arguments of a command that is being put together.
#[derive(Default)]
pub struct Argv(pub Vec<OsString>);

impl Argv {
    pub fn flag(&mut self, flag: impl AsRef<OsStr>) {
        self.0.push(flag.as_ref().into());
    }

    pub fn joined(&mut self, flag: &str, value: impl AsRef<OsStr>) {
        self.0.push([flag.as_ref(), value.as_ref()].join(OsStr::new("")));
    }

    pub fn separate(&mut self, flag: &str, value: impl AsRef<OsStr>) {
        self.0.extend([flag.into(), value.as_ref().into()]);
    }

    pub fn all(&mut self, argv: &[impl AsRef<OsStr>]) {
        self.0.extend(argv.iter().map(|word| word.as_ref().into()));
    }

    /// `-Wl,` would split a path at its commas.
    pub fn run_path(&mut self, dir: impl AsRef<OsStr>) {
        self.separate("-Xlinker", "-rpath");
        self.separate("-Xlinker", dir);
    }

    pub fn step(self, program: impl Into<PathBuf>) -> Step {
        Step::new(program, self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> CommandLine {
        CommandLine::expanded(text.split(' '))
    }

    fn pairs(line: &CommandLine) -> Vec<String> {
        line.args.iter().map(|arg| format!("{}|{}", arg.name, arg.text())).collect()
    }

    #[test]
    fn each_spelling_gives_the_flags_name_and_value() {
        for (text, expected) in [
            ("-I inc", "-I|inc"),
            ("--include-directory=inc", "-I|inc"),
            ("-oout.o", "-o|out.o"),
            ("-Xarch_gfx90a -O1", "-Xarch_|-O1"),
            ("--sysroot root", "--sysroot|root"),
            ("-include-pch a.pch", "-include-pch|a.pch"),
            ("-include-all.h", "-include|-all.h"),
            ("-isystem-after dir", "-isystem-after|dir"),
            ("--cuda-gpu-arch=sm_80", "--offload-arch=|sm_80"),
            ("--write-user-dependencies", "-MMD|"),
            ("-Wl,-z,now", "-Wl,|-z,now"),
            ("-Wall", "-W|all"),
            ("-target-feature -xnack", "-target-feature|-xnack"),
            ("-fvisibility=hidden", "-fvisibility=|hidden"),
            ("-- -a.c", "|./-a.c"),
            ("-", "|-"),
        ] {
            assert_eq!(pairs(&parse(text)), [expected], "{text}");
        }
    }

    #[test]
    fn a_missing_value_is_noticed() {
        assert!(parse("a.hip -o").is_cut_short && !parse("a.hip -o a.o").is_cut_short);
    }

    #[test]
    fn response_files_are_expanded_where_they_stand() {
        let read = |path: &Path| match path.to_str().unwrap() {
            "outer" => Ok(b"-I @inner 'a b.c'".into()),
            "inner" => Ok(b"inc -c".into()),
            "loop" => Ok(b"@loop".into()),
            _ => Err(io::ErrorKind::NotFound.into()),
        };
        let line = CommandLine::read(&["@outer".into(), "@absent".into()], read).unwrap();
        assert_eq!(pairs(&line), ["-I|inc", "-c|", "|a b.c", "|@absent"]);
        assert_eq!(line.response_files, [Path::new("outer"), Path::new("inner")]);
        assert!(CommandLine::read(&["@loop".into()], read).is_err());
    }

    #[test]
    fn flags_for_other_tools_are_parsed_too() {
        let line = parse("-Wl,-rpath,/a,-L/b -Xlinker --rpath=/c -Xclang -isystem -Xclang /d -Wp,-DA");
        assert_eq!(pairs(&line.passed_to(Tool::Linker)), ["-rpath|/a", "-L|/b", "-rpath|/c"]);
        assert_eq!(pairs(&line.passed_to(Tool::Compiler)), ["-isystem|/d", "-D|A"]);
    }

    #[test]
    fn a_flag_is_removed_however_it_is_passed_on() {
        let mut line =
            parse("-B/a -Wl,-s,-plugin -Wl,/b.so,-z,now -O1 -Xclang -resource-dir -Xclang /c -Xarch_host -g");
        line.remove(Arg::chooses_toolchain);
        assert_eq!(line.argv(), ["-Wl,-s", "-Wl,-z,now", "-O1", "-Xarch_host", "-g"]);
    }

    #[test]
    fn windows_quoting_keeps_backslashes() {
        let read = |_: &Path| Ok(br#""-DX=a\b c" -DY=\"d\\"e f""#.into());
        let line = CommandLine::read(&["--rsp-quoting=windows".into(), "@r".into()], read).unwrap();
        assert_eq!(line.argv(), [r"-DX=a\b c", r#"-DY="d\e f"#]);
    }

    #[test]
    fn libraries_are_found_as_the_linker_finds_them() {
        let files = ["/a/libx.a", "/b/libx.so", "/b/liby.so", "/b/liby.a", "/b/z.o"];
        let found =
            parse("-lx -L/a -L /b -l y -l:z.o -lm").libraries(|path| files.contains(&path.to_str().unwrap()));
        assert_eq!(found, ["/a/libx.a", "/b/liby.so", "/b/z.o"].map(PathBuf::from));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn parsing_loses_no_argument(argv in prop::collection::vec("(-|--|-X|-W)?[a-zIL,=é]{1,6}", 0..9)) {
            let argv: Vec<_> = argv.into_iter().map(OsString::from).collect();
            prop_assert_eq!(CommandLine::expanded(&argv).argv(), argv);
        }
    }
}
