//! Reads what `-E -dD -dI` prints, for the places up to which a source can be precompiled.
//!
//! The *lead* is all that comes before the source's own first code. A *cut* is a place in it, just after
//! an `#include`. The files that are still open there, such as the source, must have had no code so far.
//! They are read again by the real compile, and all that they included before the cut is precompiled.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::BufRead;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::preprocessed::{Line, hash, unescape};
use super::text::{has_line_directive, pushed_macros, spliced, without_comments, words};

/// A cut must have this many more bytes of code than the one before. So the small header that each
/// source has to itself does not keep it from sharing the rest.
const STEP: u64 = 16 << 10;

/// What these do is not printed, and would not be the same a second time.
const UNSEEN: [&str; 4] = ["push_macro", "pop_macro", "__COUNTER__", "system_header"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cut {
    /// Of all that is precompiled, as the preprocessor gave it.
    pub digest: String,
    /// The bytes of code in that.
    pub size: u64,
    /// It adds little to the cut before, and only stands in if that is not repeatable. This one comes after a header
    /// that is open there, whose guard may cover a header that has none, as in Eigen's modules.
    pub is_fallback: bool,
    /// The `#define` and `#include` lines that lead here.
    pub directives: Vec<String>,
    /// The directories of the files whose `#include` lines have quotes.
    pub quote_dirs: Vec<String>,
    /// How many of the lead's files have been entered.
    pub entered: usize,
    /// Those of them that are still open.
    pub open: Vec<usize>,
    /// For the source and each of those, the first line that is wholly after the cut.
    pub next_lines: Vec<usize>,
    /// The source's line after the `#include` that leads here, unless `__LINE__` may come before it.
    pub resumes_at: Option<usize>,
}

impl Cut {
    pub fn includes(&self) -> impl Iterator<Item = &str> {
        self.directives.iter().filter_map(|line| line.strip_prefix("#include "))
    }

    /// The indices of the files that are precompiled.
    pub fn precompiled(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.entered).filter(|index| !self.open.contains(index))
    }

    /// Those files, of the lead's.
    pub fn files_in<'a>(&'a self, files: &'a [File]) -> impl Iterator<Item = &'a File> + Clone {
        self.precompiled().map(|index| &files[index])
    }

    /// Its directives, as the text of a header.
    pub fn text(&self) -> String {
        self.directives.iter().map(|line| format!("{line}\n")).collect()
    }

    /// The source defines its macros itself, and may first ask whether they are defined.
    pub fn undefining(&self) -> String {
        let defined = self.directives.iter().filter_map(|line| words(line.strip_prefix("#define ")?).next());
        defined.map(|name| format!("#undef {name}\n")).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub is_system: bool,
}

#[derive(Debug, Default)]
pub struct Lead {
    /// The first has only the headers that `-include` forces.
    pub cuts: Vec<Cut>,
    /// The digest of a cut at the lead's end.
    pub digest: String,
    /// Each file as it is entered, but for the source.
    pub files: Vec<File>,
    /// The names in all `#include` lines.
    pub sought: BTreeSet<String>,
    /// The line of the source at which the lead ends, unless it has no end.
    pub last_line: Option<usize>,
}

/// `read` gives a file's text, and `profile` is the toolchain's directory. `None` if the output is not as expected.
pub fn parse(output: impl BufRead, profile: &str, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Option<Lead> {
    let mut parser = Parser { read, profile, lead: Lead::default(), state: State::default() };
    for line in output.split(b'\n') {
        parser.line(&line.ok()?)?;
        if let Some(source) = parser.state.frames.first().filter(|source| !source.can_have_cuts) {
            parser.lead.last_line = Some(source.line);
            break;
        }
    }
    parser.lead.digest = digest_of(parser.state.frames.get(..1)?);
    Some(parser.lead)
}

/// A file that is open.
#[derive(Default)]
struct Frame {
    name: String,
    /// Its place among the lead's files.
    index: Option<usize>,
    line: usize,
    can_have_cuts: bool,
    /// Of all that it has given so far.
    hasher: Sha256,
    size: u64,
    /// The macros that it has defined or undefined so far.
    changed: Vec<u64>,
    /// The `#include` whose file has not been entered yet.
    echo: Option<String>,
    /// What it did while it could have cuts.
    steps: Vec<Step>,
}

enum Step {
    Define(String),
    Include(Included),
}

struct Included {
    /// `None` for clang's own definitions and the forced headers.
    directive: Option<String>,
    digest: [u8; 32],
    size: u64,
    changed: Vec<u64>,
    /// The number of the line after the directive.
    next_line: usize,
}

#[derive(Default)]
struct State {
    frames: Vec<Frame>,
    /// Every definition that each macro has had.
    definitions: HashMap<String, String>,
    /// For each macro that is defined, a hash of its definition and of the file that has it.
    origins: HashMap<u64, u64>,
    /// The macros that a header may push. Any header may pop them, which is not printed.
    pushed_macros: HashSet<u64>,
    /// Pragmas that have pushed a state. A precompiled header forgets their stacks.
    pushes: i64,
    texts: HashMap<String, Option<Vec<u8>>>,
    /// The cuts that wait for their `resumes_at`.
    unfinished: Vec<usize>,
}

struct Parser<'a> {
    read: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    profile: &'a str,
    lead: Lead,
    state: State,
}

impl Parser<'_> {
    fn line(&mut self, bytes: &[u8]) -> Option<()> {
        let text = String::from_utf8_lossy(bytes);
        let line = Line::of(&text);
        if let Line::Marker(number, name, flags) = line {
            return self.marker(number, unescape(name)?, flags, bytes);
        }
        let State { frames, definitions, origins, pushes, .. } = &mut self.state;
        let frame = frames.last_mut()?;
        frame.hasher.update(bytes);
        frame.hasher.update(b"\n");
        frame.line += 1;
        match line {
            Line::Blank | Line::Marker(..) => {}
            Line::Define(name, definition) => {
                // As when a `config.h` with no guard is read again.
                let origin = hash((&frame.name, definition));
                frame
                    .changed
                    .extend((origins.insert(hash(name), origin) != Some(origin)).then(|| hash(name)));
                frame.can_have_cuts &= !definitions.contains_key(name) && definition.len() == bytes.len();
                frame.steps.extend(frame.can_have_cuts.then(|| Step::Define(definition.into())));
                definitions.entry(name.into()).or_default().push_str(&definition["#define".len()..]);
            }
            Line::Undef(name) => {
                origins.remove(&hash(name));
                frame.changed.push(hash(name));
                frame.can_have_cuts = false;
            }
            Line::Include(directive) => {
                let (_, name) = directive.split_once(' ')?;
                self.lead.sought.insert(name.get(1..name.len().checked_sub(1)?)?.into());
                frame.can_have_cuts &= directive.starts_with("#include ");
                frame.echo = Some(directive.into());
            }
            Line::Code(code) => {
                // HIP's own headers leave a push open. A source that pops it is warned, and so compiled again.
                for word in code
                    .strip_prefix("#pragma")
                    .filter(|_| !frame.name.starts_with(self.profile))
                    .into_iter()
                    .flat_map(words)
                {
                    *pushes += i64::from(word == "push") - i64::from(word == "pop");
                }
                frame.size += bytes.len() as u64;
                frame.can_have_cuts = false;
                if code.starts_with("#pragma") {
                    self.hash_macros_in(code);
                }
            }
        }
        Some(())
    }

    /// A pragma such as `unroll N` is printed with its macros unexpanded, and the source may have defined them.
    fn hash_macros_in(&mut self, pragma: &str) {
        let State { frames, definitions, .. } = &mut self.state;
        let mut meaning = Vec::from_iter(
            expandable(pragma, definitions).into_iter().filter_map(|word| definitions.get(word)),
        );
        if meaning.iter().any(|definition| definition.contains("##")) {
            let steps = frames.iter().flat_map(|frame| &frame.steps);
            meaning.extend(
                steps.filter_map(|step| if let Step::Define(line) = step { Some(line) } else { None }),
            );
        }
        let meaning = String::from_iter(meaning.into_iter().map(String::as_str));
        frames.last_mut().into_iter().for_each(|frame| frame.hasher.update(&meaning));
    }

    fn marker(&mut self, number: usize, name: String, flags: &str, bytes: &[u8]) -> Option<()> {
        let frames = &mut self.state.frames;
        if frames.is_empty() || flags.starts_with(" 1") {
            let (is_system, is_file) = (flags.contains('3'), !name.starts_with('<') && !frames.is_empty());
            let can_have_cuts =
                frames.last().is_none_or(|parent| parent.can_have_cuts && is_file && !is_system);
            let text = (is_file && !name.starts_with(self.profile)).then(|| (self.read)(&name)).flatten();
            self.state
                .pushed_macros
                .extend(pushed_macros(&text.unwrap_or_default()).flatten().map(|name| hash(&*name)));
            let index = is_file.then_some(self.lead.files.len());
            self.lead.files.extend(is_file.then(|| File { name: name.clone(), is_system }));
            frames.push(Frame { name, index, can_have_cuts, ..Frame::default() });
        } else if flags.starts_with(" 2") {
            let Frame { hasher, size, changed, index, .. } = frames.pop()?;
            let (parent, digest) = (frames.last_mut()?, hasher.finalize().into());
            parent.hasher.update(digest);
            parent.size += size;
            parent.changed.extend(&changed);
            // A line marker in a file looks like an inclusion, but has no `#include`.
            let directive = parent.echo.take();
            parent.can_have_cuts &= directive.is_some() == index.is_some();
            parent.line = number;
            if parent.can_have_cuts {
                parent.steps.push(Step::Include(Included {
                    directive,
                    digest,
                    size,
                    changed,
                    next_line: number,
                }));
                self.add_cut(index);
            }
            if self.state.frames.len() == 1 {
                self.state.unfinished.drain(..).for_each(|cut| self.lead.cuts[cut].resumes_at = Some(number));
            }
        }
        let frame = self.state.frames.last_mut()?;
        frame.hasher.update(bytes);
        frame.line = number;
        Some(())
    }

    /// After the file that has just `ended`.
    fn add_cut(&mut self, ended: Option<usize>) {
        let size = included(&self.state.frames).map(|included| included.size).sum();
        let last = self.lead.cuts.iter().rfind(|cut| !cut.is_fallback);
        let is_fallback = size < last.map_or(0, |cut| cut.size) + STEP;
        let was_inside = last.zip(ended).is_some_and(|(cut, index)| cut.open.contains(&index));
        if is_fallback && !was_inside || self.state.pushes != 0 {
            return;
        }
        let Some(used) = self.macros_used() else { return };
        self.state.unfinished.extend((!used.contains(&hash("__LINE__"))).then_some(self.lead.cuts.len()));
        let frames = &self.state.frames;
        let mut cut = Cut {
            digest: digest_of(frames),
            size,
            is_fallback,
            entered: self.lead.files.len(),
            ..Cut::default()
        };
        for (depth, frame) in frames.iter().enumerate() {
            cut.open.extend(frame.index);
            // The others are still at their `#include`.
            cut.next_lines.push(frame.line + usize::from(depth + 1 < frames.len()));
            let dir = frame.name.rsplit_once('/').map(|(dir, _)| if dir.is_empty() { "/" } else { dir });
            for step in &frame.steps {
                let (Step::Define(line) | Step::Include(Included { directive: Some(line), .. })) = step
                else {
                    continue;
                };
                cut.quote_dirs.extend(line.starts_with("#include \"").then(|| dir.unwrap_or(".").into()));
                cut.directives.push(line.clone());
            }
        }
        cut.quote_dirs.dedup();
        self.lead.cuts.push(cut);
    }

    /// The real compile reads the open files with every precompiled macro already there. That changes
    /// nothing if no header changes a macro that those files may have used before including it.
    /// Gives those macros, or `None` if one does.
    fn macros_used(&mut self) -> Option<HashSet<u64>> {
        let State { frames, definitions, texts, pushed_macros, .. } = &mut self.state;
        let mut used = HashSet::new();
        for (depth, frame) in frames.iter().enumerate() {
            let text =
                texts.entry(frame.name.clone()).or_insert_with(|| (self.read)(&frame.name)).as_ref()?;
            let text = String::from_utf8_lossy(text);
            // Clang's line numbers would then not be the file's.
            (!has_line_directive(&text)).then_some(())?;
            let mut note_up_to = |line: usize| {
                let end = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
                // After a last line that has no end, clang gives that line's number.
                let end = if text[end..].contains('\n') { end } else { text.len() };
                note_macros_used(&text[..end], frame, definitions, &mut used).map(|()| used.clone())
            };
            for included in included(std::slice::from_ref(frame)).filter(|it| it.directive.is_some()) {
                let used = note_up_to(included.next_line)?;
                included.changed.iter().all(|name| !used.contains(name)).then_some(())?;
            }
            if depth + 1 < frames.len() {
                note_up_to(frame.line + 1)?;
            }
        }
        used.is_disjoint(pushed_macros).then_some(used)
    }
}

