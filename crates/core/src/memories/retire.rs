//! Taking memories out of service, and bringing them back.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Neighbour, check_note};
use crate::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::changes::Changed,
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
};

/// Mark a memory as no longer true or advised. It leaves recall, and can be restored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Deprecate {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub reason: Option<String>,
    /// What shows it, such as a commit or a log line.
    pub evidence: Option<String>,
}

impl Operation for Deprecate {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "deprecate",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/memories/{id}/deprecate",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        check_note("evidence", &mut self.evidence)?;
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}

/// Retire a memory in favour of another that is already stored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Supersede {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub by: MemoryId,
    pub reason: Option<String>,
    /// What shows it, such as a commit or a log line.
    pub evidence: Option<String>,
}

impl Operation for Supersede {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "supersede",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/memories/{id}/supersede",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        check_note("evidence", &mut self.evidence)?;
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}

/// Forget a memory by id. It can be restored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ForgetMemory {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub reason: Option<String>,
}

impl Operation for ForgetMemory {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "forget_memory",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Delete,
        path: "/v1/memories/{id}",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}

/// Forget a memory, reversibly, by `id` and `version`. A `query` alone only shows the closest match.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Forget {
    pub id: Option<MemoryId>,
    pub version: Option<i32>,
    pub query: Option<String>,
    /// How close a match must be, 0 to 1; default 0.3.
    pub min_score: Option<f32>,
    pub project: Option<ProjectRef>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Forgetting {
    Changed(Changed),
    Preview {
        /// The closest memory, still in place; null if none is close enough.
        #[serde(rename = "match")]
        closest: Option<Neighbour>,
        next_step: String,
    },
}

impl Operation for Forget {
    type Output = Forgetting;
    const SPEC: Spec = Spec {
        name: "forget",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/forget",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        match (&self.id, self.version, &self.query) {
            (Some(_), Some(_), _) => {}
            (Some(_), None, _) => return Err(Error::invalid("`id` needs the `version` you read.")),
            (None, _, Some(query)) => limits::filled("query", query, limits::QUERY_CHARS)?,
            (None, _, None) => {
                return Err(Error::invalid("Give `id` and `version`, or a `query`."));
            }
        }
        limits::within("min_score", self.min_score, 0.0..=1.0)?;
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Forgetting) -> u16 {
        match output {
            Forgetting::Changed(changed) => changed.status(),
            Forgetting::Preview { .. } => 200,
        }
    }

    fn scope_for_input(&self) -> Option<Scope> {
        self.id.is_none().then_some(Scope::Read)
    }
}

/// Undo a forget: bring back a forgotten, expired, deprecated or superseded memory.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Restore {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub reason: Option<String>,
    /// Make a rejected memory a draft again. Needs the `review` scope.
    #[serde(default)]
    pub override_rejection: bool,
}

impl Operation for Restore {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "restore",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/restore",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn scope_for_input(&self) -> Option<Scope> {
        self.override_rejection.then_some(Scope::Review)
    }

    fn check(&mut self) -> Result<()> {
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}
