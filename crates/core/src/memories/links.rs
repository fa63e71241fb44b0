//! Typed links between memories, and finding the memories near one.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::{MemberId, MemoryId},
    limits,
    memories::{Neighbour, check_note},
    operation::{Effect, Method, Operation, Spec},
    page::Page,
};
use crate::{apply, word_enum};

#[apply(word_enum)]
pub enum LinkKind {
    Related,
    DerivedFrom,
    Supersedes,
    Contradicts,
    DependsOn,
}

impl LinkKind {
    /// Whether it says the same read from either end.
    pub fn is_mutual(self) -> bool {
        matches!(self, Self::Related | Self::Contradicts)
    }

    /// Orders a link's ends so that two links which say the same have them alike.
    pub fn in_usual_order<T: Ord>(self, mut ends: [T; 2]) -> [T; 2] {
        if self.is_mutual() {
            ends.sort();
        }
        ends
    }
}

/// Reads as "`from` `kind` `to`".
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub from: MemoryId,
    pub kind: LinkKind,
    pub to: MemoryId,
    pub similarity: Option<f64>,
    pub note: Option<String>,
    /// Null if the server made it.
    pub author: Option<MemberId>,
    /// A reviewer kept both ends of this conflict.
    pub settled: bool,
    pub created_at: DateTime<Utc>,
}

impl Link {
    pub fn new(from: &MemoryId, kind: LinkKind, to: &MemoryId, now: DateTime<Utc>) -> Self {
        Self {
            from: from.clone(),
            kind,
            to: to.clone(),
            similarity: None,
            note: None,
            author: None,
            settled: false,
            created_at: now,
        }
    }

    pub fn other_end(&self, id: &MemoryId) -> &MemoryId {
        if self.from == *id { &self.to } else { &self.from }
    }
}

/// Link a memory to another. A link changes neither; `contradicts` reports a conflict.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreateLink {
    pub id: MemoryId,
    pub kind: LinkKind,
    pub to: MemoryId,
    pub note: Option<String>,
}

impl Operation for CreateLink {
    type Output = Link;
    const SPEC: Spec = Spec {
        name: "link",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/links",
    };

    fn check(&mut self) -> Result<()> {
        check_note("note", &mut self.note)
    }
}

/// Remove a link that you made, or as a reviewer any.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RemoveLink {
    pub id: MemoryId,
    pub kind: LinkKind,
    pub to: MemoryId,
}

impl Operation for RemoveLink {
    type Output = Link;
    const SPEC: Spec = Spec {
        name: "unlink",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Delete,
        path: "/v1/memories/{id}/links",
    };
}

/// List the links between a memory and live ones, and to the memories it was derived from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ListLinks {
    pub id: MemoryId,
    /// Include links to rejected and retired memories.
    #[serde(default)]
    pub all: bool,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListLinks {
    type Output = Page<Link>;
    const SPEC: Spec = Spec {
        name: "list_links",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories/{id}/links",
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Nearness {
    #[default]
    Content,
    Time,
}

/// Find the live memories most similar to one, in content or in when they were stored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Similar {
    pub id: MemoryId,
    pub by: Option<Nearness>,
    /// By content, the least cosine; default 0.5.
    pub min_score: Option<f32>,
    /// Default 10.
    pub limit: Option<u32>,
}

impl Operation for Similar {
    type Output = Page<Neighbour>;
    const SPEC: Spec = Spec {
        name: "similar",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories/{id}/similar",
    };

    fn check(&mut self) -> Result<()> {
        if self.by == Some(Nearness::Time) && self.min_score.is_some() {
            return Err(Error::invalid("`min_score` applies only to `by: content`."));
        }
        limits::within("min_score", self.min_score, 0.0..=1.0)?;
        limits::within("limit", self.limit, 1..=limits::PAGE_ITEMS)
    }
}
