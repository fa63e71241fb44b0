//! Recall from a local copy, and telling whether that copy is whole.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::{MemoryId, ProjectId},
    memories::{Anchor, Memory, ProjectScope, Status},
    operation::{Effect, Method, Operation, Spec},
    search::recall::{
        Hit, Recall, Recalled, budget,
        ranking::{
            Candidate, Corpus, Keywords, Postings, QueryTerm, {self},
        },
    },
    text::{paths::cover, sha256, terms::Terms},
};

/// Get a checksum of the ids and versions of the live memories that you can see, to test a local copy against.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct GetChecksum {}

/// The SHA-256 of each one's id, project id, `updated_at` in microseconds and version, in order of id, with commas between.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Checksum {
    pub checksum: String,
}

impl Operation for GetChecksum {
    type Output = Checksum;
    const SPEC: Spec = Spec {
        name: "checksum_memories",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/checksum",
    };
}

/// What a checksum covers of one memory.
pub struct Revision {
    pub id: MemoryId,
    pub project_id: Option<ProjectId>,
    pub updated_at: DateTime<Utc>,
    pub version: i32,
}

impl Revision {
    pub fn of(memory: &Memory) -> Self {
        Self {
            id: memory.id.clone(),
            project_id: memory.state.project_id.clone(),
            updated_at: memory.updated_at,
            version: memory.version,
        }
    }
}

impl Checksum {
    /// The server and the client both call this, on the live memories that each has.
    pub fn of(memories: impl IntoIterator<Item = Revision>) -> Self {
        let named = |memory: Revision| {
            let project = memory.project_id.as_ref().map_or("", |id| id.as_str());
            format!(
                "{}{project}{}{}",
                memory.id,
                memory.updated_at.timestamp_micros(),
                memory.version
            )
        };
        let listed = memories.into_iter().sorted_by(|a, b| a.id.cmp(&b.id)).map(named).join(",");
        Self { checksum: hex::encode(sha256(listed)) }
    }
}

/// By BM25 alone, with each memory as one passage.
pub fn recall<'a>(
    memories: impl Iterator<Item = &'a Memory>,
    input: &Recall,
    project_scope: ProjectScope,
    now: DateTime<Utc>,
) -> Result<Recalled> {
    if input.as_of.is_some() {
        return Err(Error::invalid("The local copy has no history, so `as_of` needs the server."));
    }
    let filter = input.filter(project_scope, now);
    let asked = Terms::of(&input.query);
    let is_anchored_there = |memory: &Memory| {
        let covers = |anchor: &Anchor| cover(&anchor.path, &input.paths).is_some();
        input.paths.is_empty() || memory.state.anchors.iter().any(covers)
    };
    let memories =
        Vec::from_iter(memories.filter(|it| filter.matches(it, now) && is_anchored_there(it)));
    let mut candidates = Vec::new();
    let mut postings = Postings::new();
    for (passage, memory) in (0..).zip(&memories) {
        let state = &memory.state;
        let terms = Terms::of_passage(
            state.title.as_deref().unwrap_or_default(),
            &state.content,
            &state.labels(),
        );
        for (term, held) in terms.0.iter().filter(|(term, _)| asked.0.contains_key(*term)) {
            postings
                .entry(term.clone())
                .or_default()
                .push((passage, held.count.try_into().unwrap_or(i16::MAX)));
        }
        candidates.push(Candidate {
            passage,
            memory: memory.id.clone(),
            length: terms.length().try_into().unwrap_or(i16::MAX),
            cosine: None,
            is_confirmed: state.status == Status::Confirmed,
        });
    }
    let average_length = candidates.iter().map(|it| f32::from(it.length)).sum::<f32>()
        / candidates.len().max(1) as f32;
    let terms = asked.0.iter().map(|(text, it)| QueryTerm {
        text: text.clone(),
        identifier: it.identifier,
        frequency: postings.get(text).map_or(0, Vec::len) as i64,
    });
    let keywords = Keywords::new(
        Corpus { passages: candidates.len() as i64, average_length },
        terms.collect(),
    );
    let ranked =
        ranking::rank(&keywords, &candidates, &postings, 0.0, &HashMap::new(), input.limit());
    let results = ranked
        .into_iter()
        .take(input.limit())
        .map(|it| Hit::of(memories[it.passage as usize].clone(), None, it.score, it.matching()))
        .collect();
    let mut reply = Recalled { results, keyword_only: true, ..Recalled::default() };
    if input.only_strong {
        reply.keep_strong();
    }
    // A client has no tokenizer, so it counts on the safe side.
    Ok(budget::fit(reply, &asked, input.max_tokens(), |text| text.len() * 2 / 5))
}
