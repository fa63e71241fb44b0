//! `teamlore review`.

mod interactive;
mod mend;

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use itertools::Itertools;
use teamlore_core::{
    id::{MemoryId, ProposalId},
    memories::{
        Change, Status,
        changes::{Proposal, Verdict},
        history::History,
    },
    page::Page,
    review::{
        ConfirmPrivate, Decided, Decision, Decisions, ItemDecision, ItemType, QueueItem,
        ReviewBatch, ReviewQueue, Reviewed, SettleConflict, Settled,
        undo::{UndoReview, Undone},
    },
};

use super::Paging;
use crate::{arguments, output, session::Session};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Review {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the queue instead of stepping through it. The default without a terminal.
    #[arg(long)]
    list: bool,
    /// Step through the queue, even without a terminal.
    #[arg(long, short, conflicts_with_all = ["list", "json"])]
    interactive: bool,
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
    /// draft, proposal, conflict, disputed or stale.
    #[arg(long = "type", value_name = "TYPE")]
    item_type: Option<String>,
    /// Only items with a conflict.
    #[arg(long)]
    conflicts: bool,
    /// Any of these kinds.
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// All of these tags.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// A member's id.
    #[arg(long)]
    author: Option<String>,
    /// Only what was stored in this session.
    #[arg(long)]
    session: Option<String>,
    /// Only what was learned on this git branch.
    #[arg(long)]
    branch: Option<String>,
    /// Only stale items whose code this author changed, as git names them.
    #[arg(long, value_name = "NAME")]
    changed_by: Option<String>,
    /// Only what is anchored in this file or folder.
    #[arg(long)]
    path: Option<String>,
    /// Only what came from this URL or commit.
    #[arg(long = "source", value_name = "REF")]
    source_ref: Option<String>,
    /// Only what was imported from this file, or with `merged` what came in merged memory files.
    #[arg(long, value_name = "PATH")]
    group: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

#[derive(Subcommand)]
enum Action {
    /// Confirm drafts, or approve proposals.
    #[command(alias = "approve")]
    Confirm(DecisionArgs),
    /// Make confirmed memories drafts again.
    SendBack(DecisionArgs),
    /// Reject memories or proposals.
    Reject(DecisionArgs),
    /// Take back your latest decision, with all its effects.
    Undo,
    /// Confirm one memory in place of another, which is superseded, or rejected if a draft.
    Keep {
        id: MemoryId,
        /// The memory that gives way.
        #[arg(long, value_name = "ID")]
        over: MemoryId,
        #[command(flatten)]
        remarks: Remarks,
    },
    /// Settle a memory whose code has changed: still true, reworded or retired.
    Mend(mend::Mend),
    /// Settle a conflict by keeping both memories as they are.
    KeepBoth {
        id: MemoryId,
        other: MemoryId,
        #[command(flatten)]
        remarks: Remarks,
    },
}

#[derive(Args)]
struct DecisionArgs {
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    remarks: Remarks,
}

#[derive(Args)]
struct Remarks {
    /// The version you read. Needed to confirm a draft that was edited since it was stored or confirmed.
    #[arg(long)]
    version: Option<i32>,
    /// Kept with your vote.
    #[arg(long, short = 'm')]
    note: Option<String>,
}

impl Review {
    fn filters(self) -> Result<ReviewQueue> {
        Ok(ReviewQueue {
            project: arguments::optional("project", self.project)?,
            item_type: arguments::optional("type", self.item_type)?,
            kinds: arguments::list("kinds", self.kinds)?,
            author: arguments::optional("author", self.author)?,
            conflicts: self.conflicts,
            tags: self.tags,
            source_ref: self.source_ref,
            group: self.group,
            session: self.session,
            branch: self.branch,
            path: self.path,
            changed_by: self.changed_by,
            ..ReviewQueue::default()
        })
    }

    pub async fn run(mut self, json: bool) -> Result<()> {
        // Mending may need no server, so it comes before the session is opened.
        if let Some(Action::Mend(mend)) =
            self.action.take_if(|action| matches!(action, Action::Mend(_)))
        {
            return mend.run(json).await;
        }
        let session = &Session::open(json).await?;
        let at_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        match self.action.take() {
            None if self.interactive || (at_terminal && !self.list && !session.json) => {
                interactive::run(session, self.filters()?).await
            }
            None => {
                let (cursor, limit) = (self.paging.cursor.take(), self.paging.limit);
                session.show(&ReviewQueue { cursor, limit, ..self.filters()? }, render_queue).await
            }
            Some(Action::Undo) => undo(session, None).await,
            Some(Action::Confirm(decision)) => decision.send(session, Verdict::Confirmed).await,
            Some(Action::SendBack(decision)) => decision.send(session, Verdict::Draft).await,
            Some(Action::Reject(decision)) => decision.send(session, Verdict::Rejected).await,
            Some(Action::Mend(mend)) => mend.run(json).await,
            Some(Action::Keep { id, over, remarks }) => {
                keep(session, id, over, remarks, Keeping::One).await
            }
            Some(Action::KeepBoth { id, other, remarks }) => {
                keep(session, id, other, remarks, Keeping::Both).await
            }
        }
    }
}

/// How a conflict between two memories is settled.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeping {
    /// The first is confirmed, and the other gives way.
    One,
    Both,
}

