//! `teamlore failures`.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use teamlore_core::{
    Code,
    code::failures::{
        Failure, Fix, GetFailure, KnownErrors, ListFailures, LookUpFailure, ReportFailures,
        ResolveFailure, logs, {self},
    },
    id::{FailureId, MemoryId},
    projects::ProjectRef,
    text::secrets,
};

use super::Outage;
use crate::checkout::guard;
use crate::{
    arguments,
    commands::Paging,
    output::{
        one_line, {self},
    },
    session::Session,
};

/// Of a longer log, its start and its end are sent.
const HEAD_BYTES: usize = 2 << 20;
const TAIL_BYTES: usize = 4 << 20;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Failures {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: List,
}

#[derive(Args)]
struct List {
    /// A slug or git remote, or '*' for all [default: this checkout's, else all].
    #[arg(long, short)]
    project: Option<String>,
    /// Only those that are resolved, or that are not.
    #[arg(long, value_name = "BOOL")]
    resolved: Option<bool>,
    /// compile, dependency, assertion, test, timeout, network, permission, resources, crash or other.
    #[arg(long)]
    category: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

#[derive(Subcommand)]
enum Action {
    /// List them, the newest first.
    List(List),
    /// Record a failed build's errors, and print what fixed them before.
    Report {
        /// Logs or XML test reports; - reads standard input.
        #[arg(default_value = "-", value_name = "FILE")]
        files: Vec<PathBuf>,
        /// A slug or git remote [default: this checkout's].
        #[arg(long, short)]
        project: Option<ProjectRef>,
        /// The run's URL, or its commit.
        #[arg(long = "source", value_name = "REF")]
        source_ref: Option<String>,
        #[command(flatten)]
        outage: Outage,
    },
    /// Look an error up without recording it.
    Lookup {
        /// Its text, or - to read standard input.
        #[arg(default_value = "-", allow_hyphen_values = true)]
        text: String,
    },
    /// Show one, with its fixes.
    Show { id: FailureId },
    /// Resolve one, with the memory that fixed it.
    Resolve { id: FailureId, memory: Option<MemoryId> },
}

fn read(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = if file.as_os_str() == "-" {
        std::io::stdin().read_to_end(&mut bytes).map(drop)
    } else {
        fs::read(guard::real_path(file)?).map(|it| bytes = it)
    };
    read.with_context(|| format!("cannot read {}", file.display()))?;
    // Windows PowerShell redirects output as UTF-16, with a byte order mark that this follows.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.trim().is_empty(), "{} is empty", file.display());
    Ok(text.into_owned())
}

/// Credentials never leave this machine.
fn fit_to_send(log: &str) -> String {
    let mut log = secrets::mask(&logs::clean(log));
    if log.len() > HEAD_BYTES + TAIL_BYTES {
        log.replace_range(
            log.floor_char_boundary(HEAD_BYTES)..log.floor_char_boundary(log.len() - TAIL_BYTES),
            "\n",
        );
    }
    log
}

/// Bars lead others' text, so that none can pass for a command to the CI system.
fn barred(text: &str) -> String {
    text.replace("##[", "## [").lines().map(|line| format!("    | {line}\n")).collect()
}

fn fixes(fixes: &[Fix]) -> String {
    let fix = |it: &Fix| {
        let how = if it.exact { "Fixed before" } else { "A similar failure was fixed" };
        let stale = if it.stale { ", whose code has changed since" } else { "" };
        format!(
            "  {how} by {} ({}{stale}):\n{}",
            it.id,
            output::project_label(it.project.as_ref()),
            barred(&it.content)
        )
    };
    fixes.iter().map(fix).collect()
}

fn state_label(it: &Failure) -> &'static str {
    match (it.resolved, it.returns) {
        (true, _) => "resolved",
        (_, 0) => "open",
        _ => "back again",
    }
}

fn failure(it: &Failure, text: &str) -> String {
    let location = one_line(it.test.as_ref().or(it.file.as_ref()).map_or("", String::as_str), 200)
        .replace("##[", "## [");
    format!(
        "{}  {}  seen {}×  {}  {location}\n{}{}",
        it.id,
        it.category,
        it.count,
        state_label(it),
        barred(text),
        fixes(&it.fixes)
    )
}

