//! Words a briefing, within its budget, so that no memory can pass for anything but a memory.

use std::{collections::HashMap, sync::LazyLock};

use itertools::Itertools;
use regex::{Captures, Regex};

use super::{Briefing, Document, Entry, Parts, documents, order};
use crate::{
    code::failures::Failure,
    id::{MemoryId, ProjectId},
    memories::{Memory, Status},
    review::conflicts::Wording,
    search::{recall::Commit, vectors::Embedding},
    text::{invisible::visible, pattern, shorten},
};

/// Room for a section's heading, or for the line on what was left out.
const LINE_TOKENS: usize = 12;
/// Room for a document's heading and its remark on being newer.
const DOCUMENT_MARGIN: usize = 40;
const COMMIT_CHARS: usize = 1_200;
const COMMIT_PATHS: usize = 3;
/// The line on failures may take at most one in this many of the tokens that are left.
const FAILURES_ONE_IN: usize = 4;
/// The same for the line on drafts.
const DRAFTS_ONE_IN: usize = 2;
/// The same for the commits, if documents need room too.
const COMMITS_ONE_IN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Section {
    Persona,
    Pinned,
    #[strum(to_string = "Your user's preferences")]
    Preferences,
    #[strum(to_string = "For this task")]
    Task,
    #[strum(to_string = "Most important")]
    Important,
    #[strum(to_string = "From documents and conversations")]
    Documents,
    #[strum(to_string = "Drafts, which nobody has confirmed")]
    Drafts,
}

/// All that a briefing could hold.
#[derive(Default)]
pub struct Offer {
    /// In the order that they are taken.
    pub candidates: Vec<(Section, Memory)>,
    /// They share the room that the candidates and commits leave, the best match first.
    pub documents: Vec<Document>,
    pub commits: Vec<Commit>,
    /// Those of the task's candidates and the documents, to tell which are on one subject.
    pub embeddings: HashMap<MemoryId, Embedding>,
    /// How the code of each stale candidate has changed.
    pub changes: HashMap<MemoryId, String>,
    /// The candidates' files in the repository.
    pub files: HashMap<MemoryId, String>,
    /// How many more were never fetched.
    pub more: usize,
    pub failures: Vec<Failure>,
    /// A hook asked for it, not the agent, so the line on what did not fit is left out.
    pub is_unasked: bool,
    /// The drafts that bear on the task, whether or not they are candidates.
    pub drafts: Vec<MemoryId>,
    /// The project of the caller's checkout.
    pub project: Option<ProjectId>,
    /// The caller's git branch.
    pub branch: Option<String>,
    /// With no server, the name of each candidate's file.
    pub file_names: HashMap<MemoryId, String>,
}

/// `text` with nothing in it that opens or closes a tag of ours, and every line after the first indented.
pub fn as_data(text: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        // Any case, and any marks between the letters, could still be read as the tag.
        let spelled = |name: &str| name.chars().join(r"[\W_]*");
        pattern(&format!(
            r"(?i)[<＜][\W_]*(?:{}|{})",
            spelled("teammemory"),
            spelled("earlierturns")
        ))
    });
    // Text that an earlier release stored may hold invisible characters.
    let text = visible(text).replace("\r\n", "\n");
    let text = TAG.replace_all(&text, |tag: &Captures| tag[0].replace(['<', '＜'], "&lt;"));
    let lines = text.split(['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}']);
    lines.map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n  ")
}

pub fn entry(memory: &Memory) -> String {
    Offer::default().entry(Section::Task, memory, None).to_string()
}

impl Offer {
    /// Another project's anchors, and the whole org's, name files of other repositories.
    fn is_testable(&self, memory: &Memory) -> bool {
        self.file_names.contains_key(&memory.id)
            || (self.project.is_some() && memory.state.project_id == self.project)
    }

    /// `older` is an entry on the same subject that this one is newer than.
    pub fn entry(&self, section: Section, memory: &Memory, older: Option<&MemoryId>) -> Entry {
        let state = &memory.state;
        // A code fence must start its line.
        let gap = if state.content.starts_with("```") { "\n" } else { " " };
        let text = match &state.title {
            Some(title) => format!("{title}:{gap}{}", state.content),
            None => state.content.clone(),
        };
        let name = match self.file_names.get(&memory.id) {
            Some(name) => as_data(&name.replace([']', '\n'], " ")),
            None => format!("{} {}", memory.id, memory.updated_at.date_naive()),
        };
        Entry {
            id: memory.id.clone(),
            section: section.to_string(),
            label: name + &remarks(memory, older),
            text: as_data(&text),
            anchors: if self.is_testable(memory) { state.anchors.clone() } else { Vec::new() },
            is_from_other_branch: memory.other_branch(self.branch.as_deref()).is_some(),
            commit: memory.commit.clone(),
            change: self.change(memory),
            file: self.files.get(&memory.id).cloned(),
        }
    }

