//! Reads a notes file as people leave it, and updates it without undoing their edits.

use std::{collections::BTreeSet, ops::Range, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;

use super::{
    MAX_ENTRIES,
    entry::{Effect, Entry, Target},
};
use crate::{
    Error, Result, limits,
    memories::{Anchor, Kind, Remember},
    text::shorten,
};

pub const FOLDER: &str = ".teamlore/notes";

const HELP: &str = "<!-- What this branch taught. Once it is merged, this joins the team's memory. \
Reword an entry, delete it, or add your own under a new heading. -->";
/// Lists every entry that was ever written, so that a deleted one is not written again.
const WRITTEN: &str = "<!-- Written so far:";

pub fn path_for(branch: &str) -> String {
    let is_safe = |c: char| c.is_alphanumeric() || "._-".contains(c);
    // A file's name is limited to 255 bytes.
    let name: String = branch.chars().map(|c| if is_safe(c) { c } else { '-' }).collect();
    format!("{FOLDER}/{}.md", &name[..name.floor_char_boundary(200)])
}

pub fn is_notes_file(path: &str) -> bool {
    path.strip_prefix(FOLDER).is_some_and(|name| name.starts_with('/') && name.ends_with(".md"))
}

/// One entry as the file has it.
#[derive(Debug)]
pub struct Parsed {
    /// Counted from 0.
    pub lines: Range<usize>,
    /// An error says what to mend. The other entries are still read.
    pub entry: Result<Entry, String>,
    /// Nobody has edited it since it was written.
    is_as_written: bool,
}

/// The entry that is being read.
#[derive(Default)]
struct Reader {
    lines: Range<usize>,
    source: Option<(String, Option<i32>)>,
    checksum: Option<String>,
    effect: Option<Effect>,
    memory: Remember,
    text: Vec<String>,
    has_heading: bool,
    is_quoted: bool,
    /// Whether the next line may still belong to its text.
    is_text_open: bool,
    problem: Option<String>,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(#{1,6})\s+(.*?)\s*$"));
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^<!--\s*((?:mem|prp)_\w+)(?:\s+v(\d{1,9}))?(?:\s+(\w+))?\s*-->\s*$")
});
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^[-*+]\s+(about|replaces|changes|retires|tags|context|source|importance|pinned|expires|attributes):\s*(.*?)\s*$",
    )
});
static TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r"^`?(\w+)`?(?:\s+v(\d{1,9}))?"));
static BULLET: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-*+]\s+"));
static CONFLICT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^<{7} "));

impl Reader {
    fn at(line: usize) -> Self {
        Self { lines: line..line + 1, ..Self::default() }
    }

    /// Reads `Gotcha`, `Gotcha: a title` or `a title`.
    fn read_heading(&mut self, heading: &str) {
        let (first, rest) = heading.split_once(':').unwrap_or((heading, ""));
        let kind = Kind::short()
            .into_iter()
            .find(|kind| kind.to_string().eq_ignore_ascii_case(first.trim()));
        let title = if kind.is_some() { rest } else { heading };
        self.memory.kind = kind;
        self.memory.title = Some(title.trim().into());
        self.has_heading = true;
    }

    fn read_field(&mut self, name: &str, value: &str) -> Option<()> {
        let memory = &mut self.memory;
        let target = || {
            let found = TARGET.captures(value)?;
            let version = found.get(2).and_then(|digits| digits.as_str().parse().ok());
            Some(Target { id: found[1].parse().ok()?, version, says: String::new() })
        };
        match (name, &mut self.effect) {
            ("replaces", Some(Effect::Adds { replaces })) => replaces.push(target()?),
            ("replaces", None) => self.effect = Some(Effect::Adds { replaces: vec![target()?] }),
            ("changes", None) => self.effect = Some(Effect::Changes(target()?)),
            ("retires", None) => self.effect = Some(Effect::Retires(target()?)),
            ("about", _) => {
                let path = value.strip_prefix('`').and_then(|path| path.strip_suffix('`'));
                memory.anchors.push(Anchor { path: path.unwrap_or(value).into(), quote: None });
            }
            ("tags", _) => memory.tags.extend(value.split(',').map(|tag| tag.trim().into())),
            ("context", _) => memory.context = Some(value.into()),
            ("source", _) => memory.source_ref = Some(value.into()),
            ("importance", _) => memory.importance = Some(value.parse().ok()?),
            ("pinned", _) => {
                memory.pinned = ["yes", "true"].contains(&value.to_lowercase().as_str())
            }
            ("expires", _) => {
                memory.expires_at =
                    Some(value.parse().or(format!("{value}T00:00:00Z").parse()).ok()?)
            }
            ("attributes", _) => memory.attributes = serde_json::from_str(value).ok()?,
            _ => return None,
        }
        Some(())
    }

