//! The health report, which gathers the counts that say whether the memory needs care.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    code::failures::{FailureHealth, ProjectHealth},
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
    review::QueueHealth,
};

/// Report on the memory's health: the queue, conflicts, tiers, growth, unanswered queries, and CI failures.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct HealthReport {
    pub project: Option<ProjectRef>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub queue: QueueHealth,
    /// Pairs of live memories that no reviewer has settled.
    pub conflicts: i64,
    /// Live memories.
    pub tiers: BTreeMap<String, i64>,
    /// The last eight weeks, oldest first.
    pub growth: Vec<Week>,
    /// Of the twenty most asked in the part of the usage log that you may read, those that no memory answers yet.
    pub unanswered: Vec<Unanswered>,
    pub failures: FailureHealth,
    /// The 200 active ones that fare worst.
    pub projects: Vec<ProjectHealth>,
}

/// Report on CI failures alone, and on how each project fares. It is far quicker than `health_report`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct FailureReport {
    pub project: Option<ProjectRef>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailuresByProject {
    pub failures: FailureHealth,
    /// The 200 active ones that fare worst.
    pub projects: Vec<ProjectHealth>,
}

impl Operation for FailureReport {
    type Output = FailuresByProject;
    const SPEC: Spec = Spec {
        name: "failure_health",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/health/failures",
    };
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Week {
    pub monday: NaiveDate,
    pub stored: i64,
    /// Those of them that are now confirmed.
    pub confirmed: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unanswered {
    pub query: String,
    pub times: i64,
    pub last_asked_at: DateTime<Utc>,
}

impl Operation for HealthReport {
    type Output = Health;
    const SPEC: Spec = Spec {
        name: "health_report",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/health",
    };
}
