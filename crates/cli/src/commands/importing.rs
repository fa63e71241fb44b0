//! What the importing commands share, and `teamlore document`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use teamlore_core::{
    id::MemoryId,
    memories::{Kind, Visibility},
    projects::ProjectRef,
    sources::imports::{
        Format, ImportFile, ImportReport, IndexProgress, Outcome, Why, is_claudes_own_note,
        is_personal_file,
    },
};

use crate::{
    agents::committed::project_of,
    checkout::{Checkout, guard},
    files, output,
    session::Session,
};

#[derive(Args)]
pub struct Options {
    /// Also approve what the files say, flagged text excepted.
    #[arg(long)]
    pub confirm: bool,
    /// A slug or git remote, or '*' for the whole org [default: the file's checkout, else this one].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Add these tags.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// Show them to nobody else. The default for CLAUDE.local.md and the like.
    #[arg(long)]
    private: bool,
}

/// A file to import, and the git checkout that contains it.
pub struct Source {
    /// The canonical path, with symbolic links resolved.
    pub path: PathBuf,
    pub checkout: Option<Checkout>,
    /// Whether the file is one person's rather than the team's, and so is imported as private.
    pub is_personal: bool,
}

impl Source {
    pub fn at(typed: &Path) -> Result<Self> {
        let path = guard::real_path(typed)?;
        path.metadata().with_context(|| format!("cannot read {}", typed.display()))?;
        let checkout =
            path.parent().and_then(Checkout::around).filter(|it| path.starts_with(&it.root));
        // The server sees only a symbolic link's target, so the name as typed is checked here.
        let has_personal_name = |path: &Path| {
            path.file_name().is_some_and(|name| is_personal_file(&name.to_string_lossy()))
        };
        let is_personal = has_personal_name(typed) || has_personal_name(&path);
        Ok(Self { path, checkout, is_personal })
    }

    /// Returns the path from the checkout's root. Outside a checkout, returns only the file name,
    /// so that no local path reaches the server.
    pub fn name(&self) -> String {
        let root = match &self.checkout {
            Some(checkout) => Some(checkout.root.as_path()),
            None => self.path.parent(),
        };
        let relative = root.and_then(|root| self.path.strip_prefix(root).ok());
        files::slashed(relative.unwrap_or(&self.path))
    }

    pub fn project(&self, named: &Option<ProjectRef>) -> Option<ProjectRef> {
        named.clone().or_else(|| project_of(self.checkout.as_ref()?))
    }

    pub fn is_ignored(&self) -> bool {
        self.checkout.as_ref().is_some_and(|it| it.ignores(&self.name()))
    }

    /// Reads the file. The import is only a dry run unless `apply` or `--confirm` is set.
    pub fn to_import(&self, options: &Options, apply: bool) -> Result<ImportFile> {
        let origin = match &self.checkout {
            Some(checkout) => checkout.origin_of(&self.name()),
            None => hex::encode(teamlore_core::text::sha256(files::slashed(&self.path))),
        };
        let text = guard::read(&self.path)?;
        let is_private = options.private
            || self.is_personal
            || is_claudes_own_note(&files::slashed(&self.path), &text);
        Ok(ImportFile {
            path: self.name(),
            text,
            origin: Some(origin),
            project: self.project(&options.project),
            visibility: is_private.then_some(Visibility::Private),
            tags: options.tags.clone(),
            apply: apply || options.confirm,
            confirm: options.confirm,
            ..ImportFile::default()
        })
    }
}

