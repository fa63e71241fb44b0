//! Makes one memory of each block in an instruction file.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{ImportFile, Item, Why, formats::file_name, memory_files};
use crate::{
    Result, limits,
    memories::{Anchor, Kind, Remember, content_hash},
    search::recall::Hit,
    sources::markdown::{
        blocks::{Block, Options, Role, blocks},
        front_matter, headings,
        marked::{self},
        nodes::{Shape, nodes},
        rules_block,
    },
    text::shorten,
};

/// The globs of a rule, or else the folder of a nested file.
fn anchors(file: &ImportFile, keys: &Map<String, Value>) -> Vec<Anchor> {
    let folder = file.folder.as_deref().map(|it| it.trim_matches('/')).filter(|it| !it.is_empty());
    let folder = folder.map(|it| format!("{it}/")).unwrap_or_default();
    let globs = ["globs", "paths", "applyTo"]
        .iter()
        .filter_map(|&key| keys.get(key))
        .flat_map(front_matter::patterns);
    let always = keys.get("alwaysApply") == Some(&Value::Bool(true));
    let relative =
        |glob: String| format!("{folder}{}", glob.trim_start_matches("./").trim_start_matches('/'));
    let mut paths: Vec<String> = globs.filter(|_| !always).map(relative).collect();
    if paths.is_empty() && !folder.is_empty() {
        paths.push(folder.clone());
    }
    paths.into_iter().map(|path| Anchor { path, quote: None }).collect()
}

pub(super) fn instructions(file: &ImportFile, text: &str) -> Result<Vec<Item>> {
    if let Some(memory) = memory_files::read(text) {
        return Ok(vec![from_memory_file(file, text, memory)]);
    }
    let mut marked = marked::read(text)?;
    if let Some(ours) = rules_block::find(&marked.rest)? {
        // As one comment, which is reported as having no content.
        let lines = "\n".repeat(marked.rest[ours.clone()].matches('\n').count());
        marked
            .rest
            .replace_range(ours, &format!("<!-- The rules that `teamlore init` wrote.{lines}-->"));
    }
    let (matter, body) = front_matter::split(&marked.rest).unwrap_or(("", &marked.rest));
    let keys = front_matter::keys(matter);
    let matter_lines = marked.rest.matches('\n').count() - body.matches('\n').count();
    let may_be_an_index = file_name(&file.path).eq_ignore_ascii_case("MEMORY.md");
    let options = Options { marked_lines: marked.lines, may_be_an_index, keeps_includes: false };
    let blocks = blocks(&("\n".repeat(matter_lines) + body), options)?;
    limits::items("entries", &marked.entries, limits::IMPORTED_BLOCKS)?;

    let anchors = anchors(file, &keys);
    let mut items = Vec::new();
    if !matter.is_empty() {
        let matter = Item::new(
            file,
            [1, matter_lines.max(1)],
            Remember { content: matter.trim().into(), ..Remember::default() },
        );
        items.push(Item {
            skip: Some((
                Why::NoContent,
                Some("Front matter, read for its description and globs.".into()),
            )),
            ..matter
        });
    }
    let mut seen = HashSet::new();
    for block in blocks {
        let mut item =
            from_block(file, &block, &anchors, keys.get("description").and_then(Value::as_str));
        item.in_marked_block =
            marked.lines.is_some_and(|[first, last]| (first..=last).contains(&block.lines[0]));
        let is_repeated =
            !seen.insert((content_hash(&item.state.content), item.state.title.clone()));
        let because = |why, detail: &str| Some((why, Some(detail.to_owned())));
        item.skip = match block.role {
            Role::Empty => Some((Why::NoContent, None)),
            Role::Include => Some((Why::Include, None)),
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
    for entry in marked.entries {
        let (title, content) = entry.parts(None);
        let item = Item::new(
            file,
            entry.lines,
            Remember { content, title, kind: Some(entry.kind), ..Remember::default() },
        );
        items.push(Item { exported: Some(entry), in_marked_block: true, ..item });
    }
    items.sort_by_key(|item| item.lines);
    Ok(items)
}

fn from_memory_file(file: &ImportFile, text: &str, memory: Remember) -> Item {
    let is_empty = memory.content.is_empty();
    let is_long = memory.content.chars().count() > limits::CONTENT_CHARS;
    let memory =
        Remember { kind: if is_long { Some(Kind::Document) } else { memory.kind }, ..memory };
    let item = Item::new(file, [1, text.lines().count()], memory);
    let skip = if is_empty { Some((Why::NoContent, None)) } else { item.skip };
    Item { label: Some("memory".into()), skip, ..item }
}

fn from_block(
    file: &ImportFile,
    block: &Block,
    anchors: &[Anchor],
    description: Option<&str>,
) -> Item {
    // Unforgit writes `<!-- unforgit:id=… type=… tags=a,b -->` above an item.
    let noted = |key: &str| {
        block
            .comment
            .as_deref()?
            .split_whitespace()
            .find_map(|it| it.strip_prefix(key))
            .map(|it| it.trim_end_matches("-->"))
    };
    let noted_tags: Vec<String> =
        noted("tags=").into_iter().flat_map(|tags| tags.split(',')).map(String::from).collect();
    let from_type = (noted("type=") == Some("procedural")).then_some(Kind::Playbook);
    let from_tags = noted_tags
        .iter()
        .find_map(|tag| serde_json::from_value(tag.as_str().into()).ok())
        .filter(|it: &Kind| it.states_a_claim());
    let context: Vec<&str> =
        description.into_iter().chain(block.trail.iter().map(String::as_str)).collect();
    // Where a rule has no heading, only its description says what the blocks are.
    let headings = if block.trail.is_empty() {
        &context[..]
    } else {
        &context[context.len() - block.trail.len()..]
    };
    let headings = headings.join(headings::SEPARATOR);
    let title = shorten(&headings, limits::TITLE_CHARS);
    let content = if title == headings {
        block.text.clone()
    } else {
        format!("{headings}\n\n{}", block.text)
    };
    // Recall shows a long memory by its title and one passage, so the title needs the lead-in too.
    let title = match lead_in(&block.text).filter(|_| content.chars().count() >= Hit::WHOLE_CHARS) {
        Some(lead_in) => {
            let parts = [title, lead_in].into_iter().filter(|part| !part.is_empty());
            shorten(&parts.collect::<Vec<_>>().join(headings::SEPARATOR), limits::TITLE_CHARS)
        }
        None => title,
    };
    let is_long = content.chars().count() > limits::CONTENT_CHARS;
    let memory = Remember {
        content,
        kind: is_long
            .then_some(Kind::Document)
            .or(from_tags)
            .or(from_type)
            .or(headings::kind(&block.trail)),
        title: Some(title),
        context: Some(shorten(&context.join(headings::SEPARATOR), limits::NOTE_CHARS)),
        tags: if noted_tags.iter().any(|tag| !tag.is_empty()) {
            noted_tags
        } else {
            headings::tags(&block.trail)
        },
        anchors: anchors.to_vec(),
        ..Remember::default()
    };
    Item {
        label: noted("unforgit:id=").map(|id| hex::encode(content_hash(id))),
        ..Item::new(file, block.lines, memory)
    }
}

/// The words of the paragraph that a block starts with, if more follows.
fn lead_in(block: &str) -> Option<String> {
    match &nodes(block)[..] {
        [first, _, ..] if first.shape == Shape::Prose => Some(first.words.trim().to_owned()),
        _ => None,
    }
}
