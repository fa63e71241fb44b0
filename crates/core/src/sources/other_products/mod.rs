//! Readers of other products' stores. Each gives notes, which become the items of a bulk import.

pub mod mem0;
pub mod note_files;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde_json::Value;

use crate::{
    Result,
    graph::names,
    limits,
    memories::{Kind, Remember, links::LinkKind},
    projects::{ProjectRef, Slug},
    sources::bulk_import::{ImportItem, SourceProject},
    text::{sha256, shorten, unquoted},
};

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
    pub projects: Vec<SourceProject>,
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

/// Returns `None` for anything but a whole number on our scale.
fn importance(value: &Value) -> Option<i16> {
    match value.as_i64()? {
        number @ 1..=10 => Some(number as i16),
        _ => None,
    }
}

/// Reads a list that may also be one text with commas.
pub fn labels(value: &Value) -> Vec<String> {
    let texts = match value {
        Value::String(text) => text.split(',').map(String::from).collect(),
        Value::Array(items) => items.iter().map(unquoted).collect(),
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

/// Returns a slug for a project's name, which may be in any script.
pub fn slug_for(name: &str) -> Result<Slug> {
    const HASH_BYTES: usize = 3;
    let key = names::key(name);
    let is_ascii = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric());
    match key.split(' ').filter(is_ascii).join("-").parse() {
        Ok(slug) => Ok(slug),
        Err(_) => format!("project-{}", hex::encode(&sha256(name)[..HASH_BYTES])).parse(),
    }
}

impl Note {
    pub fn to_item(&self) -> ImportItem {
        ImportItem {
            memory: Some(Remember { project: Some(ProjectRef::WholeOrg), ..self.memory.clone() }),
            created_at: self.created_at,
            owner: self.owner.clone(),
            marked_private: self.is_marked_private,
            projects: self.projects.clone(),
            ..ImportItem::default()
        }
    }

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
