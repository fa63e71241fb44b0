//! The top-level `--help`, with the commands grouped by what a person is doing.
//!
//! clap lists all subcommands under one heading, so this module writes the list itself.

use clap::Command;

/// Each heading and its commands, in the order shown. To list a new command, add its name here.
const GROUPS: &[(&str, &[&str])] = &[
    ("Get set up", &["login", "logout", "init", "whoami", "doctor", "completions", "help"]),
    ("Store knowledge", &["remember", "learn", "extract", "document", "md", "skill", "persona"]),
    (
        "Find and read",
        &["recall", "context", "show", "list", "similar", "history", "entity", "sessions"],
    ),
    (
        "Change memories",
        &[
            "edit",
            "revert",
            "share",
            "merge",
            "supersede",
            "reconcile",
            "deprecate",
            "forget",
            "restore",
            "purge",
        ],
    ),
    ("Review", &["notes", "review", "proposals", "feedback", "curate"]),
    ("Plan work", &["plan", "task"]),
    ("Run in CI", &["check", "pipeline", "failures", "trust"]),
    ("Work offline", &["push", "pull", "diff"]),
    ("See what is happening", &["summary", "log", "health", "usage"]),
    ("Manage the org", &["projects", "members", "keys", "policy", "export", "import"]),
    ("Connect agents and scripts", &["mcp", "hook", "call"]),
    ("Run a server", &["serve", "admin"]),
];

/// What the daily loop needs. `--help` lists only these.
const DAILY: &[(&str, &[&str])] = &[
    ("Get set up", &["init", "login", "doctor", "serve"]),
    ("Store and find", &["remember", "recall", "context", "show", "list", "edit", "forget"]),
    ("Keep it true", &["notes", "review", "check"]),
];

pub fn with_daily_commands(cli: Command) -> Command {
    with_commands(cli, DAILY, "`teamlore help --all` lists the other commands.\n\n")
}

pub fn with_all_commands(cli: Command) -> Command {
    with_commands(cli, GROUPS, "")
}

fn with_commands(
    cli: Command,
    groups: &[(&'static str, &[&'static str])],
    footer: &str,
) -> Command {
    let groups: String =
        groups.iter().filter_map(|(heading, names)| render_group(&cli, heading, names)).collect();
    let header = *cli.get_styles().get_header();
    cli.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n\
         {groups}{footer}{header}Options:{header:#}\n{{options}}{{after-help}}"
    ))
}

/// Returns `None` if this build has none of the commands, as a client-only build has no `serve`.
fn render_group(cli: &Command, heading: &'static str, names: &[&'static str]) -> Option<String> {
    let entry = |name: &&'static str| {
        let about = match *name {
            // clap adds this command only once it parses.
            "help" => "Print this message or the help of the given subcommand(s)".into(),
            _ => cli.find_subcommand(name)?.get_about().cloned().unwrap_or_default(),
        };
        Some(Command::new(*name).about(about))
    };
    // A stand-in command lets clap align, wrap and colour the group.
    let mut group = Command::new("group")
        .subcommands(names.iter().filter_map(entry))
        .subcommand_help_heading(heading)
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .help_template("{all-args}");
    group.has_subcommands().then(|| format!("{}\n", group.render_help().ansi()))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::Cli;

    fn grouped_names() -> impl Iterator<Item = &'static str> {
        GROUPS.iter().flat_map(|(_, names)| names.iter().copied())
    }

    #[test]
    fn every_command_is_in_exactly_one_group() {
        for command in Cli::command().get_subcommands() {
            let name = command.get_name();
            let groups = grouped_names().filter(|grouped| *grouped == name).count();
            assert_eq!(groups, 1, "`{name}` must be in exactly one of help::GROUPS");
        }
    }

    #[test]
    #[cfg(feature = "server")]
    fn help_shows_every_heading_and_command() {
        let daily = with_daily_commands(Cli::command()).render_help().to_string();
        assert!(
            daily.contains("\n  remember ")
                && daily.contains("help --all")
                && !daily.contains("\n  purge "),
            "{daily}"
        );
        let help = with_all_commands(Cli::command()).render_help().to_string();
        for (heading, _) in GROUPS {
            assert!(help.contains(&format!("\n\n{heading}:\n")), "no `{heading}` in:\n{help}");
        }
        for name in grouped_names() {
            assert!(help.contains(&format!("\n  {name} ")), "`{name}` is not a command");
        }
        assert!(help.contains("--json") && help.contains("TEAMLORE_TOKEN"), "{help}");
    }
}
