//! Which branch a checkout is on, and which is the default.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use teamlore_core::memories::GitHead;

use super::Checkout;
use crate::logins::setting;

/// CI systems check out a commit, and name its branch in one of these.
const BRANCH_SETTINGS: [&str; 4] = [
    "GITHUB_HEAD_REF",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
    "CI_COMMIT_BRANCH",
    "GITHUB_REF_NAME",
];

fn branch_by_ci() -> Option<String> {
    BRANCH_SETTINGS.into_iter().find_map(setting)
}

fn default_branch_by_ci() -> Option<String> {
    setting("CI_DEFAULT_BRANCH").or_else(|| {
        let event: Value =
            serde_json::from_slice(&std::fs::read(setting("GITHUB_EVENT_PATH")?).ok()?).ok()?;
        Some(event["repository"]["default_branch"].as_str()?.into())
    })
}

impl Checkout {
    pub fn head(&self) -> GitHead {
        let both = self.git(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]);
        // A new repository has a branch, and no commit yet.
        let both = both
            .or_else(|| Some(format!("\n{}", self.git(&["symbolic-ref", "HEAD"])?)))
            .unwrap_or_default();
        let (commit, reference) = both.split_once('\n').unwrap_or_default();
        let branch =
            reference.trim().strip_prefix("refs/heads/").map(String::from).or_else(branch_by_ci);
        let mut head = GitHead { branch, commit: Some(commit.into()) };
        // An odd name must not fail every call.
        if head.check().is_ok() { head } else { GitHead::default() }
    }

    /// Returns the default branch's name, and the references to it that this clone has, its remote's first.
    pub fn default_branch(&self) -> Option<(String, Vec<String>)> {
        let references_to = |name: &str| {
            let all = ["remotes/upstream", "remotes/origin", "heads"]
                .map(|place| format!("refs/{place}/{name}"));
            let found = self
                .git(&["for-each-ref", "--format=%(refname)", &all[0], &all[1], &all[2]])
                .unwrap_or_default();
            Vec::from_iter(
                all.into_iter().filter(|reference| found.lines().any(|line| line == reference)),
            )
        };
        let by_remote = || {
            let target = self.git(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"])?;
            Some(target.trim().strip_prefix("refs/remotes/origin/")?.to_owned())
        };
        if let Some(name) = default_branch_by_ci().or_else(by_remote) {
            let references = references_to(&name);
            return Some((name, references));
        }
        let usual =
            ["main", "master"].into_iter().map(|name| (name.to_owned(), references_to(name)));
        let mut usual = Vec::from_iter(usual.filter(|(_, references)| !references.is_empty()));
        let here = self.head().branch;
        usual.sort_by_key(|(name, _)| Some(name) != here.as_ref());
        usual.into_iter().next()
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", "--end-of-options", older, newer]).is_some()
    }

    /// Fails unless `HEAD` is on the default branch, as far as anything here tells. Returns its name, if that is known.
    pub fn require_default_branch(&self) -> Result<Option<String>> {
        let default = self.default_branch();
        let here = self.head().branch;
        let is_on_it = match (&default, &here) {
            (Some((name, _)), Some(here)) => name == here,
            (Some((_, references)), None) => {
                references.is_empty() || references.iter().any(|tip| self.is_ancestor("HEAD", tip))
            }
            (None, _) => true,
        };
        let is_pull_request = BRANCH_SETTINGS[..2].iter().any(|name| setting(name).is_some());
        let is_elsewhere_by_ci =
            default_branch_by_ci().is_some_and(|default| branch_by_ci() != Some(default));
        ensure!(
            is_on_it && !is_pull_request && !is_elsewhere_by_ci,
            "--report is for the default branch; on another, use --base. `git remote set-head origin BRANCH` says which that is"
        );
        Ok(default.map(|(name, _)| name).or(here))
    }

    /// Where a pull request branched off. A shallow clone may know only `base` itself.
    pub fn fork_point(&self, base: &str) -> Result<String> {
        let commit = |name: &str| {
            self.git(&[
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{name}^{{commit}}"),
            ])
        };
        let tip = commit(base).or_else(|| commit(&format!("origin/{base}"))).with_context(|| {
            format!("this clone does not have `{base}`; fetch it first, such as with `git fetch --depth 1 origin BRANCH` and --base FETCH_HEAD")
        })?;
        let fork = self.git(&["merge-base", tip.trim(), "HEAD"]).unwrap_or_else(|| {
            eprintln!("warning: this clone's history does not reach where it left {base}, so it is compared with its tip");
            tip
        });
        Ok(fork.trim().into())
    }
}
