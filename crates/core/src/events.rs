//! The event log: one entry for every change, holding ids and never text.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    id::{KeyId, MemberId},
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Event {
    /// Its place in the org's log, in commit order. As a `cursor`, it gives the events after it.
    pub seq: i64,
    /// Such as `memory.confirmed` or `key.revoked`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The id of what changed.
    pub subject: String,
    /// With `describe`, its name or first words as they are now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    /// The version that the change made.
    pub version: Option<i32>,
    pub project: Option<Slug>,
    /// Null for the server itself.
    pub actor: Option<MemberId>,
    pub actor_name: Option<String>,
    pub credential: Option<KeyId>,
    pub created_at: DateTime<Utc>,
}

/// Read the log of changes, oldest first. To follow it, pass the last `seq` you saw as `cursor`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListEvents {
    pub project: Option<ProjectRef>,
    /// Only events about this id.
    pub subject: Option<String>,
    #[serde(default)]
    pub newest_first: bool,
    /// Say what each is `about`.
    #[serde(default)]
    pub describe: bool,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListEvents {
    type Output = Page<Event>;
    const SPEC: Spec = Spec {
        name: "list_events",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/events",
    };
}
