//! A conversation is known by its `session` label.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    activity::usage::Usage,
    memories::Preview,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::ProjectRef,
};

/// List conversations by their `session` label, the latest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListSessions {
    pub project: Option<ProjectRef>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Session {
    pub session: String,
    /// Memories that you can see.
    pub stored: i64,
    /// Recalls and briefings: your own, or for an admin everyone's.
    pub recalls: i64,
    pub first_at: DateTime<Utc>,
    pub last_at: DateTime<Utc>,
}

impl Operation for ListSessions {
    type Output = Page<Session>;
    const SPEC: Spec = Spec {
        name: "list_sessions",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/sessions",
    };
}

/// Show what one conversation stored and recalled.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetSession {
    pub session: String,
}

/// The latest 200 of each; `browse_memory` and `list_usage` page through all.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SessionDetail {
    pub session: String,
    pub stored: Vec<Preview>,
    pub recalls: Vec<Usage>,
}

impl Operation for GetSession {
    type Output = SessionDetail;
    const SPEC: Spec = Spec {
        name: "get_session",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/sessions/{session}",
    };
}