/// Adds each macro that the preprocessor may have looked at in `text`. `None` if that cannot be told.
fn note_macros_used(
    text: &str,
    frame: &Frame,
    definitions: &HashMap<String, String>,
    used: &mut HashSet<u64>,
) -> Option<()> {
    (!text.contains("??/")).then_some(())?;
    let text = spliced(text.as_bytes());
    let directives =
        included(std::slice::from_ref(frame)).filter_map(|it| it.directive.as_ref()).chain(&frame.echo);
    let names = Vec::from_iter(directives.filter_map(|directive| directive.strip_prefix("#include ")));
    // The name of a header that clang says it included is no macro.
    let without_name = |line: &'_ str| {
        let operand = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start();
        names.iter().find_map(|name| operand.strip_prefix(name)).map(str::to_owned)
    };
    let lines = Vec::from_iter(text.lines().map(|line| without_name(line).unwrap_or(line.into())));
    let text = without_comments(&lines.join("\n"));
    for word in expandable(&text, definitions) {
        if UNSEEN.contains(&word) || definitions.get(word).is_some_and(|definition| definition.contains("##"))
        {
            return None;
        }
        used.insert(hash(word));
    }
    Some(())
}

/// The words in `text`, and in all that they may expand to.
fn expandable<'a>(text: &'a str, definitions: &'a HashMap<String, String>) -> BTreeSet<&'a str> {
    let (mut pending, mut found) = (Vec::from_iter(words(text)), BTreeSet::new());
    while let Some(word) = pending.pop() {
        if found.insert(word) {
            pending.extend(definitions.get(word).into_iter().flat_map(|definition| words(definition)));
        }
    }
    found
}

