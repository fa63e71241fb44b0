//! Reads a folder of Markdown notes that link to each other: basic-memory's, or Claude Code's memory folder.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use regex::regex;
use serde_json::{Map, Value};

use super::{Note, NoteLink, Reading, importance, kind_among, labels};
use crate::{
    graph::names,
    memories::{Kind, Remember, links::LinkKind},
    sources::{
        imports::{
            decisions::{self, Status},
            memory_files,
        },
        markdown::{front_matter, plain},
    },
    text::unquoted,
    time::instant,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    BasicMemory,
    Claude,
}

pub struct NoteFile {
    /// From the folder, with forward slashes.
    pub path: String,
    pub text: String,
    pub modified_at: Option<DateTime<Utc>>,
}

pub fn read(product: Product, files: &[NoteFile]) -> Reading {
    let mut reading = Reading::default();
    for file in files {
        match note(product, file) {
            Ok(note) => reading.notes.push(note),
            Err(why) => reading.skipped.push(format!("{}: {why}", file.path)),
        }
    }
    find_targets(&mut reading);
    reading
}

/// The error says why the file is left behind.
fn note(product: Product, file: &NoteFile) -> Result<Note, &'static str> {
    let text = plain(&file.text);
    // basic-memory's sync can put a second front matter above a note's own.
    let mut matter = String::new();
    let mut body = text.as_str();
    while let Some((more, rest)) = front_matter::split(body) {
        matter += more;
        body = rest;
    }
    let keys = front_matter::keys(&matter);
    let is_marked_private =
        keys.get("private").is_some_and(|value| *value != false && !value.is_null())
            || keys.get("visibility").is_some_and(|value| value == "private")
            || (product == Product::Claude && memory_files::is_personal_memory(&text));
    let created_at = ["created", "created_at", "date"]
        .iter()
        .find_map(|name| instant(keys.get(*name)?.as_str()?));
    let name = file.path.rsplit('/').next().unwrap_or_default().trim_end_matches(".md");

    let (source, mut memory) = match product {
        Product::BasicMemory => ("basic-memory", from_basic_memory(name, &matter, keys, body)?),
        Product::Claude => ("claude", from_claude(name, &text, body)?),
    };
    if memory.content.is_empty() {
        return Err("it has no text");
    }
    memory.source_ref = Some(format!("{source}:{}", file.path));
    let note = Note {
        key: file.path.clone(),
        memory,
        created_at: created_at.or(file.modified_at),
        links: prose_lines(body).into_iter().flat_map(links_in).collect(),
        is_marked_private,
        ..Note::default()
    };
    Ok(note.fitted())
}

/// `keys` are those of `matter`, the note's front matter.
fn from_basic_memory(
    name: &str,
    matter: &str,
    mut keys: Map<String, Value>,
    body: &str,
) -> Result<Remember, &'static str> {
    let mut title = match keys.shift_remove("title") {
        Some(title) => unquoted(&title),
        None => name.to_owned(),
    };
    let content = match body.trim().strip_prefix(&format!("# {title}\n")) {
        Some(rest) => rest.trim_start_matches('\n'),
        None => body.trim(),
    };
    let kind = kind_among(keys.get("type").and_then(Value::as_str));
    let is_a_decision = kind == Some(Kind::Decision);
    // Only a decision's body is searched, since another note's may speak of the status of anything.
    match decisions::status(matter, if is_a_decision { body } else { "" }) {
        Some(status) if status >= Status::Rejected => {
            return Err("its status says that it no longer holds");
        }
        Some(status) if is_a_decision && status != Status::Accepted => {
            title += &format!(" ({status})");
        }
        _ => {}
    }
    let mut tags = labels(&keys.shift_remove("tags").unwrap_or_default());
    let hashtags = prose_lines(body)
        .into_iter()
        .filter(|line| line.trim_start().starts_with(['-', '*']))
        .flat_map(|line| regex!(r"\s#(\p{L}[\w-]*)").captures_iter(line));
    tags.extend(hashtags.map(|tag| tag[1].to_owned()));
    Ok(Remember {
        content: content.into(),
        title: Some(title),
        kind,
        importance: keys.get("importance").and_then(importance),
        tags,
        attributes: keys,
        ..Remember::default()
    })
}

