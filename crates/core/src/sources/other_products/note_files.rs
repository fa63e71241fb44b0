//! Reads a folder of Markdown notes that link to each other: basic-memory's, or Claude Code's memory folder.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use regex::regex;
use serde_json::Value;

use super::{Note, NoteLink, Reading, kind_among, labels};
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

fn note(product: Product, file: &NoteFile) -> Result<Note, &'static str> {
    let text = plain(&file.text);
    // basic-memory's sync can put a second front matter above a note's own.
    let mut matter = String::new();
    let mut body = text.as_str();
    while let Some((more, rest)) = front_matter::split(body) {
        matter += more;
        body = rest;
    }
    let mut keys = front_matter::keys(&matter);
    let mut is_marked_private =
        keys.get("private").is_some_and(|value| *value != false && !value.is_null())
            || keys.get("visibility").is_some_and(|value| value == "private");
    let created_at = ["created", "created_at", "date"]
        .iter()
        .find_map(|name| instant(keys.get(*name)?.as_str()?));
    let name = file.path.rsplit('/').next().unwrap_or_default().trim_end_matches(".md");

    let mut memory =
        Remember { content: body.trim().into(), title: Some(name.into()), ..Remember::default() };
    if product == Product::BasicMemory {
        memory.title = keys
            .shift_remove("title")
            .map(|title| title.as_str().map_or_else(|| title.to_string(), String::from))
            .or(memory.title);
        let heading = format!("# {}\n", memory.title.as_deref().unwrap_or_default());
        if let Some(rest) = memory.content.strip_prefix(&heading) {
            memory.content = rest.trim_start_matches('\n').into();
        }
        memory.kind = kind_among(keys.get("type").and_then(Value::as_str));
        // Another note's text may speak of the status of anything.
        let is_a_decision = memory.kind == Some(Kind::Decision);
        match decisions::status(&matter, if is_a_decision { body } else { "" }) {
            Some(status) if status >= Status::Rejected => {
                return Err("its status says that it no longer holds");
            }
            Some(status) if is_a_decision && status != Status::Accepted => {
                memory.title = memory.title.map(|title| format!("{title} ({status})"));
            }
            _ => {}
        }
        memory.importance = keys
            .get("importance")
            .and_then(Value::as_i64)
            .filter(|it| (1..=10).contains(it))
            .map(|it| it as i16);
        memory.tags = labels(&keys.shift_remove("tags").unwrap_or_default());
        let inline = prose_lines(body)
            .filter(|line| line.trim_start().starts_with(['-', '*']))
            .flat_map(|line| regex!(r"\s#(\p{L}[\w-]*)").captures_iter(line));
        memory.tags.extend(inline.map(|tag| tag[1].to_owned()));
        memory.attributes = keys;
    } else if let Some(typed) = memory_files::read(&text) {
        is_marked_private |= memory_files::is_personal_memory(&text);
        memory = typed;
    } else if name == "MEMORY" {
        let is_pointer = |line: &&str| regex!(r"^\s*[-*]\s*\[[^\]]*\]\([^)]*\.md\)").is_match(line);
        memory.content = body.lines().filter(|line| !is_pointer(line)).join("\n").trim().into();
        if memory.content.lines().all(|line| line.trim().is_empty() || line.starts_with('#')) {
            return Err("it only lists the other files");
        }
    }

    if memory.content.is_empty() {
        return Err("it has no text");
    }
    let source = if product == Product::Claude { "claude" } else { "basic-memory" };
    memory.source_ref = Some(format!("{source}:{}", file.path));
    let links = prose_lines(body).flat_map(links_in).collect();
    Ok(Note {
        key: file.path.clone(),
        memory,
        created_at: created_at.or(file.modified_at),
        links,
        is_marked_private,
        ..Note::default()
    }
    .fitted())
}

fn prose_lines(body: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    body.lines().filter(move |line| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    })
}

/// Returns a line's links, each with its target as written.
fn links_in(line: &str) -> Vec<NoteLink> {
    let line = regex!("`[^`]*`").replace_all(line, "");
    let relation = regex!(r#"^\s*[-*]\s+(?:(\w+)|"([^"]+)")\s+\[\["#).captures(&line);
    let mut relation =
        relation.and_then(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned()));
    let links = regex!(r"\[\[([^\]|#]+)[^\]]*\]\]|\]\(([^):]+\.md)\)").captures_iter(&line);
    let link = |found: regex::Captures| {
        // The server would take the other kinds as a member's word that something is wrong.
        let note = relation.take();
        let kind = match note.as_deref() {
            Some("depends_on" | "requires") => LinkKind::DependsOn,
            Some("derived_from") => LinkKind::DerivedFrom,
            _ => LinkKind::Related,
        };
        Some(NoteLink { kind, to: found.get(1).or(found.get(2))?.as_str().trim().into(), note })
    };
    links.filter_map(link).collect()
}

/// Replaces each link's target by the key of the one note that has that path, permalink, title or name.
fn find_targets(reading: &mut Reading) {
    let spelling = |name: &str| {
        names::key(
            &name.trim_start_matches("memory://").trim_end_matches(".md").replace("%20", " "),
        )
    };
    let mut by_name = <[HashMap<String, Vec<String>>; 3]>::default();
    for note in &reading.notes {
        let permalink = note.memory.attributes.get("permalink").and_then(Value::as_str);
        let in_project = permalink.and_then(|permalink| Some(permalink.split_once('/')?.1));
        let surest_first = [
            vec![Some(note.key.as_str()), permalink, in_project],
            vec![note.memory.title.as_deref()],
            vec![note.key.rsplit('/').next()],
        ];
        for (known, names) in by_name.iter_mut().zip(surest_first) {
            for name in names.into_iter().flatten().map(spelling).unique() {
                known.entry(name).or_default().push(note.key.clone());
            }
        }
    }
    for Note { key, links, .. } in &mut reading.notes {
        links.retain_mut(|link| {
            let found = by_name.iter().find_map(|known| known.get(&spelling(&link.to)));
            let why = match found.map(Vec::as_slice) {
                Some([only]) => {
                    link.to.clone_from(only);
                    return only != key;
                }
                Some(_) => "several notes have that name",
                None => "no note has that name",
            };
            reading.skipped.push(format!("{key}: its link to {}, since {why}", link.to));
            false
        });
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
