//! Reading and changing the org's policy.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    operation::{Effect, Method, Operation, Spec},
    policy::Policy,
};

/// Read the org's policy for review, ranking and ageing.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetPolicy {}

impl Operation for GetPolicy {
    type Output = Policy;
    const SPEC: Spec = Spec {
        name: "get_policy",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/policy",
    };
}

/// Change the given settings of the org's policy: approvals, draft visibility, ranking and tiers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct UpdatePolicy {
    /// How many reviewers confirm a draft, or change confirmed text.
    pub approvals_needed: Option<u32>,
    /// One of them must be someone other than the author.
    pub other_than_author: Option<bool>,
    /// False keeps drafts to their authors and reviewers.
    pub drafts_visible: Option<bool>,
    /// Briefings also hold labelled drafts: the caller's own, and those whose quotes hold on the default branch.
    pub drafts_in_briefings: Option<bool>,
    /// Meaning's share of a score; keywords have the rest.
    pub semantic_weight: Option<f64>,
    /// The most that confidence moves a score, as a share of it.
    pub confidence_weight: Option<f64>,
    /// The same for importance.
    pub importance_weight: Option<f64>,
    /// The same for the tier.
    pub recency_weight: Option<f64>,
    /// A new memory is linked to its three closest that are at least this close.
    pub link_similarity: Option<f64>,
    /// A memory used within this many days is hot.
    pub hot_days: Option<u32>,
    /// Within this many it is warm, and after that cold.
    pub warm_days: Option<u32>,
    /// The curator asks about confirmed memories unused for this long.
    pub recheck_days: Option<u32>,
    /// The curator proposes clearing out drafts unused for this long.
    pub clear_drafts_days: Option<u32>,
    /// How long the usage log is kept.
    pub usage_days: Option<u32>,
    /// Whoever signs in with a verified address at one of these may join, as a `member`.
    pub allowed_domains: Option<Vec<String>>,
    /// Keys, connected apps and sign-ins last at most this long; 0 is no limit.
    pub key_days: Option<u32>,
    /// Only a sign-in through a single sign-on provider opens the org.
    pub sso_only: Option<bool>,
}

impl UpdatePolicy {
    pub fn apply(&self, policy: &Policy) -> Result<Policy> {
        let mut merged = serde_json::to_value(policy)?;
        if let Value::Object(changes) = serde_json::to_value(self)? {
            for (name, value) in changes.into_iter().filter(|(_, value)| !value.is_null()) {
                merged[name] = value;
            }
        }
        let mut policy: Policy = serde_json::from_value(merged)?;
        for domain in &mut policy.allowed_domains {
            *domain = domain.trim().trim_start_matches('@').to_lowercase();
        }
        policy.check()?;
        Ok(policy)
    }
}

impl Operation for UpdatePolicy {
    type Output = Policy;
    const SPEC: Spec = Spec {
        name: "update_policy",
        scope: Scope::Admin,
        effect: Effect::Writes,
        method: Method::Patch,
        path: "/v1/policy",
    };
}
