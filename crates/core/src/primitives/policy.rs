//! An org's own rules for review, ranking and ageing.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, id::MemberId, limits};

const MAX_DAYS: u32 = 36_500;
const MAX_DOMAIN_BYTES: usize = 253;

// `UpdatePolicy`, in `review/policy.rs`, says what each setting does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Policy {
    pub approvals_needed: u32,
    pub other_than_author: bool,
    pub drafts_visible: bool,
    pub drafts_in_briefings: bool,
    pub semantic_weight: f64,
    pub confidence_weight: f64,
    pub importance_weight: f64,
    pub recency_weight: f64,
    pub link_similarity: f64,
    pub hot_days: u32,
    pub warm_days: u32,
    pub recheck_days: u32,
    pub clear_drafts_days: u32,
    pub usage_days: u32,
    pub allowed_domains: Vec<String>,
    pub key_days: u32,
    pub sso_only: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            approvals_needed: 1,
            other_than_author: false,
            drafts_visible: true,
            drafts_in_briefings: false,
            semantic_weight: 0.6,
            confidence_weight: 0.05,
            importance_weight: 0.03,
            recency_weight: 0.02,
            link_similarity: 0.7,
            hot_days: 7,
            warm_days: 30,
            recheck_days: 180,
            clear_drafts_days: 60,
            usage_days: 30,
            allowed_domains: Vec::new(),
            key_days: 0,
            sso_only: false,
        }
    }
}

/// Who has voted in favour of a decision.
#[derive(Clone, Debug, Default)]
pub struct Voters {
    /// Distinct members.
    pub members: Vec<MemberId>,
    /// The memory's file was merged in git. That is one approval, by someone who may be the author.
    pub merge: bool,
}

impl Voters {
    pub fn count(&self) -> usize {
        self.members.len() + usize::from(self.merge)
    }
}

impl Policy {
    pub fn allows_domain(&self, domain: &str) -> bool {
        self.allowed_domains.iter().any(|allowed| allowed == domain)
    }

    /// Returns what a decision still waits for, given who is for it and who wrote its text.
    pub fn waiting_for(&self, voters: &Voters, authors: &[&MemberId]) -> Option<String> {
        let is_only_voter = |author: &MemberId| voters.members.iter().all(|voter| voter == author);
        let has_no_other_voter =
            voters.members.is_empty() || authors.iter().any(|author| is_only_voter(author));
        let missing_approvals = (self.approvals_needed as usize).saturating_sub(voters.count());
        match missing_approvals {
            0 if self.other_than_author && has_no_other_voter => {
                Some("a reviewer other than the author".into())
            }
            0 => None,
            1 => Some("1 more reviewer".into()),
            more => Some(format!("{more} more reviewers")),
        }
    }

    /// When a key, an app or a sign-in that begins at `start` must end, if it must.
    pub fn latest_expiry(&self, start: DateTime<Utc>) -> Option<DateTime<Utc>> {
        (self.key_days > 0).then(|| start + TimeDelta::days(self.key_days.into()))
    }

    pub(crate) fn check(&self) -> Result<()> {
        limits::within("key_days", Some(self.key_days), 0..=MAX_DAYS)?;
        limits::within("approvals_needed", Some(self.approvals_needed), 1..=10)?;
        limits::within("semantic_weight", Some(self.semantic_weight), 0.0..=1.0)?;
        limits::within("link_similarity", Some(self.link_similarity), 0.0..=1.0)?;
        for (name, weight) in [
            ("confidence_weight", self.confidence_weight),
            ("importance_weight", self.importance_weight),
            ("recency_weight", self.recency_weight),
        ] {
            limits::within(name, Some(weight), 0.0..=0.2)?;
        }
        for (name, days) in [
            ("hot_days", self.hot_days),
            ("warm_days", self.warm_days),
            ("recheck_days", self.recheck_days),
            ("clear_drafts_days", self.clear_drafts_days),
            ("usage_days", self.usage_days),
        ] {
            limits::within(name, Some(days), 1..=MAX_DAYS)?;
        }
        limits::items("allowed_domains", &self.allowed_domains, limits::ALLOWED_DOMAINS)?;
        let is_domain = |domain: &String| {
            domain.len() <= MAX_DOMAIN_BYTES
                && domain.contains('.')
                && domain.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        };
        if !self.allowed_domains.iter().all(is_domain) {
            return Err(Error::invalid(
                "`allowed_domains` takes whole domains, such as example.com.",
            ));
        }
        if self.warm_days < self.hot_days {
            return Err(Error::invalid("`warm_days` cannot be less than `hot_days`."));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_needs_its_count_and_someone_other_than_each_author() {
        let [ann, bob] = [MemberId::random(), MemberId::random()];
        for (approvals_needed, other_than_author, voters, met) in [
            (1, false, vec![&ann], true),
            (1, true, vec![&ann], false),
            (1, true, vec![&bob], true),
            (2, false, vec![&bob], false),
            (2, true, vec![&ann, &bob], true),
        ] {
            let policy = Policy { approvals_needed, other_than_author, ..Policy::default() };
            let voters = Voters { members: voters.into_iter().cloned().collect(), merge: false };
            assert_eq!(policy.waiting_for(&voters, &[&ann]).is_none(), met, "{policy:?}");
        }
    }
}
