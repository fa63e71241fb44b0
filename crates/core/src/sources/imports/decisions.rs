//! Reading a decision record.

use itertools::Itertools;
use regex::regex;

use super::formats::{file_name, first_heading};
use crate::{
    limits,
    memories::{Kind, Remember},
    sources::markdown::{
        front_matter,
        nodes::{Shape, nodes},
        with_dashes,
    },
    text::shorten,
};

/// Where a record names several, as one with a history does, the last of these holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Status {
    Draft,
    Proposed,
    Accepted,
    #[strum(to_string = "on hold")]
    OnHold,
    #[strum(to_string = "partly superseded")]
    PartlySuperseded,
    Rejected,
    Withdrawn,
    Deprecated,
    Superseded,
}

const SPELLINGS: [(Status, &str); 9] = [
    (Status::Draft, "draft|wip"),
    (Status::Proposed, "proposed|proposal|pending|under review|in review|under discussion"),
    (Status::Accepted, "accepted|approved|adopted|decided|implemented|active|done"),
    (Status::OnHold, "on hold|deferred|postponed"),
    (Status::PartlySuperseded, "partly super|partially super|superseded in part"),
    (Status::Rejected, "rejected|declined|not accepted"),
    (Status::Withdrawn, "withdrawn|abandoned|cancelled|canceled|reverted"),
    (Status::Deprecated, "deprecated|obsolete|outdated|retired|archived"),
    (Status::Superseded, "superseded|superceded|superseeded|replaced by"),
];

pub(super) fn read(path: &str, text: &str) -> Remember {
    let (matter, body) = front_matter::split(text).unwrap_or(("", text));
    let mut body = with_dashes(body);
    let title = first_heading(&body).map(|(title, range)| {
        body.replace_range(range, "");
        title
    });
    for node in nodes(&body).iter().rev() {
        if let Shape::Heading(level @ 1..=6) = node.shape {
            let heading = format!("{} {}", "#".repeat(level), node.words.trim());
            body.replace_range(node.range.clone(), &heading);
        }
    }
    // A passage of a record that no longer holds must say so.
    let status = status(matter, &body).filter(|&status| status != Status::Accepted);
    let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
    let room = limits::TITLE_CHARS - status.len().max(15);
    let title = shorten(&title.unwrap_or_else(|| file_name(path).into()), room);
    let is_long = body.chars().count() > limits::CONTENT_CHARS;
    Remember {
        content: body.trim().lines().map(str::trim_end).join("\n"),
        kind: Some(if is_long { Kind::Document } else { Kind::Decision }),
        title: Some(title + &status),
        context: Some(format!("Decision record {}", file_name(path))),
        tags: vec!["adr".into()],
        attributes: front_matter::keys(matter),
        ..Remember::default()
    }
}

/// Lower-case words, with the marks that separate a line's clauses or a table's cells as `|`.
fn plain_words(line: &str) -> String {
    let noise_pattern =
        regex!(r"~~.*?~~|<(?:s|del)>.*?</(?:s|del)>|<[^>]*>|\[ \].*|\[x\]|\]\([^)]*\)");
    let line = line.to_lowercase().replace("->", "|").replace([':', ',', ';', '.', '(', '→'], "|");
    let line = noise_pattern.replace_all(&line, " ").into_owned();
    let words = |clause: &str| {
        clause.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).join(" ")
    };
    line.split('|').map(words).filter(|clause| !clause.is_empty()).join("|")
}

/// The status that a clause starts with, after any date.
fn named_by(clause: &str) -> Option<Status> {
    const SUBJECTS: &str = "this|adr|decision|record|is|was|has|been|now|and|later|then";
    let is_filler = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_digit()) || SUBJECTS.split('|').contains(word)
    };
    let clause = clause.split(' ').skip_while(is_filler).join(" ");
    let is_named = |spellings: &str| spellings.split('|').any(|word| clause.starts_with(word));
    SPELLINGS.iter().find(|(_, spellings)| is_named(spellings)).map(|&(status, _)| status)
}

/// The statuses in a line that is about the status. An empty "Superseded by:" from a template is none.
fn named_in(line: &str) -> Vec<Status> {
    let successor = line.split_once("ed by").map(|(_, rest)| rest.trim_matches(['|', ' ']));
    if successor.is_some_and(|rest| ["", "none", "n a", "na", "null", "nothing"].contains(&rest)) {
        return line
            .split('|')
            .take_while(|clause| !clause.contains("ed by"))
            .filter_map(named_by)
            .collect();
    }
    // What this record supersedes has a status of its own.
    let is_about_itself = |clause: &&str| {
        !["supersedes", "supercedes", "replaces", "amends"].iter().any(|verb| clause.contains(verb))
    };
    let mut clauses = line.split('|');
    let first =
        clauses.next().filter(|clause| is_about_itself(clause) || named_by(clause).is_some());
    let rest = clauses.take_while(|clause| {
        first.is_some_and(|it| is_about_itself(&it)) && is_about_itself(clause)
    });
    first.into_iter().chain(rest).filter_map(named_by).collect()
}

