//! Runs the commands on a page of the manual as they are written.
//!
//! An `sh` block is one script, which must succeed. In a `console` block each `$ ` line is one, and must
//! print the lines below it, where `...` stands for any lines. It may fail if `$ echo $?` follows.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::components::checkout;
use super::workspace::{GPUSHIM, Run, Workspace};

/// What the manual calls the directory that its commands run in.
const PROJECT: &str = "/home/me/solver";

/// How each command that no page's test runs starts, and why it is left out.
pub const NOT_RUN: [(&str, &str); 5] = [
    ("make demo", "it installs system packages, and then runs the commands that the README shows next"),
    ("make test", "it runs these tests"),
    ("cargo install --locked", "`make test-install` runs both forms"),
    ("cargo install cargo-fuzz", "it fetches and builds another project"),
    ("cargo fuzz run", "it takes five minutes, and property tests run the same checks"),
];

pub struct Step {
    pub script: String,
    shown: Option<Vec<String>>,
}

/// The language and the text of each fenced block. `page` starts from the checkout.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(checkout(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(language, text)| (language.into(), text.into())).collect()
}

pub fn steps(page: &str) -> Vec<Step> {
    let of_block = |(language, text): (String, String)| match language.as_str() {
        "sh" => vec![Step { script: text, shown: None }],
        "console" => console_steps(&text),
        _ => Vec::new(),
    };
    blocks(page).into_iter().flat_map(of_block).collect()
}

fn console_steps(text: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for line in text.lines() {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some("echo $?"), Some(step)) => step.script = format!("set +e\n{}\necho $?", step.script),
            (Some(command), _) => steps.push(Step { script: command.into(), shown: Some(Vec::new()) }),
            (None, step) => {
                step.expect("output before any command").shown.as_mut().unwrap().push(line.into())
            }
        }
    }
    steps
}

/// A shell with the gpushim under test on its `PATH`.
pub fn bash(workspace: &Workspace) -> Command {
    let mut bash = workspace.command("bash");
    bash.env("PATH", format!("{}:/usr/bin:/bin", Path::new(GPUSHIM).parent().unwrap().display()));
    bash
}

/// Runs a page, each step in a new `bash()`, and gives all that it printed.
pub fn follow(page: &str, bash: impl Fn() -> Command) -> String {
    steps(page).iter().filter(|step| step.is_run()).map(|step| step.run(bash())).collect()
}

impl Step {
    pub fn is_run(&self) -> bool {
        !self.script.lines().all(|line| NOT_RUN.iter().any(|(start, _)| line.starts_with(start)))
    }

    /// Gives both streams, as a terminal would show them.
    #[track_caller]
    pub fn run(&self, mut bash: Command) -> String {
        bash.args(["-euo", "pipefail", "-c", &format!("exec 2>&1\n{}", self.script)]);
        let printed = bash.succeeds();
        if let Some(shown) = &self.shown {
            let real = printed.replace(bash.get_current_dir().unwrap().to_str().unwrap(), PROJECT);
            let agrees = shows(shown, &real.lines().collect::<Vec<_>>());
            assert!(agrees, "$ {}\n{real}\nbut the manual shows:\n{}", self.script, shown.join("\n"));
        }
        printed
    }
}

pub fn shows(shown: &[impl AsRef<str>], real: &[&str]) -> bool {
    let Some((line, rest)) = shown.split_first() else { return real.is_empty() };
    match line.as_ref().trim() {
        "..." => (0..=real.len()).any(|skipped| shows(rest, &real[skipped..])),
        line => real.first().is_some_and(|first| stable(first) == stable(line)) && shows(rest, &real[1..]),
    }
}

/// The words of a line, less what varies with an update of a package or with what else is installed:
/// revisions, counts of packages and of their files, sizes, and hashes of their content. Spacing goes too,
/// since a column is as wide as the rows that are not shown.
fn stable(line: &str) -> Vec<&str> {
    let words: Vec<_> = [""].into_iter().chain(line.split_whitespace()).chain([""]).collect();
    let varies = |before: &str, word: &str, after: &str| {
        let is_counted = before == "dpkg" || after.starts_with("packages") || after == "bytes";
        before == "(path" || is_counted && word.parse::<u32>().is_ok()
    };
    let masked =
        words.windows(3).map(|three| if varies(three[0], three[1], three[2]) { "" } else { three[1] });
    masked.map(without_revision).collect()
}

/// Of `VERSION-REVISION` or `NAME@VERSION-REVISION`. Any other word stays whole.
fn without_revision(word: &str) -> &str {
    let is_numeric = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
    match word.rsplit_once('-') {
        Some((rest, revision)) if is_numeric(revision) && rest.rsplit('@').next().is_some_and(is_numeric) => {
            rest
        }
        _ => word,
    }
}
