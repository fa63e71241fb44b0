//! The `teamlore` command.

mod agents;
mod arguments;
mod checkout;
mod commands;
mod editor;
mod files;
mod forges;
mod help;
mod local;
mod logins;
mod output;
#[cfg(feature = "server")]
mod server;
mod session;
mod settings;
mod wording;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{
    agents::hook::Hook,
    commands::{archives, connecting, doctor, offline, pipelines},
    session::Session,
};

/// Shared memory for an engineering team and its AI agents.
#[derive(Parser)]
#[command(
    name = "teamlore",
    version,
    after_help = "Commands use the server of your last `teamlore login`, or TEAMLORE_URL with the key in\n\
                  TEAMLORE_TOKEN. On the server's own machine, neither is needed."
)]
struct Cli {
    /// Print JSON.
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

// A new top-level command also needs its name in `help::GROUPS`.
#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Client(Box<commands::Command>),
    /// Import, export and check CLAUDE.md, AGENTS.md, rules and decision records.
    #[command(subcommand)]
    Md(commands::Md),
    #[command(flatten)]
    Connecting(connecting::Command),
    #[command(flatten)]
    Pipelines(pipelines::Command),
    #[command(flatten)]
    Offline(offline::Command),
    #[command(flatten)]
    Archives(archives::Command),
    /// Check the set-up, and say how to fix what is wrong.
    Doctor,
    /// Run the server.
    #[cfg(feature = "server")]
    Serve(Box<server::Serve>),
    /// Work straight on the server's database.
    #[cfg(feature = "server")]
    Admin(Box<server::Admin>),
    /// Print a shell's completion script.
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    // A hook runs at every file that an agent opens, so it skips the other commands' set-up.
    let mut arguments = std::env::args_os().skip(1).peekable();
    if arguments.peek().is_some_and(|command| command == "hook")
        && let Ok(hook) = Hook::try_parse_from(arguments)
    {
        run_hook(hook);
        return ExitCode::SUCCESS;
    }
    run_command()
}

#[tokio::main(flavor = "current_thread")]
async fn run_hook(hook: Hook) {
    hook.run().await;
}

#[tokio::main]
async fn run_command() -> ExitCode {
    // clap's own `help` takes only the names of commands.
    if std::env::args_os().skip(1).eq(["help", "--all"]) {
        help::with_all_commands(Cli::command()).print_help().ok();
        return ExitCode::SUCCESS;
    }
    // Laying out the help takes time, so it is done only when it will be shown.
    let matches = Cli::command()
        .try_get_matches()
        .unwrap_or_else(|_| help::with_daily_commands(Cli::command()).get_matches());
    let Cli { json, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let Err(mut error) = run(command, json).await else { return ExitCode::SUCCESS };
    if let Some(teamlore_client::Error::Refused(problem)) = error.downcast_mut() {
        if json {
            output::print_json(problem).ok();
        }
        problem.detail = wording::for_command_line(&problem.detail, &Cli::command(), &matches);
    }
    output::print_error(&error);
    ExitCode::FAILURE
}

async fn run(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Client(command) => command.run(json).await,
        Command::Offline(command) => command.run(json).await,
        Command::Archives(command) => command.run(&Session::open(json).await?).await,
        Command::Doctor => doctor::run(json).await,
        Command::Connecting(command) => command.run(json).await,
        Command::Pipelines(command) => command.run(json).await,
        Command::Md(command) => command.run(json).await,
        #[cfg(feature = "server")]
        Command::Serve(serve) => serve.run().await,
        #[cfg(feature = "server")]
        Command::Admin(admin) => admin.run(json).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "teamlore", &mut script);
            output::print(&String::from_utf8(script)?)
        }
    }
}
