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
        self, Failure, Fix, GetFailure, KnownErrors, ListFailures, LookUpFailure, ReportFailures,
        ResolveFailure, logs,
    },
    id::{FailureId, MemoryId},
    projects::ProjectRef,
    text::secrets,
};

use super::Outage;
use crate::{
    arguments,
    checkout::guard,
    commands::Paging,
    output::{self, one_line},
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
    let bytes = if file.as_os_str() == "-" {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        fs::read(guard::real_path(file)?)
    };
    let bytes = bytes.with_context(|| format!("cannot read {}", file.display()))?;
    // Windows PowerShell redirects output as UTF-16, with a byte order mark that this follows.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.trim().is_empty(), "{} is empty", file.display());
    Ok(text.into_owned())
}

/// Masks credentials, which never leave this machine, and cuts the middle out of a long log.
fn fit_to_send(log: &str) -> String {
    let mut log = secrets::mask(&logs::clean(log));
    if log.len() > HEAD_BYTES + TAIL_BYTES {
        let head_end = log.floor_char_boundary(HEAD_BYTES);
        let tail_start = log.floor_char_boundary(log.len() - TAIL_BYTES);
        log.replace_range(head_end..tail_start, "\n");
    }
    log
}

/// Breaks up `##[`, so that others' text cannot pass for a command to the CI system.
fn without_ci_commands(text: &str) -> String {
    text.replace("##[", "## [")
}

/// Starts each line of others' text with a bar, so that none can pass for a command to the CI system.
fn quoted(text: &str) -> String {
    without_ci_commands(text).lines().map(|line| format!("    | {line}\n")).collect()
}

fn render_fixes(fixes: &[Fix]) -> String {
    let mut text = String::new();
    for fix in fixes {
        let how = if fix.exact { "Fixed before" } else { "A similar failure was fixed" };
        let project = output::project_label(fix.project.as_ref());
        let stale = if fix.stale { ", whose code has changed since" } else { "" };
        text += &format!("  {how} by {} ({project}{stale}):\n{}", fix.id, quoted(&fix.content));
    }
    text
}

fn state_label(failure: &Failure) -> &'static str {
    if failure.resolved {
        "resolved"
    } else if failure.returns == 0 {
        "open"
    } else {
        "back again"
    }
}

fn render_failure(failure: &Failure, text: &str) -> String {
    let location = failure.test.as_deref().or(failure.file.as_deref()).unwrap_or_default();
    let location = without_ci_commands(&one_line(location, 200));
    format!(
        "{}  {}  seen {}×  {}  {location}\n{}{}",
        failure.id,
        failure.category,
        failure.count,
        state_label(failure),
        quoted(text),
        render_fixes(&failure.fixes)
    )
}

fn render_known_errors(KnownErrors { results }: KnownErrors) -> String {
    let mut text = String::new();
    for error in &results {
        text += &format!("Seen {}×  {}\n", error.count, output::joined(&error.seen_as));
        text += &quoted(&error.message);
        text += &render_fixes(&error.fixes);
    }
    text
}

fn row(failure: Failure) -> [String; 6] {
    [
        failure.id.to_string(),
        failure.project.to_string(),
        state_label(&failure).into(),
        failure.count.to_string(),
        output::day(failure.last_seen_at),
        one_line(&failure.message, 70),
    ]
}

async fn report_file(
    session: &Session,
    file: &Path,
    base: &ReportFailures,
) -> Result<failures::Failures> {
    let text = read(file)?;
    let input = if failures::is_report(&text) {
        ReportFailures { junit: Some(text), ..base.clone() }
    } else {
        ReportFailures { log: Some(fit_to_send(&text)), ..base.clone() }
    };
    Ok(session.client.call(&input).await?)
}

/// A crashed job leaves empty and cut-off files, which must not keep the others from being reported.
async fn report(session: Session, files: &[PathBuf], base: ReportFailures) -> Result<()> {
    let mut all = failures::Failures { failures: Vec::new(), left_out: 0 };
    let mut problems = Vec::new();
    for file in files {
        match report_file(&session, file, &base).await {
            Ok(reply) => {
                all.failures.extend(reply.failures);
                all.left_out += reply.left_out;
            }
            Err(error) => match error.downcast_ref::<teamlore_client::Error>() {
                // The file could not be read, and the error names it already.
                None => problems.push(format!("{error:#}")),
                Some(refusal) if is_about_the_file(refusal) => {
                    problems.push(format!("{}: {error}", file.display()))
                }
                Some(_) => return Err(error),
            },
        }
    }
    if problems.len() < files.len() {
        print_reported(&all, session.json)?;
    }
    ensure!(problems.is_empty(), "{}", problems.join("; "));
    Ok(())
}

fn is_about_the_file(error: &teamlore_client::Error) -> bool {
    matches!(error.code(), Some(Code::InvalidInput | Code::LimitExceeded | Code::BodyTooLarge))
}

fn print_reported(reported: &failures::Failures, json: bool) -> Result<()> {
    if json {
        return output::print_json(reported);
    }
    if reported.failures.is_empty() {
        return output::print("No error was found in it.");
    }
    let mut text: String =
        reported.failures.iter().map(|failure| render_failure(failure, &failure.message)).collect();
    if reported.left_out > 0 {
        text += &format!("{} more were not recorded.", reported.left_out);
    }
    output::print(&text)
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
                let heading = ["ID", "PROJECT", "STATE", "SEEN", "LAST", "ERROR"];
                session().await?.show(&input, |page| output::page_table(page, heading, row)).await
            }
            Action::Lookup { text } => {
                let text = if text == "-" { read(Path::new("-"))? } else { text };
                let input = LookUpFailure { log: fit_to_send(&text) };
                session().await?.show(&input, render_known_errors).await
            }
            Action::Show { id } => {
                let render = |failure: Failure| render_failure(&failure, &failure.excerpt);
                session().await?.show(&GetFailure { id }, render).await
            }
            Action::Resolve { id, memory } => {
                let render = |failure: Failure| {
                    let mut text = render_failure(&failure, &failure.message);
                    if let Some(memory) = &memory
                        && !failure.fixes.iter().any(|fix| fix.id == *memory)
                    {
                        text += "Builds are told of the fix once it is confirmed.";
                    }
                    text
                };
                session().await?.show(&ResolveFailure { id, memory: memory.clone() }, render).await
            }
        }
    }
}
