//! From a file's text to the memories that it holds.

use std::sync::LazyLock;

use super::{
    Format, ImportFile, Imported, Outcome, Why, decisions,
    formats::{file_name, first_heading, format_of, language_of},
    instructions::instructions,
    matching::WHOLE_FILE_LABEL,
};
use crate::{
    Code, Error, Result, limits,
    memories::{Kind, Remember, State, content_hash},
    operation::Parser,
    search::briefing::BlockHash,
    sources::{
        markdown::{Lines, front_matter, marked::MarkedMemory, plain},
        skills,
    },
    text::{private::without_closed_spans, secrets, shorten},
};

/// One block of a file, or the whole of one.
#[derive(Clone, Debug)]
pub struct Item {
    pub lines: Lines,
    pub state: State,
    /// Identifies it from one import to the next, whatever its text.
    pub label: Option<String>,
    /// It is an entry of the marked block.
    pub exported: Option<MarkedMemory>,
    /// It is in the marked block, which the next export rewrites.
    pub in_marked_block: bool,
    pub skip: Option<Skip>,
}

/// Why an item is not imported, with any detail for the report.
#[derive(Clone, Debug)]
pub struct Skip {
    pub why: Why,
    pub detail: Option<String>,
}

#[derive(Debug)]
pub struct Reading {
    /// What makes this the same file next time.
    pub origin: String,
    /// The file is stored as one memory, and not block by block.
    pub is_whole: bool,
    pub items: Vec<Item>,
}

impl Item {
    pub(super) fn new(file: &ImportFile, lines: Lines, mut memory: Remember) -> Self {
        static PARSER: LazyLock<Parser<Remember>> = LazyLock::new(Parser::default);
        memory.tags.extend(file.tags.iter().cloned());
        memory.visibility = file.visibility;
        memory.source_ref.get_or_insert_with(|| match lines {
            [first, last] if first == last => format!("{}:{first}", file.path),
            [first, last] => format!("{}:{first}-{last}", file.path),
        });
        // Each block gets the checks of a `remember`, so that a bad one fails alone.
        let json = serde_json::to_value(&memory).map_err(Error::from);
        let (state, skip) = match json.and_then(|json| PARSER.parse(json)) {
            Ok(checked) => (checked.draft(), None),
            Err(error) => {
                let why =
                    if error.code == Code::SecretDetected { Why::Secret } else { Why::Invalid };
                (memory.draft(), Some(Skip { why, detail: Some(error.to_string()) }))
            }
        };
        Self { lines, state, label: None, exported: None, in_marked_block: false, skip }
    }

    /// A line for the report, as if nothing were stored yet.
    pub fn row(&self) -> Imported {
        let (outcome, why, detail) = match self.skip.clone() {
            Some(Skip { why, detail }) => (Outcome::Skipped, Some(why), detail),
            None => (Outcome::New, None, None),
        };
        Imported { lines: Some(self.lines), why, detail, ..Imported::of(&self.state, outcome) }
    }
}

impl Imported {
    pub fn of(state: &State, outcome: Outcome) -> Self {
        let title_has_secret =
            state.title.as_ref().is_some_and(|title| !secrets::find(title).is_empty());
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
            // Tags are made of the headings in lower case, where masking would miss the secret.
            tags: if title_has_secret { Vec::new() } else { state.tags.clone() },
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
            // A span may cover several blocks, and then no block would show both its tags.
            let text = without_closed_spans(&text);
            return Ok(Reading { origin, is_whole: false, items: instructions(file, &text)? });
        }
        Format::Decision => decisions::read(&file.path, &text),
        Format::Document => document(&file.path, &text),
        Format::Snippet => snippet(&file.path, &text),
        Format::Persona => persona(&text, file.priority),
        Format::Skill => {
            let (name, skill) = skills::read(&text, file.files.as_deref().unwrap_or_default())?;
            // Wherever it is imported from, a skill is known by its name.
            origin = format!("skill {name}");
            skill
        }
    };
    Ok(Reading { origin, is_whole: true, items: vec![whole_file(file, &text, memory)] })
}

fn document(path: &str, text: &str) -> Remember {
    let body = front_matter::split(text).map_or(text, |(_, body)| body);
    let title = match first_heading(body) {
        Some((heading, _)) => heading,
        None => file_name(path).into(),
    };
    Remember {
        kind: Some(Kind::Document),
        title: Some(title),
        content: text.trim_end().into(),
        ..Remember::default()
    }
}

fn snippet(path: &str, text: &str) -> Remember {
    let name = file_name(path);
    let mut memory = Remember {
        kind: Some(Kind::Snippet),
        title: Some(name.into()),
        content: text.trim_end().into(),
        ..Remember::default()
    };
    if let Some((_, extension)) = name.rsplit_once('.') {
        memory.attributes.insert("language".into(), language_of(extension).into());
    }
    memory
}

fn persona(text: &str, priority: Option<i32>) -> Remember {
    let (matter, body) = front_matter::split(text).unwrap_or(("", text));
    let mut attributes = front_matter::keys(matter);
    if let Some(priority) = priority {
        attributes.insert("priority".into(), priority.into());
    }
    Remember {
        kind: Some(Kind::Persona),
        content: body.trim().into(),
        attributes,
        ..Remember::default()
    }
}

fn whole_file(file: &ImportFile, text: &str, memory: Remember) -> Item {
    let is_empty = memory.content.trim().is_empty();
    let title = memory.title.as_deref().map(|title| shorten(title, limits::TITLE_CHARS));
    let memory = Remember { title, source_ref: Some(file.path.clone()), ..memory };
    let mut item = Item::new(file, [1, text.lines().count().max(1)], memory);
    item.label = Some(WHOLE_FILE_LABEL.into());
    if is_empty {
        item.skip = Some(Skip { why: Why::NoContent, detail: None });
    }
    item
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
