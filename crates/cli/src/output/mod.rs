//! Text for a terminal. Everything is printed through here, so no memory can send it a command.

mod imports;
mod records;
mod tasks;

use std::io::{ErrorKind, Write};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use teamlore_core::{
    page::Page,
    projects::Slug,
    text::{secrets, shorten},
};

pub use self::{
    imports::{import_report, next_step},
    records::{
        FLAGGED, changed, conflicts, decided, field, memory, neighbour, neighbours, proposal,
        proposer, queue_item, status_label, votes,
    },
    tasks::{claimed, mermaid, plan, task, task_state_label},
};

/// Escapes control and bidirectional characters, so that stored text cannot command the terminal.
pub fn escape_controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && !matches!(c, '\n' | '\t')) || reorders {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)))
        } else {
            safe.push(c)
        }
    }
    safe
}

pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", escape_controls(text.trim_end())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_error(error: &anyhow::Error) {
    // Some errors repeat their cause in their own words.
    let mut causes: Vec<String> = error.chain().map(ToString::to_string).collect();
    causes.dedup_by(|cause, effect| effect.contains(cause.as_str()));
    eprintln!("error: {}", escape_controls(&secrets::mask(&causes.join(": "))));
}

pub fn warn(text: &str) {
    eprintln!("warning: {}", escape_controls(text));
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

pub fn project_label(project: Option<&Slug>) -> String {
    project.map_or_else(|| "org-wide".into(), Slug::to_string)
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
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
