//! Showing the queue, and deciding on many of its items at once.

use std::sync::LazyLock;

use serde_json::Value;
use teamlore_core::{
    Error, Result, conflicts,
    id::MemoryId,
    limits,
    memories::{Filter, Memory, Neighbour, Status},
    operation::{Operation, fit, schema},
    page::{Page, Window},
    proposals::{Proposal, ReviewProposal, Ruling, Step, diff},
    recall::{embedding_input, rounded},
    review::{
        Decided, Decision, Decisions, ItemType, QueueItem, Review, ReviewBatch, ReviewQueue,
        Verdict,
    },
    text::secrets,
};
use teamlore_store::{Subject, Tx, Waiting};

use crate::{context::Context, dispatch::report, links, projects, proposals};

/// Each item costs a search.
const PAGE: u32 = 25;
const NEAR: f32 = 0.5;
const MOST_NEIGHBOURS: usize = 3;

pub(crate) async fn queue(cx: Context, input: ReviewQueue) -> Result<Page<QueueItem>> {
    let window = Window::new(input.cursor.as_deref(), input.limit.or(Some(PAGE)))?;
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    let Page { items: waiting, next_cursor } = tx.queue(&input, place, window).await?;
    let ids: Vec<&MemoryId> = waiting.iter().map(|it| &it.memory_id).collect();
    let memories = tx.memories_by_id(&ids, limits::CONTENT_CHARS).await?;
    let groups = tx.groups(&ids).await?;
    let mut items = Vec::new();
    for waiting in waiting {
        if let Some(memory) = memories.get(&waiting.memory_id) {
            let group = groups.get(&memory.id).cloned();
            items.push(QueueItem { group, ..item(&cx, &mut tx, waiting, memory.clone()).await? });
        }
    }
    drop(tx);
    for item in &mut items {
        foresee(&cx, item).await?;
    }
    Ok(Page { items, next_cursor })
}

async fn item(cx: &Context, tx: &mut Tx, waiting: Waiting, memory: Memory) -> Result<QueueItem> {
    let superseded =
        tx.memories_by_id(&Vec::from_iter(&memory.supersedes), limits::NOTE_CHARS).await?;
    let superseded = memory.supersedes.iter().filter_map(|id| superseded.get(id));
    let mut item = QueueItem {
        id: waiting.id,
        item_type: waiting.item_type,
        version: memory.version,
        proposal: None,
        group: None,
        diff: None,
        author: Some(memory.author.clone()),
        neighbours: confirmed_neighbours(tx, &memory).await?,
        conflicts: links::conflicts_of(tx, &memory).await?,
        supersedes: superseded.map(|it| Neighbour::of(it, None, None)).collect(),
        broken_anchors: tx.broken_anchors(&memory).await?,
        objections: tx.objections(&memory).await?,
        votes: tx.votes(Subject::Version(&memory)).await?,
        approvals_needed: cx.actor.policy.approvals_needed,
        recall_count: memory.recall_count,
        created_at: memory.created_at,
        memory,
    };
    match item.item_type {
        ItemType::Proposal => {
            let proposal = tx.proposal(&item.id.parse()?).await?;
            item.diff = Some(proposal.diff());
            (item.author, item.votes) = (proposal.author.clone(), proposal.votes.clone());
            item.created_at = proposal.created_at;
            item.proposal = Some(proposal);
        }
        ItemType::Draft if item.version > 1 => {
            let baseline = tx.baseline(&item.memory).await?;
            item.diff = baseline
                .map(|it| diff(Some(&it.state), &item.memory.state))
                .filter(|it| !it.is_empty());
        }
        _ => {}
    }
    Ok(item)
}

/// For a proposal with new words, shows the neighbours and conflicts that those would have.
async fn foresee(cx: &Context, item: &mut QueueItem) -> Result<()> {
    let rewords = |it: &&Proposal| it.targets[0].diff.lines().any(|line| line.starts_with('+'));
    let Some(proposal) = item.proposal.as_ref().filter(rewords) else { return Ok(()) };
    let plan = cx.begin().await?.plan_of(&proposal.id).await?;
    let Some(Step { after, .. }) = plan.steps.first() else { return Ok(()) };
    let text = embedding_input(after.title.as_deref().unwrap_or_default(), &after.content);
    let Some(embedding) = cx.indexer().query(&text).await else { return Ok(()) };

    let filter = Filter::around(&Memory { state: after.clone(), ..item.memory.clone() });
    let closest = links::closest(&mut cx.begin().await?, &filter, &embedding, NEAR, 10).await?;
    (item.neighbours, item.conflicts) = (Vec::new(), Vec::new());
    for (other, cosine) in
        closest.iter().filter(|(it, _)| proposal.existing().all(|id| *id != it.id))
    {
        let near = |reason| Neighbour::of(other, Some(rounded(*cosine)), reason);
        item.conflicts
            .extend(conflicts::between(after, &other.state, *cosine).map(|it| near(Some(it))));
        if other.state.status == Status::Confirmed && item.neighbours.len() < MOST_NEIGHBOURS {
            item.neighbours.push(near(None));
        }
    }
    Ok(())
}

async fn confirmed_neighbours(tx: &mut Tx, memory: &Memory) -> Result<Vec<Neighbour>> {
    let Some(embedding) = tx.embedding_of(&memory.id).await? else { return Ok(Vec::new()) };
    let filter = Filter { status: Some(Status::Confirmed), ..Filter::around(memory) };
    links::neighbours(tx, &filter, &embedding, NEAR, MOST_NEIGHBOURS).await
}

pub(crate) async fn review_batch(cx: Context, input: ReviewBatch) -> Result<Decisions> {
    let mut results = Vec::new();
    for item in input.items {
        let decided = decide_one(cx.clone(), item).await;
        results.push(decided.unwrap_or_else(|error| Decided::Failed { error: report(error) }));
    }
    Ok(Decisions { results })
}

async fn decide_one(cx: Context, item: Value) -> Result<Decided> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(schema::inlined::<Decision>);
    let Decision { id, status, version, note } = fit(item, &SCHEMA)?;
    secrets::screen_text(note.as_deref().unwrap_or_default(), "note")?;
    let (status, waiting_for) = if let Ok(id) = id.parse() {
        let status = match status {
            Verdict::Confirmed | Verdict::Approved => Ruling::Approved,
            Verdict::Rejected => Ruling::Rejected,
            Verdict::Draft => {
                return Err(Error::invalid("A proposal is `approved` or `rejected`."));
            }
        };
        let mut review = ReviewProposal { id, status, note };
        review.check()?;
        let proposal = proposals::review(cx, review).await?;
        (proposal.status.to_string(), proposal.waiting_for)
    } else {
        let id = id.parse()?;
        let version =
            version.ok_or_else(|| Error::invalid("A memory needs the `version` you read."))?;
        let status = match status {
            Verdict::Confirmed | Verdict::Approved => Status::Confirmed,
            Verdict::Rejected => Status::Rejected,
            Verdict::Draft => Status::Draft,
        };
        let mut review = Review { id, status, version, note };
        review.check()?;
        let reviewed = super::review(cx, review).await?;
        (reviewed.new_status.to_string(), reviewed.waiting_for)
    };
    Ok(Decided::Done { id, status, waiting_for })
}
