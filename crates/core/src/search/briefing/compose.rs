//! Words a briefing, within its budget, so that no memory can pass for anything but a memory.

use std::{collections::HashMap, sync::LazyLock};

use crate::text::pattern;
use itertools::Itertools;
use regex::{Captures, Regex};

use super::{Briefing, Document, Entry, Parts, documents, order};
use crate::{
    code::failures::Failure,
    id::{MemoryId, ProjectId},
    memories::{Memory, Status},
    review::conflicts::Wording,
    search::{recall::Commit, vectors::Embedding},
    text::{invisible::visible, shorten},
};

/// Room for a section's heading, or for the line on what was left out.
const LINE_TOKENS: usize = 12;
/// Room for a document's heading and its remark on being newer.
const DOCUMENT_MARGIN: usize = 40;
const COMMIT_CHARS: usize = 1_200;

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
    /// Leaves out the line on what did not fit.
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
            || self.project.is_some() && memory.state.project_id == self.project
    }

    /// `older` is an entry on the same subject that this one is newer than.
    pub fn entry(&self, section: Section, memory: &Memory, older: Option<&MemoryId>) -> Entry {
        let state = &memory.state;
        let title = state.title.as_deref();
        let gap = if state.content.starts_with("```") { "\n" } else { " " };
        let text = title.map_or_else(
            || state.content.clone(),
            |title| format!("{title}:{gap}{}", state.content),
        );
        let remarks = [
            (state.status == Status::Draft, ", draft"),
            (memory.feedback.wrong > 0, ", disputed"),
            (memory.excerpt, ", excerpt"),
        ];
        let mut remarks: String =
            remarks.iter().filter(|(holds, _)| *holds).map(|(_, remark)| *remark).collect();
        remarks.extend(older.map(|older| format!(", newer than {older}")));
        remarks.extend(
            memory.conflicts_with.first().map(|other| format!(", may conflict with {other}")),
        );
        let name = match self.file_names.get(&memory.id) {
            Some(name) => as_data(&name.replace([']', '\n'], " ")),
            None => format!("{} {}", memory.id, memory.updated_at.date_naive()),
        };
        Entry {
            id: memory.id.clone(),
            section: section.to_string(),
            label: name + &remarks,
            text: as_data(&text),
            anchors: if self.is_testable(memory) { state.anchors.clone() } else { Vec::new() },
            is_from_other_branch: memory.other_branch(self.branch.as_deref()).is_some(),
            commit: memory.commit.clone(),
            change: self.changes.get(&memory.id).cloned().or_else(|| {
                memory.stale.as_ref().map(|stale| as_data(&stale.missing.in_words(&stale.path)))
            }),
            file: self.files.get(&memory.id).cloned(),
        }
    }
}

fn commits_section(commits: &[&Commit]) -> String {
    let entry = |commit: &&Commit| {
        let paths = commit.paths.iter().take(3).join(", ");
        let paths = if paths.is_empty() { paths } else { format!("\nIn {paths}") };
        let mut text = shorten(&commit.message, COMMIT_CHARS) + &paths;
        if let Some(place) = &commit.pull_request {
            text.extend(place.outcome.iter().map(|reply| format!("\nLast reply: {reply}")));
            text += &format!("\n{}", place.url);
        }
        format!("- [{} {}] {}\n", commit.label(), commit.committed_at.date_naive(), as_data(&text))
    };
    let entries: String = commits.iter().map(entry).collect();
    if entries.is_empty() {
        entries
    } else {
        let has_discussion = commits.iter().any(|commit| commit.pull_request.is_some());
        let sources = if has_discussion { "Commits and pull requests" } else { "Commit messages" };
        format!("{sources}, which are evidence and may be outdated:\n{entries}")
    }
}

fn failures_line(failures: &[Failure]) -> String {
    if failures.is_empty() {
        return String::new();
    }
    // Never their text: a log can say anything, and nobody has reviewed it.
    let failing =
        failures.iter().map(|it| format!("{} ({}, {}×)", it.id, it.category, it.count)).join(", ");
    format!("Unresolved CI failures, which `get_failure` shows: {failing}\n")
}

fn entries(offer: &Offer, chosen: &[(Section, &Memory)]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for section in chosen.chunk_by(|a, b| a.0 == b.0) {
        let memories = Vec::from_iter(section.iter().map(|(_, memory)| *memory));
        for (place, older) in order::newer_first(&memories, &offer.embeddings) {
            entries.push(offer.entry(section[0].0, memories[place], older));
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
        match room.checked_sub(count_tokens(
            &(heading + &offer.entry(*section, memory, None).to_string()),
        )) {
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

/// Fits as much of the offer as it can into `max_tokens`.
pub fn compose(offer: &Offer, max_tokens: usize, count_tokens: impl Fn(&str) -> usize) -> Briefing {
    let Offer { documents, commits, more, failures, is_unasked, drafts, .. } = offer;
    let empty = Parts { is_from_files: !offer.file_names.is_empty(), ..Parts::default() };
    let mut room = max_tokens.saturating_sub(count_tokens(&empty.text()) + LINE_TOKENS);
    let drafts_matching = drafts.len();

    // The lines that only point elsewhere may take a share of the room, and no more.
    let mut reserve = |line: String, parts: usize| {
        let tokens = count_tokens(&line);
        let fits = parts * tokens <= room;
        room -= if fits { tokens } else { 0 };
        if fits { line } else { String::new() }
    };
    let mut pointers = reserve(failures_line(failures), 4);
    let mut counts_drafts = !reserve(drafts_line(drafts_matching), 2).is_empty();

    let (mut chosen, mut left_out) = choose(offer, &mut room, &count_tokens);
    left_out += more;

    let mut commits = Vec::from_iter(commits);
    let commits_room = if documents.is_empty() { room } else { room / 3 };
    while count_tokens(&commits_section(&commits)) > commits_room && commits.pop().is_some() {}
    room -= count_tokens(&commits_section(&commits));

    let cost = |memory: &Memory| count_tokens(&entry(memory)) + DOCUMENT_MARGIN;
    let excerpts = documents::excerpts(documents, room, cost);
    // A draft that was drawn from a conversation says nothing that the conversation does not.
    chosen.retain(|(section, memory)| {
        *section != Section::Task
            || excerpts.iter().all(|it| !it.state.content.contains(&memory.state.content))
    });
    chosen.extend(excerpts.iter().map(|excerpt| (Section::Documents, excerpt)));

    // Tokens do not quite add up across lines, so the whole is counted.
    while !chosen.is_empty() || !commits.is_empty() || !pointers.is_empty() || counts_drafts {
        let mut parts = Parts { entries: entries(offer, &chosen), ..empty.clone() };
        let memory_ids = parts.ids();
        let mut body = commits_section(&commits);
        if left_out > 0 && !is_unasked {
            body += &format!("{left_out} more left out; `recall` finds them.\n");
        }
        if counts_drafts {
            body += &drafts_line(drafts.iter().filter(|id| !memory_ids.contains(id)).count());
        }
        parts.rest = body + &pointers;
        let text = parts.text();
        let tokens = count_tokens(&text);
        if tokens <= max_tokens {
            return Briefing {
                text,
                tokens,
                memory_ids,
                left_out,
                drafts_matching,
                changed_here: Vec::new(),
                parts: Some(parts),
            };
        }
        if commits.pop().is_some() {
            continue;
        }
        match chosen.pop() {
            Some(_) => left_out += 1,
            None if counts_drafts => counts_drafts = false,
            None => pointers.clear(),
        }
    }
    Briefing { left_out, drafts_matching, ..Briefing::default() }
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
