//! The files in which Claude Code keeps its own memories, one in each.

use regex::regex;
use serde_json::Value;

use crate::{
    limits,
    memories::{Kind, Remember},
    sources::markdown::{front_matter, plain},
    text::{shorten, unquoted},
};

/// Returns the memory that a file holds, or `None` if its front matter is not that of a memory file.
/// `text` must have been through [`plain`].
pub(crate) fn read(text: &str) -> Option<Remember> {
    let (matter, body) = front_matter::split(text)?;
    let keys = front_matter::keys(matter);
    let memory_type = keys.get("type").or_else(|| keys.get("metadata")?.get("type"))?;
    let kind = match memory_type.as_str()?.trim().to_lowercase().as_str() {
        "user" => Kind::Preference,
        "feedback" => Kind::Convention,
        "project" | "reference" => Kind::Fact,
        _ => return None,
    };
    let name = unquoted(keys.get("name")?);
    let description = keys.get("description").and_then(Value::as_str);
    Some(Remember {
        content: body.trim().to_owned(),
        kind: Some(kind),
        title: Some(shorten(&name, limits::TITLE_CHARS)),
        context: description.map(|description| shorten(description, limits::NOTE_CHARS)),
        ..Remember::default()
    })
}

/// Whether a file is in Claude Code's own memory folder, and has no type to say whom it is about.
pub fn is_claudes_own_note(path: &str, text: &str) -> bool {
    regex!(r"/\.claude/projects/[^/]+/memory/").is_match(path) && read(&plain(text)).is_none()
}

/// Whether a file is a memory of the type `user` or `feedback`, which Claude Code keeps for one person.
pub fn is_personal_memory(text: &str) -> bool {
    read(&plain(text)).is_some_and(|memory| memory.kind != Some(Kind::Fact))
}

/// Whether a file is a memory of the type `user`, which describes one person.
pub fn is_about_its_user(text: &str) -> bool {
    read(&plain(text)).is_some_and(|memory| memory.kind == Some(Kind::Preference))
}
