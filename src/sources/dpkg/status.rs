//! dpkg's `status` file, in the format of deb822(5).

#[derive(Debug, Default, PartialEq)]
pub struct Stanza<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub arch: &'a str,
    /// The last word of `Status`, such as `installed` or `config-files`.
    pub state: &'a str,
    /// Several architectures of it can be installed, so its files in `info/` carry the architecture.
    pub multi_arch_same: bool,
    /// `Depends` and `Pre-Depends`: for each requirement, the names that can meet it.
    pub depends: Vec<Vec<&'a str>>,
    pub provides: Vec<&'a str>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SyntaxError {
    line: usize,
    problem: &'static str,
}

pub fn parse(text: &str) -> Result<Vec<Stanza<'_>>, SyntaxError> {
    let mut stanzas = Vec::new();
    let mut current: Option<Stanza> = None;
    // The empty line at the end closes the last stanza.
    for (index, line) in text.lines().chain([""]).enumerate() {
        let error = |problem| SyntaxError { line: index + 1, problem };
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
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse;

    #[test]
    fn names_the_line_that_is_not_a_field() {
        let error = parse("Package: a\n\nPackage: b\nrubbish\n").unwrap_err();
        assert_eq!(error.to_string(), "line 4: expected `Field: value`");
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
            prop_assert_eq!(&parse(&text).unwrap()[0].depends, &depends);
        }

        #[test]
        fn any_text_gives_named_stanzas_or_an_error(text in "((Package|Status|Depends|é)?:?[ a|,(\r]{0,5}\n){0,8}") {
            prop_assert!(parse(&text).unwrap_or_default().iter().all(|stanza| !stanza.name.is_empty()));
        }
    }
}