pub(crate) fn status(matter: &str, body: &str) -> Option<Status> {
    #[derive(PartialEq)]
    enum Part {
        /// Above the first section.
        Top,
        Status,
        Other,
    }
    let mut found = Vec::new();
    let mut part = Part::Top;
    let mut has_field = false;
    let mut in_code = false;
    let mut status_column = None;
    for written in matter.lines().chain(body.lines()).map(str::trim) {
        in_code ^= written.starts_with("```") || written.starts_with("~~~");
        let line = plain_words(written);
        if in_code || line.is_empty() {
            continue;
        }
        let cells = || written.split('|').map(plain_words);
        let field = line
            .strip_prefix("status")
            .filter(|rest| rest.is_empty() || rest.starts_with(['|', ' ']));
        if written.starts_with(['#', '=']) {
            part = Part::Other;
        }
        if let Some(column) = status_column.take() {
            found.extend(named_in(&cells().nth(column).unwrap_or_default()));
        } else if line == "status" && !has_field {
            part = Part::Status;
        } else if let Some(statuses) = field
            .map(|value| named_in(value.trim_start_matches(['|', ' '])))
            .filter(|it| !it.is_empty())
        {
            // Later ones belong to the options that were weighed.
            if !has_field || part != Part::Other {
                found.extend(statuses);
            }
        } else if part != Part::Other && written.starts_with('|') && cells().contains("status") {
            status_column = cells().position(|cell| cell == "status");
        } else if part == Part::Status {
            found.extend(named_in(&line));
        } else {
            // Elsewhere only a banner counts, or a link to the record that took its place.
            let is_a_banner = part == Part::Top
                && (written.starts_with(['>', '*', '_']) || line.starts_with("this "));
            let is_a_link =
                ["superseded by", "superceded by"].iter().any(|it| line.starts_with(it));
            if is_a_banner || is_a_link {
                found.extend(
                    named_in(&line).into_iter().filter(|&status| status > Status::Accepted),
                );
            }
        }
        has_field |= !found.is_empty();
    }
    found.into_iter().max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_that_holds_is_found_in_its_usual_forms() {
        for (matter, top, expected) in [
            ("", "## Status\n\nAccepted\n\nSuperseded by [11. Images](0011.md)", " (superseded)"),
            ("", "## Status\n\nAccepted\n\nSuperceded by [11. Images](0011.md)", " (superseded)"),
            ("", "## Status\n\nAccepted\n\nSupersedes [2. Deprecated hosts](0002.md)", ""),
            ("", "## Status\n\n~~Proposed~~ Accepted", ""),
            ("", "## Status\n\n~~Accepted~~ Deprecated (no successor)", " (deprecated)"),
            ("", "## Status\n\n- 2020-01-05 Proposed\n- 2020-02-01 Accepted", ""),
            ("", "## Status\n\n- [x] Proposed\n- [ ] Rejected", " (proposed)"),
            (
                "",
                "## Status\n\nAccepted, and partially superseded by ADR 9",
                " (partly superseded)",
            ),
            ("", "## Status: ❌ Rejected", " (rejected)"),
            ("", "Status\n------\nWithdrawn", " (withdrawn)"),
            ("", "* Status: superseded by [ADR-5](5.md)\n* Date: 2020-01-05", " (superseded)"),
            ("", "**Status**: On hold", " (on hold)"),
            ("", "**Status:** Accepted\n**Superseded by:** N/A", ""),
            ("", "| Field | Value |\n|---|---|\n| **Status** | Deprecated |", " (deprecated)"),
            ("", "| Date | Status |\n|---|---|\n| 2020 | Rejected |", " (rejected)"),
            ("", "> **Note:** This decision has been superseded by ADR 7.", " (superseded)"),
            ("", "## Status\nAccepted\n## Options\n### SFTP\nStatus: rejected", ""),
            ("", "## Example\n```\nstatus: rejected\n```", ""),
            ("", "## Status\nAccepted\n## Links\n* Superseded by [ADR-5](5.md)", " (superseded)"),
            ("---\nstatus: \"proposed\"\n---\n", "", " (proposed)"),
            ("---\nstatus: accepted\nsuperseded_by: 0011\n---\n", "", " (superseded)"),
            ("---\nstatus: accepted\nsuperseded-by:\n---\n", "", ""),
        ] {
            let record =
                format!("{matter}# FTP\n\n{top}\n\n## Decision\n\nRejected uploads are retried.\n");
            assert_eq!(read("4.md", &record).title.unwrap(), format!("FTP{expected}"), "{record}");
        }
    }
}
