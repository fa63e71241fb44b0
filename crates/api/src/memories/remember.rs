//! Storing new memories.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::LazyLock,
};

use futures::{StreamExt, stream};
use serde_json::Value;
use teamlore_core::{
    Error, Result,
    access::Scope,
    activity::events::EventKind,
    id::{MemoryId, ProposalId},
    memories::{
        BatchResult, BatchResults, Change, GitHead, Memory, Remember, RememberBatch, Remembered,
        State,
        changes::ChangeSet,
        content_hash,
        links::{Link, LinkKind},
        reconcile,
    },
    operation::{Operation, Parser},
    projects::Project,
    search::recall::Passage,
};
use teamlore_models::Priority;
use teamlore_store::{Justification, Lock, OrgTx, VersionCause};

use crate::{
    app::{context::Context, dispatch::report},
    memories::{
        changes::{BlockedBy, propose},
        neighbours::{self, Neighbours},
        new_file, rejections,
    },
    projects,
};

/// A longer batch is an import, whose neighbours nobody reads. The background links it.
const LINKED_AT_ONCE: usize = 50;
/// How many of a batch's items share a transaction, which costs as much as storing one of them.
const STORED_TOGETHER: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Linking {
    Now,
    Later,
}

/// Where a new memory was learned.
#[derive(Clone, Copy)]
pub(crate) struct Learned<'a> {
    pub head: &'a GitHead,
    /// Its anchors are known to hold on the default branch.
    pub on_default_branch: bool,
}

pub(crate) async fn remember(cx: Context, input: Remember) -> Result<Remembered> {
    let passages = cx.indexer().passages(&input.draft(), Priority::Query).await?;
    store(&cx, &input, &passages).await
}

pub(crate) async fn remember_batch(cx: Context, input: RememberBatch) -> Result<BatchResults> {
    static ITEM: LazyLock<Parser<Remember>> = LazyLock::new(Parser::default);
    let prepare = |item: Value| {
        let indexer = cx.indexer();
        let actor = cx.actor.clone();
        tokio::spawn(async move {
            let item = ITEM.parse(item)?;
            if let Some(scope) = item.scope_for_input() {
                actor.require(scope)?;
            }
            let passages = indexer.passages(&item.draft(), Priority::Bulk).await?;
            Ok::<_, Error>((item, passages))
        })
    };
    let linking = if input.items.len() > LINKED_AT_ONCE { Linking::Later } else { Linking::Now };
    let _importing = (linking == Linking::Later).then(|| cx.importing());
    // The next group is embedded while this one is written.
    let mut groups = stream::iter(input.items)
        .map(prepare)
        .buffered(STORED_TOGETHER)
        .map(|item| item.map_err(Error::internal).flatten())
        .chunks(STORED_TOGETHER);
    let mut results = Vec::new();
    while let Some(group) = groups.next().await {
        // If one item is refused, the group is rolled back and each is tried alone.
        let together = store_together(&cx, &group, linking).await.map_err(report);
        let mut together = together.unwrap_or_default().into_iter();
        for item in group {
            let stored = match item {
                Ok((item, passages)) => match together.next() {
                    Some(stored) => Ok(stored),
                    None => store_alone(&cx, &item, &passages, linking).await,
                },
                Err(error) => Err(error),
            };
            results.push(match stored {
                Ok(stored) => BatchResult::Stored(stored),
                Err(error) => BatchResult::Failed { error: report(error) },
            });
        }
    }
    Ok(BatchResults { results })
}

pub(crate) async fn store(
    cx: &Context,
    input: &Remember,
    passages: &[Passage],
) -> Result<Remembered> {
    store_alone(cx, input, passages, Linking::Now).await
}

async fn store_alone(
    cx: &Context,
    input: &Remember,
    passages: &[Passage],
    linking: Linking,
) -> Result<Remembered> {
    let mut tx = if input.supersedes.is_empty() {
        cx.begin().await?
    } else {
        cx.begin_write().await?.into()
    };
    let project =
        projects::project_for_write(cx, &mut tx, cx.project_or_default(&input.project)).await?;
    let stored = store_in(cx, &mut tx, input, project.as_ref(), passages, linking).await?;
    tx.commit().await?;
    Ok(stored)
}

/// Stores all the valid items in one transaction, or none of them if one is refused.
async fn store_together(
    cx: &Context,
    items: &[Result<(Remember, Vec<Passage>)>],
    linking: Linking,
) -> Result<Vec<Remembered>> {
    // Only a holder of the write lock may lock many texts.
    let mut tx = cx.begin_write().await?;
    // All projects are found first, since creating one takes a lock that comes before any text's.
    let mut project_by_name = HashMap::new();
    let project_name =
        |input: &Remember| cx.project_or_default(&input.project).cloned().map(String::from);
    for (input, _) in items.iter().flatten() {
        if let Entry::Vacant(entry) = project_by_name.entry(project_name(input)) {
            let name = cx.project_or_default(&input.project);
            entry.insert(projects::project_for_write(cx, &mut tx, name).await?);
        }
    }
    let mut stored = Vec::new();
    for (input, passages) in items.iter().flatten() {
        let project = project_by_name[&project_name(input)].as_ref();
        stored.push(store_in(cx, &mut tx, input, project, passages, linking).await?);
    }
    tx.commit().await?;
    Ok(stored)
}