fn prepared(file: &Path, base: &ReportFailures) -> Result<ReportFailures> {
    let text = read(file)?;
    Ok(if failures::is_report(&text) {
        ReportFailures { junit: Some(text), ..base.clone() }
    } else {
        ReportFailures { log: Some(fit_to_send(&text)), ..base.clone() }
    })
}

/// A crashed job leaves empty and cut-off files, which must not keep the others from being reported.
async fn report(session: Session, files: &[PathBuf], base: ReportFailures) -> Result<()> {
    let mut all = failures::Failures { failures: Vec::new(), left_out: 0 };
    let mut unread = Vec::new();
    for file in files {
        match async { anyhow::Ok(session.client.call(&prepared(file, &base)?).await?) }.await {
            Ok(reply) => {
                all.failures.extend(reply.failures);
                all.left_out += reply.left_out;
            }
            Err(error) => match error.downcast_ref().map(teamlore_client::Error::code) {
                None => unread.push(format!("{error:#}")),
                Some(Some(Code::InvalidInput | Code::LimitExceeded | Code::BodyTooLarge)) => {
                    unread.push(format!("{}: {error}", file.display()))
                }
                Some(_) => return Err(error),
            },
        }
    }
    let listed: String = all.failures.iter().map(|it| failure(it, &it.message)).collect();
    match (session.json, all.left_out) {
        _ if unread.len() == files.len() => {}
        (true, _) => output::print_json(&all)?,
        _ if listed.is_empty() => output::print("No error was found in it.")?,
        (_, 0) => output::print(&listed)?,
        (_, more) => output::print(&format!("{listed}{more} more were not recorded."))?,
    }
    ensure!(unread.is_empty(), "{}", unread.join("; "));
    Ok(())
}

impl Failures {
    pub async fn run(self, json: bool) -> Result<()> {
        let session = async || Session::open(json).await.map(Session::in_checkout);
        match self.action.unwrap_or(Action::List(self.list)) {
            Action::Report { files, project, source_ref, outage } => {
                let base = ReportFailures { project, source_ref, ..ReportFailures::default() };
                outage.survive(json, async |session| report(session, &files, base).await).await?;
                Ok(())
            }
            Action::List(list) => {
                let input = ListFailures {
                    project: arguments::optional("project", list.project)?,
                    resolved: list.resolved,
                    category: arguments::optional("category", list.category)?,
                    cursor: list.paging.cursor,
                    limit: list.paging.limit,
                    ..ListFailures::default()
                };
                let row = |it: Failure| {
                    [
                        it.id.to_string(),
                        it.project.to_string(),
                        state_label(&it).into(),
                        it.count.to_string(),
                        output::day(it.last_seen_at),
                        one_line(&it.message, 70),
                    ]
                };
                let heading = ["ID", "PROJECT", "STATE", "SEEN", "LAST", "ERROR"];
                session().await?.show(&input, |page| output::page_table(page, heading, row)).await
            }
            Action::Lookup { text } => {
                let log = fit_to_send(&if text == "-" { read(Path::new("-"))? } else { text });
                let render = |KnownErrors { results }| {
                    String::from_iter(results.iter().map(|it| {
                        format!(
                            "Seen {}×  {}\n{}{}",
                            it.count,
                            output::joined(&it.seen_as),
                            barred(&it.message),
                            fixes(&it.fixes)
                        )
                    }))
                };
                session().await?.show(&LookUpFailure { log }, render).await
            }
            Action::Show { id } => {
                session().await?.show(&GetFailure { id }, |it| failure(&it, &it.excerpt)).await
            }
            Action::Resolve { id, memory } => {
                let is_waiting = |it: &Failure| {
                    memory.as_ref().is_some_and(|id| it.fixes.iter().all(|fix| fix.id != *id))
                };
                let render = |it: Failure| {
                    failure(&it, &it.message)
                        + if is_waiting(&it) {
                            "Builds are told of the fix once it is confirmed."
                        } else {
                            ""
                        }
                };
                session().await?.show(&ResolveFailure { id, memory: memory.clone() }, render).await
            }
        }
    }
}
