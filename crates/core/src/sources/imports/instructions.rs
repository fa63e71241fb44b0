//! Makes one memory of each block in an instruction file.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{ImportFile, Item, Skip, Why, formats::file_name, memory_files};
use crate::{
    Result, limits,
    memories::{Anchor, Kind, Remember, content_hash},
    search::recall::Hit,
    sources::markdown::{
        blocks::{Block, Options, Role, blocks},
        front_matter, headings,
        marked::{self, MarkedMemory},
        nodes::{Shape, nodes},
        rules_block,
    },
    text::shorten,
};

pub(super) fn instructions(file: &ImportFile, text: &str) -> Result<Vec<Item>> {
    if let Some(memory) = memory_files::read(text) {
        return Ok(vec![from_memory_file(file, text, memory)]);
    }
    let mut marked = marked::read(text)?;
    hide_rules_block(&mut marked.rest)?;
    let (matter, body) = front_matter::split(&marked.rest).unwrap_or(("", &marked.rest));
    let keys = front_matter::keys(matter);
    // Blank lines take the front matter's place, so that the blocks keep their line numbers.
    let matter_lines = marked.rest.matches('\n').count() - body.matches('\n').count();
    let body = "\n".repeat(matter_lines) + body;
    let may_be_an_index = file_name(&file.path).eq_ignore_ascii_case("MEMORY.md");
    let options = Options { marked_lines: marked.lines, may_be_an_index, keeps_includes: false };
    let blocks = blocks(&body, options)?;
    limits::items("entries", &marked.entries, limits::IMPORTED_BLOCKS)?;

    let anchors = anchors(file, &keys);
    let description = keys.get("description").and_then(Value::as_str);
    let mut items = Vec::new();
    if !matter.is_empty() {
        items.push(from_front_matter(file, matter, matter_lines));
    }
    let mut seen = HashSet::new();
    for block in blocks {
        let mut item = from_block(file, &block, &anchors, description);
        let [first_line, _] = block.lines;
        item.in_marked_block =
            marked.lines.is_some_and(|[first, last]| (first..=last).contains(&first_line));
        let is_repeated =
            !seen.insert((content_hash(&item.state.content), item.state.title.clone()));
        let because = |why, detail: &str| Some(Skip { why, detail: Some(detail.to_owned()) });
        item.skip = match block.role {
            Role::Empty => Some(Skip { why: Why::NoContent, detail: None }),
            Role::Include => Some(Skip { why: Why::Include, detail: None }),
            Role::IndexEntry => {
                because(Why::NoContent, "An entry of an index. Import the file that it names.")
            }
            Role::Content if item.skip.is_none() && is_repeated => {
                because(Why::Duplicate, "The file has the same text further up.")
            }
            Role::Content => item.skip,
        };
        items.push(item);
    }
    items.extend(marked.entries.into_iter().map(|entry| from_exported_entry(file, entry)));
    items.sort_by_key(|item| item.lines);
    Ok(items)
}

/// Replaces the rules that `teamlore init` wrote with a comment of as many lines, which is reported
/// as having no content.
fn hide_rules_block(text: &mut String) -> Result<()> {
    if let Some(range) = rules_block::find(text)? {
        let lines = "\n".repeat(text[range.clone()].matches('\n').count());
        text.replace_range(range, &format!("<!-- The rules that `teamlore init` wrote.{lines}-->"));
    }
    Ok(())
}

/// The globs of a rule, or else the folder of a nested file.
fn anchors(file: &ImportFile, keys: &Map<String, Value>) -> Vec<Anchor> {
    let folder = match file.folder.as_deref().unwrap_or_default().trim_matches('/') {
        "" => String::new(),
        folder => format!("{folder}/"),
    };
    let mut paths = Vec::new();
    let always_applies = keys.get("alwaysApply") == Some(&Value::Bool(true));
    if !always_applies {
        let values = ["globs", "paths", "applyTo"].iter().filter_map(|&key| keys.get(key));
        for glob in values.flat_map(front_matter::patterns) {
            let glob = glob.trim_start_matches("./").trim_start_matches('/');
            paths.push(format!("{folder}{glob}"));
        }
    }
    if paths.is_empty() && !folder.is_empty() {
        paths.push(folder);
    }
    paths.into_iter().map(|path| Anchor { path, quote: None }).collect()
}

fn from_front_matter(file: &ImportFile, matter: &str, line_count: usize) -> Item {
    let memory = Remember { content: matter.trim().into(), ..Remember::default() };
    let item = Item::new(file, [1, line_count.max(1)], memory);
    let detail = "Front matter, read for its description and globs.";
    Item { skip: Some(Skip { why: Why::NoContent, detail: Some(detail.into()) }), ..item }
}

