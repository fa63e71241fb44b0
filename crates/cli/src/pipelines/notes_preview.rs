//! What a pull request's notes will do once it is merged.

use std::collections::HashSet;

use anyhow::Result;
use serde::Serialize;
use teamlore_client::Client;
use teamlore_core::{
    code::notes::{self, Entry, NoteEffect, WriteNotes},
    id::MemoryId,
    projects::ProjectRef,
    text::secrets,
};

use super::tree::Tree;
use crate::checkout::Checkout;

#[derive(Default, Serialize)]
pub struct NotesPreview {
    /// How many of the branch's drafts and proposed changes its notes lack, or have in older words.
    pub missing: usize,
    /// What merged notes will still wait for; null if merging confirms them.
    pub waiting_for: Option<String>,
    pub entries: Vec<EntryPreview>,
    /// The memories that the entries change, replace or retire.
    pub changed: Vec<MemoryId>,
}

#[derive(Serialize)]
pub struct EntryPreview {
    pub path: String,
    pub line: usize,
    /// Such as `gotcha`, or `changes mem_…`.
    pub effect: String,
    pub content: String,
    /// Why it will not simply be taken in.
    pub problem: Option<String>,
}

fn effect_of(entry: &Entry) -> String {
    let kind = entry.memory.kind.unwrap_or_default();
    match &entry.effect {
        NoteEffect::Adds { replaces } => replaces
            .iter()
            .fold(kind.to_string(), |text, old| format!("{text}, replaces {}", old.id)),
        NoteEffect::Changes(old) => format!("changes {}", old.id),
        NoteEffect::Retires(old) => format!("retires {}", old.id),
    }
}

fn problem_of(entry: &Entry, checkout: &Checkout) -> Option<String> {
    if secrets::screen(&serde_json::json!(entry.memory), "").is_err() {
        return Some("it holds a credential, and will be refused".into());
    }
    if entry.memory.draft().reads_like_an_order() {
        return Some("it reads like an order to an agent, so it will wait for a reviewer".into());
    }
    let lacking = entry.memory.anchors.iter().find(|anchor| checkout.lacks(anchor).is_some())?;
    Some(format!(
        "its anchor in {} does not hold, so other branches will not be told it",
        lacking.path
    ))
}

impl NotesPreview {
    pub async fn of(
        client: &Client,
        project: Option<ProjectRef>,
        checkout: &Checkout,
        tree: &Tree<'_>,
        fork: &str,
        touched: &[String],
    ) -> Result<Self> {
        let mut preview = Self::default();
        let changed = Vec::from_iter(touched.iter().filter(|path| notes::is_notes_file(path)));
        let before = checkout
            .committed(&Vec::from_iter(changed.iter().map(|path| (fork, path.as_str()))))?;
        for (path, before) in changed.into_iter().zip(before) {
            let before = notes::parse(&String::from_utf8_lossy(&before.unwrap_or_default()))
                .unwrap_or_default();
            let merged: HashSet<Vec<u8>> = before
                .iter()
                .filter_map(|parsed| Some(parsed.entry.as_ref().ok()?.key()))
                .collect();
            let unreadable = |line, problem| EntryPreview {
                path: path.clone(),
                line,
                effect: "unreadable".into(),
                content: String::new(),
                problem: Some(problem),
            };
            let now = notes::parse(&tree.text(path).unwrap_or_default());
            let now =
                now.inspect_err(|error| preview.entries.push(unreadable(1, error.to_string())));
            for parsed in now.unwrap_or_default() {
                let line = parsed.lines.start + 1;
                match parsed.entry.as_ref().map(|entry| &entry.effect) {
                    Ok(NoteEffect::Adds { replaces }) => {
                        preview.changed.extend(replaces.iter().map(|old| old.id.clone()))
                    }
                    Ok(NoteEffect::Changes(old) | NoteEffect::Retires(old)) => {
                        preview.changed.push(old.id.clone())
                    }
                    Err(_) => {}
                }
                preview.entries.push(match parsed.entry {
                    Ok(entry) if merged.contains(&entry.key()) => continue,
                    Ok(entry) => EntryPreview {
                        path: path.clone(),
                        line,
                        effect: effect_of(&entry),
                        content: secrets::mask(&entry.memory.content),
                        problem: problem_of(&entry, checkout),
                    },
                    Err(problem) => unreadable(line, problem),
                });
            }
        }

        // With no branch there are no drafts to miss, but the reply still says what merging does.
        let branch = checkout.head().branch.unwrap_or_else(|| "HEAD".into());
        let text = tree.text(&notes::path_for(&branch)).unwrap_or_default();
        let is_readable = notes::parse(&text).is_ok();
        let input = WriteNotes {
            project,
            branch: Some(branch),
            from: Vec::new(),
            text: if is_readable { text } else { String::new() },
        };
        let written = client.call(&input).await?;
        preview.missing = if is_readable { written.added + written.updated } else { 0 };
        preview.waiting_for = written.waiting_for;
        Ok(preview)
    }
}
