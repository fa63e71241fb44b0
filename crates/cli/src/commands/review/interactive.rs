//! Stepping through the queue, a letter and Enter for each decision.

use std::io::Write;

use anyhow::{Result, ensure};
use teamlore_core::{
    access::Scope,
    code::anchors::Mend,
    id::MemoryId,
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

use super::{Keeping, decide, decide_all, mend, settle, undo};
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
    /// Whether the reviewer has in effect seen `item` already.
    ///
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
                was_decided: matches!(next, Next::Decided),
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
        let menu = Menu::of(&item, previous);
        output::print(&format!(
            "\n{}Words after the letter are kept as your note.",
            menu.render()
        ))?;
        let Some(answer) = ask("> ")? else { return Ok(Next::Quit) };
        let (key, note) = match answer.split_once(' ') {
            Some((key, note)) => (key, Some(note.to_owned())),
            None => (answer.as_str(), None),
        };
        let Some(choice) = menu.choose(key) else { continue };
        match act(session, &mut item, choice, note).await {
            Ok(Next::AskAgain) => {}
            Ok(next) => return Ok(next),
            Err(error) => output::print_error(&error),
        }
    }
}

/// Where an answer leads.
enum Next {
    /// On to the next item, after a decision on this one.
    Decided,
    Skip,
    Back,
    AskAgain,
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

struct MenuEntry {
    key: String,
    label: String,
    choice: Choice,
}

/// What the reviewer can do with one item.
struct Menu {
    entries: Vec<MenuEntry>,
}

impl Menu {
    fn of(item: &QueueItem, previous: Option<&Passed>) -> Self {
        let mut menu = Self { entries: Vec::new() };
        menu.offer_decisions(item);
        if !matches!(item.item_type, ItemType::Proposal | ItemType::Stale) {
            menu.offer_comparisons(item);
        }
        menu.offer("s", "skip", Choice::Go(Next::Skip));
        match previous {
            Some(previous) if previous.was_decided => {
                let undo = Choice::Undo(previous.item.id.clone());
                menu.offer("u", "undo the last decision, and go back", undo);
            }
            Some(_) => menu.offer("u", "go back", Choice::Go(Next::Back)),
            None => {}
        }
        menu.offer("q", "quit", Choice::Go(Next::Quit));
        menu
    }

    fn offer(&mut self, key: &str, label: &str, choice: Choice) {
        self.entries.push(MenuEntry { key: key.into(), label: label.into(), choice });
    }

    /// Offers the decisions on the item by itself.
    fn offer_decisions(&mut self, item: &QueueItem) {
        const EDIT: &str = "edit the memory, and confirm that";
        match item.item_type {
            ItemType::Draft => {
                self.offer("c", "confirm", Choice::Accept);
                if let Some(group) = &item.group
                    && group.drafts > 1
                {
                    let label =
                        format!("read and confirm the {} drafts from its file", group.drafts);
                    self.offer("g", &label, Choice::AcceptGroup(group.clone()));
                }
                self.offer("e", EDIT, Choice::Edit);
                self.offer("r", "reject", Choice::Reject);
            }
            ItemType::Disputed => {
                self.offer("c", "confirm that it is still true", Choice::Accept);
                self.offer("e", EDIT, Choice::Edit);
                self.offer("r", "reject", Choice::Reject);
            }
            ItemType::Proposal => {
                self.offer("a", "approve", Choice::Accept);
                if !item.objections.is_empty() {
                    self.offer("e", EDIT, Choice::Edit);
                }
                self.offer("r", "reject", Choice::Reject);
            }
            ItemType::Stale => {
                let has_new_lines = item.broken_anchors.iter().any(|anchor| anchor.now.is_some());
                let label = if has_new_lines {
                    "still true: anchor it to the lines there now"
                } else {
                    "still true: drop the broken anchor"
                };
                self.offer("c", label, Choice::Mend { edit: false, retire: false });
                self.offer(
                    "e",
                    "edit it, and do the same",
                    Choice::Mend { edit: true, retire: false },
                );
                self.offer("r", "retire it", Choice::Mend { edit: false, retire: true });
            }
            ItemType::Conflict => self.offer("e", EDIT, Choice::Edit),
        }
    }

