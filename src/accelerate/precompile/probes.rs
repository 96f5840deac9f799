//! What a lead depends on and the preprocessor does not print: the headers that `__has_include` asks for, the
//! clock, and embedded files.

use std::collections::{BTreeMap, BTreeSet};
use std::{fs, mem};

use super::lead::File;
use super::pass::Pass;
use super::text::{self, around, words};

/// These expand to something else each time.
const CLOCKS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

const OPERATORS: [&str; 2] = ["__has_include", "__has_include_next"];

#[derive(Default)]
pub struct Probes<'a> {
    /// Whoever asks for them.
    pub names: BTreeSet<String>,
    pub by_header: BTreeMap<String, BTreeSet<String>>,
    /// Who asks for a name that a macro gives: a header, or else the source or a flag.
    pub computed_in: Vec<Option<&'a File>>,
    /// Whether the lead may give something else although no file has changed.
    pub changes_unseen: bool,
}

impl<'a> Probes<'a> {
    /// `lead` is the source's own part. `None` if a header cannot be read.
    pub fn find(pass: &Pass, headers: &'a [File], lead: &[u8]) -> Option<Self> {
        // As the directives that they stand for.
        let flags = pass.shared.iter().map(|flag| flag.to_string_lossy());
        let flags =
            String::from_iter(flags.map(|flag| format!("#define {}\n", flag.trim_start_matches("-D"))));
        let (mut found, mut operators, mut searched) =
            (Self::default(), Vec::from(OPERATORS.map(String::from)), 0);
        // Each round looks for the macros that the last found to stand for a probe.
        while searched < operators.len() {
            let is_first = searched == 0;
            let round = operators[mem::replace(&mut searched, operators.len())..].to_vec();
            let own = [flags.as_bytes(), lead].map(|text| (None, Ok(text.to_vec())));
            for (header, contents) in headers.iter().map(|file| (Some(file), fs::read(&file.name))).chain(own)
            {
                let contents = contents.ok()?;
                found.changes_unseen |= is_first
                    && (CLOCKS.iter().any(|clock| text::contains(&contents, clock))
                        || text::may_embed(&contents));
                if !round.iter().any(|operator| text::contains(&contents, operator)) {
                    continue;
                }
                let (text, mut names) = (text::spliced(&contents), BTreeSet::new());
                for probe in round.iter().flat_map(|operator| probes(&text, operator)) {
                    match probe {
                        Probe::Header(name) => drop(names.insert(name.to_owned())),
                        Probe::Alias(name) if operators.iter().any(|known| known == name) => {}
                        Probe::Alias(name) => operators.push(name.into()),
                        Probe::Unknown => found.computed_in.push(header),
                    }
                }
                found.names.extend(names.clone());
                if let Some(header) = header {
                    found.by_header.entry(header.name.clone()).or_default().extend(names);
                }
            }
        }
        Some(found)
    }
}

/// What a use of `__has_include` asks about.
#[derive(Debug, PartialEq)]
enum Probe<'a> {
    Header(&'a str),
    /// Whatever the users of this macro do, since it only passes their question on.
    Alias(&'a str),
    /// A header that a macro names.
    Unknown,
}

/// The uses of `operator`, which is `__has_include` or stands for it, in text that has been spliced.
fn probes<'a>(text: &'a str, operator: &'a str) -> impl Iterator<Item = Probe<'a>> {
    around(text.as_bytes(), operator).filter_map(move |(before, after)| {
        let line = text[..before.len()].rsplit('\n').next().unwrap_or_default().trim();
        let head = Vec::from_iter(words(line.strip_prefix('#').unwrap_or_default()));
        let operand = text[text.len() - after.len()..].trim_start().strip_prefix('(').map(str::trim_start);
        let argument = operand.and_then(|operand| operand.split(')').next()).map(str::trim_end);
        let name =
            operand.and_then(|operand| operand.strip_prefix(['<', '"'])?.split(['>', '"', '\n']).next());
        Some(match (&head[..], name, argument) {
            (["define"] | [.., "defined"], ..) => return None,
            (["define", alias], _, None) => Probe::Alias(alias),
            (["define", alias, parameter], _, Some(argument))
                if argument == *parameter && line.ends_with(')') =>
            {
                Probe::Alias(alias)
            }
            (["define", _, parameters @ ..], Some(name), _)
                if words(name).any(|word| parameters.contains(&word) || word == "__VA_ARGS__") =>
            {
                Probe::Unknown
            }
            (_, Some(name), _) => Probe::Header(name),
            (["define", ..], ..) | (.., Some(_)) => Probe::Unknown,
            _ => return None,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_whose_name_is_a_macro_is_told_apart() {
        let text =
            "#ifdef __has_include\n#if __has_include ( <a/b.h>) || __has_include(\"c\") || __has_include(X)";
        assert_eq!(
            Vec::from_iter(probes(text, "__has_include")),
            [Probe::Header("a/b.h"), Probe::Header("c"), Probe::Unknown]
        );
    }

    #[test]
    fn a_macro_may_stand_for_the_probe() {
        let probes_in = |line: &'static str| Vec::from_iter(probes(line, "HAS"));
        assert!(probes_in("#define HAS(x) 0\n#define CAN defined(HAS)").is_empty());
        assert_eq!(
            probes_in("# define A(x) HAS( x )\n#define B HAS"),
            [Probe::Alias("A"), Probe::Alias("B")]
        );
        for line in [
            "#define C(x) HAS(STR(x))",
            "#define C x HAS(x)",
            "#define C(x) HAS(<x.h>)",
            "#define C(x) HAS x",
        ] {
            assert_eq!(probes_in(line), [Probe::Unknown], "{line}");
        }
    }
}
