//! What `teamlore check` found, as text, JSON or GitHub's annotations.

use std::collections::HashSet;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use serde::Serialize;
use teamlore_core::{
    code::{
        anchors::{Anchored, Reported, Standing},
        files::report::{FileResult, MergeOutcome},
        mistakes::Repeat,
    },
    id::{MemoryId, ProposalId},
    memories::{Anchor, Kind, Missing, Status, Visibility},
    text::paths,
};

use super::{comment::comment, job::Level};
use crate::{
    checkout::Checkout,
    local::memory_files::id_of,
    output::{self, one_line},
};

/// GitHub shows this many annotations of each level for a step, and drops the rest.
const ANNOTATIONS: usize = 10;
const MAX_LESSONS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Github,
}

#[derive(Serialize)]
pub struct Finding {
    pub id: MemoryId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub kind: Kind,
    /// Null for what is known only from its file.
    pub status: Option<Status>,
    pub content: String,
    pub anchor: Anchor,
    pub standing: Standing,
    pub moved_to: Option<String>,
    pub missing: Option<Missing>,
    pub now: Option<String>,
    pub mended_by: Option<ProposalId>,
    /// The pull request changes the file that it was imported from.
    pub is_changed_by_notes: bool,
    /// The pull request changes the very lines that it quotes, or the block that it names.
    pub is_at_change: bool,
    #[serde(skip)]
    pub name: String,
}

/// An added line that matches a memory's `warn_on`.
#[derive(Serialize)]
pub struct Warning {
    #[serde(flatten)]
    pub repeat: Repeat,
    pub content: String,
    #[serde(skip)]
    pub name: String,
}

/// Returns what `mend` knows a memory by: its file if it has nothing else, or its id.
pub fn name_of(memory: &Anchored) -> String {
    let own_file = memory.file.as_deref().filter(|file| id_of(file) == memory.id);
    own_file.map_or_else(|| memory.id.to_string(), |file| one_line(file, 200))
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub repeats: Vec<Warning>,
    /// For a pull request, how many files it touches.
    pub touched: Option<usize>,
    /// For a pull request, what a report will do with its files. With no server, the files that cannot be read.
    pub preview: Vec<FileResult>,
    /// What someone should do about a file.
    pub remarks: Vec<String>,
    /// There is no server, and the memories are the checkout's files.
    pub is_from_files: bool,
    /// Only the anchors that may have changed since the last report were tested.
    pub is_partial: bool,
    pub reported: Option<Reported>,
    /// For a report, what it took in.
    pub merged: Vec<FileResult>,
    /// For a report, how many commits it added to those that `teamlore learn` indexed.
    pub learned: usize,
}

/// A bar leads the text, so that no memory can pass for a command to the CI system.
fn text_item(lead: &str, text: &str) -> String {
    let text =
        if text.is_empty() { String::new() } else { format!("    | {}\n", one_line(text, 300)) };
    format!("{}\n{text}", lead.trim_end()).replace("##[", "## [")
}

/// Why it waits, or was refused.
pub(super) fn reason(file: &FileResult) -> Option<String> {
    let waits = if file.outcome == MergeOutcome::Waiting { "Waits for " } else { "" };
    file.detail.as_ref().map(|detail| format!("{waits}{detail}"))
}

/// Whether a file's result is what a merge will do, or what it has done.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Preview,
    Merged,
}

fn file_text(file: &FileResult, stage: Stage) -> String {
    let is_preview = stage == Stage::Preview;
    let outcome = match file.outcome {
        MergeOutcome::Confirmed if is_preview => "confirms".into(),
        outcome => outcome.to_string(),
    };
    let line = file.line.map(|line| format!(":{line}")).unwrap_or_default();
    let change = file.change.iter().map(ToString::to_string);
    let ids = file
        .id
        .iter()
        .map(ToString::to_string)
        .chain(file.proposal.iter().map(ToString::to_string));
    let lead = format!(
        "{outcome:<9} {}{line}  {}",
        one_line(&file.path, 200),
        change.chain(ids).join(" ")
    );
    let says = if is_preview { file.says.clone() } else { None };
    text_item(&lead, &reason(file).into_iter().chain(says).join(": "))
}

/// Returns the line that has GitHub show `text` beside a line of the diff.
fn annotation(
    level: Level,
    title: &str,
    id: &MemoryId,
    path: &str,
    line: usize,
    text: &str,
) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = data(path).replace(':', "%3A").replace(',', "%2C");
    format!("::{level} file={file},line={line},title={title} ({id})::{}\n", data(text.trim()))
}

