//! Stepping through the queue, a letter and Enter for each decision.

use std::io::Write;

use anyhow::{Result, ensure};
use teamlore_core::{
    access::Scope,
    code::anchors::Mend,
    identity::members::WhoAmI,
    limits,
    memories::{
        Memory, Neighbour, Revise,
        changes::Verdict,
        reconcile::{Reconcile, Relation},
    },
    page::Page,
    review::{CountQueue, Decision, Group, ItemType, QueueItem, ReviewQueue, SettleConflict},
};

use super::{decide, decide_all, mend, settle, undo};
use crate::{
    commands::change::{empty_edit, show_change},
    editor, output,
    session::Session,
};

/// An item that the reviewer has moved past.
struct Passed {
    item: QueueItem,
    was_decided: bool,
    /// Where the queue was read from to find it.
    cursor: Option<String>,
}

impl Passed {
    /// What was skipped, or waits for another reviewer, is still in the queue. So is a skipped conflict's other side.
    fn covers(&self, item: &QueueItem) -> bool {
        let own = &self.item;
        let is_same = (&own.id, own.version, own.conflicts.len())
            == (&item.id, item.version, item.conflicts.len());
        let is_other_side = !self.was_decided
            && item.proposal.is_none()
            && matches!(&item.conflicts[..], [only] if only.id.as_str() == own.id);
        is_same || is_other_side
    }
}

/// Asks for one item at a time, since a decision can change or clear those after it.
pub async fn run(session: &Session, filters: ReviewQueue) -> Result<()> {
    let may_review = session.client.call(&WhoAmI {}).await?.scopes.contains(&Scope::Review);
    ensure!(may_review, "this key may not review; --list shows the queue");
    let total = session.client.call(&CountQueue(filters.clone())).await?.all as usize;
    let mut queue = ReviewQueue { limit: Some(1), ..filters };
    let mut passed: Vec<Passed> = Vec::new();
    loop {
        let Page { mut items, next_cursor } = session.client.call(&queue).await?;
        let Some(item) = items.pop() else { break };
        if passed.iter().any(|it| it.covers(&item)) {
            let Some(cursor) = next_cursor else { break };
            queue.cursor = Some(cursor);
            continue;
        }
        let place = passed.len() + 1;
        let heading = format!("── {place} of {} ", total.max(place));
        output::print(&format!("{heading:─<72}\n{}", output::queue_item(&item)))?;
        match prompt(session, item.clone(), passed.last()).await? {
            Next::Quit => return Ok(()),
            Next::Back => queue.cursor = passed.pop().and_then(|it| it.cursor),
            next => passed.push(Passed {
                item,
                was_decided: matches!(next, Next::Item),
                cursor: queue.cursor.clone(),
            }),
        }
    }
    output::print(match &passed[..] {
        [] => "Nothing waits for review.",
        [.., last] if last.was_decided => {
            "That is the end of the queue. `teamlore review undo` takes back the last decision."
        }
        _ => "That is the end of the queue.",
    })
}

/// Asks until the reviewer has decided on the item, or leaves it.
async fn prompt(session: &Session, mut item: QueueItem, previous: Option<&Passed>) -> Result<Next> {
    loop {
        let choices = choices(&item, previous);
        let menu =
            String::from_iter(choices.iter().map(|(key, words, _)| format!("  {key}  {words}\n")));
        output::print(&format!("\n{menu}Words after the letter are kept as your note."))?;
        let Some(answer) = ask("> ")? else { return Ok(Next::Quit) };
        let (key, note) = answer
            .split_once(' ')
            .map_or((answer.as_str(), None), |(key, note)| (key, Some(note.into())));
        let Some((_, _, choice)) = choices.into_iter().find(|it| key.eq_ignore_ascii_case(&it.0))
        else {
            continue;
        };
        match act(session, &mut item, choice, note).await {
            Ok(Next::Again) => {}
            Ok(next) => return Ok(next),
            Err(error) => output::print_error(&error),
        }
    }
}

enum Next {
    Item,
    Skip,
    Back,
    Again,
    Quit,
}

enum Choice {
    Accept,
    AcceptGroup(Group),
    Edit,
    Mend {
        edit: bool,
        retire: bool,
    },
    Reject,
    Replace(Neighbour),
    GiveWay(Neighbour),
    KeepBoth(Neighbour),
    Repeats(Neighbour),
    /// Takes back the decision on the item with this id, and goes back to it.
    Undo(String),
    Go(Next),
}