/// `body` is `text` without its front matter.
fn from_claude(name: &str, text: &str, body: &str) -> Result<Remember, &'static str> {
    if let Some(memory) = memory_files::read(text) {
        return Ok(memory);
    }
    let mut content = body.trim().to_owned();
    // `MEMORY.md` is the index of the other files, and may hold notes of its own too.
    if name == "MEMORY" {
        let is_pointer = |line: &&str| regex!(r"^\s*[-*]\s*\[[^\]]*\]\([^)]*\.md\)").is_match(line);
        content = body.lines().filter(|line| !is_pointer(line)).join("\n").trim().into();
        if content.lines().all(|line| line.trim().is_empty() || line.starts_with('#')) {
            return Err("it only lists the other files");
        }
    }
    Ok(Remember { content, title: Some(name.into()), ..Remember::default() })
}

/// The lines outside code blocks.
fn prose_lines(body: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut in_code = false;
    for line in body.lines() {
        if line.trim_start().starts_with("```") {
            in_code = !in_code;
        }
        if !in_code {
            lines.push(line);
        }
    }
    lines
}

/// Returns a line's links, each with its target as written.
fn links_in(line: &str) -> Vec<NoteLink> {
    let line = regex!("`[^`]*`").replace_all(line, "");
    let relation_pattern = regex!(r#"^\s*[-*]\s+(?:(\w+)|"([^"]+)")\s+\[\["#);
    let link_pattern = regex!(r"\[\[([^\]|#]+)[^\]]*\]\]|\]\(([^):]+\.md)\)");
    // In `- depends_on [[Orders]]`, the word names the relation of the first link only.
    let mut relation = relation_pattern.captures(&line).and_then(|found| either_group(&found));
    let mut links = Vec::new();
    for target in link_pattern.captures_iter(&line).filter_map(|found| either_group(&found)) {
        let note = relation.take();
        // The server would take the other kinds as a member's word that something is wrong.
        let kind = match note {
            Some("depends_on" | "requires") => LinkKind::DependsOn,
            Some("derived_from") => LinkKind::DerivedFrom,
            _ => LinkKind::Related,
        };
        links.push(NoteLink { kind, to: target.trim().into(), note: note.map(String::from) });
    }
    links
}

/// For a pattern with two alternatives and a group in each.
fn either_group<'a>(found: &regex::Captures<'a>) -> Option<&'a str> {
    Some(found.get(1).or(found.get(2))?.as_str())
}

/// The keys of the notes that go by each name.
#[derive(Default)]
struct KeysByName(HashMap<String, Vec<String>>);

impl KeysByName {
    fn spelling(name: &str) -> String {
        let name = name.trim_start_matches("memory://").trim_end_matches(".md");
        names::key(&name.replace("%20", " "))
    }

    fn add(&mut self, note: &Note, names: &[Option<&str>]) {
        for name in names.iter().flatten().map(|name| Self::spelling(name)).unique() {
            self.0.entry(name).or_default().push(note.key.clone());
        }
    }

    fn get(&self, name: &str) -> Option<&[String]> {
        self.0.get(&Self::spelling(name)).map(Vec::as_slice)
    }
}

