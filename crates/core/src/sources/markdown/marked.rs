//! The marked block that `md export` owns in a file.
//!
//! Every line of a memory is indented there, so no text can pass for a marker, and entries are read
//! back line by line rather than as Markdown.

use std::ops::Range;

use itertools::Itertools;
use pulldown_cmark::Event;

use super::{Lines, headings::section, parser, plain};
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
    let title =
        state.title.iter().map(|title| format!("**{}**\n\n", title.split_whitespace().join(" ")));
    let content = trimmed(&state.content.replace("\r\n", "\n").replace('\r', "\n"));
    // The paths are listed, or a rule for one folder would read as a rule for all.
    let paths: Vec<String> = state
        .chosen_anchors()
        .iter()
        .map(|it| format!("`{}`", it.path.replace(char::is_control, " ")))
        .collect();
    let scope =
        if paths.is_empty() { String::new() } else { format!("{APPLIES_TO}{}", paths.join(", ")) };
    trimmed(&(title.collect::<String>() + &content + &scope))
}

fn trimmed(text: &str) -> String {
    text.lines().map(str::trim_end).join("\n").trim_matches('\n').to_owned()
}

impl MarkedMemory {
    /// Its title and content. A bold first line is a title, and a last line its anchors, unless `like` has none.
    pub fn parts(&self, like: Option<&State>) -> (Option<String>, String) {
        let titled = like.is_none_or(|it| it.title.is_some());
        self.split(titled, like.is_some_and(|it| !it.chosen_anchors().is_empty()))
    }

    /// Its title and content, without a last line that lists its anchors.
    pub fn unscoped_parts(&self) -> (Option<String>, String) {
        self.split(true, true)
    }

    fn split(&self, titled: bool, anchored: bool) -> (Option<String>, String) {
        let scoped = self
            .text
            .rsplit_once(APPLIES_TO)
            .filter(|(_, paths)| anchored && !paths.contains('\n'));
        let text = scoped.map_or(self.text.as_str(), |(text, _)| text);
        let (first, rest) = text.split_once("\n\n").unwrap_or_default();
        match first
            .strip_prefix("**")
            .and_then(|it| it.strip_suffix("**"))
            .filter(|it| titled && !it.contains('\n'))
        {
            Some(title) => (Some(title.to_owned()), rest.to_owned()),
            None => (None, text.to_owned()),
        }
    }
}

fn render<'a>(memories: impl Iterator<Item = (&'a MemoryId, i32, &'a State)>) -> String {
    let mut text = format!("{BEGIN} (after editing an entry, run: teamlore md import) -->\n");
    let mut last_kind = None;
    for (id, version, state) in memories {
        if last_kind.replace(state.kind) != Some(state.kind) {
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

/// From the start of the first marker to the end of the last. Markers in a code block do not count.
fn find(text: &str) -> Result<Option<Range<usize>>> {
    let marker = |from: usize, start: &str| {
        let html = parser(&text[from..])
            .into_offset_iter()
            .filter(|(event, _)| matches!(event, Event::Html(_)));
        let starts_a_line = |&at: &usize| at == from || text[..at].ends_with(['\n', '\r']);
        html.map(|(_, range)| from + range.start)
            .filter(starts_a_line)
            .find(|&at| text[at..].starts_with(start))
    };
    let from = text.len() - text.trim_start_matches('\u{feff}').len();
    let broken =
        |what: &str| Error::invalid(format!("The file has {what}. Mend or remove the markers."));
    let Some(begin) = marker(from, BEGIN) else {
        return marker(from, END)
            .map_or(Ok(None), |_| Err(broken("a `teamlore:end` marker and no `teamlore:begin`")));
    };
    let end = text[begin..].find(&format!("\n{END}")).map(|at| begin + at + 1);
    let end = end.ok_or_else(|| broken("a `teamlore:begin` marker and no `teamlore:end`"))?;
    let end = text[end..].find(['\r', '\n']).map_or(text.len(), |length| end + length);
    if text[begin..end].contains(&format!("\n{BEGIN}")) || marker(end, BEGIN).is_some() {
        return Err(broken("two `teamlore:begin` markers"));
    }
    Ok(Some(begin..end))
}

/// `file` with these memories in its marked block, and every other byte as it was.
pub fn write<'a>(
    file: &str,
    memories: impl Iterator<Item = (&'a MemoryId, i32, &'a State)>,
) -> Result<String> {
    let newline = if file.split_inclusive('\n').next().is_some_and(|it| it.ends_with("\r\n")) {
        "\r\n"
    } else {
        "\n"
    };
    let block = render(memories).replace('\n', newline);
    if let Some(old) = find(file)? {
        return Ok([&file[..old.start], &block, &file[old.end..]].concat());
    }
    let gap =
        newline.repeat(if file.is_empty() { 0 } else { 2 - usize::from(file.ends_with('\n')) });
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
    pub lines: Option<Lines>,
}

pub fn read(file: &str) -> Result<Marked> {
    let text = plain(file);
    let Some(range) = find(&text)? else { return Ok(Marked { rest: text, ..Marked::default() }) };
    let first = text[..range.start].matches('\n').count() + 1;
    let inside: Vec<&str> = text[range.clone()].split('\n').collect();
    let mut entries = Vec::new();
    let mut kept = vec![""; inside.len()];
    let mut at = 1;
    while at + 1 < inside.len() {
        let line = inside[at];
        let Some(comment) = line.strip_prefix(ENTRY) else {
            let is_section = |kind: &Kind| line.trim_end() == format!("## {}", section(*kind));
            kept[at] = if <Kind as strum::VariantArray>::VARIANTS.iter().any(is_section) {
                ""
            } else {
                line
            };
            at += 1;
            continue;
        };
        // A formatter may put a blank line after the comment, or change the bullet.
        let start =
            at + 1 + inside[at + 1..].iter().take_while(|line| line.trim().is_empty()).count();
        let opening =
            ["- ", "* ", "+ "].iter().find_map(|bullet| inside[start].strip_prefix(bullet));
        let (Some(opening), Some(mut entry)) = (opening, identity(comment)) else {
            kept[at] = line;
            at += 1;
            continue;
        };
        let continues = |line: &&&str| line.trim().is_empty() || line.starts_with("  ");
        let more: Vec<&str> = inside[start + 1..]
            .iter()
            .take_while(continues)
            .map(|line| line.strip_prefix("  ").unwrap_or(""))
            .collect();
        entry.text = trimmed(&format!("{opening}\n{}", more.join("\n")));
        entry.lines = [first + start, first + start + entry.text.matches('\n').count()];
        entries.push(entry);
        at = start + 1 + more.len();
    }
    let rest = [&text[..range.start], &kept.join("\n"), &text[range.end..]].concat();
    Ok(Marked { entries, rest, lines: Some([first, first + inside.len() - 1]) })
}

fn identity(comment: &str) -> Option<MarkedMemory> {
    let mut words = comment.split_whitespace();
    let id = words.next()?.parse().ok()?;
    let version = words.next()?.strip_prefix("version=")?.parse().ok()?;
    let kind = serde_json::from_value(words.next()?.strip_prefix("kind=")?.into()).ok()?;
    Some(MarkedMemory { lines: [0, 0], id, version, kind, text: String::new() })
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