/// Returns the menu for an item: each choice with its key and its label.
fn choices(item: &QueueItem, previous: Option<&Passed>) -> Vec<(String, String, Choice)> {
    let mut choices = Vec::new();
    let mut offer =
        |key: &str, words: &str, choice| choices.push((key.to_owned(), words.to_owned(), choice));
    match item.item_type {
        ItemType::Draft => offer("c", "confirm", Choice::Accept),
        ItemType::Disputed => offer("c", "confirm that it is still true", Choice::Accept),
        ItemType::Proposal => offer("a", "approve", Choice::Accept),
        ItemType::Stale => {
            let follows = item.broken_anchors.iter().any(|it| it.now.is_some());
            let words = if follows {
                "still true: anchor it to the lines there now"
            } else {
                "still true: drop the broken anchor"
            };
            offer("c", words, Choice::Mend { edit: false, retire: false });
            offer("e", "edit it, and do the same", Choice::Mend { edit: true, retire: false });
            offer("r", "retire it", Choice::Mend { edit: false, retire: true });
        }
        ItemType::Conflict => {}
    }
    if let Some(group) =
        item.group.as_ref().filter(|it| it.drafts > 1 && item.item_type == ItemType::Draft)
    {
        offer(
            "g",
            &format!("read and confirm the {} drafts from its file", group.drafts),
            Choice::AcceptGroup(group.clone()),
        );
    }
    let is_stale = item.item_type == ItemType::Stale;
    if !is_stale && (item.item_type != ItemType::Proposal || !item.objections.is_empty()) {
        offer("e", "edit the memory, and confirm that", Choice::Edit);
    }
    if !is_stale && item.item_type != ItemType::Conflict {
        offer("r", "reject", Choice::Reject);
    }
    match (item.item_type, item.conflicts.first()) {
        (ItemType::Proposal | ItemType::Stale, _) => {}
        (_, Some(other)) => {
            offer(
                "t",
                &format!("keep this, in place of {}", other.id),
                Choice::Replace(other.clone()),
            );
            offer("o", "keep the other", Choice::GiveWay(other.clone()));
            offer("b", "they do not conflict", Choice::KeepBoth(other.clone()));
        }
        (_, None) => {
            for (other, number) in item.neighbours.iter().zip(1..) {
                offer(
                    &format!("{number}"),
                    &format!("confirm, in place of {}", other.id),
                    Choice::Replace(other.clone()),
                );
            }
            if let (ItemType::Draft, Some(closest)) = (item.item_type, item.neighbours.first()) {
                offer(
                    "d",
                    &format!("it only repeats {}", closest.id),
                    Choice::Repeats(closest.clone()),
                );
            }
        }
    }
    offer("s", "skip", Choice::Go(Next::Skip));
    match previous {
        Some(it) if it.was_decided => {
            offer("u", "undo the last decision, and go back", Choice::Undo(it.item.id.clone()))
        }
        Some(_) => offer("u", "go back", Choice::Go(Next::Back)),
        None => {}
    }
    offer("q", "quit", Choice::Go(Next::Quit));
    choices
}