fn included(frames: &[Frame]) -> impl Iterator<Item = &Included> {
    let steps = frames.iter().flat_map(|frame| &frame.steps);
    steps.filter_map(|step| if let Step::Include(included) = step { Some(included) } else { None })
}

fn digest_of(frames: &[Frame]) -> String {
    hex::encode(included(frames).fold(Sha256::new(), |all, one| all.chain_update(one.digest)).finalize())
}

#[cfg(test)]
mod tests {
    use super::super::preprocessed::ECHO;
    use super::*;

    /// The cuts of a source whose `top` comes before it includes a large header that defines `BIG`.
    /// `printed` is what the preprocessor gives for `top`.
    fn cuts(top: &str, printed: &str) -> Vec<Vec<String>> {
        let code = "int filler;\n".repeat(2000);
        let output = format!(
            "# 1 \"k.hip\"\n# 1 \"<built-in>\" 1\n#define ALIAS BIG\n#define NOTHING \n# 1 \"k.hip\" 2\n{printed}\
             #include \"big.h\"{ECHO}\n# 1 \"./big.h\" 1\n#define BIG 1\n{code}# {} \"k.hip\" 2\nint first;\n",
            top.lines().count() + 2
        );
        let source = format!("{top}#include \"big.h\"\nint first;\n");
        let lead = parse(output.as_bytes(), "/profile", &|_| Some(source.clone().into())).unwrap();
        lead.cuts.into_iter().map(|cut| cut.directives).collect()
    }

    #[test]
    fn comments_macros_and_conditionals_may_come_first() {
        assert_eq!(
            cuts("// BIG, line #1\r\n#ifndef MINE /* BIG */\n#define MINE 1\n", "\n\n#define MINE 1\n"),
            [["#define MINE 1", "#include \"big.h\""]]
        );
    }

    #[test]
    fn nothing_may_come_first_that_the_header_would_change() {
        for top in [
            "#ifdef BIG\n#endif\n",
            "#if ALIAS\n#endif\n",
            "#if B\\\nIG\n#endif\n",
            "#if 1 /*\n*/ + BIG\n#endif\n",
        ] {
            assert!(cuts(top, "").is_empty(), "{top}");
        }
        for line in
            ["int code;\n", "#undef NOTHING\n", "#define NOTHING 1\n", "#define BIG 1\n", "#pragma pack(1)\n"]
        {
            assert!(cuts(line, line).is_empty(), "{line}");
        }
    }
}