impl Warning {
    fn text(&self) -> String {
        let Repeat { id, path, line } = &self.repeat;
        text_item(&format!("repeats  {id}  {}:{line}", one_line(path, 200)), &self.content)
    }

    fn annotation(&self) -> String {
        let Repeat { id, path, line } = &self.repeat;
        let title = "This may repeat a known mistake";
        annotation(Level::Warning, title, id, path, *line, &self.content)
    }
}

impl Finding {
    pub fn holding(memory: &Anchored, anchor: &Anchor) -> Self {
        let is_private = memory.visibility == Visibility::Private;
        let is_only_a_file = memory.file.as_deref().is_some_and(|file| id_of(file) == memory.id);
        Self {
            id: memory.id.clone(),
            file: memory.file.clone(),
            kind: memory.kind,
            status: (!is_only_a_file).then_some(memory.status),
            content: if is_private { "A private memory.".into() } else { memory.titled() },
            anchor: anchor.clone(),
            standing: Standing::Holds,
            moved_to: None,
            missing: None,
            now: None,
            mended_by: None,
            is_changed_by_notes: false,
            is_at_change: false,
            name: name_of(memory),
        }
    }

    /// A report follows code that has moved. With no server, nothing does.
    pub fn is_unsettled(&self) -> bool {
        let is_open = self.standing == Standing::Broken
            || (self.standing == Standing::Moved && self.status.is_none());
        is_open && self.mended_by.is_none() && !self.is_changed_by_notes
    }

    fn remark(&self) -> String {
        if self.is_changed_by_notes {
            return "this pull request changes its file".into();
        }
        let gone = if self.anchor.quote.is_some() { "the quoted lines" } else { "the name" };
        let what = match (&self.moved_to, self.missing, self.standing) {
            (Some(path), ..) => format!("moved to {path}"),
            (_, Some(Missing::File), Standing::Pending) => {
                "no such file has been seen on the default branch".into()
            }
            (_, Some(Missing::Quote), Standing::Pending) => {
                format!("the default branch has not been seen to have {gone}")
            }
            (_, Some(Missing::File), _) => "the file is gone".into(),
            (_, Some(Missing::Quote), _) if self.anchor.quote.is_some() => {
                format!("{gone} are gone")
            }
            (_, Some(Missing::Quote), _) => format!("{gone} is gone"),
            _ => return String::new(),
        };
        match &self.mended_by {
            Some(proposal) => format!("{what}; {proposal} mends it"),
            None => what,
        }
    }

    pub fn text(&self) -> String {
        let (path, remark) = (one_line(&self.anchor.path, 200), one_line(&self.remark(), 300));
        text_item(&format!("{:<8} {}  {path}  {remark}", self.standing, self.name), &self.content)
    }

    fn annotation(&self, checkout: &Checkout) -> String {
        let path = paths::bare(self.moved_to.as_ref().unwrap_or(&self.anchor.path));
        let lines = self.now.as_deref().or(self.anchor.quote.as_deref()).or(self.anchor.name());
        let first =
            lines.and_then(|lines| lines.lines().map(str::trim).find(|line| !line.is_empty()));
        let line = first.and_then(|first| {
            checkout.read(&path).ok()?.lines().position(|line| line.contains(first))
        });
        let (level, title) = match self.standing {
            Standing::Broken => (Level::Warning, "This may no longer be true"),
            _ => (Level::Notice, "The team knows"),
        };
        let text = format!("{}\n{}", self.content, self.remark());
        annotation(level, title, &self.id, &path, line.unwrap_or(0) + 1, &text)
    }
}

/// Returns such as "broken 1, holds 3".
fn counted(names: impl Iterator<Item = String>) -> String {
    let counts = names.counts().into_iter().sorted();
    output::joined(counts.map(|(name, count)| format!("{name} {count}")))
}

impl Outcome {
    /// Returns the broken findings, and the others that are shown. What holds is shown once for each
    /// memory, and only for a pull request.
    fn shown(&self) -> (Vec<&Finding>, Vec<&Finding>) {
        let (broken, mut others): (Vec<&Finding>, Vec<&Finding>) =
            self.findings.iter().partition(|finding| finding.standing == Standing::Broken);
        let mut seen: HashSet<&MemoryId> = broken.iter().map(|finding| &finding.id).collect();
        others.retain(|finding| match finding.standing {
            Standing::Holds => self.touched.is_some() && seen.insert(&finding.id),
            // Every report would list the same ones, from branches that are still open. The summary counts them.
            Standing::Pending => self.reported.is_none(),
            _ => true,
        });
        (broken, others)
    }