/// Imports each file that could be read. One that fails does not stop the others.
pub async fn send(
    session: &Session,
    files: Vec<Result<ImportFile>>,
    notes: Vec<String>,
) -> Result<()> {
    let total = files.len();
    let mut reports = Vec::new();
    for file in files {
        let sent = match file {
            Ok(file) => send_file(session, file).await,
            Err(error) => Err(error),
        };
        match sent {
            Ok(report) => {
                if !session.json {
                    output::print(&output::import_report(&report))?;
                }
                follow_embedding(session, &report).await?;
                reports.push(report);
            }
            Err(error) if total == 1 => return Err(error),
            Err(error) => output::print_error(&error),
        }
    }
    let closing = notes.iter().map(|note| format!("{note}\n")).collect::<String>()
        + &output::next_step(&reports);
    if session.json {
        output::print_json(&json!({ "files": reports, "notes": notes }))?;
    } else if !closing.is_empty() {
        output::print(&closing)?;
    }
    let imported = reports.iter().filter(|report| !is_refused(report)).count();
    let failed = total - imported;
    ensure!(failed == 0, "{failed} of {total} files could not be imported");
    Ok(())
}

async fn send_file(session: &Session, file: ImportFile) -> Result<ImportReport> {
    let spinner = ProgressBar::new_spinner().with_message(output::escape_controls(&file.path));
    spinner.enable_steady_tick(Duration::from_millis(100));
    let report = session.client.call(&file).await;
    spinner.finish_and_clear();
    report.context(file.path)
}

/// Whether the file's only item was refused.
fn is_refused(report: &ImportReport) -> bool {
    let [only] = &report.results[..] else { return false };
    matches!(only.why, Some(Why::Secret | Why::Invalid))
}

/// Shows the progress of embedding each long text that the import wrote.
async fn follow_embedding(session: &Session, report: &ImportReport) -> Result<()> {
    if !report.applied {
        return Ok(());
    }
    for result in &report.results {
        let was_written = matches!(result.outcome, Outcome::New | Outcome::Edited);
        let is_long = matches!(result.kind, Kind::Document | Kind::Snippet | Kind::Skill);
        if was_written
            && is_long
            && let Some(id) = &result.id
        {
            show_progress(session, id).await?;
        }
    }
    Ok(())
}

async fn show_progress(session: &Session, id: &MemoryId) -> Result<()> {
    const POLL_INTERVAL: Duration = Duration::from_millis(500);
    const MAX_IDLE_POLLS: usize = 60;
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} passages")?);
    let mut idle = 0;
    let mut reported_tenths = None;
    while idle < MAX_IDLE_POLLS {
        let progress = session.client.call(&IndexProgress { id: id.clone() }).await?;
        let embedded = progress.embedded.unsigned_abs();
        let passages = progress.passages.unsigned_abs();
        if embedded == passages {
            bar.finish_and_clear();
            return Ok(());
        }
        let tenths = Some(10 * embedded / passages);
        if reported_tenths.is_none() {
            eprintln!(
                "Keywords find {id} now. It is being embedded, which goes on if you stop waiting."
            );
        } else if bar.is_hidden() && tenths != reported_tenths {
            eprintln!("{embedded}/{passages} passages");
        }
        idle = if embedded == bar.position() { idle + 1 } else { 0 };
        reported_tenths = tenths;
        bar.set_length(passages);
        bar.set_position(embedded);
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    bar.finish_and_clear();
    eprintln!("The embedder is busy or down; the server finishes {id} later.");
    Ok(())
}

#[derive(Args)]
pub struct Document {
    /// Markdown and plain text become documents, and anything else a snippet.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only show what would happen.
    #[arg(long, conflicts_with = "confirm")]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

pub fn is_prose(path: &Path) -> bool {
    let endings = ["md", "mdc", "mdx", "markdown", "txt", "rst", "adoc"];
    path.extension().is_none_or(|ending| endings.iter().any(|it| ending.eq_ignore_ascii_case(it)))
}

impl Document {
    pub async fn run(self, session: &Session) -> Result<()> {
        let read = |path: &PathBuf| {
            let format = Some(if is_prose(path) { Format::Document } else { Format::Snippet });
            let file = Source::at(path)?.to_import(&self.options, !self.dry_run)?;
            Ok(ImportFile { format, ..file })
        };
        send(session, self.files.iter().map(read).collect(), Vec::new()).await
    }
}
