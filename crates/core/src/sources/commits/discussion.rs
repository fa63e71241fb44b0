//! What is kept of a pull request's words, and how they are cut into passages.

use itertools::Itertools;
use regex::regex;

use super::{
    CommitKind, Evidence, NewCommit,
    messages::{self, MIN_WORDS, is_safe_path, masked, word_count},
    pull_requests::{MAX_PARTS, NewPullRequest, NewThread},
};
use crate::{
    limits,
    search::recall::{PullRequestPlace, PullRequestSection},
    text::{injection::reads_like_an_order, shorten},
};

/// A recall shows a passage of this length whole.
const PASSAGE_BYTES: usize = 780;
const COMMENT_CHARS: usize = 4_000;
const OUTCOME_CHARS: usize = 300;
/// A passage that holds this much of its thread's last reply needs no outcome beside it.
const OUTCOME_START_BYTES: usize = OUTCOME_CHARS / 3;
const LINE_CHARS: usize = 160;
/// Of the code that a passage is on and the comment that it answers, this much helps to find it.
const CONTEXT_BYTES: usize = 240;
/// A longer block of code is a patch or a log, whose start is enough.
const CODE_LINES: usize = 8;

/// Returns what a comment or a description says. Quotes of others, markup, checklists and words of approval go.
fn said(text: &str) -> String {
    let generated = regex!(
        r"(?is)<!--[^>]*(?:auto-generated|\b(?:start|begin)\b)[^>]*-->.*?<!--[^>]*\bend\b[^>]*-->"
    );
    let markup = regex!(
        r"(?s)<!--.*?(?:-->|\z)|!\[[^\]]*\]\([^)]*\)|</?(?:details|summary|img|sub|br|p)\b[^>]*>"
    );
    let text = masked(text);
    let text = generated.replace_all(&text, "");
    let text = markup.replace_all(&text, "");
    let lines = authors_lines(&text);
    let lines = without_empty_headings(&lines).into_iter();
    let text = lines.dedup_by(|a, b| a.is_empty() && b.is_empty()).join("\n");
    shorten(text.trim(), COMMENT_CHARS)
}

/// Leaves out quotes, checklists, slash commands, words of approval, and the ends of long code blocks.
fn authors_lines(text: &str) -> Vec<String> {
    let approval = regex!(
        r"(?i)^\W*(?:(?:lgtm|looks (?:good|great|fine)(?: to me)?|(?:concept |approach |tested |code review |re-?|ut|t|cr)*ack|approved?|ship it|thanks?(?: you)?)(?: [0-9a-f]{6,40}\b[\s.,!:;-]*|\s*(?:[.,!:;]+\s*|- |$)))+"
    );
    let noise = regex!(r"^\s*(?:>|[-*] \[[ xX]\]|/[a-z-]+( \S+)?$|-{3,}$|\+1$)");
    let mut lines = Vec::<String>::new();
    // How many lines of the open block of code have gone by.
    let mut code_lines = None;
    for line in text.lines().map(str::trim_end) {
        if line.trim_start().starts_with("```") {
            code_lines = if code_lines.is_some() { None } else { Some(0) };
            lines.push(line.into());
        } else if let Some(count) = &mut code_lines {
            *count += 1;
            if *count <= CODE_LINES {
                lines.push(line.into());
            }
        } else if !noise.is_match(line) {
            lines.push(approval.replace(line, "").into());
        }
    }
    lines
}

/// A template leaves headings with nothing under them.
fn without_empty_headings(lines: &[String]) -> Vec<&String> {
    let is_heading = |line: &String| regex!(r"^#{1,6} ").is_match(line);
    let mut kept = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let is_empty_heading = is_heading(line)
            && lines[at + 1..].iter().find(|next| !next.is_empty()).is_none_or(is_heading);
        if !is_empty_heading {
            kept.push(line);
        }
    }
    kept
}

/// Joins paragraphs into passages. One that is too long is cut after a sentence, or else after a word.
fn passages<'a>(paragraphs: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut passages = Vec::<String>::new();
    for mut rest in paragraphs {
        while !rest.is_empty() {
            let mut end = rest.floor_char_boundary(PASSAGE_BYTES);
            if end < rest.len() {
                let window = &rest[..end];
                // A break in the first third would leave too short a piece.
                let break_at = ["\n\n", ". ", "\n", " "]
                    .iter()
                    .find_map(|mark| window.rfind(mark).filter(|at| *at > end / 3));
                end = break_at.map_or(end, |at| at + 1);
            }
            let piece = rest[..end].trim();
            rest = rest[end..].trim_start();
            match passages.last_mut() {
                Some(last) if last.len() + "\n\n".len() + piece.len() <= PASSAGE_BYTES => {
                    last.push_str("\n\n");
                    last.push_str(piece);
                }
                _ => passages.push(piece.into()),
            }
        }
    }
    passages
}

fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn first_line(text: &str, chars: usize) -> String {
    shorten(masked(text).lines().next().unwrap_or_default().trim(), chars)
}

impl NewThread {
    /// Returns `None` if it says nothing.
    fn cleaned(self) -> Option<Self> {
        let comments = Vec::from_iter(
            self.comments
                .iter()
                .map(|comment| said(comment))
                .filter(|comment| word_count(comment) > 0),
        );
        let code = |line: Option<String>| {
            line.map(|line| first_line(&line, LINE_CHARS)).filter(|line| word_count(line) > 0)
        };
        if comments.iter().map(|comment| word_count(comment)).sum::<usize>() < MIN_WORDS {
            return None;
        }
        Some(Self {
            url: self.url,
            path: self.path.filter(|path| is_safe_path(path)),
            line: code(self.line),
            definition: code(self.definition),
            comments,
        })
    }
}