    /// The few memories that are about the very lines changed, and then those about one of the files as a whole.
    pub(super) fn lessons(&self) -> Vec<&Finding> {
        let unsettled = self
            .findings
            .iter()
            .filter(|finding| finding.standing == Standing::Broken || finding.is_unsettled());
        let shown = HashSet::<&MemoryId>::from_iter(
            unsettled.map(|it| &it.id).chain(self.repeats.iter().map(|it| &it.repeat.id)),
        );
        let is_about_it = |finding: &&Finding| {
            let anchor = &finding.anchor;
            finding.is_at_change || (!paths::is_scope(&anchor.path) && !anchor.is_within_a_file())
        };
        let lessons =
            self.findings.iter().filter(is_about_it).filter(|finding| !shown.contains(&finding.id));
        let lessons = lessons.sorted_by_key(|finding| !finding.is_at_change);
        lessons.unique_by(|finding| &finding.id).take(MAX_LESSONS).collect()
    }

    fn summary(&self) -> String {
        let counts = counted(self.findings.iter().map(|finding| finding.standing.to_string()));
        let known = if self.is_from_files { "in the memory files" } else { "confirmed" };
        let mut text = match self.touched {
            Some(files) if counts.is_empty() => format!(
                "Nothing {known} is anchored to the {} touched.",
                output::count(files, "file", "files")
            ),
            None if counts.is_empty() && self.is_partial => "No anchored code has changed.".into(),
            None if counts.is_empty() => "No memory of this project has an anchor.".into(),
            None if self.is_partial => format!("Anchors that may have changed: {counts}."),
            _ => format!("Anchors: {counts}."),
        };
        text += &match &self.reported {
            None => String::new(),
            Some(it) if it.outdated => {
                " A newer commit has been reported, so nothing changed.".into()
            }
            Some(it) => format!(
                " Reported: newly stale {}, recovered {}, re-anchored {}, arrived from branches {}.",
                it.became_stale.len(),
                it.recovered.len(),
                it.reanchored.len(),
                it.arrived.len()
            ),
        };
        if !self.repeats.is_empty() {
            text += &format!(" Known mistakes: {}.", self.repeats.len());
        }
        if !self.merged.is_empty() {
            let counts = counted(self.merged.iter().map(|file| file.outcome.to_string()));
            text += &format!(" Merged: {counts}.");
        }
        if self.learned > 0 {
            text += &format!(" Learned {}.", output::count(self.learned, "commit", "commits"));
        }
        if self.is_from_files {
            text += " With no server, the memories are this checkout's files.";
        }
        text
    }

    fn text(&self, repeats: &[Warning], broken: &[&Finding], others: &[&Finding]) -> String {
        let mut text: String = repeats.iter().map(Warning::text).collect();
        text.extend(broken.iter().chain(others).map(|finding| finding.text()));
        text.extend(self.preview.iter().map(|file| file_text(file, Stage::Preview)));
        text.extend(self.merged.iter().map(|file| file_text(file, Stage::Merged)));
        text.extend(self.remarks.iter().map(|remark| text_item("note", remark)));
        text + &self.summary()
    }

    /// Annotates as much as GitHub will show, and gives the rest as text.
    fn for_github(&self, checkout: &Checkout) -> String {
        let (broken, mut others) = self.shown();
        let (repeats, more_repeats) = self.repeats.split_at(self.repeats.len().min(ANNOTATIONS));
        let (warnings, more_broken) =
            broken.split_at(broken.len().min(ANNOTATIONS - repeats.len()));
        let lessons = self.lessons();
        others.retain(|other| lessons.iter().all(|lesson| lesson.id != other.id));
        let mut text: String = repeats.iter().map(Warning::annotation).collect();
        text.extend(warnings.iter().chain(&lessons).map(|finding| finding.annotation(checkout)));
        text + &self.text(more_repeats, more_broken, &others)
    }

    pub fn render(&self, format: Format, checkout: &Checkout) -> Result<String> {
        Ok(match format {
            Format::Json => serde_json::to_string_pretty(self)?,
            Format::Text => {
                let (broken, others) = self.shown();
                self.text(&self.repeats, &broken, &others)
            }
            Format::Markdown => {
                let text = comment(self);
                if text.is_empty() { self.summary() } else { text }
            }
            Format::Github => self.for_github(checkout),
        })
    }
}
