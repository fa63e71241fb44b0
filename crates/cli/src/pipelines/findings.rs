//! What `teamlore check` found, as text, JSON, Markdown or GitHub's annotations.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use teamlore_core::{
    code::anchors::{Anchored, Reported, Standing},
    id::{MemoryId, ProposalId},
    memories::{Anchor, Kind, Missing, Status, Visibility},
    text::paths,
};

use super::tree::Tree;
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
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// For a pull request, how many files it touches.
    pub touched: Option<usize>,
    pub reported: Option<Reported>,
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
        }
    }

    fn remark(&self) -> String {
        let what = match (&self.moved_to, self.missing) {
            (Some(path), _) => format!("moved to {path}"),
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
        // A bar leads, so that no memory can pass for a command to the CI system.
        format!("{}\n    | {}\n", lead.trim_end(), one_line(&self.content, 300))
            .replace("##[", "## [")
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
        let is_shown = |it: &&Finding| it.standing != Standing::Holds || self.touched.is_some();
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
                " Reported: newly stale {}, recovered {}, re-anchored {}.",
                it.became_stale.len(),
                it.recovered.len(),
                it.reanchored.len()
            ),
        };
        text
    }

    pub fn render(&self, format: Format, tree: &Tree) -> Result<String> {
        let [broken, others] = self.shown();
        let all = broken.iter().chain(&others);
        let section = |heading: &str, findings: &[&Finding]| {
            let items: String = findings.iter().map(|it| it.markdown()).collect();
            if items.is_empty() { items } else { format!("### {heading}\n\n{items}\n") }
        };
        let body: String = match format {
            Format::Json => return Ok(serde_json::to_string_pretty(self)?),
            Format::Text => all.map(|it| it.text()).collect(),
            Format::Github => all.map(|it| it.annotation(tree)).collect(),
            Format::Markdown => {
                section("These memories may no longer be true", &broken)
                    + &section("What the team knows about these files", &others)
            }
        };
        Ok(body + &self.summary())
    }
}
