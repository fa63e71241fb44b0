//! What `teamlore check` found, as text, JSON, Markdown or GitHub's annotations.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use serde::Serialize;
use teamlore_core::{
    code::{
        anchors::{Anchored, Reported, Standing},
        notes::{MergeOutcome, Merged},
    },
    id::{MemoryId, ProposalId},
    memories::{Anchor, Kind, Missing, Status, Visibility},
    text::paths,
};

use super::{
    notes_preview::{EntryPreview, NotesPreview},
    tree::Tree,
};
use crate::output::{
    one_line, {self},
};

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
    pub kind: Kind,
    pub status: Status,
    pub content: String,
    pub anchor: Anchor,
    pub standing: Standing,
    pub moved_to: Option<String>,
    pub missing: Option<Missing>,
    pub now: Option<String>,
    pub mended_by: Option<ProposalId>,
    pub is_changed_by_notes: bool,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// For a pull request, how many files it touches.
    pub touched: Option<usize>,
    /// For a pull request, what its notes will do.
    pub notes: Option<NotesPreview>,
    pub reported: Option<Reported>,
    /// For a report, what it took in.
    pub merged: Vec<Merged>,
    /// For a report, how many commits it added to those that `teamlore learn` indexed.
    pub learned: usize,
}

/// GitHub shows this many annotations of each level for a step, and drops the rest.
const ANNOTATIONS: usize = 10;

/// A bar leads the text, so that no memory can pass for a command to the CI system.
fn text_item(lead: &str, text: &str) -> String {
    let text =
        if text.is_empty() { String::new() } else { format!("    | {}\n", one_line(text, 300)) };
    format!("{}\n{text}", lead.trim_end()).replace("##[", "## [")
}

fn merged_text(merged: &Merged) -> String {
    let line = merged.line.map(|line| format!(":{line}")).unwrap_or_default();
    let ids = merged
        .id
        .iter()
        .map(ToString::to_string)
        .chain(merged.proposal.iter().map(ToString::to_string));
    let lead = format!(
        "{:<9} {}{line}  {}",
        merged.outcome,
        one_line(&merged.path, 200),
        output::joined(ids)
    );
    let waits = if merged.outcome == MergeOutcome::Waiting { "Waits for " } else { "" };
    text_item(
        &lead,
        &merged.detail.as_ref().map(|detail| format!("{waits}{detail}")).unwrap_or_default(),
    )
}

fn entry_text(entry: &EntryPreview) -> String {
    let problem = entry
        .problem
        .as_ref()
        .map(|problem| format!("; {}", one_line(problem, 300)))
        .unwrap_or_default();
    text_item(
        &format!(
            "note     {}:{}  {}{problem}",
            one_line(&entry.path, 200),
            entry.line,
            entry.effect
        ),
        &entry.content,
    )
}

fn entry_markdown(entry: &EntryPreview) -> String {
    let problem = entry
        .problem
        .as_ref()
        .map(|problem| format!(" **({})**", plain_markdown(problem)))
        .unwrap_or_default();
    format!("- {}: {}{problem}\n", plain_markdown(&entry.effect), plain_markdown(&entry.content))
}

impl Finding {
    pub fn holding(memory: &Anchored, anchor: &Anchor) -> Self {
        let content = if memory.visibility == Visibility::Private {
            "A private memory.".into()
        } else {
            memory.content.clone()
        };
        let id = memory.id.clone();
        let anchor = anchor.clone();
        Self {
            id,
            kind: memory.kind,
            status: memory.status,
            content,
            anchor,
            standing: Standing::Holds,
            moved_to: None,
            missing: None,
            now: None,
            mended_by: None,
            is_changed_by_notes: false,
        }
    }

    fn remark(&self) -> String {
        if self.is_changed_by_notes {
            return "this pull request's notes change or replace it".into();
        }
        let what = match (&self.moved_to, self.missing) {
            (Some(path), _) => format!("moved to {path}"),
            (_, Some(Missing::File)) if self.standing == Standing::Pending => {
                "no such file has been seen on the default branch".into()
            }
            (_, Some(Missing::Quote)) if self.standing == Standing::Pending => {
                "the quoted lines have not been seen on the default branch".into()
            }
            (_, Some(Missing::File)) => "the file is gone".into(),
            (_, Some(Missing::Quote)) => "the quoted lines are gone".into(),
            _ => return String::new(),
        };
        self.mended_by.iter().fold(what, |what, proposal| format!("{what}; {proposal} mends it"))
    }

    fn text(&self) -> String {
        let lead = format!(
            "{:<8} {}  {}  {}",
            self.standing,
            self.id,
            one_line(&self.anchor.path, 200),
            one_line(&self.remark(), 300)
        );
        text_item(&lead, &self.content)
    }

    fn markdown(&self) -> String {
        let remark = Some(self.remark())
            .filter(|it| !it.is_empty())
            .map(|it| format!(" **({})**", plain_markdown(&it)))
            .unwrap_or_default();
        format!(
            "- {}: {}{remark} <sub>{}</sub>\n",
            plain_markdown(&self.anchor.path),
            plain_markdown(&self.content),
            self.id
        )
    }

