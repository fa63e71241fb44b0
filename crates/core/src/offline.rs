//! Recall from a local copy, and telling whether that copy is whole.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    memories::{Filter, Memory, Place},
    operation::{Effect, Method, Operation, Spec},
    recall::{
        Hit, Recall, Recalled, budget,
        ranking::{self, Candidate, Corpus, Keywords, Postings, QueryTerm},
    },
    text::{sha256, terms::Terms},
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

impl Checksum {
    pub fn of(memories: &BTreeMap<MemoryId, Memory>) -> Self {
        let named = Vec::from_iter(memories.values().map(|it| {
            let project = it.state.project_id.as_ref().map_or("", |id| id.as_str());
            format!("{}{project}{}{}", it.id, it.updated_at.timestamp_micros(), it.version)
        }));
        Self { checksum: hex::encode(sha256(named.join(","))) }
    }
}

fn passes(memory: &Memory, filter: &Filter, paths: &[String], now: DateTime<Utc>) -> bool {
    let state = &memory.state;
    let is_in_place = match (&filter.place, &state.project_id) {
        (Place::ProjectAndOrgWide(wanted), Some(project)) => wanted == project,
        (Place::OrgWide, Some(_)) => false,
        _ => true,
    };
    is_in_place
        && state.expires_at.is_none_or(|end| end > now)
        && filter.status.is_none_or(|it| it == state.status)
        && filter.kinds.as_ref().is_none_or(|it| it.contains(&state.kind))
        && filter.tags.iter().all(|it| state.tags.contains(it))
        && filter.author.as_ref().is_none_or(|it| *it == memory.author.member)
        && (filter.session.is_none() || filter.session == state.session)
        && filter.min_importance.is_none_or(|it| it <= state.importance)
        && filter.tier.is_none_or(|it| it == memory.tier)
        && filter.since.is_none_or(|it| it <= memory.created_at)
        && filter.until.is_none_or(|it| it >= memory.created_at)
        && (paths.is_empty()
            || state.anchors.iter().any(|it| crate::anchors::cover(&it.path, paths).is_some()))
}

/// By BM25 alone, with each memory as one passage.
pub fn recall<'a>(
    memories: impl Iterator<Item = &'a Memory>,
    input: &Recall,
    place: Place,
    now: DateTime<Utc>,
) -> Result<Recalled> {
    if input.as_of.is_some() {
        return Err(Error::invalid("The local copy has no history, so `as_of` needs the server."));
    }
    let (filter, asked) = (input.filter(place, now), Terms::of(&input.query));
    let memories = Vec::from_iter(memories.filter(|it| passes(it, &filter, &input.paths, now)));
    let (mut candidates, mut postings) = (Vec::new(), Postings::new());
    for (passage, memory) in (0..).zip(&memories) {
        let state = &memory.state;
        let terms = Terms::of(&format!(
            "{}\n{}\n{}",
            state.title.as_deref().unwrap_or_default(),
            state.content,
            state.labels()
        ));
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
        .map(|it| Hit::of(memories[it.passage as usize].clone(), None, it.score))
        .collect();
    // A client has no tokenizer, so it counts on the safe side.
    Ok(budget::fit(
        Recalled { results, cut: None, keyword_only: true, not_reranked: false },
        &asked,
        input.max_tokens(),
        |text| text.len() * 2 / 5,
    ))
}