async fn store_in(
    cx: &Context,
    tx: &mut OrgTx,
    input: &Remember,
    project: Option<&Project>,
    passages: &[Passage],
    linking: Linking,
) -> Result<Remembered> {
    let mut state = input.draft();
    state.move_to(project);

    let head = input.learned_at(&cx.head);
    let if_rejected = if input.override_rejection { IfRejected::Allow } else { IfRejected::Fail };
    let duplicate = live_duplicate(tx, &state, if_rejected).await?;
    let existed = duplicate.is_some();
    let (memory, mut around) = match duplicate {
        Some(duplicate) => {
            let conflicts = neighbours::conflicts_of(tx, &duplicate).await?;
            (duplicate, Neighbours { conflicts, ..Neighbours::default() })
        }
        None => {
            let learned = Learned { head: &head, on_default_branch: input.on_default_branch };
            insert(cx, tx, &state, passages, linking, learned).await?
        }
    };
    if let Some(source) = &input.derived_from
        && *source != memory.id
    {
        link_to_source(cx, tx, &memory, source).await?;
    }
    let mut proposals = Vec::new();
    for old in &input.supersedes {
        // A reviewer may have read an existing memory already, so confirming that must not approve this.
        let justification = Justification {
            on_confirmation: !existed,
            branch: head.branch.as_deref(),
            ..Justification::default()
        };
        proposals.push(propose_supersession(cx, tx, old, &memory, justification).await?);
    }
    let file = match input.file {
        Some(wish) => new_file::assign_file(cx, tx, &memory, wish, &input.supersedes).await?,
        None => None,
    };
    if !cx.actor.can(Scope::Read) {
        around = Neighbours::default();
    }
    let Neighbours { similar, conflicts, mut candidates } = around;
    candidates.retain(|other| {
        !input.supersedes.contains(&other.id) && input.derived_from.as_ref() != Some(&other.id)
    });
    let next_step = (!candidates.is_empty()).then(|| reconcile::next_step(&memory.id));
    let embedding_pending = !existed && passages.iter().any(|passage| passage.embedding.is_none());
    let mut warnings = input.warnings.clone();
    if existed && cx.actor.can(Scope::Read) {
        warnings.extend(reconcile::left_out(&state, &memory.state));
    }
    Ok(Remembered {
        existed,
        candidates,
        next_step,
        similar,
        conflicts,
        proposals,
        file,
        embedding_pending,
        warnings,
        ..Remembered::of(memory)
    })
}

async fn link_to_source(
    cx: &Context,
    tx: &mut OrgTx,
    memory: &Memory,
    source: &MemoryId,
) -> Result<()> {
    let source = tx.memories().get(source).await?;
    let link = Link::new(&memory.id, LinkKind::DerivedFrom, &source.id, tx.now());
    tx.links().insert(&Link { author: Some(cx.actor.member.clone()), ..link }).await?;
    tx.links().record_change(EventKind::LinkCreated, memory, &source);
    Ok(())
}

/// What [`live_duplicate`] does when no live memory has the text, and it was rejected before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfRejected {
    Fail,
    Allow,
}

/// The live memory with the same text as `state`.
pub(crate) async fn live_duplicate(
    tx: &mut OrgTx,
    state: &State,
    if_rejected: IfRejected,
) -> Result<Option<Memory>> {
    // Lock the text, so that concurrent requests to store it find the first one's memory.
    tx.lock(Lock::Text(&content_hash(&state.content))).await?;
    let duplicates = tx.memories().duplicates(state).await?;
    // One line under two headings can mean two things.
    let titled_alike =
        |duplicate: &Memory| state.title.is_none() || duplicate.state.title == state.title;
    let live =
        duplicates.iter().find(|duplicate| duplicate.state.is_live() && titled_alike(duplicate));
    let may_be_rejected = !duplicates.is_empty() || tx.memories().may_hide_rejections();
    if live.is_none() && may_be_rejected && if_rejected == IfRejected::Fail {
        rejections::require_not_rejected(tx, state).await?;
    }
    Ok(live.cloned())
}

pub(crate) async fn insert(
    cx: &Context,
    tx: &mut OrgTx,
    state: &State,
    passages: &[Passage],
    linking: Linking,
    learned: Learned<'_>,
) -> Result<(Memory, Neighbours)> {
    let created = VersionCause {
        learned_at: Some(learned.head),
        may_be_branch_only: !learned.on_default_branch,
        ..VersionCause::new(Change::Created, None)
    };
    let memory = tx.memories().insert(&MemoryId::random(), state, passages, created).await?;
    let embedding = match linking {
        Linking::Now => passages.first().and_then(|passage| passage.embedding.as_ref()),
        Linking::Later => None,
    };
    let around = match embedding {
        Some(embedding) if memory.state.is_live() => {
            neighbours::relate(tx, &memory, embedding, &cx.actor.policy).await?
        }
        Some(_) => Neighbours::default(),
        None => {
            tx.links().queue_for_linking(&memory.id).await?;
            Neighbours::default()
        }
    };
    Ok((memory.into(), around))
}

async fn propose_supersession(
    cx: &Context,
    tx: &mut OrgTx,
    old: &MemoryId,
    successor: &Memory,
    justification: Justification<'_>,
) -> Result<ProposalId> {
    let old = tx.memories().get(old).await?;
    projects::require_writable(cx, tx, old.state.project_id.as_ref()).await?;
    let change_set = ChangeSet::supersede(old, successor)?;
    Ok(propose(cx, tx, &change_set, justification, BlockedBy::AnyRejection).await?.id)
}
