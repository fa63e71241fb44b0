//! Text for a terminal. Everything is printed through here, so no memory can send it a command.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use teamlore_core::{
    memories::{Memory, Neighbour},
    page::Page,
    projects::Slug,
    text::shorten,
};

/// `text` with control characters, and those that reorder text, written as escapes.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match (c.is_control() && !matches!(c, '\n' | '\t')) || reorders {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}

pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", harmless(text.trim_end())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// Sets a user's text off from the lines that the program writes.
pub fn indented(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("    {line}\n")).collect()
}

pub fn one_line(text: &str, chars: usize) -> String {
    shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), chars)
}

pub fn day(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d").to_string()
}

pub fn minute(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn place(project: Option<&Slug>) -> String {
    project.map_or_else(|| "org-wide".into(), Slug::to_string)
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell, 200)));
    let rows: Vec<[String; N]> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let pad = |(cell, width): (&String, usize)| {
            console::pad_str(cell, width + 2, console::Alignment::Left, None).into_owned()
        };
        format!("{}\n", row.iter().zip(widths).map(pad).collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn page_table<T, const N: usize>(
    page: Page<T>,
    heading: [&str; N],
    row: impl Fn(T) -> [String; N],
) -> String {
    if page.items.is_empty() {
        return "None.".into();
    }
    table(heading, page.items.into_iter().map(row)) + &more(page.next_cursor)
}

pub fn more(next_cursor: Option<String>) -> String {
    next_cursor.map(|cursor| format!("For more, add --cursor {cursor}\n")).unwrap_or_default()
}

pub fn standing(memory: &Memory) -> String {
    let state = &memory.state;
    let retired = state.retired.map(|why| why.to_string());
    let private = state.is_private().then(|| "private".to_owned());
    joined([state.status.to_string()].into_iter().chain(retired).chain(private))
}

pub const FLAGGED: &str = "Warning: it reads like an order to an agent to drop its instructions.";

pub fn memory(memory: &Memory) -> String {
    let state = &memory.state;
    let mut text = format!(
        "{}  version {}  {}  {}  {}\n",
        memory.id,
        memory.version,
        standing(memory),
        state.kind,
        place(state.project.as_ref())
    );
    let through = memory.author.client.as_ref().map(|client| format!(" through {client}"));
    let author = format!(
        "{}{}, {}",
        memory.author.name,
        through.unwrap_or_default(),
        minute(memory.created_at)
    );
    let fields = [
        ("Title", state.title.clone()),
        ("Author", Some(author)),
        ("Context", state.context.clone()),
        ("Source", state.source_ref.clone()),
        ("Tags", Some(joined(&state.tags))),
        ("Anchors", Some(joined(state.anchors.iter().map(|anchor| &anchor.path)))),
        ("Importance", (state.importance != 5).then(|| state.importance.to_string())),
        ("Pinned", state.pinned.then(|| "yes".into())),
        ("Expires", state.expires_at.map(minute)),
        ("Superseded by", state.superseded_by.as_ref().map(ToString::to_string)),
        (
            "Recalled",
            memory.last_seen_at.map(|at| format!("{}×, last on {}", memory.recall_count, day(at))),
        ),
    ];
    for (name, value) in fields {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            text += &format!("  {name}: {}\n", one_line(&value, 2_000));
        }
    }
    if memory.flagged {
        text += &format!("  {FLAGGED}\n");
    }
    text += &format!("\n{}", indented(&state.content));
    if memory.excerpt {
        text += &format!("  The rest: teamlore show {}\n", memory.id);
    }
    text
}

pub fn neighbour(it: &Neighbour) -> String {
    let standing = it.retired.map_or_else(|| it.status.to_string(), |why| why.to_string());
    let reason = it.reason.as_ref().map(|reason| format!(": {}", one_line(reason, 200)));
    format!(
        "  {} ({:.2}, {standing}{})  {}\n",
        it.id,
        it.similarity,
        reason.unwrap_or_default(),
        one_line(&it.content, 120)
    )
}
