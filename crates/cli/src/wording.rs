//! Rewords the server's refusals for the command line. The server names fields and operations, but
//! someone at a terminal has flags and commands.

use clap::{ArgMatches, Command};
use regex::Captures;
use teamlore_core::text::pattern;

/// The operations that refusals advise, each with the command that does the same.
const COMMANDS: &[(&str, &str)] = &[
    ("browse_memory", "list"),
    ("get_memory", "show"),
    ("list_entities", "entity list"),
    ("list_plans", "plan list"),
    ("list_tasks", "task list"),
    ("meet_criteria", "task meet"),
    ("mend", "review mend"),
    ("recall", "recall"),
];

/// Returns the subcommand that was run, and what was typed as its arguments' values.
fn subcommand_run<'a>(cli: &'a Command, matches: &ArgMatches) -> (&'a Command, Vec<String>) {
    if let Some((name, matches)) = matches.subcommand()
        && let Some(command) = cli.find_subcommand(name)
    {
        return subcommand_run(command, matches);
    }
    let values =
        cli.get_arguments().filter_map(|it| matches.try_get_raw(it.get_id().as_str()).ok()?);
    (cli, values.flatten().map(|value| value.to_string_lossy().into_owned()).collect())
}

/// A field is matched to the flag that has the field's name as its id in clap.
pub fn for_command_line(refusal: &str, cli: &Command, matches: &ArgMatches) -> String {
    let (command, typed) = subcommand_run(cli, matches);
    if command.get_name() == "call" {
        return refusal.into();
    }
    let quoted_name = pattern(r"`([a-z_]+)(?:\[\d+\])?`( scope)?");
    let reword = |found: &Captures| {
        let name = &found[1];
        // A scope, or something that the user typed, may be spelled like a field.
        let is_a_scope = found.get(2).is_some();
        let is_a_value = is_a_scope || typed.iter().any(|value| value == name);
        let flag =
            command.get_arguments().find(|it| it.get_id() == name).and_then(|it| it.get_long());
        let other_command = COMMANDS.iter().find(|(operation, _)| *operation == name);
        match (flag, other_command) {
            _ if is_a_value => found[0].to_owned(),
            (Some(flag), _) => format!("--{flag}"),
            (_, Some((_, command))) => format!("`teamlore {command}`"),
            _ => found[0].to_owned(),
        }
    };
    quoted_name.replace_all(refusal, reword).into_owned()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::Cli;

    #[test]
    fn refusals_name_flags_and_commands_but_keep_what_was_typed() {
        for (typed, refusal, reworded) in [
            ("recall x --kind gotch", "`kinds[0]` must be", "--kind must be"),
            ("recall x --max-tokens 5", "`max_tokens` is 5", "--max-tokens is 5"),
            ("list --cursor zz", "`cursor` is not", "--cursor is not"),
            ("remember x", "with `override_rejection`.", "with --override-rejection."),
            ("task done tsk_0123456789ab", "Pass its `claim_id`", "Pass its --claim"),
            ("task claim", "`list_tasks` shows", "`teamlore task list` shows"),
            ("entity show recall", "called `recall`", "called `recall`"),
            ("check --report", "the `report` scope", "the `report` scope"),
            ("call claim_task", "`list_tasks` shows", "`list_tasks` shows"),
        ] {
            let matches = Cli::command().get_matches_from(format!("teamlore {typed}").split(' '));
            assert_eq!(for_command_line(refusal, &Cli::command(), &matches), reworded);
        }
    }

    #[test]
    fn every_advised_command_exists() {
        let cli = Cli::command();
        for (_, words) in COMMANDS {
            assert!(
                words.split(' ').try_fold(&cli, |it, word| it.find_subcommand(word)).is_some(),
                "{words}"
            );
        }
    }
}
