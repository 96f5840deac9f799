//! What holds for every command: help, completions, manual pages, colour and closed pipes.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::support::components::need;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn commands(workspace: &Workspace) -> Vec<String> {
    let help = workspace.gpushim(["--help"]).succeeds();
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let names: Vec<_> = names.map(String::from).collect();
    assert!(names.contains(&"packages".into()), "{help}");
    names
}

#[apply(test!)]
fn each_command_has_examples_and_a_manual_page() {
    need(&["/usr/bin/man"]);
    let workspace = Workspace::new();
    workspace.gpushim(["man", "-o", "man/man1"]).succeeds();
    for command in commands(&workspace) {
        let example = format!("gpushim {command}");
        let help = workspace.gpushim([&command, "--help"]).succeeds();
        assert_mentions(help.split_once("Examples:").expect(&command).1, &[&example]);
        assert!(workspace.path(format!("man/man1/gpushim-{command}.1")).is_file());
    }
    workspace.write("printed.1", workspace.gpushim(["man"]).succeeds());
    assert_mentions(&workspace.command("man").args(["-l", "printed.1"]).succeeds(), &["gpushim-packages(1)"]);
}

#[apply(test!)]
fn shells_complete_commands_and_flags() {
    need(&["/usr/bin/fish", "/usr/bin/zsh"]);
    let workspace = Workspace::new();
    for shell in ["bash", "fish", "zsh"] {
        workspace.write(shell, workspace.gpushim(["completions", shell]).succeeds());
    }
    let bash = "source ./bash; COMP_WORDS=(gpushim pack); COMP_CWORD=1; _gpushim gpushim pack gpushim; echo $COMPREPLY";
    assert_eq!(workspace.command("bash").args(["-c", bash]).succeeds(), "packages\n");
    let fish = "function gpushim; end; source ./fish; complete -C 'gpushim packages --fr'";
    assert_mentions(&workspace.command("fish").args(["--no-config", "-c", fish]).succeeds(), &["--from"]);
    workspace.command("zsh").args(["-n", "./zsh"]).succeeds();
}

#[apply(test!)]
fn no_color_wins_even_over_forced_colour() {
    let workspace = Workspace::new();
    let mut help = workspace.gpushim(["--help"]);
    assert!(help.env("CLICOLOR_FORCE", "1").succeeds().contains('\x1b'));
    assert!(!help.env("NO_COLOR", "1").succeeds().contains('\x1b'));
}

#[apply(test!)]
fn a_closed_pipe_ends_a_command_without_a_message() {
    need(&["/var/lib/dpkg/status"]);
    let workspace = Workspace::new();
    for args in [&["packages"][..], &["packages", "--json"], &["completions", "bash"], &["man"]] {
        // A socket, since a child that another test is starting could hold a pipe's end open.
        let (reader, writer) = UnixStream::pair().unwrap();
        reader.shutdown(Shutdown::Both).unwrap();
        let outcome = workspace.gpushim(args).stdout(OwnedFd::from(writer)).outcome();
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(141), ""), "{args:?}");
    }
}
