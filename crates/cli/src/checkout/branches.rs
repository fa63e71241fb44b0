//! Which branch a checkout is on, and which is the default.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use teamlore_core::memories::GitHead;

use super::Checkout;
use crate::settings::setting;

/// CI systems check out a commit, and name a pull request's branch in one of these.
const PULL_REQUEST_BRANCH_SETTINGS: [&str; 2] =
    ["GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"];
/// They name any other branch in one of these.
const BRANCH_SETTINGS: [&str; 2] = ["CI_COMMIT_BRANCH", "GITHUB_REF_NAME"];

pub struct DefaultBranch {
    pub name: String,
    /// The references to it that this clone has, its remote's first.
    pub references: Vec<String>,
}

fn branch_by_ci() -> Option<String> {
    PULL_REQUEST_BRANCH_SETTINGS.into_iter().chain(BRANCH_SETTINGS).find_map(setting)
}

fn default_branch_by_ci() -> Option<String> {
    setting("CI_DEFAULT_BRANCH").or_else(|| {
        let bytes = std::fs::read(setting("GITHUB_EVENT_PATH")?).ok()?;
        let event: Value = serde_json::from_slice(&bytes).ok()?;
        Some(event["repository"]["default_branch"].as_str()?.into())
    })
}

impl Checkout {
    pub fn head(&self) -> GitHead {
        let lines = match self.git(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]) {
            Some(lines) => lines,
            // A new repository has a branch and no commit yet, so the commit's line is empty.
            None => format!("\n{}", self.git(&["symbolic-ref", "HEAD"]).unwrap_or_default()),
        };
        let (commit, reference) = lines.split_once('\n').unwrap_or_default();
        let branch =
            reference.trim().strip_prefix("refs/heads/").map(String::from).or_else(branch_by_ci);
        let mut head = GitHead { branch, commit: Some(commit.into()) };
        // An odd name must not fail every call.
        if head.check().is_ok() { head } else { GitHead::default() }
    }

    /// Returns the references that this clone has to the branch `name`, its remote's first.
    fn references_to(&self, name: &str) -> Vec<String> {
        let all = ["remotes/upstream", "remotes/origin", "heads"]
            .map(|place| format!("refs/{place}/{name}"));
        let found = self
            .git(&["for-each-ref", "--format=%(refname)", &all[0], &all[1], &all[2]])
            .unwrap_or_default();
        all.into_iter().filter(|reference| found.lines().any(|line| line == reference)).collect()
    }

    /// Returns the one branch of a repository that has no other. A clone of a single branch shows nothing.
    fn only_branch(&self) -> Option<String> {
        let fetched =
            self.git(&["config", "--get-regexp", r"^remote\..*\.fetch$"]).unwrap_or_default();
        let is_whole = fetched.lines().all(|line| line.contains('*')) && !self.is_shallow();
        let here = self.head().branch?;
        if !is_whole {
            return None;
        }
        let all =
            self.git(&["for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes"])?;
        let own = self.references_to(&here);
        let has_no_other = all.lines().all(|reference| own.iter().any(|own| own == reference));
        (!own.is_empty() && has_no_other).then_some(here)
    }

    pub fn is_default_branch(&self, name: &Option<String>) -> bool {
        self.default_branch().is_some_and(|default| Some(default.name) == *name)
    }

    /// Whether the local branch `name` has commits that `HEAD` lacks.
    pub fn has_diverged_from(&self, name: &str) -> bool {
        let reference = format!("refs/heads/{name}");
        self.has_commit(&reference) && !self.is_ancestor(&reference, "HEAD")
    }

    /// Whether `branch` has ever pointed at `commit`. Deleting a branch deletes that record.
    pub fn was_on_branch(&self, branch: &str, commit: &str) -> bool {
        let tips =
            self.git(&["reflog", "show", "--format=%H", &format!("refs/heads/{branch}"), "--"]);
        tips.unwrap_or_default().lines().any(|tip| tip.starts_with(commit))
    }

    pub fn default_branch(&self) -> Option<DefaultBranch> {
        let named = |name: String| DefaultBranch { references: self.references_to(&name), name };
        let by_remote = || {
            let target = self.git(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"])?;
            Some(target.trim().strip_prefix("refs/remotes/origin/")?.to_owned())
        };
        if let Some(name) = default_branch_by_ci().or_else(by_remote) {
            return Some(named(name));
        }
        let usual = ["main", "master"].into_iter().map(|name| named(name.into()));
        let mut usual = Vec::from_iter(usual.filter(|branch| !branch.references.is_empty()));
        let here = self.head().branch;
        // If there are both, the one that is checked out comes first.
        usual.sort_by_key(|branch| Some(&branch.name) != here.as_ref());
        usual.into_iter().next()
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", "--end-of-options", older, newer]).is_some()
    }

    /// Fails if the CI system says that this is not the default branch.
    pub fn require_no_other_branch_by_ci() -> Result<()> {
        let is_pull_request =
            PULL_REQUEST_BRANCH_SETTINGS.iter().any(|name| setting(name).is_some());
        let is_elsewhere =
            default_branch_by_ci().is_some_and(|default| branch_by_ci() != Some(default));
        ensure!(
            !is_pull_request && !is_elsewhere,
            "--report is for the default branch; on another, use --base"
        );
        Ok(())
    }

    /// Fails unless `HEAD` is on the default branch, and returns its name. `known` is the project's.
    pub fn require_default_branch(&self, known: Option<&str>) -> Result<String> {
        let by_git =
            || self.default_branch().map(|branch| branch.name).or_else(|| self.only_branch());
        let default = known.map(String::from).or_else(by_git).context(
            "cannot tell which branch is the default, and only that one may report. \
             Say so with `git remote set-head origin BRANCH`, \
             or as an admin with `teamlore projects update PROJECT --default-branch BRANCH`",
        )?;
        let is_on_it = match self.head().branch {
            Some(here) => here == default,
            None => self.references_to(&default).iter().any(|tip| self.is_ancestor("HEAD", tip)),
        };
        ensure!(
            is_on_it,
            "--report is for the default branch, `{default}`; on another, use --base. \
             An admin changes it with `teamlore projects update PROJECT --default-branch BRANCH`"
        );
        Ok(default)
    }

    /// Returns the commit that the work in this checkout started from: where it left the default branch, or on
    /// that branch `first_seen`, if `HEAD` has only gained commits that are not pushed yet.
    pub fn start_of_work(&self, first_seen: Option<&str>) -> Option<String> {
        let head = self.head().commit?;
        let tip = self.default_branch().and_then(|branch| branch.references.into_iter().next());
        let fork = tip.as_ref().and_then(|tip| self.git(&["merge-base", tip, "HEAD"]));
        let fork = fork.map_or(head, |fork| fork.trim().into());
        let has_remote = tip.is_some_and(|tip| tip.starts_with("refs/remotes/"));
        match first_seen {
            Some(first) if !has_remote && self.is_ancestor(first, &fork) => Some(first.into()),
            _ => Some(fork),
        }
    }

    /// Where a pull request branched off. A shallow clone may know only `base` itself.
    pub fn fork_point(&self, base: &str) -> Result<String> {
        let commit = |name: &str| {
            let revision = format!("{name}^{{commit}}");
            self.git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &revision])
        };
        let tip =
            commit(base).or_else(|| commit(&format!("origin/{base}"))).with_context(|| {
                format!(
                    "this clone does not have `{base}`; fetch it first, \
                     such as with `git fetch --depth 1 origin BRANCH` and --base FETCH_HEAD"
                )
            })?;
        let fork = self.git(&["merge-base", tip.trim(), "HEAD"]).unwrap_or_else(|| {
            eprintln!(
                "warning: this clone's history does not reach where it left {base}, \
                 so it is compared with its tip"
            );
            tip
        });
        Ok(fork.trim().into())
    }
}