/// Replaces each link's target by the key of the one note that has that path, permalink, title or
/// name. A link with no such note is dropped and reported, and a note's link to itself is dropped.
fn find_targets(reading: &mut Reading) {
    let mut by_path = KeysByName::default();
    let mut by_title = KeysByName::default();
    let mut by_file_name = KeysByName::default();
    for note in &reading.notes {
        let permalink = note.memory.attributes.get("permalink").and_then(Value::as_str);
        let without_project = permalink.and_then(|permalink| Some(permalink.split_once('/')?.1));
        by_path.add(note, &[Some(note.key.as_str()), permalink, without_project]);
        by_title.add(note, &[note.memory.title.as_deref()]);
        by_file_name.add(note, &[note.key.rsplit('/').next()]);
    }
    let surest_first = [by_path, by_title, by_file_name];
    for Note { key, links, .. } in &mut reading.notes {
        for link in std::mem::take(links) {
            let why = match surest_first.iter().find_map(|keys| keys.get(&link.to)) {
                Some([only]) => {
                    if only != key {
                        links.push(NoteLink { to: only.clone(), ..link });
                    }
                    continue;
                }
                Some(_) => "several notes have that name",
                None => "no note has that name",
            };
            reading.skipped.push(format!("{key}: its link to {}, since {why}", link.to));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file(path: &str, text: &str) -> NoteFile {
        NoteFile { path: path.into(), text: text.into(), modified_at: instant("2026-01-01") }
    }

    #[test]
    fn a_basic_memory_note_keeps_its_date_kind_tags_and_links() {
        let pool = "\u{feff}---\r\ntitle: Pool size\r\ntype: decision\r\ncreated: '2024-03-01'\r\ntags: [db]\r\n---\r\n\
            - [config] It is 40 #perf\r\n- depends_on [[The orders]]\r\n- see [[Nothing]] and `[[code]]`\r\n";
        let files = [
            file("ops/pool.md", pool),
            file("personal/orders.md", "---\ntitle: The orders\n---\nText."),
            file("old.md", "---\nstatus: Obsolete\n---\nText."),
        ];
        let Reading { notes, skipped } = read(Product::BasicMemory, &files);
        let memory = &notes[0].memory;
        assert_eq!(
            (memory.kind, memory.tags.join(" "), notes[0].created_at),
            (Some(Kind::Decision), "db perf".into(), instant("2024-03-01"))
        );
        assert_eq!(
            notes[0].links,
            [NoteLink {
                kind: LinkKind::DependsOn,
                to: "personal/orders.md".into(),
                note: Some("depends_on".into())
            }]
        );
        assert_eq!(
            skipped,
            [
                "old.md: its status says that it no longer holds",
                "ops/pool.md: its link to Nothing, since no note has that name"
            ]
        );
    }

    #[test]
    fn what_basic_memorys_sync_has_mangled_is_read_as_it_was_meant() {
        let text = "---\npermalink: a\n---\n\n---\ntitle: Pay\nprivate: true\ntags:\n- '[\"one\"'\n- '\"two\"]'\n---\n\nAsk in May.";
        let Note { memory, is_marked_private, .. } =
            note(Product::BasicMemory, &file("a.md", text)).unwrap();
        assert_eq!((memory.title.unwrap(), memory.content), ("Pay".into(), "Ask in May.".into()));
        assert_eq!((memory.tags.join(" "), is_marked_private), ("one two".into(), true));
    }

    #[test]
    fn a_decision_that_does_not_hold_stays_behind_or_says_so() {
        for (status, title) in [
            ("rejected", None),
            ("superseded by [[REST]]", None),
            ("Archived", None),
            ("proposed", Some("API (proposed)")),
            ("accepted", Some("API")),
        ] {
            let text =
                format!("---\ntitle: API\ntype: decision\nstatus: {status}\n---\nUse GraphQL.");
            let read = note(Product::BasicMemory, &file("a.md", &text)).ok();
            assert_eq!(read.and_then(|note| note.memory.title).as_deref(), title);
        }
    }

    #[test]
    fn of_claudes_files_those_about_its_user_are_marked_private() {
        let files = [
            file("MEMORY.md", "# Index\n\n- [Role](role.md) — who they are\n"),
            file("role.md", "---\nname: Role\ntype: user\n---\nIs new to Rust."),
            file("ci.md", "---\nname: CI\ntype: project\n---\nCI needs Docker."),
            file("loose.md", "Anything."),
        ];
        let Reading { notes, skipped } = read(Product::Claude, &files);
        assert_eq!(
            Vec::from_iter(notes.iter().map(|note| note.is_marked_private)),
            [true, false, false]
        );
        assert_eq!(skipped, ["MEMORY.md: it only lists the other files"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_file_is_read_or_reported_and_every_link_leads_to_a_note(texts in prop::collection::vec(r"(---\n|title: a\n|- |\[\[|\]\]|[01a] |`|#|\n){0,30}", 0..4)) {
            let files = Vec::from_iter(texts.iter().enumerate().map(|(number, text)| file(&format!("{number}.md"), text)));
            let Reading { notes, skipped } = read(Product::BasicMemory, &files);
            let is_a_note = |key: &str| notes.iter().any(|note| note.key == key);
            prop_assert!(files.iter().all(|file| is_a_note(&file.path) || skipped.iter().any(|line| line.starts_with(&file.path))));
            prop_assert!(notes.iter().flat_map(|note| &note.links).all(|link| is_a_note(&link.to)));
        }
    }
}
