//! Recall: search by meaning and by keyword at once.

pub mod budget;
mod hits;
pub mod period;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use self::hits::{
    Commit, Cut, Explanation, Hit, Match, PullRequestPlace, PullRequestSection, Recalled, Via,
};
pub use super::vectors::Embedding;
use crate::{
    Error, Result,
    access::Scope,
    id::MemberId,
    limits,
    memories::{Category, Filter, Kind, ProjectScope, Status, feedback::Tier, tidy_tags},
    operation::{Effect, Method, Operation, Spec, for_agents::ForAgents},
    projects::ProjectRef,
    text::terms::Terms,
    time::Moment,
};

/// A piece of a memory that fits the embedder's window.
#[derive(Clone, Debug)]
pub struct Passage {
    /// The title and headings that lead it.
    pub heading: String,
    pub body: String,
    pub terms: Terms,
    /// `None` until the embedder has seen it.
    pub embedding: Option<Embedding>,
}

/// What the embedder reads for a passage.
pub fn embedding_input(heading: &str, body: &str) -> String {
    format!("{heading}\n{body}").trim().to_owned()
}

/// For replies. An `f32` would gain a tail of digits on its way through JSON.
pub fn rounded(score: f32) -> f64 {
    (f64::from(score) * 1000.0).round() / 1000.0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SearchMethod {
    #[default]
    Hybrid,
    Semantic,
    Keyword,
    Graph,
    Temporal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    Fast,
    Thorough,
}

/// Search the team's memory by meaning and keyword. Drafts are unreviewed; trust `confirmed` more.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Recall {
    /// A question, error message or identifier.
    pub query: String,
    pub project: Option<ProjectRef>,
    pub status: Option<Status>,
    #[serde(default)]
    pub kinds: Vec<Kind>,
    pub category: Option<Category>,
    /// Must have them all.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Only memories anchored to one of these files or folders.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Your git branch.
    pub branch: Option<String>,
    pub author: Option<MemberId>,
    /// Only what this conversation stored.
    pub session: Option<String>,
    /// Your label for the conversation that asks, for the usage log.
    pub in_session: Option<String>,
    pub min_importance: Option<i16>,
    /// Only memories that have each of these attributes, with an equal value.
    #[schema(value_type = Option<Object>)]
    pub attributes: Option<serde_json::Map<String, serde_json::Value>>,
    pub tier: Option<Tier>,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
    /// Search the memories as they were at this date or time.
    pub as_of: Option<Moment>,
    /// Add the memories that the results link to, as far as `max_tokens` allows.
    #[serde(default)]
    pub links: bool,
    pub method: Option<SearchMethod>,
    /// `thorough` has a second model read the best results. It is slower and more accurate.
    pub depth: Option<Depth>,
    /// Only strong matches, or if there is none the best two weak ones. Over MCP it is the default, unless you give a `limit`.
    #[serde(default)]
    pub only_strong: bool,
    /// Up to this many, weak ones too. Default 10, or 5 with `only_strong`.
    pub limit: Option<u32>,
    /// For the whole reply; default 8000.
    pub max_tokens: Option<u32>,
    /// Show the parts of each score.
    #[serde(default)]
    pub explain: bool,
}

impl Recall {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(if self.only_strong { 5 } else { 10 }) as usize
    }

    /// Commits have none of a memory's fields, so a filter on one leaves them out.
    pub fn covers_commits(&self) -> bool {
        let has_text_filter =
            self.category.is_some() || !self.kinds.is_empty() || !self.tags.is_empty();
        let has_origin_filter =
            self.author.is_some() || self.session.is_some() || self.attributes.is_some();
        let has_standing_filter =
            self.status.is_some() || self.tier.is_some() || self.min_importance.is_some();
        let has_time_filter = self.since.is_some() || self.until.is_some() || self.as_of.is_some();
        let is_for_memories_only =
            matches!(self.method, Some(SearchMethod::Graph | SearchMethod::Temporal));
        !(has_text_filter
            || has_origin_filter
            || has_standing_filter
            || has_time_filter
            || is_for_memories_only)
    }

    pub fn max_tokens(&self) -> usize {
        self.max_tokens.unwrap_or(8_000) as usize
    }

    pub fn filter(&self, project_scope: ProjectScope, now: DateTime<Utc>) -> Filter {
        Filter {
            project_scope,
            status: self.status,
            kinds: Kind::among(&self.kinds, self.category),
            tags: self.tags.clone(),
            author: self.author.clone(),
            session: self.session.clone(),
            min_importance: self.min_importance,
            attributes: self.attributes.clone().unwrap_or_default(),
            tier: self.tier,
            without_noise: self.tier.is_none() && self.as_of.is_none(),
            since: self.since.as_ref().map(|since| since.start(now)),
            until: self.until.as_ref().map(|until| until.end(now)),
            ..Filter::default()
        }
    }
}

/// Whether an agent's call leaves it to the server how many hits it gets.
fn asks_for_the_default(input: &Value) -> bool {
    input["limit"].is_null() && input["only_strong"].is_null()
}

fn default_to_strong_hits(input: &mut Value, _client: &str) {
    if input.is_object() && asks_for_the_default(input) {
        input["only_strong"] = true.into();
    }
}

/// Takes out of the default hits what an agent seldom acts on.
fn shorten_hits(reply: &mut Value, input: &Value) {
    if !asks_for_the_default(input) {
        return;
    }
    let Some(hits) = reply["results"].as_array_mut() else { return };
    for hit in hits.iter_mut().filter_map(Value::as_object_mut) {
        hit.retain(|name, _| !["score", "confidence", "author", "tags"].contains(&name.as_str()));
        if let Some(Value::String(time)) = hit.get_mut("created_at") {
            // Only the date stays.
            time.truncate("2026-03-01".len());
        }
    }
}

impl Operation for Recall {
    type Output = Recalled;
    const FOR_AGENTS: ForAgents =
        ForAgents { defaults: default_to_strong_hits, trim: shorten_hits, ..ForAgents::USUAL };
    const SPEC: Spec = Spec {
        name: "recall",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/recall",
    };

    fn check(&mut self) -> Result<()> {
        crate::memories::check_attribute_filter(&self.attributes)?;
        limits::filled("query", &self.query, limits::QUERY_CHARS)?;
        limits::within("limit", self.limit, 1..=limits::PAGE_ITEMS)?;
        limits::within("max_tokens", self.max_tokens, budget::SMALLEST..=1_000_000)?;
        crate::text::paths::check_list("paths", &self.paths, limits::LIST_ITEMS)?;
        self.tags = tidy_tags(&self.tags)?;
        crate::memories::check_session(&mut self.in_session)?;
        crate::memories::check_branch(&mut self.branch)?;
        if self.method == Some(SearchMethod::Graph) && self.as_of.is_some() {
            return Err(Error::invalid(
                "The graph has no history, so `graph` cannot go with `as_of`.",
            ));
        }
        if self.links && self.as_of.is_some() {
            return Err(Error::invalid(
                "Links have no history, so `links` cannot go with `as_of`.",
            ));
        }
        if self.status == Some(Status::Rejected) {
            return Err(Error::invalid(
                "Recall leaves out rejected memories; list them with `browse_memory`.",
            ));
        }
        Ok(())
    }
}
