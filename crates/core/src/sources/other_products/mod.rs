//! Moving in from another product. Each reader turns its store into notes, which `import_memories` takes.

pub mod mem0;
pub mod note_files;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Problem, Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::{Kind, Memory, Remember, Visibility, links::LinkKind},
    operation::{Effect, Method, Operation, Spec},
    text::shorten,
};

/// Store memories from another product as one group of drafts, with their dates. What was imported before is left as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportMemories {
    /// The product's name, which the review queue shows for the group.
    pub source: String,
    /// Up to 500. One that is refused does not stop the others.
    #[schema(value_type = Vec<DatedMemory>)]
    pub items: Vec<Value>,
    /// Only show what would be stored.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DatedMemory {
    pub memory: Remember,
    /// When it was first written; by default now.
    pub created_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ImportedMemory {
    Stored {
        id: MemoryId,
        existed: bool,
        /// A note that came privately stays so once you have changed it.
        visibility: Visibility,
        /// False if it has since been rejected or retired.
        live: bool,
    },
    Failed {
        error: Problem,
    },
}

impl ImportedMemory {
    pub fn of(memory: &Memory, existed: bool) -> Self {
        let Memory { id, state, .. } = memory;
        Self::Stored {
            id: id.clone(),
            existed,
            visibility: state.visibility,
            live: state.is_live(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ImportedMemories {
    /// One for each item, in order.
    pub results: Vec<ImportedMemory>,
}

impl Operation for ImportMemories {
    type Output = ImportedMemories;
    const SPEC: Spec = Spec {
        name: "import_memories",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/imports/memories",
    };
    const ITEMS_FAIL_ALONE: bool = true;
    const IS_REPEATABLE: bool = true;
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        limits::filled("source", &self.source, limits::NAME_CHARS)?;
        crate::text::secrets::screen_text(&self.source, "source")?;
        limits::items("items", &self.items, limits::BATCH_ITEMS)
    }
}

/// The attribute of a memory that its product marked as private.
pub const MARKED_PRIVATE: &str = "marked_private";

/// One memory of another product.
#[derive(Clone, Debug, Default)]
pub struct Note {
    /// What the product's links call it.
    pub key: String,
    pub memory: Remember,
    pub created_at: Option<DateTime<Utc>>,
    /// Whose it is, in a product that keeps people's memories apart.
    pub owner: Option<String>,
    /// The product itself marks it as private, so sharing the whole store leaves it out.
    pub is_marked_private: bool,
    /// The names of its projects there.
    pub projects: Vec<String>,
    pub links: Vec<NoteLink>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoteLink {
    pub kind: LinkKind,
    /// The other note's key.
    pub to: String,
    /// The product's own word for the link, where ours is wider.
    pub note: Option<String>,
}

/// What a reader found, and what it left behind with the reason.
#[derive(Debug, Default)]
pub struct Reading {
    pub notes: Vec<Note>,
    pub skipped: Vec<String>,
}

/// Returns the first of our kinds that one of `labels` names.
fn kind_among<'a>(labels: impl IntoIterator<Item = &'a str>) -> Option<Kind> {
    labels.into_iter().find_map(|label| match label.trim().to_lowercase().trim_end_matches('s') {
        "decision" | "adr" => Some(Kind::Decision),
        "convention" | "rule" | "guideline" => Some(Kind::Convention),
        "preference" | "user_preference" => Some(Kind::Preference),
        "gotcha" | "pitfall" => Some(Kind::Gotcha),
        "playbook" | "runbook" | "guide" | "procedural_memory" => Some(Kind::Playbook),
        "failure" | "incident" => Some(Kind::Failure),
        "fact" => Some(Kind::Fact),
        _ => None,
    })
}

/// Reads a list that may also be one text with commas.
pub fn labels(value: &Value) -> Vec<String> {
    let texts = match value {
        Value::String(text) => text.split(',').map(String::from).collect(),
        Value::Array(items) => items
            .iter()
            .map(|item| item.as_str().map_or_else(|| item.to_string(), String::from))
            .collect(),
        _ => Vec::new(),
    };
    texts
        .iter()
        // basic-memory has written lists as pieces of JSON.
        .map(|text| {
            text.trim_matches([' ', '[', ']', '"', '\'']).trim_start_matches('#').to_owned()
        })
        .filter(|text| !text.is_empty())
        .collect()
}

impl Note {
    /// Fits what the product gave to a memory's fields. Whatever is too long for one is kept in `attributes`.
    pub fn fitted(mut self) -> Self {
        let memory = &mut self.memory;
        let tags = Vec::from_iter(memory.tags.iter().map(|tag| tag.to_lowercase()).unique());

        memory.kind = memory.kind.or_else(|| kind_among(tags.iter().map(String::as_str)));
        if memory.content.chars().count() > memory.kind.unwrap_or_default().content_limit() {
            memory.kind = Some(Kind::Document);
        }
        memory.tags = tags
            .iter()
            .filter(|tag| tag.chars().count() <= limits::TAG_CHARS)
            .take(limits::TAGS)
            .cloned()
            .collect();
        if memory.tags != tags {
            memory.attributes.insert("all_tags".into(), tags.into());
        }
        for (name, text, limit) in [
            ("title", &mut memory.title, limits::TITLE_CHARS),
            ("context", &mut memory.context, limits::NOTE_CHARS),
        ] {
            if let Some(whole) = text.take_if(|text| text.chars().count() > limit) {
                *text = Some(shorten(&whole, limit));
                memory.attributes.insert(format!("whole_{name}"), whole.into());
            }
        }
        memory.attributes.retain(|_, value| !value.is_null());
        self
    }
}