async fn act(
    session: &Session,
    item: &mut QueueItem,
    choice: Choice,
    note: Option<String>,
) -> Result<Next> {
    let decision = |status, note: Option<String>| Decision {
        id: item.id.to_string(),
        status,
        version: Some(item.version),
        objections: Some(item.objections.len() as u32),
        note,
    };
    let this = (item.memory.id.clone(), item.version);
    let keep = |(id, version), (other, other_version), keep_both| {
        settle(
            session,
            SettleConflict { id, version, other, other_version, keep_both, note: note.clone() },
        )
    };
    match choice {
        Choice::Go(next) => return Ok(next),
        Choice::Undo(id) => return undo(session, Some(id)).await.map(|()| Next::Back),
        Choice::Accept => decide(session, decision(Verdict::Confirmed, note)).await?,
        Choice::Repeats(other) => {
            let input = Reconcile {
                id: this.0,
                other: other.id,
                verdict: Relation::Repeats,
                version: Some(this.1),
                other_version: Some(other.version),
            };
            session.show(&input, |reconciled| reconciled.outcome).await?
        }
        Choice::AcceptGroup(group) => {
            if !accept_group(session, group, item).await? {
                return Ok(Next::Again);
            }
        }
        Choice::Reject => match note.map_or_else(
            || ask("Why? Enter alone gives no note, and - cancels.\n> "),
            |it| Ok(Some(it)),
        )? {
            Some(note) if note != "-" && !note.contains('\u{1b}') => {
                decide(session, decision(Verdict::Rejected, Some(note))).await?
            }
            _ => return Ok(Next::Again),
        },
        Choice::Edit => {
            // The queue shows only the start of a long text.
            let draft = editor::edit(&session.memory(&this.0).await?.state.content)?;
            let edit = Revise {
                content: Some(draft.text.clone()),
                confirm: true,
                reason: note,
                ..empty_edit(this.0, this.1)
            };
            draft.keep_file_on_error(show_change(session, &edit, "Edited").await)?;
        }
        Choice::Mend { edit, retire } => {
            let input = Mend {
                id: this.0.clone(),
                version: this.1,
                content: None,
                anchors: None,
                broken: Vec::new(),
                retire,
                note,
            };
            if edit {
                let draft = editor::edit(&session.memory(&this.0).await?.state.content)?;
                let mended =
                    mend::on_server(session, Mend { content: Some(draft.text.clone()), ..input })
                        .await;
                draft.keep_file_on_error(mended)?;
            } else {
                mend::on_server(session, input).await?;
            }
        }
        Choice::Replace(other) => keep(this, (other.id, other.version), false).await?,
        Choice::GiveWay(other) => keep((other.id, other.version), this, false).await?,
        Choice::KeepBoth(other) => {
            keep(this, (other.id, other.version), true).await?;
            item.conflicts.remove(0);
            if item.item_type == ItemType::Draft {
                return Ok(Next::Again);
            }
        }
    }
    Ok(Next::Item)
}

/// Shows a file's drafts, flagged ones excepted, and confirms the versions shown. Returns whether `item` was one.
async fn accept_group(session: &Session, group: Group, item: &QueueItem) -> Result<bool> {
    let mut queue = ReviewQueue {
        group: Some(group.id),
        item_type: Some(ItemType::Draft),
        ..ReviewQueue::default()
    };
    let mut drafts = Vec::new();
    loop {
        let page = session.client.call(&queue).await?;
        let is_plain = |memory: &Memory| {
            !memory.flagged
                && memory.feedback.wrong == 0
                && memory.supersedes.is_empty()
                && memory.state.project == item.memory.state.project
        };
        drafts.extend(page.items.into_iter().map(|it| it.memory).filter(is_plain));
        let Some(next) = page.next_cursor else { break };
        queue.cursor = Some(next);
    }
    let shown = |memory: &Memory| {
        // An edit may have set any field.
        if memory.version > 1 {
            return output::memory(memory);
        }
        let title = output::one_line(memory.state.title.as_deref().unwrap_or_default(), 200);
        format!(
            "{}  {title}\n{}{}",
            memory.id,
            output::indented(&memory.state.content),
            output::conflicts(memory)
        )
    };
    output::print(&drafts.iter().map(shown).collect::<String>())?;
    if !ask(&format!("Confirm these {}? [y/N] ", drafts.len()))?
        .is_some_and(|it| it.eq_ignore_ascii_case("y"))
    {
        return Ok(false);
    }
    for batch in drafts.chunks(limits::BATCH_ITEMS) {
        let decision = |draft: &Memory| Decision {
            id: draft.id.to_string(),
            status: Verdict::Confirmed,
            version: Some(draft.version),
            objections: Some(0),
            note: None,
        };
        decide_all(session, batch.iter().map(decision).collect()).await?;
    }
    Ok(drafts.iter().any(|it| it.id == item.memory.id))
}

/// Reads a whole line, so that a stray key cannot decide on an unseen item. Returns `None` at the
/// end of input.
fn ask(prompt: &str) -> Result<Option<String>> {
    let mut out = std::io::stdout();
    out.write_all(prompt.as_bytes())?;
    out.flush()?;
    Ok(std::io::stdin().lines().next().transpose()?.map(|line| line.trim().to_owned()))
}
