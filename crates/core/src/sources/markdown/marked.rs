//! The marked block that `md export` owns in a file.
//!
//! Every line of a memory is indented there, so no text can pass for a marker, and entries are read
//! back line by line rather than as Markdown.

use std::ops::Range;

use itertools::Itertools;
use pulldown_cmark::Event;

use super::{Lines, gap_after, headings::section, nodes::tidied, parser, plain};
use crate::{
    Error, Result,
    id::MemoryId,
    memories::{Kind, State},
};

const BEGIN: &str = "<!-- teamlore:begin";
const END: &str = "<!-- teamlore:end";
const APPLIES_TO: &str = "\n\nApplies to: ";
const ENTRY: &str = "<!-- teamlore:id=";

#[derive(Clone, Debug, PartialEq)]
pub struct MarkedMemory {
    pub lines: Lines,
    pub id: MemoryId,
    pub version: i32,
    pub kind: Kind,
    pub text: String,
}

/// What an entry shows of a memory.
pub fn entry_text(state: &State) -> String {
    let mut text = String::new();
    if let Some(title) = &state.title {
        text += &format!("**{}**\n\n", title.split_whitespace().join(" "));
    }
    let content = state.content.replace("\r\n", "\n").replace('\r', "\n");
    text += &tidied(content.lines());
    // The paths are listed, or a rule for one folder would read as a rule for all.
    let paths: Vec<String> = state
        .chosen_anchors()
        .iter()
        .map(|anchor| format!("`{}`", anchor.path.replace(char::is_control, " ")))
        .collect();
    if !paths.is_empty() {
        text += &format!("{APPLIES_TO}{}", paths.join(", "));
    }
    tidied(text.lines())
}

impl MarkedMemory {
    /// Returns its title and content. A bold first line is a title, unless the `stored` memory has
    /// none. A last line that lists anchors is left out only if the `stored` memory has some.
    pub fn parts(&self, stored: Option<&State>) -> (Option<String>, String) {
        let has_anchors = stored.is_some_and(|state| !state.chosen_anchors().is_empty());
        let text = if has_anchors { self.without_anchors() } else { self.text.as_str() };
        let may_have_title = stored.is_none_or(|state| state.title.is_some());
        if may_have_title { split_title(text) } else { (None, text.to_owned()) }
    }

    /// Its title and content, without a last line that lists its anchors.
    pub fn unscoped_parts(&self) -> (Option<String>, String) {
        split_title(self.without_anchors())
    }

    fn without_anchors(&self) -> &str {
        match self.text.rsplit_once(APPLIES_TO) {
            Some((text, paths)) if !paths.contains('\n') => text,
            _ => &self.text,
        }
    }
}

/// Splits off a first paragraph that is one bold line.
fn split_title(text: &str) -> (Option<String>, String) {
    if let Some((first, rest)) = text.split_once("\n\n")
        && let Some(title) = first.strip_prefix("**").and_then(|bold| bold.strip_suffix("**"))
        && !title.contains('\n')
    {
        return (Some(title.to_owned()), rest.to_owned());
    }
    (None, text.to_owned())
}

/// Writes the block. Each memory comes as its id, its version and its state.
fn render<'a>(memories: impl Iterator<Item = (&'a MemoryId, i32, &'a State)>) -> String {
    let mut text = format!("{BEGIN} (after editing an entry, run: teamlore md import) -->\n");
    let mut last_kind = None;
    for (id, version, state) in memories {
        if last_kind != Some(state.kind) {
            last_kind = Some(state.kind);
            text += &format!("\n## {}\n", section(state.kind));
        }
        text += &format!("\n{ENTRY}{id} version={version} kind={} -->\n", state.kind);
        for (index, line) in entry_text(state).lines().enumerate() {
            let lead = if index == 0 {
                "- "
            } else if line.is_empty() {
                ""
            } else {
                "  "
            };
            text += &format!("{lead}{line}\n");
        }
    }
    text + &format!("\n{END} -->")
}

/// Returns where the first line at or after `from` starts that has `marker` as HTML, and so not as code.
fn find_marker(text: &str, from: usize, marker: &str) -> Option<usize> {
    let starts_a_line = |at: usize| at == from || text[..at].ends_with(['\n', '\r']);
    parser(&text[from..])
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Html(_)))
        .map(|(_, range)| from + range.start)
        .find(|&at| starts_a_line(at) && text[at..].starts_with(marker))
}

/// Finds the block, from the start of its first marker to the end of its last.
fn find(text: &str) -> Result<Option<Range<usize>>> {
    let after_bom = text.len() - text.trim_start_matches('\u{feff}').len();
    let broken =
        |what: &str| Error::invalid(format!("The file has {what}. Mend or remove the markers."));
    let Some(begin) = find_marker(text, after_bom, BEGIN) else {
        if find_marker(text, after_bom, END).is_some() {
            return Err(broken("a `teamlore:end` marker and no `teamlore:begin`"));
        }
        return Ok(None);
    };
    let Some(newline) = text[begin..].find(&format!("\n{END}")) else {
        return Err(broken("a `teamlore:begin` marker and no `teamlore:end`"));
    };
    let last_line = begin + newline + 1;
    let end = text[last_line..].find(['\r', '\n']).map_or(text.len(), |length| last_line + length);
    if text[begin..end].contains(&format!("\n{BEGIN}")) || find_marker(text, end, BEGIN).is_some() {
        return Err(broken("two `teamlore:begin` markers"));
    }
    Ok(Some(begin..end))
}