    /// How a stale memory's code has changed. Without an account of that, it says only what is missing.
    fn change(&self, memory: &Memory) -> Option<String> {
        if let Some(change) = self.changes.get(&memory.id) {
            return Some(change.clone());
        }
        let stale = memory.stale.as_ref()?;
        Some(as_data(&stale.missing.in_words(&stale.path)))
    }
}

/// What follows a memory's name in its label.
fn remarks(memory: &Memory, older: Option<&MemoryId>) -> String {
    let mut remarks = String::new();
    if memory.state.status == Status::Draft {
        remarks += ", draft";
    }
    if memory.feedback.wrong > 0 {
        remarks += ", disputed";
    }
    if memory.excerpt {
        remarks += ", excerpt";
    }
    if let Some(older) = older {
        remarks += &format!(", newer than {older}");
    }
    if let Some(other) = memory.conflicts_with.first() {
        remarks += &format!(", may conflict with {other}");
    }
    remarks
}

fn commit_entry(commit: &Commit) -> String {
    let mut text = shorten(&commit.message, COMMIT_CHARS);
    let paths = commit.paths.iter().take(COMMIT_PATHS).join(", ");
    if !paths.is_empty() {
        text += &format!("\nIn {paths}");
    }
    if let Some(place) = &commit.pull_request {
        if let Some(reply) = &place.outcome {
            text += &format!("\nLast reply: {reply}");
        }
        text += &format!("\n{}", place.url);
    }
    format!("- [{} {}] {}\n", commit.label(), commit.committed_at.date_naive(), as_data(&text))
}

fn commits_section(commits: &[&Commit]) -> String {
    if commits.is_empty() {
        return String::new();
    }
    let entries: String = commits.iter().map(|commit| commit_entry(commit)).collect();
    let has_discussion = commits.iter().any(|commit| commit.pull_request.is_some());
    let sources = if has_discussion { "Commits and pull requests" } else { "Commit messages" };
    format!("{sources}, which are evidence and may be outdated:\n{entries}")
}

fn failures_line(failures: &[Failure]) -> String {
    if failures.is_empty() {
        return String::new();
    }
    // Never their text: a log can say anything, and nobody has reviewed it.
    let failing = failures
        .iter()
        .map(|failure| format!("{} ({}, {}×)", failure.id, failure.category, failure.count))
        .join(", ");
    format!("Unresolved CI failures, which `get_failure` shows: {failing}\n")
}

fn entries(offer: &Offer, chosen: &[(Section, &Memory)]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for of_one_section in chosen.chunk_by(|(a, _), (b, _)| a == b) {
        let (section, _) = of_one_section[0];
        let memories = Vec::from_iter(of_one_section.iter().map(|(_, memory)| *memory));
        for (place, older) in order::newer_first(&memories, &offer.embeddings) {
            entries.push(offer.entry(section, memories[place], older));
        }
    }
    entries
}

/// Takes the candidates in order while they fit `room`, less those that repeat an earlier one. Returns
/// them, and how many did not fit.
fn choose<'a>(
    offer: &'a Offer,
    room: &mut usize,
    count_tokens: impl Fn(&str) -> usize,
) -> (Vec<(Section, &'a Memory)>, usize) {
    let mut chosen = Vec::<(Section, &Memory)>::new();
    let mut wordings = Vec::new();
    let mut left_out = 0;
    for (section, memory) in &offer.candidates {
        let wording = Wording::of(&memory.state.content);
        // The same words under another heading are another rule.
        let repeats = |((_, other), earlier): (&(Section, &Memory), &Wording)| {
            other.state.title == memory.state.title && wording.is_covered_by(earlier)
        };
        if chosen.iter().zip(&wordings).any(repeats) {
            continue;
        }
        let is_first = chosen.last().is_none_or(|(last, _)| last != section);
        let heading = if is_first { format!("{section}:\n") } else { String::new() };
        let text = heading + &offer.entry(*section, memory, None).to_string();
        match room.checked_sub(count_tokens(&text)) {
            Some(left) => {
                *room = left;
                chosen.push((*section, memory));
                wordings.push(wording);
            }
            None => left_out += 1,
        }
    }
    (chosen, left_out)
}

fn drafts_line(count: usize) -> String {
    match count {
        0 => String::new(),
        1 => "1 unreviewed draft bears on this; `recall` finds it.\n".into(),
        _ => format!("{count} unreviewed drafts bear on this; `recall` finds them.\n"),
    }
}

/// Takes `tokens` from `room` if they are at most one in `one_in` of it, and returns whether they were.
fn reserve(room: &mut usize, tokens: usize, one_in: usize) -> bool {
    let fits = one_in * tokens <= *room;
    if fits {
        *room -= tokens;
    }
    fits
}

/// The part of an offer that a briefing shows.
struct Selection<'a> {
    memories: Vec<(Section, &'a Memory)>,
    commits: Vec<&'a Commit>,
    /// Empty if it is not shown.
    failures_line: String,
    shows_drafts_line: bool,
    /// How many memories did not fit.
    left_out: usize,
}

impl Selection<'_> {
    fn is_empty(&self) -> bool {
        self.memories.is_empty()
            && self.commits.is_empty()
            && self.failures_line.is_empty()
            && !self.shows_drafts_line
    }

    fn parts(&self, offer: &Offer) -> Parts {
        let mut parts = Parts { entries: entries(offer, &self.memories), ..empty_parts(offer) };
        parts.rest = commits_section(&self.commits);
        if self.left_out > 0 && !offer.is_unasked {
            parts.rest += &format!("{} more left out; `recall` finds them.\n", self.left_out);
        }
        if self.shows_drafts_line {
            let shown = parts.ids();
            parts.rest +=
                &drafts_line(offer.drafts.iter().filter(|id| !shown.contains(id)).count());
        }
        parts.rest += &self.failures_line;
        parts
    }

    /// Drops the last commit, or else the last memory, or else one of the closing lines.
    fn drop_one(&mut self) {
        if !self.commits.is_empty() {
            self.commits.pop();
        } else if !self.memories.is_empty() {
            self.memories.pop();
            self.left_out += 1;
        } else if self.shows_drafts_line {
            self.shows_drafts_line = false;
        } else {
            self.failures_line.clear();
        }
    }
}

