//! The help, the completions, and the reference that must keep up with them.

use std::process::Command;

use crate::support::*;

/// The lines under a heading of the help.
fn listed<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty()).collect()
}

fn check(steward: &Steward, path: &[&str]) {
    let help = steward.call(&[path, &["-h"]].concat()).ok().stdout;
    let commands = listed(&help, "Commands:");
    if commands.is_empty() {
        assert!(
            include_str!("../../docs/reference.md").contains(&format!("`{}", path.join(" "))),
            "{path:?} is not in the reference"
        );
    }
    for line in [listed(&help, "Arguments:"), listed(&help, "Options:")].concat() {
        let is_continuation = !line.trim_start().starts_with(['-', '<', '[']) || line.starts_with("       ");
        assert!(is_continuation || line.trim().contains("  "), "{path:?} does not explain {line}");
    }
    let names = commands.iter().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).for_each(|name| check(steward, &[path, &[name]].concat()));
}

#[test]
fn every_command_is_in_the_reference_and_explains_its_arguments() {
    let steward = Steward::new();
    check(&steward, &[]);
    assert!(!steward.path("home").exists());
}

#[test]
fn completions_need_no_home_and_work_in_bash() {
    let steward = Steward::new();
    for shell in ["bash", "zsh", "fish"] {
        steward.write(shell, steward.call(&["completions", shell]).ok().stdout);
    }
    assert!(!steward.path("home").exists());
    let script =
        ". ./bash; COMP_WORDS=(steward drain ver); COMP_CWORD=2; _steward steward ver drain; echo ${COMPREPLY[@]}";
    assert_eq!(
        Command::new("bash").args(["-c", script]).current_dir(steward.path("")).finish().ok().stdout,
        "verify\n"
    );
    steward.call(&["completions", "cmd"]).fails(2, &["bash"]);
}
