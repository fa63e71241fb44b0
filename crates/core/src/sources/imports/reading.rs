//! From a file's text to the memories that it holds.

use std::sync::LazyLock;

use super::{
    Format, ImportFile, Imported, Outcome, Why, decisions,
    formats::{file_name, first_heading, format_of, language_of},
    instructions::instructions,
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
    pub(super) fn new(file: &ImportFile, lines: Lines, mut memory: Remember) -> Self {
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
            // A span may cover several blocks, and then no block would show both its tags.
            let text = without_closed_spans(&text);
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
