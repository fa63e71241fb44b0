//! How the memory is used.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    id::{KeyId, MemberId, MemoryId},
    memories::Author,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
};

/// One recall or briefing.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub asker: Author,
    /// The name of the key or app that asked.
    pub credential_name: Option<String>,
    pub project: Option<Slug>,
    pub session: Option<String>,
    /// Its first 500 characters, with credentials masked.
    pub query: String,
    /// What came back, best first, less what you may not see.
    pub memory_ids: Vec<MemoryId>,
    /// The first twenty of those, as they were then.
    #[serde(default)]
    pub results: Vec<UsedVersion>,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UsedVersion {
    pub id: MemoryId,
    pub version: i32,
    /// Its first 200 characters.
    pub content: String,
}

/// Read the usage log, newest first: your own recalls, or with the `admin` scope everyone's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListUsage {
    pub project: Option<ProjectRef>,
    pub member: Option<MemberId>,
    /// Only what was asked with this key or app.
    pub credential: Option<KeyId>,
    /// Only what this program asked, by its name for itself.
    pub client: Option<String>,
    /// Only what had a strong hit, or with `false` had none.
    pub answered: Option<bool>,
    pub session: Option<String>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListUsage {
    type Output = Page<Usage>;
    const SPEC: Spec = Spec {
        name: "list_usage",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/usage",
    };
}

/// What one credential did through one client, for as long as the usage log is kept.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClientUsage {
    pub member: String,
    /// The name of the key or app.
    pub credential: Option<String>,
    pub credential_id: Option<KeyId>,
    pub client: Option<String>,
    pub recalls: i64,
    pub unanswered: i64,
    pub stored: i64,
    /// Those of them that are now confirmed.
    pub confirmed: i64,
    pub last_at: DateTime<Utc>,
}

/// Sum up use by agent and client, the busiest first: your own, or with the `admin` scope everyone's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SumUsage {
    pub project: Option<ProjectRef>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for SumUsage {
    type Output = Page<ClientUsage>;
    const SPEC: Spec = Spec {
        name: "sum_usage",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/usage/clients",
    };
}