async fn keep(
    session: &Session,
    id: MemoryId,
    other: MemoryId,
    remarks: Remarks,
    keeping: Keeping,
) -> Result<()> {
    let keep_both = keeping == Keeping::Both;
    let confirming = !keep_both;
    let version = remarks.version_read(session, &id, confirming).await?;
    let other_version = session.memory(&other).await?.version;
    let input = SettleConflict { id, version, other, other_version, keep_both, note: remarks.note };
    settle(session, input).await
}

impl Remarks {
    /// Returns `--version`, or else the current version. Fails if that would confirm an edit that
    /// the reviewer may not have read.
    async fn version_read(
        &self,
        session: &Session,
        id: &MemoryId,
        confirming: bool,
    ) -> Result<i32> {
        if let Some(version) = self.version {
            return Ok(version);
        }
        let history = History { id: id.clone(), cursor: None, limit: Some(10) };
        let versions = session.client.call(&history).await?.items;
        let Some(latest) = versions.first() else { bail!("{id} has no version") };
        let by_a_member = versions.iter().find(|it| it.change != Change::Reanchored);
        let is_unedited = by_a_member.is_some_and(|it| {
            it.version == 1 || matches!(it.change, Change::SentBack | Change::Shared)
        });
        let is_live_draft = latest.state.status == Status::Draft && latest.state.is_live();
        let confirms_an_edit = confirming && is_live_draft && !is_unedited;
        ensure!(
            !confirms_an_edit,
            "{id} has been changed. Read it with `teamlore show {id}`, \
             then decide on it alone, with --version {}",
            latest.version
        );
        Ok(latest.version)
    }
}

impl DecisionArgs {
    async fn send(self, session: &Session, verdict: Verdict) -> Result<()> {
        let Self { ids, remarks } = self;
        ensure!(ids.len() == 1 || remarks.version.is_none(), "--version goes with one id");
        let mut items = Vec::new();
        let confirming = verdict == Verdict::Confirmed;
        for id in &ids {
            let version = if id.parse::<ProposalId>().is_ok() {
                remarks.version
            } else {
                Some(remarks.version_read(session, &id.parse()?, confirming).await?)
            };
            items.push(Decision {
                id: id.clone(),
                status: verdict,
                version,
                objections: None,
                note: remarks.note.clone(),
            });
        }
        if let [item] = &items[..] {
            return decide(session, item.clone()).await;
        }
        decide_all(session, items).await
    }
}

