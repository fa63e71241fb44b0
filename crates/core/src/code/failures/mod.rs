//! Failures of builds and tests, counted and paired with what fixed them.
//!
//! `logs` and `reports` read a run's output into [`Fault`]s. Faults with the same `signature` are one
//! [`Failure`]. `gist` and `quoting` find the fixes that were not named for that very failure.

mod category;
mod faults;
mod gist;
pub mod logs;
mod quoting;
mod readers;
mod reports;
mod signature;
mod stock;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    faults::Fault, gist::Gist, quoting::quotes_error, reports::is_report, signature::normalize,
};
use crate::{
    Error, Result,
    access::Scope,
    id::{FailureId, MemoryId, ProjectId},
    limits,
    memories::check_note,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
    text::secrets,
};
use crate::{apply, word_enum};

#[apply(word_enum)]
pub enum FailureCategory {
    Compile,
    Dependency,
    Assertion,
    Test,
    Timeout,
    Network,
    Permission,
    Resources,
    Crash,
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub id: FailureId,
    pub project: Slug,
    #[serde(skip)]
    pub project_id: Option<ProjectId>,
    pub signature: String,
    pub category: FailureCategory,
    pub test: Option<String>,
    pub file: Option<String>,
    /// From the latest log, and so unreviewed, like `excerpt`.
    pub message: String,
    pub excerpt: String,
    pub source_ref: Option<String>,
    /// How many reports held it.
    pub count: i64,
    /// How often it came back after it was resolved.
    pub returns: i32,
    pub resolved: bool,
    pub first_seen_at: DateTime<Utc>,
    pub last_seen_at: DateTime<Utc>,
    /// Its own first, then those of similar failures. Not filled in lists.
    pub fixes: Vec<Fix>,
    /// Drafts that were named as its fix. Builds are told of them once they are confirmed. Not filled in lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed_fixes: Vec<MemoryId>,
}

/// A confirmed memory that resolved a failure.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Fix {
    pub id: MemoryId,
    pub title: Option<String>,
    /// Its first 2,000 characters.
    pub content: String,
    pub project: Option<Slug>,
    /// The one it resolved; null for a memory that quotes the error.
    pub failure: Option<FailureId>,
    /// That failure has the same signature, rather than a similar message.
    pub exact: bool,
    /// The code that it is about has changed since.
    pub stale: bool,
}

/// Record a failed build's errors from its raw log or JUnit XML, and get what fixed them before.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReportFailures {
    pub project: Option<ProjectRef>,
    pub log: Option<String>,
    pub junit: Option<String>,
    /// The run's URL, or its commit.
    pub source_ref: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failures {
    /// The first 50. Empty if it holds no error.
    pub failures: Vec<Failure>,
    /// How many more it held, which are not recorded.
    pub left_out: usize,
}

impl Operation for ReportFailures {
    type Output = Failures;
    const SPEC: Spec = Spec {
        name: "report_failures",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/failures",
    };
    const OTHER_SCOPE: Option<Scope> = Some(Scope::Report);
    const RAW_FIELDS: &'static [&'static str] = &["log", "junit"];
    const REFUSES_SECRETS: bool = false;

    fn check(&mut self) -> Result<()> {
        match (&self.log, &self.junit) {
            (Some(log), None) => limits::filled("log", log, limits::BODY_BYTES)?,
            (None, Some(junit)) => limits::filled("junit", junit, limits::BODY_BYTES)?,
            _ => return Err(Error::invalid("Give either `log` or `junit`.")),
        }
        check_note("source_ref", &mut self.source_ref)?;
        secrets::screen_text(self.source_ref.as_deref().unwrap_or_default(), "source_ref")
    }
}

/// Look up an error message, stack trace or log: has CI seen it, and what fixed it? Nothing is recorded.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LookUpFailure {
    pub log: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KnownError {
    pub message: String,
    pub signature: String,
    /// Failures with the same signature or message, in any project that you can see.
    pub seen_as: Vec<FailureId>,
    pub count: i64,
    pub fixes: Vec<Fix>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KnownErrors {
    /// One for each of its first ten errors.
    pub results: Vec<KnownError>,
}

impl Operation for LookUpFailure {
    type Output = KnownErrors;
    const SPEC: Spec = Spec {
        name: "look_up_failure",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/failures/lookup",
    };
    const RAW_FIELDS: &'static [&'static str] = &["log"];

    fn check(&mut self) -> Result<()> {
        limits::filled("log", &self.log, limits::BODY_BYTES)
    }
}

/// Read a failure, with its fixes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetFailure {
    pub id: FailureId,
}

impl Operation for GetFailure {
    type Output = Failure;
    const SPEC: Spec = Spec {
        name: "get_failure",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/failures/{id}",
    };
}

/// List recorded failures, the latest seen first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListFailures {
    pub project: Option<ProjectRef>,
    /// Words that its message, test or file must all hold.
    pub query: Option<String>,
    /// Only those that are unresolved, and were seen in the last 14 days.
    #[serde(default)]
    pub open: bool,
    pub resolved: Option<bool>,
    pub category: Option<FailureCategory>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListFailures {
    type Output = Page<Failure>;
    const SPEC: Spec = Spec {
        name: "list_failures",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/failures",
    };

    fn check(&mut self) -> Result<()> {
        limits::chars("query", self.query.as_deref(), limits::NOTE_CHARS)
    }
}

/// Mark a failure as unresolved, or detach a memory that was wrongly named as its fix.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReopenFailure {
    pub id: FailureId,
    /// Builds are no longer told of this one. The failure stays resolved if it has another fix.
    pub detach: Option<MemoryId>,
}

impl Operation for ReopenFailure {
    type Output = Failure;
    const SPEC: Spec = Spec {
        name: "reopen_failure",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/failures/{id}/reopen",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

/// Resolve a failure with the memory that fixed it. That is offered once it is confirmed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ResolveFailure {
    pub id: FailureId,
    /// With none, it is only closed.
    pub memory: Option<MemoryId>,
}

impl Operation for ResolveFailure {
    type Output = Failure;
    const SPEC: Spec = Spec {
        name: "resolve_failure",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/failures/{id}/resolve",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

/// Over the last eight weeks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct FailureHealth {
    /// The ten files or tests that failed most.
    pub hotspots: Vec<Hotspot>,
    pub categories: BTreeMap<String, i64>,
    /// Oldest first.
    pub trend: Vec<FailingWeek>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hotspot {
    pub project: Slug,
    pub place: String,
    pub count: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailingWeek {
    pub monday: NaiveDate,
    pub count: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectHealth {
    pub project: Slug,
    /// From 0 to 100.
    pub score: i64,
    /// Unresolved, and seen in the last 14 days.
    pub open_failures: i64,
    /// Those of them that had been resolved before.
    pub returned_failures: i64,
    pub anchored: i64,
    pub stale: i64,
}

impl ProjectHealth {
    pub fn scored(self) -> Self {
        /// Taken off for each open failure, and again if it had been resolved before.
        const FAILURE_PENALTY: i64 = 5;
        const MAX_FAILURES_PENALTY: i64 = 60;
        /// Taken off if every anchored memory is stale.
        const MAX_STALE_PENALTY: i64 = 40;
        let failures = self.open_failures + self.returned_failures;
        let for_failures = (FAILURE_PENALTY * failures).min(MAX_FAILURES_PENALTY);
        let for_stale = MAX_STALE_PENALTY * self.stale / self.anchored.max(1);
        Self { score: 100 - for_failures - for_stale, ..self }
    }
}
