//! From a file's text to the memories that it holds.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use super::{Format, ImportFile, Imported, Outcome, Why, decisions, memory_files};
use crate::{
    Code, Error, Result, limits,
    memories::{Anchor, Kind, Remember, State, content_hash},
    operation::Parser,
    search::{briefing::BlockHash, recall::Hit},
    sources::{
        markdown::{
            Lines,
            blocks::{Block, Options, Role, blocks},
            front_matter, headings, is_an_include,
            marked::{
                Entry, {self},
            },
            nodes::{Shape, nodes},
            plain, rules_block, with_dashes,
            wording::Words,
        },
        skills,
    },
    text::{secrets, shorten},
};

/// One block of a file, or the whole of one.
#[derive(Clone, Debug)]
pub struct Item {
    pub lines: Lines,
    pub state: State,
    /// Identifies it from one import to the next, whatever its text.
    pub label: Option<String>,
    /// It is an entry of the marked block.
    pub exported: Option<Entry>,
    /// It is in the marked block, which the next export rewrites.
    pub in_marked_block: bool,
    pub skip: Option<(Why, Option<String>)>,
}

#[derive(Debug)]
pub struct Reading {
    /// What makes this the same file next time.
    pub origin: String,
    pub is_whole: bool,
    pub items: Vec<Item>,
}

impl Item {
    fn new(file: &ImportFile, lines: Lines, mut memory: Remember) -> Self {
        static PARSER: LazyLock<Parser<Remember>> = LazyLock::new(Parser::default);
        memory.tags.extend(file.tags.iter().cloned());
        memory.visibility = file.visibility;
        memory.source_ref.get_or_insert_with(|| match lines {
            [first, last] if first == last => format!("{}:{first}", file.path),
            [first, last] => format!("{}:{first}-{last}", file.path),
        });
        let (state, skip) = match serde_json::to_value(&memory)
            .map_err(Error::from)
            .and_then(|it| PARSER.parse(it))
        {
            Ok(checked) => (checked.draft(), None),
            Err(error) => {
                let why =
                    if error.code == Code::SecretDetected { Why::Secret } else { Why::Invalid };
                (memory.draft(), Some((why, Some(error.to_string()))))
            }
        };
        Self { lines, state, label: None, exported: None, in_marked_block: false, skip }
    }

    /// A line for the report, as if nothing were stored yet.
    pub fn row(&self) -> Imported {
        let (why, detail) = self.skip.clone().unzip();
        let outcome = if why.is_some() { Outcome::Skipped } else { Outcome::New };
        Imported {
            lines: Some(self.lines),
            why,
            detail: detail.flatten(),
            ..Imported::of(&self.state, outcome)
        }
    }
}

impl Imported {
    pub fn of(state: &State, outcome: Outcome) -> Self {
        let has_secret = |text: &String| !secrets::find(text).is_empty();
        Self {
            lines: None,
            outcome,
            why: None,
            detail: None,
            id: None,
            status: None,
            proposed: false,
            proposal: None,
            kind: state.kind,
            title: state.title.as_deref().map(secrets::mask),
            content: shorten(&secrets::mask(&state.content), limits::NOTE_CHARS),
            // Tags come from the headings, lower-cased past recognising.
            tags: if state.title.iter().any(has_secret) { Vec::new() } else { state.tags.clone() },
            paths: state.anchors.iter().map(|anchor| secrets::mask(&anchor.path)).collect(),
            flagged: state.reads_like_an_order(),
            conflicts_with: Vec::new(),
        }
    }
}

