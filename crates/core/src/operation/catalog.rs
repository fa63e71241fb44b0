//! Finding operations, for agents and for `teamlore call`.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    limits,
    operation::{Effect, Method, Operation, Spec},
};

/// Find the other operations: list them all, search by `query`, or get one's input by `name`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Discover {
    pub query: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Catalog {
    pub operations: Vec<OperationInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OperationInfo {
    pub name: String,
    pub description: String,
    pub scope: Scope,
    /// Such as `POST /v1/recall`.
    pub route: String,
    /// Its JSON schema; left out of the full list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub input: Option<Value>,
}

impl Operation for Discover {
    type Output = Catalog;
    const SPEC: Spec = Spec {
        name: "discover",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/operations",
    };

    fn check(&mut self) -> Result<()> {
        limits::chars("query", self.query.as_deref(), limits::NOTE_CHARS)
    }
}
