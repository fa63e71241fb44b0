//! The git branch that a memory was learned on, and whether it holds only there.

use crate::{
    Error, Result, limits,
    memories::Anchor,
    text::{invisible::visible, secrets::screen_text, tidy},
};

/// Where in git a caller is working.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GitHead {
    pub branch: Option<String>,
    pub commit: Option<String>,
}

impl GitHead {
    pub fn check(&mut self) -> Result<()> {
        check_branch(&mut self.branch)?;
        self.commit = tidy(self.commit.take());
        if let Some(commit) = &self.commit {
            check_commit(commit)?;
        }
        Ok(())
    }
}

/// Also reads `refs/heads/main`, as CI systems give it, as `main`.
pub fn check_branch(branch: &mut Option<String>) -> Result<()> {
    *branch = tidy(branch.take()).map(|name| name.trim_start_matches("refs/heads/").to_owned());
    let Some(name) = branch else { return Ok(()) };
    limits::filled("branch", name, limits::BRANCH_CHARS)?;
    if name.contains(|c: char| c.is_control() || c == ' ') || visible(name) != *name {
        return Err(Error::invalid("`branch` must be a git branch's name, which has no spaces."));
    }
    screen_text(name, "branch")
}

/// Accepts anything from git's shortest usual abbreviation, 7 digits, to a whole SHA-256 hash.
pub fn check_commit(commit: &str) -> Result<()> {
    if (7..=64).contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(());
    }
    Err(Error::invalid("`commit` must be a commit's hash."))
}

/// Whether a new memory is about code that may exist only on its `branch`. A lesson with no anchor
/// holds everywhere. Until a report has named the default branch, the usual names count as it.
pub fn is_branch_only(branch: &str, default_branch: Option<&str>, anchors: &[Anchor]) -> bool {
    let is_default = match default_branch {
        Some(default) => branch == default,
        None => ["main", "master"].contains(&branch),
    };
    !is_default && !anchors.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_anchored_memory_off_the_default_branch_is_branch_only() {
        let anchors = [Anchor { path: "src/a.rs".into(), quote: None }];
        assert!(is_branch_only("retry", None, &anchors));
        assert!(is_branch_only("main", Some("develop"), &anchors));
        assert!(!is_branch_only("retry", None, &[]));
        assert!(!is_branch_only("master", None, &anchors));
        assert!(!is_branch_only("develop", Some("develop"), &anchors));
    }
}