    /// Offers the decisions between the item and its first conflict, or else its neighbours.
    fn offer_comparisons(&mut self, item: &QueueItem) {
        if let Some(other) = item.conflicts.first() {
            let label = format!("keep this, in place of {}", other.id);
            self.offer("t", &label, Choice::Replace(other.clone()));
            self.offer("o", "keep the other", Choice::GiveWay(other.clone()));
            self.offer("b", "they do not conflict", Choice::KeepBoth(other.clone()));
            return;
        }
        for (other, number) in item.neighbours.iter().zip(1_usize..) {
            let label = format!("confirm, in place of {}", other.id);
            self.offer(&number.to_string(), &label, Choice::Replace(other.clone()));
        }
        if item.item_type == ItemType::Draft
            && let Some(closest) = item.neighbours.first()
        {
            let label = format!("it only repeats {}", closest.id);
            self.offer("d", &label, Choice::Repeats(closest.clone()));
        }
    }

    fn render(&self) -> String {
        self.entries.iter().map(|entry| format!("  {}  {}\n", entry.key, entry.label)).collect()
    }

    fn choose(self, key: &str) -> Option<Choice> {
        let entry = self.entries.into_iter().find(|entry| key.eq_ignore_ascii_case(&entry.key))?;
        Some(entry.choice)
    }
}

/// A memory, at the version that the reviewer was shown.
struct Shown {
    id: MemoryId,
    version: i32,
}

impl From<Neighbour> for Shown {
    fn from(neighbour: Neighbour) -> Self {
        Self { id: neighbour.id, version: neighbour.version }
    }
}

async fn act(
    session: &Session,
    item: &mut QueueItem,
    choice: Choice,
    note: Option<String>,
) -> Result<Next> {
    let this = Shown { id: item.memory.id.clone(), version: item.version };
    match choice {
        Choice::Go(next) => return Ok(next),
        Choice::Undo(id) => {
            undo(session, Some(id)).await?;
            return Ok(Next::Back);
        }
        Choice::Accept => decide(session, decision(item, Verdict::Confirmed, note)).await?,
        Choice::Repeats(other) => {
            let input = Reconcile {
                id: this.id,
                other: other.id,
                verdict: Relation::Repeats,
                version: Some(this.version),
                other_version: Some(other.version),
            };
            session.show(&input, |reconciled| reconciled.outcome).await?
        }
        Choice::AcceptGroup(group) => {
            if !accept_group(session, group, item).await? {
                return Ok(Next::AskAgain);
            }
        }
        Choice::Reject => {
            let Some(reason) = reason_to_reject(note)? else { return Ok(Next::AskAgain) };
            decide(session, decision(item, Verdict::Rejected, Some(reason))).await?
        }
        Choice::Edit => edit_and_confirm(session, this, note).await?,
        Choice::Mend { edit, retire } => mend_stale(session, this, edit, retire, note).await?,
        Choice::Replace(other) => keep(session, this, other.into(), note, Keeping::One).await?,
        Choice::GiveWay(other) => keep(session, other.into(), this, note, Keeping::One).await?,
        Choice::KeepBoth(other) => {
            keep(session, this, other.into(), note, Keeping::Both).await?;
            item.conflicts.remove(0);
            // The conflict is settled, but the draft itself still needs a decision.
            if item.item_type == ItemType::Draft {
                return Ok(Next::AskAgain);
            }
        }
    }
    Ok(Next::Decided)
}

fn decision(item: &QueueItem, status: Verdict, note: Option<String>) -> Decision {
    Decision {
        id: item.id.to_string(),
        status,
        version: Some(item.version),
        objections: Some(item.objections.len() as u32),
        note,
    }
}

/// Asks for a reason if there is no note. Returns `None` if the reviewer cancels.
fn reason_to_reject(note: Option<String>) -> Result<Option<String>> {
    const ESCAPE: char = '\u{1b}';
    let answer = match note {
        Some(note) => Some(note),
        None => ask("Why? Enter alone gives no note, and - cancels.\n> ")?,
    };
    Ok(answer.filter(|answer| answer != "-" && !answer.contains(ESCAPE)))
}

async fn edit_and_confirm(session: &Session, memory: Shown, note: Option<String>) -> Result<()> {
    // The queue shows only the start of a long text, so the memory is fetched.
    let draft = editor::edit(&session.memory(&memory.id).await?.state.content)?;
    let edit = Revise {
        content: Some(draft.text.clone()),
        confirm: true,
        reason: note,
        ..empty_edit(memory.id, memory.version)
    };
    draft.keep_file_on_error(show_change(session, &edit, "Edited").await)
}

async fn mend_stale(
    session: &Session,
    memory: Shown,
    edit: bool,
    retire: bool,
    note: Option<String>,
) -> Result<()> {
    let Shown { id, version } = memory;
    let mut input =
        Mend { id, version, content: None, anchors: None, broken: Vec::new(), retire, note };
    if !edit {
        return mend::on_server(session, input).await;
    }
    let draft = editor::edit(&session.memory(&input.id).await?.state.content)?;
    input.content = Some(draft.text.clone());
    draft.keep_file_on_error(mend::on_server(session, input).await)
}

async fn keep(
    session: &Session,
    kept: Shown,
    other: Shown,
    note: Option<String>,
    keeping: Keeping,
) -> Result<()> {
    let input = SettleConflict {
        id: kept.id,
        version: kept.version,
        other: other.id,
        other_version: other.version,
        keep_both: keeping == Keeping::Both,
        note,
    };
    settle(session, input).await
}

/// Returns the group's drafts that are in `item`'s project, but for any that is flagged, was called
/// wrong, or supersedes another memory.
async fn plain_drafts(session: &Session, group: Group, item: &QueueItem) -> Result<Vec<Memory>> {
    let is_plain = |memory: &Memory| {
        !memory.flagged
            && memory.feedback.wrong == 0
            && memory.supersedes.is_empty()
            && memory.state.project == item.memory.state.project
    };
    let mut queue = ReviewQueue {
        group: Some(group.id),
        item_type: Some(ItemType::Draft),
        ..ReviewQueue::default()
    };
    let mut drafts = Vec::new();
    loop {
        let page = session.client.call(&queue).await?;
        drafts.extend(page.items.into_iter().map(|it| it.memory).filter(is_plain));
        let Some(next) = page.next_cursor else { return Ok(drafts) };
        queue.cursor = Some(next);
    }
}

fn render_draft(memory: &Memory) -> String {
    // An edit may have set any field, so an edited draft is shown in full.
    if memory.version > 1 {
        return output::memory(memory);
    }
    let title = output::one_line(memory.state.title.as_deref().unwrap_or_default(), 200);
    let content = output::indented(&memory.state.content);
    format!("{}  {title}\n{content}{}", memory.id, output::conflicts(memory))
}

/// Shows a file's drafts, and if the reviewer agrees, confirms the versions shown. Returns whether
/// `item` was among those confirmed.
async fn accept_group(session: &Session, group: Group, item: &QueueItem) -> Result<bool> {
    let drafts = plain_drafts(session, group, item).await?;
    output::print(&drafts.iter().map(render_draft).collect::<String>())?;
    let answer = ask(&format!("Confirm these {}? [y/N] ", drafts.len()))?;
    if !answer.is_some_and(|answer| answer.eq_ignore_ascii_case("y")) {
        return Ok(false);
    }
    for batch in drafts.chunks(limits::BATCH_ITEMS) {
        let confirmation = |draft: &Memory| Decision {
            id: draft.id.to_string(),
            status: Verdict::Confirmed,
            version: Some(draft.version),
            objections: Some(0),
            note: None,
        };
        decide_all(session, batch.iter().map(confirmation).collect()).await?;
    }
    Ok(drafts.iter().any(|draft| draft.id == item.memory.id))
}

/// Reads a whole line, so that a stray key cannot decide on an unseen item. Returns `None` at the
/// end of input.
fn ask(prompt: &str) -> Result<Option<String>> {
    let mut out = std::io::stdout();
    out.write_all(prompt.as_bytes())?;
    out.flush()?;
    Ok(std::io::stdin().lines().next().transpose()?.map(|line| line.trim().to_owned()))
}