/// `file` with these memories in its marked block, and every other byte as it was.
pub fn write<'a>(
    file: &str,
    memories: impl Iterator<Item = (&'a MemoryId, i32, &'a State)>,
) -> Result<String> {
    let first_line = file.split_inclusive('\n').next().unwrap_or_default();
    let newline = if first_line.ends_with("\r\n") { "\r\n" } else { "\n" };
    let block = render(memories).replace('\n', newline);
    if let Some(old) = find(file)? {
        return Ok([&file[..old.start], &block, &file[old.end..]].concat());
    }
    let gap = gap_after(file, newline);
    let written = [file, &gap, &block, newline].concat();
    match find(&written) {
        Ok(Some(_)) => Ok(written),
        _ => {
            Err(Error::invalid("The file ends inside a code block or a comment. Close that first."))
        }
    }
}

/// A file, taken apart.
#[derive(Debug, Default)]
pub struct Marked {
    pub entries: Vec<MarkedMemory>,
    /// The file with the markers, sections and entries blanked, so that lines keep their numbers.
    pub rest: String,
    /// The lines of the two markers, if the file has a block.
    pub lines: Option<Lines>,
}

pub fn read(file: &str) -> Result<Marked> {
    let text = plain(file);
    let Some(range) = find(&text)? else { return Ok(Marked { rest: text, ..Marked::default() }) };
    let first_line = text[..range.start].matches('\n').count() + 1;
    let inside: Vec<&str> = text[range.clone()].split('\n').collect();
    let end_marker = inside.len() - 1;
    let mut entries = Vec::new();
    let mut kept = vec![""; inside.len()];
    // Line 0 is the begin marker.
    let mut at = 1;
    while at < end_marker {
        if let Some((entry, line_count)) = read_entry(&inside[at..], first_line + at) {
            entries.push(entry);
            at += line_count;
        } else {
            if !is_a_section_heading(inside[at]) {
                kept[at] = inside[at];
            }
            at += 1;
        }
    }
    let rest = [&text[..range.start], &kept.join("\n"), &text[range.end..]].concat();
    Ok(Marked { entries, rest, lines: Some([first_line, first_line + end_marker]) })
}

fn is_a_section_heading(line: &str) -> bool {
    let kinds = <Kind as strum::VariantArray>::VARIANTS;
    kinds.iter().any(|&kind| line.trim_end() == format!("## {}", section(kind)))
}

/// Reads the entry that `lines` start with, if they do, and says how many lines it takes up.
/// `line_number` is that of the first of them in the file.
fn read_entry(lines: &[&str], line_number: usize) -> Option<(MarkedMemory, usize)> {
    let mut words = lines[0].strip_prefix(ENTRY)?.split_whitespace();
    let id = words.next()?.parse().ok()?;
    let version = words.next()?.strip_prefix("version=")?.parse().ok()?;
    let kind = serde_json::from_value(words.next()?.strip_prefix("kind=")?.into()).ok()?;

    // A formatter may put a blank line after the comment, or change the bullet.
    let start = (1..lines.len()).find(|&at| !lines[at].trim().is_empty())?;
    let opening = ["- ", "* ", "+ "].iter().find_map(|bullet| lines[start].strip_prefix(bullet))?;
    let more: Vec<&str> = lines[start + 1..]
        .iter()
        .take_while(|line| line.trim().is_empty() || line.starts_with("  "))
        .map(|line| line.strip_prefix("  ").unwrap_or(""))
        .collect();
    let text = tidied(format!("{opening}\n{}", more.join("\n")).lines());
    let first = line_number + start;
    let last = first + text.matches('\n').count();
    let entry = MarkedMemory { lines: [first, last], id, version, kind, text };
    Some((entry, start + 1 + more.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::memories::Remember;

    const CONTENT: &str = "x?(- |## |  |\t|```|\r|\n|\r\n|<!-- teamlore:end -->|<!-- teamlore:id=|<!--|\\*\\*|é|\\PC){0,20}y";

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn entries_read_back_the_same_and_the_rest_keeps_every_byte(
            memories in prop::collection::vec((CONTENT, prop::option::of("[a-z *]{1,9}")), 0..4),
            before in "\u{feff}?([a-z #-]{0,9}\r?\n){0,3}[a-z]?",
            after in "([a-z #-]{0,9}\r?\n){0,3}",
        ) {
            let id = MemoryId::random();
            let states = Vec::from_iter(memories.into_iter().map(|(content, title)| Remember { content, title, ..Remember::default() }.draft()));
            let export = |file: &str, states: &[State]| write(file, states.iter().map(|state| (&id, 1, state))).unwrap();
            let empty = export(&before, &[]) + &after;
            let full = export(&empty, &states);
            prop_assert!(full.starts_with(&before) && full.ends_with(&after));
            prop_assert_eq!(&export(&full, &[]), &empty);

            let marked = read(&full).unwrap();
            let texts = Vec::from_iter(marked.entries.into_iter().map(|entry| entry.text));
            prop_assert_eq!(texts, Vec::from_iter(states.iter().map(entry_text)));
            let own_text = plain(&format!("{before} {after}"));
            prop_assert!(marked.rest.split_whitespace().eq(own_text.split_whitespace()));
        }
    }

    #[test]
    fn markers_in_code_are_text_and_broken_ones_are_refused() {
        assert_eq!(read("```\n<!-- teamlore:begin -->\n```\n").unwrap().lines, None);
        assert!(read("<!-- teamlore:begin -->\nMy own text.\n").is_err());
        assert!(write("```\nnever closed\n", std::iter::empty()).is_err());
    }
}