    /// Returns `None` if it has no text, which is one way to delete it.
    fn finish(mut self) -> Option<Parsed> {
        let effect = self.effect.unwrap_or(Effect::Adds { replaces: Vec::new() });
        self.memory.content = self.text.join("\n").trim().into();
        if matches!(effect, Effect::Retires(_)) {
            self.memory.title = None;
        } else if self.memory.content.is_empty() && self.problem.is_none() {
            return None;
        }
        let entry = Entry { source: self.source, effect, memory: self.memory };
        let is_as_written = self.problem.is_none() && self.checksum == Some(entry.checksum());
        Some(Parsed {
            lines: self.lines,
            entry: self.problem.map_or(Ok(entry), Err),
            is_as_written,
        })
    }
}

/// Returns the fence that `line` opens, if it opens a code block.
fn fence_of(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let mark = line.chars().next().filter(|mark| "`~".contains(*mark))?;
    let rest = line.trim_start_matches(mark);
    Some(&line[..line.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains('`'))
}

fn lines_of(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().collect()
}

/// Text that stands after an entry's own, or under no heading, is an entry of its own. So a line
/// that someone adds at the end never becomes part of another memory.
pub fn parse(text: &str) -> Result<Vec<Parsed>> {
    limits::chars("the file", text, limits::DOCUMENT_CHARS)?;
    if CONFLICT.is_match(text) {
        return Err(Error::invalid("The notes have a merge conflict that is not resolved."));
    }
    let lines = lines_of(text);
    let mut readers = vec![Reader::default()];
    let mut is_after_anchor = false;
    let mut next = 0;
    while let Some(&line) = lines.get(next) {
        let at = next;
        let reader = readers.last_mut().expect("there is always one");
        let until = |is_last: &dyn Fn(&str) -> bool, from: usize| {
            (from..lines.len()).find(|&end| is_last(lines[end])).map_or(lines.len(), |end| end + 1)
        };
        next = match fence_of(line) {
            Some(fence) => until(
                &|line| {
                    fence_of(line).is_some_and(|own| own.starts_with(fence) && own == line.trim())
                },
                at + 1,
            ),
            None if line.starts_with("<!--") => until(&|line| line.contains("-->"), at),
            None => at + 1,
        };
        let block = &lines[at..next];

        if line.trim().is_empty() {
            // A blank line ends a block quote, or text that has no heading.
            reader.is_text_open &= reader.has_heading && !reader.is_quoted;
            if reader.is_text_open {
                reader.text.push(String::new());
            }
            continue;
        }
        if let Some(heading) = HEADING.captures(line) {
            let mut new = Reader::at(at);
            if heading[1].len() > 1 {
                new.read_heading(&heading[2]);
            }
            readers.push(new);
        } else if let Some(marker) = MARKER.captures(line) {
            if reader.source.is_some() || !reader.text.is_empty() || !reader.has_heading {
                readers.push(Reader::at(at));
            }
            let reader = readers.last_mut().expect("there is always one");
            let version = marker.get(2).and_then(|digits| digits.as_str().parse().ok());
            reader.source = Some((marker[1].into(), version));
            reader.checksum = marker.get(3).map(|checksum| checksum.as_str().into());
        } else if line.starts_with("<!--") || line.trim().chars().all(|c| c == '-') {
            continue;
        } else if let Some(field) = FIELD.captures(line) {
            let name = field[1].to_lowercase();
            if reader.read_field(&name, &field[2]).is_none() {
                reader.problem =
                    Some(format!("Line {} cannot be read as `{}`.", at + 1, &field[1]));
            }
            reader.is_text_open = false;
            reader.lines.end = next;
            is_after_anchor = name == "about";
            continue;
        } else if is_after_anchor && fence_of(line).is_some() {
            let indent = line.len() - line.trim_start().len();
            let unindented = |line: &&str| {
                line[line.bytes().take(indent).take_while(|&byte| byte == b' ').count()..]
                    .to_owned()
            };
            let code =
                block.get(1..block.len() - 1).unwrap_or_default().iter().map(unindented).join("\n");
            if let Some(anchor) = reader.memory.anchors.last_mut() {
                anchor.quote = Some(code);
            }
        } else {
            let quoted = line.strip_prefix('>').map(|text| text.strip_prefix(' ').unwrap_or(text));
            // Under a heading of its own, a list is one text. Elsewhere each item is an entry.
            let is_own_item = BULLET.is_match(line) && (reader.is_quoted || !reader.has_heading);
            if !reader.text.is_empty() && (!reader.is_text_open || is_own_item)
                || reader.text.is_empty() && !reader.has_heading && reader.source.is_none()
            {
                readers.push(Reader::at(at));
            }
            let reader = readers.last_mut().expect("there is always one");
            match quoted {
                Some(text) if reader.is_quoted || reader.text.is_empty() => {
                    reader.is_quoted = true;
                    reader.text.push(text.into());
                }
                _ if reader.has_heading => {
                    reader.text.extend(block.iter().map(|&line| line.into()))
                }
                _ => reader.text.push(BULLET.replace(&block.join("\n"), "").into()),
            }
            reader.is_text_open = true;
        }
        is_after_anchor = false;
        readers.last_mut().expect("there is always one").lines.end = next;
    }
    let parsed: Vec<Parsed> = readers.into_iter().filter_map(Reader::finish).collect();
    limits::items("entries", &parsed, MAX_ENTRIES)?;
    Ok(parsed)
}

#[derive(Debug, Default, PartialEq)]
pub struct Updated {
    pub text: String,
    pub added: usize,
    pub updated: usize,
    pub removed: usize,
}

/// Adds the entries of `current` that were never written. One that nobody has edited follows its
/// source: it is rewritten, or taken out if its source is among the `gone`.
pub fn update(text: &str, branch: &str, current: &[Entry], gone: &[&str]) -> Result<Updated> {
    let parsed = parse(text)?;
    let mut lines: Vec<Option<String>> =
        lines_of(text).into_iter().map(|line| Some(line.into())).collect();
    let mut written = BTreeSet::new();
    for line in &mut lines {
        if let Some(list) = line.take_if(|line| line.starts_with(WRITTEN)) {
            written.extend(
                list.split_whitespace().filter(|word| word.contains('_')).map(String::from),
            );
        }
    }
    let mut done = Updated::default();
    for Parsed { lines: range, entry, is_as_written } in parsed {
        let Ok(entry) = entry else { continue };
        let Some(id) = entry.source_id() else { continue };
        written.insert(id.into());
        let newer =
            current.iter().find(|now| now.source_id() == Some(id) && now.key() != entry.key());
        if !is_as_written || newer.is_none() && !gone.contains(&id) {
            continue;
        }
        lines[range.clone()].fill(None);
        lines[range.start] = newer.map(|now| now.render().trim_end().into());
        if newer.is_some() {
            done.updated += 1;
        } else {
            done.removed += 1;
            // If its source comes back, so does the entry.
            written.remove(id);
            if let Some(next) = lines.get_mut(range.end) {
                next.take_if(|line| line.is_empty());
            }
        }
    }
    let mut body = lines.into_iter().flatten().join("\n").trim_end().to_owned();
    if body.is_empty() {
        body = format!("# Notes from {}\n\n{HELP}", shorten(branch, 200));
    }
    for entry in
        current.iter().filter(|entry| written.insert(entry.source_id().unwrap_or_default().into()))
    {
        body = format!("{body}\n\n{}", entry.render().trim_end());
        done.added += 1;
    }
    if done == Updated::default() {
        return Ok(Updated { text: text.into(), ..done });
    }
    // Under the title, where deleting the last entry cannot take it along.
    let (title, rest) = match body.split_once('\n') {
        Some((title, rest)) if title.starts_with("# ") => {
            (format!("{title}\n\n"), rest.trim_start())
        }
        _ => (String::new(), body.as_str()),
    };
    let new = format!("{title}{WRITTEN} {} -->\n{rest}\n", written.iter().join(" "));
    Ok(Updated {
        text: if text.contains("\r\n") { new.replace('\n', "\r\n") } else { new },
        ..done
    })
}

#[cfg(test)]
#[path = "file_tests.rs"]
mod tests;