async fn decide_all(session: &Session, items: Vec<Decision>) -> Result<()> {
    let batch =
        ReviewBatch { items: items.iter().map(serde_json::to_value).collect::<Result<_, _>>()? };
    let reply = session.client.call_raw(&batch).await?;
    let Decisions { results } = serde_json::from_value(reply.clone())?;
    let line = |(result, item): (&Decided, &Decision)| {
        let id = &item.id;
        match result {
            Decided::Done { status, waiting_for, retired, .. } => {
                let mut text = output::decided(&id, status, waiting_for.as_deref()) + "\n";
                text.extend(retired.iter().map(|old| format!("{old}: retired\n")));
                text
            }
            Decided::Failed { error } => format!("{id}: {}\n", error.detail),
        }
    };
    if session.json {
        output::print_json(&reply)?
    } else {
        output::print(&results.iter().zip(&items).map(line).collect::<String>())?
    }
    let failed = results.iter().filter(|it| matches!(it, Decided::Failed { .. })).count();
    ensure!(failed == 0, "{failed} of {} decisions failed", results.len());
    Ok(())
}

/// Sends one decision by itself. A batch needs the `review` scope, which confirming one's own private memory does not.
async fn decide(session: &Session, decision: Decision) -> Result<()> {
    let review = match decision.try_into()? {
        ItemDecision::Memory(review) => review,
        ItemDecision::Proposal(review) => {
            let render = |proposal: Proposal| {
                output::decided(&proposal.id, &proposal.status, proposal.waiting_for.as_deref())
            };
            return session.show(&review, render).await;
        }
    };
    let id = &review.id;
    let render = |reviewed: Reviewed| {
        let change = if reviewed.previous_status == reviewed.new_status {
            format!("stays {}", reviewed.new_status)
        } else {
            format!("{} → {}", reviewed.previous_status, reviewed.new_status)
        };
        let mut text = output::decided(&id, &change, reviewed.waiting_for.as_deref()) + "\n";
        text.extend(reviewed.superseded.iter().map(|old| format!("{old}: superseded\n")));
        text + &output::conflicts(&reviewed.memory)
    };
    if review.status == Status::Confirmed && session.memory(id).await?.state.is_private() {
        let input = ConfirmPrivate { id: id.clone(), version: review.version };
        return session.show(&input, render).await;
    }
    session.show(&review, render).await
}

async fn undo(session: &Session, item: Option<String>) -> Result<()> {
    let render = |Undone { memories, proposals }| {
        let memories = memories
            .iter()
            .map(|it| format!("{}: {}  {}\n", it.id, it.status, output::one_line(&it.content, 60)));
        let proposals = proposals.iter().map(|id| format!("{id}: open\n"));
        format!("Undone.\n{}", String::from_iter(memories.chain(proposals)))
    };
    session.show(&UndoReview { item }, render).await
}

async fn settle(session: &Session, input: SettleConflict) -> Result<()> {
    let render = |settled: Settled| {
        let outcome = settled.outcome.describe(settled.other.id.as_str());
        output::decided(&settled.memory.id, &outcome, settled.waiting_for.as_deref())
    };
    session.show(&input, render).await
}

fn render_queue(page: Page<QueueItem>) -> String {
    if page.items.is_empty() {
        return "Nothing waits for review.".into();
    }
    let items: String = page.items.iter().map(|item| output::queue_item(item) + "\n").collect();
    let advice = page.items.iter().map(|item| match item.item_type {
        ItemType::Stale => {
            "Settle what is stale with: teamlore review mend ID [--content TEXT | --retire]"
        }
        ItemType::Conflict => {
            "Settle a conflict with: teamlore review keep ID --over OTHER, or keep-both ID OTHER"
        }
        _ => "Decide with: teamlore review confirm|reject ID…",
    });
    let advice = advice.unique().join("\n");
    items + &output::more(page.next_cursor) + &advice
}
