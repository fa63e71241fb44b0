//! Reads what mem0's library, platform, command line and OpenMemory list or export, as JSON or JSON Lines.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::{Note, Reading, importance, kind_among, labels};
use crate::{Error, Result, memories::Remember, text::unquoted, time::instant};

/// Unpacks lists, and the replies that hold them. `total` becomes the largest count that a page states.
fn unpack(mut value: Value, items: &mut Vec<Value>, total: &mut usize) {
    let list_field =
        ["results", "memories", "data"].into_iter().find(|name| value[name].is_array());
    if let Some(list_field) = list_field {
        let stated = value["count"].as_u64().unwrap_or_default();
        *total = (*total).max(stated as usize);
        value = value[list_field].take();
    }
    match value {
        Value::Array(listed) => listed.into_iter().for_each(|item| unpack(item, items, total)),
        item => items.push(item),
    }
}

fn items(file: &str) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    let mut total = 0;
    let file = file.trim_start_matches('\u{feff}');
    for value in serde_json::Deserializer::from_str(file).into_iter() {
        let value = value.map_err(|error| Error::invalid(format!("It is not JSON: {error}.")))?;
        unpack(value, &mut items, &mut total);
    }
    // A memory with a user and an agent is in the list of each.
    let mut seen = HashSet::new();
    items.retain(|item| text(item, "id").is_none_or(|id| seen.insert(id.to_owned())));
    if items.len() < total {
        return Err(Error::invalid(format!(
            "It holds {} of {total} memories. \
             Save every page that mem0 returns, one after another, in one file.",
            items.len()
        )));
    }
    Ok(items)
}

fn text<'a>(item: &'a Value, field: &str) -> Option<&'a str> {
    item[field].as_str().filter(|text| !text.trim().is_empty())
}

fn content(item: &Value) -> Option<&str> {
    ["memory", "content", "text"].into_iter().find_map(|field| text(item, field))
}

pub fn read(file: &str, now: DateTime<Utc>) -> Result<Reading> {
    let items = items(file)?;
    if items.iter().all(|item| content(item).is_none()) {
        return Err(Error::invalid(
            "Nothing in it has a `memory`. Save what mem0's `get_all` returns, as JSON.",
        ));
    }
    let mut reading = Reading::default();
    for (number, item) in (1..).zip(&items) {
        let key = text(item, "id").map_or_else(|| format!("item {number}"), String::from);
        match note(&key, item, now) {
            Ok(note) => reading.notes.push(note),
            Err(why) => reading.skipped.push(format!("{key}: {why}")),
        }
    }
    Ok(reading)
}

/// The error says why the item is left behind.
fn note(key: &str, item: &Value, now: DateTime<Utc>) -> Result<Note, &'static str> {
    let content = content(item).ok_or("it has no text")?;
    match text(item, "state") {
        Some("deleted") => return Err("it is deleted"),
        Some("archived") => return Err("it is archived"),
        _ => {}
    }
    let expires_at = match text(item, "expiration_date") {
        Some(date) => {
            Some(instant(date).ok_or("its expiration_date is not written as YYYY-MM-DD")?)
        }
        None => None,
    };
    if expires_at.is_some_and(|time| time <= now) {
        return Err("it has expired");
    }

    let metadata = &item["metadata"];
    let mut attributes = metadata.as_object().cloned().unwrap_or_default();
    for field in ["user_id", "agent_id", "app_id", "actor_id", "role", "updated_at"] {
        attributes.entry(field).or_insert_with(|| item[field].clone());
    }
    let created_at = text(item, "created_at").and_then(instant);
    if created_at.is_none() {
        attributes.insert("created_at".into(), item["created_at"].clone());
    }
    let kind_labels =
        ["kind", "type", "memory_type"].into_iter().filter_map(|field| text(metadata, field));
    let tag_lists = [&item["categories"], &metadata["category"], &metadata["tags"]];
    let memory = Remember {
        content: content.into(),
        title: text(metadata, "title").map(String::from),
        kind: kind_among(kind_labels),
        tags: tag_lists.into_iter().flat_map(labels).collect(),
        importance: importance(&metadata["importance"]),
        source_ref: Some(format!("mem0:{key}")),
        session: text(item, "run_id").map(String::from),
        expires_at,
        attributes,
        ..Remember::default()
    };
    let owner =
        [&item["user_id"], &metadata["user_id"]].into_iter().find(|id| !id.is_null()).map(unquoted);
    let is_marked_private = metadata["private"] == true;
    let note =
        Note { key: key.into(), memory, created_at, owner, is_marked_private, ..Note::default() };
    Ok(note.fitted())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memories::Kind;

    #[test]
    fn every_shape_of_list_gives_the_same_note() {
        let item = r#"{"id": "a1", "memory": "Use tabs.", "user_id": "ann", "categories": ["Conventions"], "created_at": "2025-03-14T09:30:00-07:00"}"#;
        for file in [
            format!(r#"{{"results": [{item}]}}"#),
            format!("\u{feff}[{item}]\r\n"),
            format!(r#"{{"data": [{item}]}}"#),
            item.into(),
        ] {
            let [note] = &read(&file, Utc::now()).unwrap().notes[..] else { panic!("{file}") };
            assert_eq!(
                (note.memory.kind, note.owner.as_deref()),
                (Some(Kind::Convention), Some("ann"))
            );
            assert_eq!(note.created_at, instant("2025-03-14T16:30:00Z"));
        }
    }

    #[test]
    fn one_page_of_several_is_refused() {
        let page = |id| {
            format!(
                r#"{{"count": 2, "next": "…", "results": [{{"id": "{id}", "memory": "Text {id}."}}]}}"#
            )
        };
        let error = read(&page("a").repeat(2), Utc::now()).unwrap_err();
        assert!(error.to_string().contains("1 of 2"), "{error}");
        for file in [page("a") + &page("b"), format!("[{}, {}]", page("a"), page("b"))] {
            assert_eq!(read(&file, Utc::now()).unwrap().notes.len(), 2);
        }
    }

    #[test]
    fn what_is_gone_is_reported() {
        let file = r#"{"content": "Old.", "state": "deleted"}
            {"memory": "Past.", "expiration_date": "2020-01-01"}
            {"memory": "Ambiguous.", "expiration_date": "03/04/2020"}
            {"memory": "Has a cat.", "metadata": {"user_id": "ann"}}"#;
        let Reading { notes, skipped } = read(file, Utc::now()).unwrap();
        assert_eq!(
            skipped,
            [
                "item 1: it is deleted",
                "item 2: it has expired",
                "item 3: its expiration_date is not written as YYYY-MM-DD"
            ]
        );
        assert_eq!(notes[0].owner.as_deref(), Some("ann"));
        assert!(read(r#"{"users": 3}"#, Utc::now()).unwrap_err().to_string().contains("get_all"));
    }
}