    fn annotation(&self, tree: &Tree) -> String {
        let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let path = self.moved_to.clone().unwrap_or_else(|| paths::bare(&self.anchor.path));
        let first = self
            .now
            .as_ref()
            .or(self.anchor.quote.as_ref())
            .and_then(|it| it.lines().map(str::trim).find(|it| !it.is_empty()));
        let line = first
            .and_then(|first| tree.text(&path)?.lines().position(|line| line.contains(first)))
            .unwrap_or(0)
            + 1;
        let (level, title) = match self.standing {
            Standing::Broken => ("warning", "This may no longer be true"),
            _ => ("notice", "The team knows"),
        };
        let file = data(&path).replace(':', "%3A").replace(',', "%2C");
        format!(
            "::{level} file={file},line={line},title={title} ({})::{}\n",
            self.id,
            data(format!("{}\n{}", self.content, self.remark()).trim())
        )
    }
}

/// No markup, link or mention survives.
fn plain_markdown(text: &str) -> String {
    let escaped = |c: char| match c {
        '@' | '#' => format!("\\{c}\u{200b}"),
        _ if "\\`*_[]<>&!|~$:".contains(c) => format!("\\{c}"),
        _ => c.into(),
    };
    one_line(text, 1_000).chars().map(escaped).collect()
}

impl Outcome {
    /// The broken first. What holds is shown once for each memory, and only for a pull request.
    fn shown(&self) -> [Vec<&Finding>; 2] {
        let (broken, others): (Vec<&Finding>, Vec<&Finding>) =
            self.findings.iter().partition(|it| it.standing == Standing::Broken);
        let mut seen: HashSet<&MemoryId> = broken.iter().map(|it| &it.id).collect();
        let is_shown = |it: &&Finding| match it.standing {
            Standing::Holds => self.touched.is_some(),
            // Every report would list the same ones, from branches that are still open. The summary counts them.
            Standing::Pending => self.reported.is_none(),
            _ => true,
        };
        let others = others
            .into_iter()
            .filter(is_shown)
            .filter(|it| seen.insert(&it.id) || it.standing != Standing::Holds)
            .collect();
        [broken, others]
    }

    fn summary(&self) -> String {
        let mut counts = BTreeMap::<String, usize>::new();
        self.findings
            .iter()
            .for_each(|it| *counts.entry(it.standing.to_string()).or_default() += 1);
        let counts =
            output::joined(counts.iter().map(|(standing, count)| format!("{standing} {count}")));
        let mut text = match self.touched {
            Some(files) if counts.is_empty() => format!(
                "Nothing confirmed is anchored to the {} touched.",
                output::count(files, "file", "files")
            ),
            None if counts.is_empty() => "No memory of this project has an anchor.".into(),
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
        if !self.merged.is_empty() {
            let counts = self.merged.iter().counts_by(|merged| merged.outcome.to_string());
            text += &format!(
                " Merged: {}.",
                output::joined(
                    counts.iter().sorted().map(|(outcome, count)| format!("{outcome} {count}"))
                )
            );
        }
        if self.learned > 0 {
            text += &format!(" Learned {}.", output::count(self.learned, "commit", "commits"));
        }
        if let Some(missing @ 1..) = self.notes.as_ref().map(|notes| notes.missing) {
            let drafts = output::count(missing, "draft or change is", "drafts or changes are");
            text +=
                &format!(" Of this branch, {drafts} missing from its notes; run `teamlore notes`.");
        }
        text
    }

    pub fn render(&self, format: Format, tree: &Tree) -> Result<String> {
        let [broken, others] = self.shown();
        let entries = self.notes.as_ref().map_or(&[][..], |notes| &notes.entries);
        let as_text = |findings: [&[&Finding]; 2]| {
            let findings = findings.into_iter().flatten().map(|it| it.text());
            findings
                .chain(entries.iter().map(entry_text))
                .chain(self.merged.iter().map(merged_text))
                .collect::<String>()
        };
        let section = |heading: &str, findings: &[&Finding]| {
            let items: String = findings.iter().map(|it| it.markdown()).collect();
            if items.is_empty() { items } else { format!("### {heading}\n\n{items}\n") }
        };
        let body: String = match format {
            Format::Json => return Ok(serde_json::to_string_pretty(self)?),
            Format::Text => as_text([&broken, &others]),
            Format::Github => {
                let [(warnings, more_broken), (notices, more_others)] =
                    [&broken, &others].map(|all| all.split_at(all.len().min(ANNOTATIONS)));
                let annotations: String =
                    warnings.iter().chain(notices).map(|it| it.annotation(tree)).collect();
                annotations + &as_text([more_broken, more_others])
            }
            Format::Markdown => {
                let mut text = section("These memories may no longer be true", &broken)
                    + &section("What the team knows about these files", &others);
                if let Some(notes) = self.notes.as_ref().filter(|notes| !notes.entries.is_empty()) {
                    let heading = notes
                        .waiting_for
                        .as_ref()
                        .map_or("Merging this confirms".into(), |needed| {
                            format!("Once merged, these wait for {}", plain_markdown(needed))
                        });
                    text += &format!(
                        "### {heading}\n\n{}\n",
                        String::from_iter(entries.iter().map(entry_markdown))
                    );
                }
                text
            }
        };
        Ok(body + &self.summary())
    }
}
