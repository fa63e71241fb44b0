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

/// Where a record names several statuses, as one with a history does, the one that is declared last
/// here holds.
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

/// A title leaves at least this much room for a status such as " (superseded)".
const STATUS_CHARS: usize = 15;

pub(super) fn read(path: &str, text: &str) -> Remember {
    let (matter, body) = front_matter::split(text).unwrap_or(("", text));
    let mut body = with_dashes(body);
    let title = match first_heading(&body) {
        Some((heading, range)) => {
            body.replace_range(range, "");
            heading
        }
        None => file_name(path).into(),
    };
    write_headings_with_hashes(&mut body);
    // A passage of a record that no longer holds must say so.
    let suffix = match status(matter, &body) {
        None | Some(Status::Accepted) => String::new(),
        Some(status) => format!(" ({status})"),
    };
    let title = shorten(&title, limits::TITLE_CHARS - suffix.len().max(STATUS_CHARS));
    let is_long = body.chars().count() > limits::CONTENT_CHARS;
    Remember {
        content: body.trim().lines().map(str::trim_end).join("\n"),
        kind: Some(if is_long { Kind::Document } else { Kind::Decision }),
        title: Some(title + &suffix),
        context: Some(format!("Decision record {}", file_name(path))),
        tags: vec!["adr".into()],
        attributes: front_matter::keys(matter),
        ..Remember::default()
    }
}

/// Rewrites each heading as `## Words`, also one that is underlined or in HTML.
fn write_headings_with_hashes(body: &mut String) {
    // Going backwards keeps the ranges of the earlier nodes valid.
    for node in nodes(body).iter().rev() {
        if let Shape::Heading(level @ 1..=6) = node.shape {
            let heading = format!("{} {}", "#".repeat(level), node.words.trim());
            body.replace_range(node.range.clone(), &heading);
        }
    }
}

/// Lower-case words, with the marks that separate a line's clauses or a table's cells as `|`.
fn plain_words(line: &str) -> String {
    // This is struck-out text, HTML tags, an unticked option, a tick, and the target of a link.
    let noise_pattern =
        regex!(r"~~.*?~~|<(?:s|del)>.*?</(?:s|del)>|<[^>]*>|\[ \].*|\[x\]|\]\([^)]*\)");
    let line = line.to_lowercase().replace("->", "|");
    let line = noise_pattern.replace_all(&line, " ").replace([':', ',', ';', '.', '(', '→'], "|");
    let words = |clause: &str| {
        clause.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join(" ")
    };
    line.split('|').map(words).filter(|clause| !clause.is_empty()).join("|")
}

/// The status that a clause starts with, after any date.
fn named_by(clause: &str) -> Option<Status> {
    const FILLERS: &str = "this|adr|decision|record|is|was|has|been|now|and|later|then";
    let is_filler = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_digit()) || FILLERS.split('|').contains(word)
    };
    let clause = clause.split(' ').skip_while(is_filler).join(" ");
    let is_named = |spellings: &str| spellings.split('|').any(|word| clause.starts_with(word));
    SPELLINGS.iter().find(|(_, spellings)| is_named(spellings)).map(|&(status, _)| status)
}

/// The statuses in a line that is about the status. An empty "Superseded by:" from a template is none.
fn named_in(line: &str) -> Vec<Status> {
    const NO_SUCCESSOR: [&str; 6] = ["", "none", "n a", "na", "null", "nothing"];
    // "ed by" ends "replaced by" and every spelling of "superseded by".
    if let Some((_, successor)) = line.split_once("ed by")
        && NO_SUCCESSOR.contains(&successor.trim_matches(['|', ' ']))
    {
        let before = line.split('|').take_while(|clause| !clause.contains("ed by"));
        return before.filter_map(named_by).collect();
    }
    let mut statuses = Vec::new();
    for (index, clause) in line.split('|').enumerate() {
        // What this record supersedes has a status of its own, so the line counts only up to there.
        let names_another_record = ["supersedes", "supercedes", "replaces", "amends"]
            .iter()
            .any(|verb| clause.contains(verb));
        if index == 0 || !names_another_record {
            statuses.extend(named_by(clause));
        }
        if names_another_record {
            break;
        }
    }
    statuses
}

/// The statuses in a line such as "Status: accepted". Any other line has none.
fn named_in_field(line: &str) -> Vec<Status> {
    match line.strip_prefix("status") {
        Some(value) if value.starts_with(['|', ' ']) => {
            named_in(value.trim_start_matches(['|', ' ']))
        }
        _ => Vec::new(),
    }
}

/// Returns the status that a record gives itself, in a field, a table, a section or a banner.
pub(crate) fn status(matter: &str, body: &str) -> Option<Status> {
    #[derive(PartialEq)]
    enum Section {
        /// Above the first heading.
        Top,
        Status,
        Other,
    }
    let mut found = Vec::new();
    let mut section = Section::Top;
    let mut in_code = false;
    // A table's header row sets this for the row below it.
    let mut status_column = None;
    for written in matter.lines().chain(body.lines()).map(str::trim) {
        if written.starts_with("```") || written.starts_with("~~~") {
            in_code = !in_code;
        }
        let line = plain_words(written);
        if in_code || line.is_empty() {
            continue;
        }
        if written.starts_with(['#', '=']) {
            section = Section::Other;
        }
        let cells = || written.split('|').map(plain_words);
        let in_field = named_in_field(&line);
        if let Some(column) = status_column.take() {
            found.extend(named_in(&cells().nth(column).unwrap_or_default()));
        } else if line == "status" && found.is_empty() {
            section = Section::Status;
        } else if !in_field.is_empty() {
            // Later fields belong to the options that were weighed.
            if found.is_empty() || section != Section::Other {
                found.extend(in_field);
            }
        } else if section != Section::Other
            && written.starts_with('|')
            && cells().contains("status")
        {
            status_column = cells().position(|cell| cell == "status");
        } else if section == Section::Status {
            found.extend(named_in(&line));
        } else {
            // Elsewhere only a banner counts, or a link to the record that took its place.
            let is_a_banner = section == Section::Top
                && (written.starts_with(['>', '*', '_']) || line.starts_with("this "));
            let is_a_link = line.starts_with("superseded by") || line.starts_with("superceded by");
            if is_a_banner || is_a_link {
                let statuses = named_in(&line).into_iter();
                found.extend(statuses.filter(|&status| status > Status::Accepted));
            }
        }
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
            ("", "Status: accepted, see [the plan](rejected-options.md)", ""),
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