impl NewPullRequest {
    /// Keeps what explains something, with no credential or address in it.
    pub fn cleaned(self) -> Self {
        let messages = self.messages.iter().map(|message| messages::cleaned(message));
        Self {
            title: first_line(&self.title, limits::TITLE_CHARS),
            description: said(&self.description),
            messages: messages
                .filter(|message| word_count(message) >= MIN_WORDS)
                .unique()
                .take(MAX_PARTS)
                .collect(),
            threads: self
                .threads
                .into_iter()
                .filter_map(NewThread::cleaned)
                .take(MAX_PARTS)
                .collect(),
            ..self
        }
    }

    fn part(&self, section: PullRequestSection, url: &str, passage: String) -> Evidence {
        let place = PullRequestPlace {
            number: self.number,
            title: self.title.clone(),
            section,
            url: url.into(),
            outcome: None,
        };
        let commit = NewCommit {
            commit: self.commit.clone(),
            committed_at: self.merged_at,
            message: passage,
            paths: Vec::new(),
        };
        let heading = if commit.message.starts_with(&self.title) {
            String::new()
        } else {
            self.title.clone()
        };
        Evidence {
            heading,
            commit,
            kind: CommitKind::Change,
            reverts: None,
            flagged: false,
            place: Some(place),
        }
    }

    /// `previous` is the thread before it.
    fn parts_of_thread(&self, thread: &NewThread, previous: Option<&NewThread>) -> Vec<Evidence> {
        let section = if thread.path.is_some() {
            PullRequestSection::Thread
        } else {
            PullRequestSection::Comment
        };
        let line = thread.line.as_ref().map(|line| format!("> {line}"));
        let cut = passages(line.iter().chain(&thread.comments).map(String::as_str));
        let last_reply = thread.comments[1..].last();
        // Comments on the whole pull request have no threads, so one that follows a question is taken to answer it.
        let question = match previous {
            _ if thread.path.is_some() => thread.comments.first(),
            Some(NewThread { path: None, comments, .. }) => {
                comments.last().filter(|comment| comment.contains('?'))
            }
            _ => None,
        };
        let contexts = [thread.definition.as_ref(), thread.line.as_ref(), question];
        let mut parts = Vec::new();
        for passage in cut {
            let mut part = self.part(section, &thread.url, passage);
            for context in contexts.into_iter().flatten() {
                let start = start_of(context, CONTEXT_BYTES);
                if !part.commit.message.contains(start) {
                    part.heading += &format!("\n{start}");
                }
            }
            part.commit.paths.extend(thread.path.clone());
            if let Some(reply) = last_reply
                && !part.commit.message.contains(start_of(reply, OUTCOME_START_BYTES))
                && let Some(place) = &mut part.place
            {
                place.outcome = Some(shorten(&reply.split_whitespace().join(" "), OUTCOME_CHARS));
            }
            parts.push(part);
        }
        parts
    }

    /// Returns the passages to store, of which there is at least one.
    pub fn into_parts(self) -> Vec<Evidence> {
        let this = self.cleaned();
        let title = if this.title.is_empty() {
            format!("Pull request {}", this.number)
        } else {
            this.title.clone()
        };
        let mut parts = Vec::new();
        for passage in passages([title.as_str(), &this.description]) {
            parts.push(this.part(PullRequestSection::Description, &this.url, passage));
        }
        for passage in this.messages.iter().flat_map(|message| passages([message.as_str()])) {
            parts.push(this.part(PullRequestSection::Commit, &this.url, passage));
        }
        let mut previous = None;
        for thread in &this.threads {
            parts.extend(this.parts_of_thread(thread, previous));
            previous = Some(thread);
        }
        parts.truncate(MAX_PARTS);
        for part in &mut parts {
            let outcome = part.place.as_ref().and_then(|place| place.outcome.as_ref());
            let mut shown = [&part.commit.message, &this.title]
                .into_iter()
                .chain(&part.commit.paths)
                .chain(outcome);
            part.flagged = shown.any(|text| reads_like_an_order(text));
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_a_person_said_is_kept() {
        for (written, expected) in [
            ("LGTM, thanks!", ""),
            ("utACK 0a1b2c3d4e", ""),
            ("+1", ""),
            ("Thanks for the patch", "Thanks for the patch"),
            ("1. Lock the row first", "1. Lock the row first"),
            ("Acknowledge each message once", "Acknowledge each message once"),
            ("Looks good to me. The lock must come first.", "The lock must come first."),
            ("> Why five?\r\n\r\nThe bank blocks the sixth.", "The bank blocks the sixth."),
            (
                "## Why\n<!-- Say why -->\nIt timed out.\n\n## Checklist\n- [x] Tests\n",
                "## Why\n\nIt timed out.",
            ),
            (
                "Mine.\n<!-- This is an auto-generated comment -->\nA summary\n<!-- end of auto-generated comment -->",
                "Mine.",
            ),
            ("Ask ops@example.com", "Ask [address]"),
            ("It is late <private>as I\n\nwas ill</private>.", "It is late [redacted]."),
        ] {
            assert_eq!(said(written), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn passages_fit_and_lose_no_word(
            paragraphs in prop::collection::vec("([a-zé]{1,9}[ .\n]{1,2}){1,300}", 1..4),
        ) {
            let cut = passages(paragraphs.iter().map(String::as_str));
            prop_assert!(cut.iter().all(|passage| passage.len() <= PASSAGE_BYTES));
            let letters = |texts: &[String]| texts.concat().split_whitespace().join("");
            prop_assert_eq!(letters(&cut), letters(&paragraphs));
        }
    }
}
