//! Stepping through the queue, one key a decision.

use std::io::{IsTerminal, Write};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use teamlore_core::{
    memories::Revise,
    page::Page,
    review::{ItemType, QueueItem, ReviewQueue, SettleConflict},
};

use super::{decide, settle};
use crate::{editor, output, session::Session};

/// Asks for one item at a time, since a decision can change or clear those after it.
pub async fn run(session: &Session, mut filters: Value) -> Result<()> {
    let mut seen: Vec<String> = Vec::new();
    filters["limit"] = 1.into();
    loop {
        let page = session.client.call_json::<ReviewQueue>(filters.clone()).await?;
        let Page::<QueueItem> { mut items, next_cursor } = serde_json::from_value(page)?;
        let Some(item) = items.pop() else { break };
        // What was skipped, or waits for another reviewer, is still first: move past it.
        let label = format!("{} {} {}", item.id, item.version, item.conflicts.len());
        if seen.contains(&label) {
            let Some(cursor) = next_cursor else { break };
            filters["cursor"] = cursor.into();
            continue;
        }
        seen.push(label);
        output::print(&format!("{}\n{}", "─".repeat(72), output::queue_item(&item)))?;
        loop {
            match act(session, &item, ask_key(&prompt(&item))?).await {
                Ok(Next::Item) => break,
                Ok(Next::Quit) => return Ok(()),
                Err(error) => output::complain(&error),
            }
        }
    }
    output::print(if seen.is_empty() {
        "Nothing waits for review."
    } else {
        "That is the end of the queue."
    })
}

enum Next {
    Item,
    Quit,
}

fn prompt(item: &QueueItem) -> String {
    let usual = match item.item_type {
        ItemType::Draft => "[c]onfirm  [e]dit and confirm  [r]eject  ",
        ItemType::Proposal => "[a]pprove  [r]eject  ",
        ItemType::Conflict => "",
    };
    let conflict = match item.conflicts.first().filter(|_| item.item_type != ItemType::Proposal) {
        Some(other) => format!("keep [t]his  keep the [o]ther, {}  keep [b]oth  ", other.id),
        None => String::new(),
    };
    format!("\n{usual}{conflict}[s]kip  [q]uit: ")
}

async fn act(session: &Session, item: &QueueItem, key: char) -> Result<Next> {
    let decision = |status, note: Option<String>| json!({ "id": item.id, "version": item.version, "status": status, "note": note });
    match (key, item.item_type, item.conflicts.first()) {
        ('q', ..) => return Ok(Next::Quit),
        ('s', ..) => {}
        ('c' | 'a', ItemType::Draft | ItemType::Proposal, _) => {
            decide(session, decision("confirmed", None)).await?
        }
        ('r', ItemType::Draft | ItemType::Proposal, _) => match ask_line("Why? ")? {
            Some(note) => decide(session, decision("rejected", Some(note))).await?,
            None => return Ok(Next::Quit),
        },
        ('e', ItemType::Draft, _) => {
            // The queue shows only the start of a long text.
            let draft = editor::edit(&session.memory(&item.memory.id).await?.state.content)?;
            let edit = json!({ "id": item.id, "version": item.version, "content": draft.text, "confirm": true });
            draft.keep_unless(
                session.show::<Revise>(edit, |it| output::changed(&it, "Edited")).await,
            )?;
        }
        ('t' | 'o' | 'b', ItemType::Draft | ItemType::Conflict, Some(other)) => {
            let mut sides =
                [(item.memory.id.clone(), item.version), (other.id.clone(), other.version)];
            if key == 'o' {
                sides.reverse();
            }
            let [(id, version), (other, _)] = sides;
            settle(
                session,
                SettleConflict { id, version, other, keep_both: key == 'b', note: None },
            )
            .await?;
        }
        _ => bail!("`{key}` is not one of the choices"),
    }
    Ok(Next::Item)
}

/// One key at a terminal, and otherwise a line's first. The end of input quits.
fn ask_key(prompt: &str) -> Result<char> {
    let terminal = console::Term::stdout();
    if !(terminal.is_term() && std::io::stdin().is_terminal()) {
        return Ok(ask_line(prompt)?
            .map_or('q', |line| line.chars().next().unwrap_or('s').to_ascii_lowercase()));
    }
    terminal.write_str(prompt)?;
    let key = match terminal.read_key_raw()? {
        console::Key::Char('\u{4}') | console::Key::CtrlC | console::Key::Escape => 'q',
        console::Key::Char(key) => key.to_ascii_lowercase(),
        _ => '?',
    };
    terminal.write_line(&output::harmless(&key.to_string()))?;
    Ok(key)
}

fn ask_line(prompt: &str) -> Result<Option<String>> {
    let mut out = std::io::stdout();
    out.write_all(prompt.as_bytes())?;
    out.flush()?;
    Ok(std::io::stdin().lines().next().transpose()?.map(|line| line.trim().to_owned()))
}
