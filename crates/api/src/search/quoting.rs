//! Finds the confirmed memories that quote an error.

use std::collections::HashMap;

use teamlore_core::{
    Result,
    code::failures::quotes_error,
    memories::{Filter, Kind, Memory, ProjectScope, Status, Visibility},
    search::recall::{Hit, SearchMethod},
    text::terms::Terms,
};

use super::retrieval::Retrieval;
use crate::app::context::Context;

/// How many of the best keyword matches are read.
const MAX_READ: usize = 10;

pub(crate) async fn memories_quoting(cx: &Context, error: &str) -> Result<Vec<Memory>> {
    let filter = &Filter {
        project_scope: ProjectScope::Active,
        status: Some(Status::Confirmed),
        // A build's log is read by the whole team.
        visibility: Some(Visibility::Team),
        kinds: Some([Kind::short(), vec![Kind::Document]].concat()),
        without_other_branches: true,
        branch: cx.head.branch.clone(),
        ..Filter::default()
    };
    let terms = &Terms::of(error);
    let retrieval = Retrieval {
        filter,
        text: error,
        terms,
        method: SearchMethod::Keyword,
        embedding: None,
        reached: &HashMap::new(),
    };
    let mut tx = cx.begin().await?;
    let ranked = retrieval.rank(cx, &mut tx, MAX_READ).await?;
    let ids = Vec::from_iter(ranked.iter().map(|found| &found.memory));
    let mut memories = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
    // A long text is read, and shown, by the passage that matched.
    let is_long = |id| memories.get(id).is_some_and(|memory: &Memory| memory.excerpt);
    let passages = Vec::from_iter(
        ranked.iter().filter(|found| is_long(&found.memory)).map(|found| found.passage),
    );
    let mut bodies = tx.passages().bodies(&passages).await?;

    let mut quoting = Vec::new();
    for found in &ranked {
        let Some(mut memory) = memories.remove(&found.memory) else { continue };
        if let Some(body) = bodies.remove(&found.passage) {
            memory.state.content = body;
        }
        let is_in_title =
            memory.state.title.as_ref().is_some_and(|title| quotes_error(title, error));
        if is_in_title || quotes_error(&memory.state.content, error) {
            quoting.push(memory);
        }
    }
    Ok(quoting)
}
