//! How the server runs, and what an org stores on it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::Slug,
};

/// Show the server's versions and settings, without secrets, and how much waits to be embedded.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct GetStatus {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DatabaseStatus {
    pub postgresql: String,
    pub pgvector: String,
    /// The last one applied.
    pub migration: i64,
    /// Passages that you can see, and that only keywords find so far.
    pub embedding_backlog: i64,
    /// Passages that the embedder refuses. Keywords find them, and it is asked again each day.
    #[serde(default)]
    pub refused_passages: i64,
    /// Memories whose links and conflicts are still to be worked out.
    #[serde(default)]
    pub linking_backlog: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerStatus {
    pub version: String,
    pub public_url: String,
    pub database: DatabaseStatus,
    pub embedder: String,
    pub embedder_works: bool,
    /// The model that is set, while recall still uses an earlier one.
    pub next_embedder: Option<String>,
    pub next_embedder_works: Option<bool>,
    /// Why the database takes no writes; null while it does.
    pub write_fault: Option<String>,
    /// The background job that last failed on this replica, until that job next succeeds.
    pub failing_job: Option<String>,
    pub chat_model: Option<String>,
    pub sign_on: Vec<String>,
    /// Requests a minute for one credential.
    pub rate_limit: Option<u32>,
    /// The same for the whole org.
    pub org_rate_limit: Option<u32>,
    /// Live memories.
    pub memory_quota: Option<i64>,
}

impl Operation for GetStatus {
    type Output = ServerStatus;
    const SPEC: Spec = Spec {
        name: "server_status",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/status",
    };
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectStorage {
    /// Null is the whole org.
    pub project: Option<Slug>,
    pub memories: i64,
    pub versions: i64,
    /// Of their text and vectors, without indexes.
    pub bytes: i64,
}

/// List how much each project stores, the largest first. Others' private memories are not counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListStorage {
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListStorage {
    type Output = Page<ProjectStorage>;
    const SPEC: Spec = Spec {
        name: "list_storage",
        scope: Scope::Admin,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/storage",
    };
}
