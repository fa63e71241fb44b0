//! What `teamlore check` found, as text, JSON, Markdown or GitHub's annotations.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use serde::Serialize;
use teamlore_core::{
    code::{
        anchors::{Anchored, Reported, Standing},
        files::report::{FileResult, MergeOutcome},
    },
    id::{MemoryId, ProposalId},
    memories::{Anchor, Kind, Missing, Status, Visibility},
    text::paths,
};

use crate::{
    checkout::Checkout,
    output::{self, one_line},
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
    /// With no server, the file that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub kind: Kind,
    /// Null with no server.
    pub status: Option<Status>,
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

/// GitHub shows this many annotations of each level for a step, and drops the rest.
const ANNOTATIONS: usize = 10;

/// A bar leads the text, so that no memory can pass for a command to the CI system.
fn text_item(lead: &str, text: &str) -> String {
    let text =
        if text.is_empty() { String::new() } else { format!("    | {}\n", one_line(text, 300)) };
    format!("{}\n{text}", lead.trim_end()).replace("##[", "## [")
}

/// Why it waits, or was refused.
fn reason(file: &FileResult) -> Option<String> {
    let waits = if file.outcome == MergeOutcome::Waiting { "Waits for " } else { "" };
    file.detail.as_ref().map(|detail| format!("{waits}{detail}"))
}

fn place(file: &FileResult) -> String {
    let line = file.line.map(|line| format!(":{line}")).unwrap_or_default();
    format!("{}{line}", one_line(&file.path, 200))
}

fn file_text(file: &FileResult, is_preview: bool) -> String {
    let outcome = match file.outcome {
        MergeOutcome::Confirmed if is_preview => "confirms".into(),
        outcome => outcome.to_string(),
    };
    let change = file.change.iter().map(ToString::to_string);
    let ids = file
        .id
        .iter()
        .map(ToString::to_string)
        .chain(file.proposal.iter().map(ToString::to_string));
    let lead = format!("{outcome:<9} {}  {}", place(file), change.chain(ids).join(" "));
    let says = file.says.clone().filter(|_| is_preview);
    text_item(&lead, &reason(file).into_iter().chain(says).join(": "))
}

fn file_markdown(file: &FileResult) -> String {
    let change = file.change.map(|change| format!("**{change}** ")).unwrap_or_default();
    let says =
        file.says.as_ref().map(|says| format!(": {}", plain_markdown(says))).unwrap_or_default();
    let reason =
        reason(file).map(|why| format!(" **({})**", plain_markdown(&why))).unwrap_or_default();
    format!("- {change}{}{says}{reason}\n", plain_markdown(&place(file)))
}

impl Finding {
    fn name(&self) -> String {
        self.file.as_ref().map_or_else(|| self.id.to_string(), |file| one_line(file, 200))
    }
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
            file: None,
            status: Some(memory.status),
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
            return "this pull request changes its file".into();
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
            self.name(),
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
            self.file.as_deref().map_or_else(|| self.id.to_string(), plain_markdown)
        )
    }

    fn annotation(&self, checkout: &Checkout) -> String {
        let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let path = self.moved_to.clone().unwrap_or_else(|| paths::bare(&self.anchor.path));
        let first = self
            .now
            .as_ref()
            .or(self.anchor.quote.as_ref())
            .and_then(|it| it.lines().map(str::trim).find(|it| !it.is_empty()));
        let line = first
            .and_then(|first| {
                checkout.read(&path).ok()?.lines().position(|line| line.contains(first))
            })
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
                "Nothing {} is anchored to the {} touched.",
                if self.is_from_files { "in the memory files" } else { "confirmed" },
                output::count(files, "file", "files")
            ),
            None if counts.is_empty() && self.is_partial => "No anchored code has changed.".into(),
            None if self.is_partial => format!("Anchors that may have changed: {counts}."),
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
        if self.is_from_files {
            text += " With no server, the memories are this checkout's files.";
        }
        text
    }

    pub fn render(&self, format: Format, checkout: &Checkout) -> Result<String> {
        let [broken, others] = self.shown();

        let as_text = |findings: [&[&Finding]; 2]| {
            let findings = findings.into_iter().flatten().map(|it| it.text());
            findings
                .chain(self.preview.iter().map(|file| file_text(file, true)))
                .chain(self.merged.iter().map(|file| file_text(file, false)))
                .chain(self.remarks.iter().map(|remark| text_item("note", remark)))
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
                    warnings.iter().chain(notices).map(|it| it.annotation(checkout)).collect();
                annotations + &as_text([more_broken, more_others])
            }
            Format::Markdown => {
                let mut text = section("These memories may no longer be true", &broken)
                    + &section("What the team knows about these files", &others);
                for (outcome, heading) in [
                    (MergeOutcome::Confirmed, "Merging this confirms"),
                    (MergeOutcome::Waiting, "Once merged, these wait for review"),
                    (MergeOutcome::Refused, "These files will be refused"),
                ] {
                    let files = self.preview.iter().filter(|file| file.outcome == outcome);
                    let items: String = files.map(file_markdown).collect();
                    if !items.is_empty() {
                        text += &format!("### {heading}\n\n{items}\n");
                    }
                }
                if !self.remarks.is_empty() {
                    let items = self
                        .remarks
                        .iter()
                        .map(|remark| format!("- {}\n", plain_markdown(remark)))
                        .join("");
                    text += &format!("### To do\n\n{items}\n");
                }
                text
            }
        };
        Ok(body + &self.summary())
    }
}