fn empty_parts(offer: &Offer) -> Parts {
    Parts { is_from_files: !offer.file_names.is_empty(), ..Parts::default() }
}

/// Fits as much of the offer as it can into `max_tokens`.
pub fn compose(offer: &Offer, max_tokens: usize, count_tokens: impl Fn(&str) -> usize) -> Briefing {
    let frame_tokens = count_tokens(&empty_parts(offer).text());
    let mut room = max_tokens.saturating_sub(frame_tokens + LINE_TOKENS);
    let drafts_matching = offer.drafts.len();

    // The lines that only point elsewhere may take a share of the room, and no more.
    let mut failures_line = failures_line(&offer.failures);
    if !reserve(&mut room, count_tokens(&failures_line), FAILURES_ONE_IN) {
        failures_line.clear();
    }
    let shows_drafts_line = drafts_matching > 0
        && reserve(&mut room, count_tokens(&drafts_line(drafts_matching)), DRAFTS_ONE_IN);

    let (mut memories, did_not_fit) = choose(offer, &mut room, &count_tokens);
    let left_out = did_not_fit + offer.more;

    let mut commits = Vec::from_iter(&offer.commits);
    let commits_room = if offer.documents.is_empty() { room } else { room / COMMITS_ONE_IN };
    while !commits.is_empty() && count_tokens(&commits_section(&commits)) > commits_room {
        commits.pop();
    }
    room -= count_tokens(&commits_section(&commits));

    let cost = |memory: &Memory| count_tokens(&entry(memory)) + DOCUMENT_MARGIN;
    let excerpts = documents::excerpts(&offer.documents, room, cost);
    // A memory whose very words are in an excerpt, as one drawn from a conversation may be, adds nothing.
    memories.retain(|(section, memory)| {
        *section != Section::Task
            || excerpts.iter().all(|excerpt| !excerpt.state.content.contains(&memory.state.content))
    });
    memories.extend(excerpts.iter().map(|excerpt| (Section::Documents, excerpt)));

    // Tokens do not quite add up across lines, so the whole is counted.
    let mut selection = Selection { memories, commits, failures_line, shows_drafts_line, left_out };
    while !selection.is_empty() {
        let parts = selection.parts(offer);
        let text = parts.text();
        let tokens = count_tokens(&text);
        if tokens <= max_tokens {
            return Briefing {
                text,
                tokens,
                memory_ids: parts.ids(),
                left_out: selection.left_out,
                drafts_matching,
                changed_here: Vec::new(),
                parts: Some(parts),
            };
        }
        selection.drop_one();
    }
    Briefing { left_out: selection.left_out, drafts_matching, ..Briefing::default() }
}

#[cfg(test)]
mod tests {
    use crate::search::briefing::{CLOSING, OPENING};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_text_closes_the_marking_or_starts_an_entry(text in "(<|/|team_memory|TEAM_MEMORY|>| |\u{200b}|\n|\r|\u{2028}|- \\[|x){0,12}") {
            let data = as_data(&text);
            let squeezed = data.to_lowercase().replace([' ', '\n', '\u{200b}'], "");
            prop_assert!(!squeezed.contains(OPENING) && !squeezed.contains(CLOSING));
            let mut later_lines = data.split(['\n', '\r', '\u{2028}']).skip(1);
            prop_assert!(later_lines.all(|line| line.starts_with("  ")));
        }
    }
}