fn from_exported_entry(file: &ImportFile, entry: MarkedMemory) -> Item {
    let (title, content) = entry.parts(None);
    let memory = Remember { content, title, kind: Some(entry.kind), ..Remember::default() };
    let item = Item::new(file, entry.lines, memory);
    Item { exported: Some(entry), in_marked_block: true, ..item }
}

fn from_memory_file(file: &ImportFile, text: &str, memory: Remember) -> Item {
    let is_empty = memory.content.is_empty();
    let is_long = memory.content.chars().count() > limits::CONTENT_CHARS;
    let memory =
        Remember { kind: if is_long { Some(Kind::Document) } else { memory.kind }, ..memory };
    let item = Item::new(file, [1, text.lines().count()], memory);
    let skip = if is_empty { Some(Skip { why: Why::NoContent, detail: None }) } else { item.skip };
    Item { label: Some("memory".into()), skip, ..item }
}

fn from_block(
    file: &ImportFile,
    block: &Block,
    anchors: &[Anchor],
    description: Option<&str>,
) -> Item {
    let mut context: Vec<&str> = description.into_iter().collect();
    context.extend(block.trail.iter().map(String::as_str));
    let (title, content) = title_and_content(block, description);
    let unforgit_tags: Vec<String> = match unforgit_field(block, "tags=") {
        Some(tags) => tags.split(',').map(String::from).collect(),
        None => Vec::new(),
    };
    let kind = if content.chars().count() > limits::CONTENT_CHARS {
        Some(Kind::Document)
    } else {
        unforgit_kind(block, &unforgit_tags).or_else(|| headings::kind(&block.trail))
    };
    let has_own_tags = unforgit_tags.iter().any(|tag| !tag.is_empty());
    let memory = Remember {
        content,
        kind,
        title: Some(title),
        context: Some(shorten(&context.join(headings::SEPARATOR), limits::NOTE_CHARS)),
        tags: if has_own_tags { unforgit_tags } else { headings::tags(&block.trail) },
        anchors: anchors.to_vec(),
        ..Remember::default()
    };
    let label = unforgit_field(block, "unforgit:id=").map(|id| hex::encode(content_hash(id)));
    Item { label, ..Item::new(file, block.lines, memory) }
}

/// The title is the headings above the block. If they are too long for one, they also lead the content.
fn title_and_content(block: &Block, description: Option<&str>) -> (String, String) {
    // Where a rule has no heading, only its description says what the blocks are.
    let headings = if block.trail.is_empty() {
        description.unwrap_or_default().to_owned()
    } else {
        block.trail.join(headings::SEPARATOR)
    };
    let mut title = shorten(&headings, limits::TITLE_CHARS);
    let content = if title == headings {
        block.text.clone()
    } else {
        format!("{headings}\n\n{}", block.text)
    };
    // Recall shows a long memory by its title and one passage, so the title needs the lead-in too.
    if content.chars().count() >= Hit::WHOLE_CHARS
        && let Some(lead_in) = lead_in(&block.text)
    {
        let parts: Vec<String> =
            [title, lead_in].into_iter().filter(|part| !part.is_empty()).collect();
        title = shorten(&parts.join(headings::SEPARATOR), limits::TITLE_CHARS);
    }
    (title, content)
}

/// Unforgit writes `<!-- unforgit:id=… type=… tags=a,b -->` above an item. Returns what follows `key`.
fn unforgit_field<'a>(block: &'a Block, key: &str) -> Option<&'a str> {
    let comment = block.comment.as_deref()?;
    let value = comment.split_whitespace().find_map(|word| word.strip_prefix(key))?;
    Some(value.trim_end_matches("-->"))
}

fn unforgit_kind(block: &Block, tags: &[String]) -> Option<Kind> {
    let from_tags: Option<Kind> =
        tags.iter().find_map(|tag| serde_json::from_value(tag.as_str().into()).ok());
    match from_tags {
        Some(kind) if kind.states_a_claim() => Some(kind),
        _ if unforgit_field(block, "type=") == Some("procedural") => Some(Kind::Playbook),
        _ => None,
    }
}

/// The words of the paragraph that a block starts with, if more follows.
fn lead_in(block: &str) -> Option<String> {
    match &nodes(block)[..] {
        [first, _, ..] if first.shape == Shape::Prose => Some(first.words.trim().to_owned()),
        _ => None,
    }
}