pub fn read(file: &ImportFile) -> Result<Reading> {
    let text = plain(&file.text);
    let mut origin = file.origin.clone().unwrap_or_else(|| file.path.clone());
    if let Some(format @ (Format::Document | Format::Snippet | Format::Persona)) = file.format {
        // Storing a file whole leaves the blocks that were imported from it alone.
        origin = format!("{} {origin}", serde_json::json!(format));
    }
    let memory = match file.format.unwrap_or_else(|| format_of(&file.path, &text)) {
        Format::Instructions => {
            return Ok(Reading { origin, is_whole: false, items: instructions(file, &text)? });
        }
        Format::Decision => decisions::read(&file.path, &text),
        Format::Document => {
            let body = front_matter::split(&text).map_or(text.as_str(), |(_, body)| body);
            let title = first_heading(body)
                .map(|(title, _)| title)
                .unwrap_or_else(|| file_name(&file.path).into());
            Remember {
                kind: Some(Kind::Document),
                title: Some(title),
                content: text.trim_end().into(),
                ..Remember::default()
            }
        }
        Format::Snippet => {
            let name = file_name(&file.path);
            let language = name
                .rsplit_once('.')
                .map(|(_, ending)| ("language".to_owned(), language_of(ending).into()));
            let title = Some(name.into());
            let content = text.trim_end().into();
            Remember {
                kind: Some(Kind::Snippet),
                title,
                content,
                attributes: language.into_iter().collect(),
                ..Remember::default()
            }
        }
        Format::Persona => {
            let (matter, body) = front_matter::split(&text).unwrap_or(("", &text));
            let mut attributes = front_matter::keys(matter);
            attributes
                .extend(file.priority.map(|priority| ("priority".to_owned(), priority.into())));
            Remember {
                kind: Some(Kind::Persona),
                content: body.trim().into(),
                attributes,
                ..Remember::default()
            }
        }
        Format::Skill => {
            let (name, skill) = skills::read(&text, file.files.as_deref().unwrap_or_default())?;
            // Wherever it is imported from, a skill is known by its name.
            origin = format!("skill {name}");
            skill
        }
    };
    let is_empty = memory.content.trim().is_empty();
    let title = memory.title.as_deref().map(|title| shorten(title, limits::TITLE_CHARS));
    let memory = Remember { title, source_ref: Some(file.path.clone()), ..memory };
    let mut item = Item {
        label: Some("file".into()),
        ..Item::new(file, [1, text.lines().count().max(1)], memory)
    };
    if is_empty {
        item.skip = Some((Why::NoContent, None));
    }
    Ok(Reading { origin, is_whole: true, items: vec![item] })
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn language_of(ending: &str) -> String {
    let names = "rs=rust py=python js=javascript ts=typescript rb=ruby kt=kotlin sh=shell yml=yaml cs=csharp tf=terraform";
    let lower = ending.to_lowercase();
    names
        .split(' ')
        .find_map(|pair| pair.strip_prefix(&lower)?.strip_prefix('='))
        .map_or(lower.clone(), str::to_owned)
}

pub fn format_of(path: &str, text: &str) -> Format {
    static NUMBERED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(adr[-_ ]?\d|\d{3,5}[-_])").expect("the pattern is valid"));
    let (path, name) = (path.to_lowercase(), file_name(path).to_lowercase());
    if name == "skill.md" {
        return Format::Skill;
    }
    let is_for_agents =
        ["claude", "agents", "memory", "gemini"].iter().any(|it| name.starts_with(it))
            || name.ends_with(".mdc")
            || memory_files::read(text).is_some();
    let is_filed = NUMBERED.is_match(&name)
        || path.split('/').any(|folder| ["adr", "adrs", "decisions"].contains(&folder));
    let headings: Vec<String> = (nodes(text).into_iter())
        .filter_map(|node| {
            matches!(node.shape, Shape::Heading(_)).then(|| node.words.trim().to_lowercase())
        })
        .collect();
    let has =
        |word: &str| headings.iter().filter(|it| it.split([' ', ':']).next() == Some(word)).count();
    let decides = has("decision") > 0;
    // A log of many decisions has each heading many times.
    let is_one_record = (decides && (is_filed || has("context") == 1))
        || (is_filed && has("context") + has("status") > 0);
    if is_one_record && !is_for_agents { Format::Decision } else { Format::Instructions }
}

/// Its words, and where it ends, if the text opens with one.
pub(super) fn first_heading(text: &str) -> Option<(String, std::ops::Range<usize>)> {
    let node = nodes(text).into_iter().find(|node| node.shape != Shape::Comment)?;
    matches!(node.shape, Shape::Heading(_)).then(|| (node.words.trim().to_owned(), node.range))
}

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

fn instructions(file: &ImportFile, text: &str) -> Result<Vec<Item>> {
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

/// The `@path` includes of a file, outside code and the marked block.
pub fn includes(text: &str) -> Result<Vec<String>> {
    let rest = with_dashes(&marked::read(text)?.rest);
    let mut paths = Vec::new();
    let mut in_code = false;
    let events = pulldown_cmark::TextMergeStream::new(pulldown_cmark::Parser::new(&rest));
    for event in events {
        use pulldown_cmark::{Event, Tag, TagEnd};
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(words) if !in_code => {
                let words = words.split_whitespace().map(|word| {
                    word.trim_start_matches('(').trim_end_matches(['.', ',', ';', ':', ')'])
                });
                paths.extend(
                    words.filter(|word| is_an_include(word)).map(|word| word[1..].to_owned()),
                );
            }
            _ => {}
        }
    }
    Ok(paths)
}

/// Whether `@path` stands on a line of its own under a ban. Imported apart from it, the included
/// file's items would read as orders.
pub fn is_included_under_a_ban(text: &str, path: &str) -> bool {
    let is_the_include =
        |line: &&str| line.trim_start_matches(['-', ' ']).strip_prefix('@') == Some(path);
    let options = Options { keeps_includes: true, ..Options::default() };
    blocks(&plain(text), options).unwrap_or_default().iter().any(|block| {
        let above = block.text.lines().take_while(|line| !is_the_include(line));
        let lead_ins = above.filter(|line| !line.starts_with(['-', ' ', '@']));
        let mut governing = block.trail.iter().map(String::as_str).chain(lead_ins);
        block.text.lines().any(|line| is_the_include(&line))
            && governing.any(|words| Words::of(words).forbids())
    })
}

/// Returns a hash for each block of a file, cut as an import would cut it.
pub fn block_hashes(path: &str, text: &str) -> Vec<BlockHash> {
    let file = ImportFile { path: path.into(), text: text.into(), ..ImportFile::default() };
    let items = read(&file).map(|reading| reading.items).unwrap_or_default();
    let mut hashes = Vec::new();
    for item in items {
        hashes
            .push(BlockHash::new(&content_hash(&item.state.content), item.state.title.as_deref()));
        if let Some(entry) = item.exported {
            // An exported entry ends with its anchors, which are no part of the memory's text.
            let (title, content) = entry.unscoped_parts();
            hashes.push(BlockHash::new(&content_hash(&content), title.as_deref()));
        }
    }
    hashes
}
