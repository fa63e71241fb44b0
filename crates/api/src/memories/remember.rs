//! Storing new memories.

use std::sync::LazyLock;

use futures::{StreamExt, stream};
use serde_json::Value;
use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    memories::{
        BatchResult, BatchResults, Filter, Life, Memory, Neighbour, Place, Remember, RememberBatch,
        Remembered, State, Status, content_hash,
    },
    operation::Parser,
    recall::Passage,
};
use teamlore_models::Priority;
use teamlore_store::Tx;

use crate::{context::Context, dispatch::report, projects};

const CLOSE: f32 = 0.6;
const MOST_SIMILAR: usize = 5;

pub(crate) async fn remember(cx: Context, input: Remember) -> Result<Remembered> {
    let passages = cx.indexer().passages(&input.draft(), Priority::Query).await?;
    store(&cx, &input, &passages).await
}

pub(crate) async fn remember_batch(cx: Context, input: RememberBatch) -> Result<BatchResults> {
    static ITEM: LazyLock<Parser<Remember>> = LazyLock::new(Parser::default);
    let prepare = |item: Value| {
        let indexer = cx.indexer();
        tokio::spawn(async move {
            let item = ITEM.parse(item)?;
            let passages = indexer.passages(&item.draft(), Priority::Bulk).await?;
            Ok::<_, Error>((item, passages))
        })
    };
    // The next items are embedded while this one is written.
    let mut prepared = stream::iter(input.items).map(prepare).buffered(3);
    let mut results = Vec::new();
    while let Some(item) = prepared.next().await {
        let stored = match item.map_err(Error::internal).flatten() {
            Ok((item, passages)) => store(&cx, &item, &passages).await,
            Err(error) => Err(error),
        };
        results.push(match stored {
            Ok(stored) => BatchResult::Stored(stored),
            Err(error) => BatchResult::Failed { error: report(error) },
        });
    }
    Ok(BatchResults { results })
}

async fn store(cx: &Context, input: &Remember, passages: &[Passage]) -> Result<Remembered> {
    if input.override_rejection {
        cx.actor.require(Scope::Review)?;
    }
    let mut tx = cx.begin().await?;
    let project = projects::to_write_in(cx, &mut tx, cx.project_or_default(&input.project)).await?;
    let mut state = input.draft();
    state.move_to(project.as_ref());

    // Equal requests take turns, so that the later ones find the first.
    tx.lock(&content_hash(&state.content)).await?;
    let twins = tx.twins(&state).await?;
    if let Some(live) = twins.iter().find(|twin| twin.state.is_live()) {
        return Ok(Remembered { existed: true, ..Remembered::of(live.clone()) });
    }
    let rejected = twins.iter().rfind(|twin| twin.state.status == Status::Rejected);
    if let Some(twin) = rejected.filter(|_| !input.override_rejection) {
        return Err(already_rejected(twin, tx.why_gone(twin).await?));
    }

    let similar = similar_to(cx, &mut tx, &state, passages).await?;
    let memory = tx.insert_memory(&state, passages).await?;
    tx.commit().await?;
    let embedding_pending = passages.iter().any(|passage| passage.embedding.is_none());
    Ok(Remembered { similar, embedding_pending, ..Remembered::of(memory) })
}

fn already_rejected(twin: &Memory, reason: Option<String>) -> Error {
    let detail = format!(
        "The same text was rejected as {} ({}). A reviewer can store it with `override_rejection`.",
        twin.id,
        reason.as_deref().unwrap_or("no reason given")
    );
    Error::new(Code::AlreadyRejected, detail)
}

async fn similar_to(
    cx: &Context,
    tx: &mut Tx,
    state: &State,
    passages: &[Passage],
) -> Result<Vec<Neighbour>> {
    let embedding = passages.first().and_then(|passage| passage.embedding.as_ref());
    let Some(embedding) = embedding.filter(|_| cx.actor.can(Scope::Read)) else {
        return Ok(Vec::new());
    };
    let place = state.project_id.clone().map_or(Place::Active, Place::ProjectAndOrgWide);
    let filter = Filter { place, life: Life::Any, ..Filter::default() };
    super::neighbours(tx, &filter, embedding, CLOSE, MOST_SIMILAR).await
}
