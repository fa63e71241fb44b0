//! An agent may start in one worktree of a repository, and then work in another.

use std::path::{Path, PathBuf};

use teamlore_core::text::paths;

use super::Checkout;

impl Checkout {
    /// Returns the root of each worktree, with its branch.
    fn worktrees(&self) -> Vec<(PathBuf, Option<String>)> {
        let listed = self.git(&["worktree", "list", "--porcelain"]).unwrap_or_default();
        let worktree = |lines: &str| {
            let field = |name: &str| lines.lines().find_map(|line| line.strip_prefix(name));
            let root = Path::new(field("worktree ")?).canonicalize().ok()?;
            Some((root, field("branch refs/heads/").map(String::from)))
        };
        listed.split("\n\n").filter_map(worktree).collect()
    }

    pub fn is_in_another_worktree(&self, path: &str) -> bool {
        self.worktrees().iter().any(|(root, _)| *root != self.root && root.join(path).exists())
    }

    pub fn is_same_repository(&self, other: &Self) -> bool {
        self.worktrees().iter().any(|(root, _)| *root == other.root)
    }

    /// Returns the worktree that these paths lead into, or else the one that has `branch`, or else this one.
    pub fn worktree_for(self, typed_paths: &[&str], branch: Option<&str>) -> Self {
        let root_of = |typed: &&str| {
            let path = std::path::absolute(paths::with_name(paths::with_lines(typed).0).0).ok()?;
            path.ancestors().find(|above| above.join(".git").exists())?.canonicalize().ok()
        };
        let elsewhere = typed_paths.iter().filter_map(root_of).find(|root| *root != self.root);
        if elsewhere.is_none() && branch.is_none() {
            return self;
        }
        let is_meant = |(root, its_branch): &(PathBuf, Option<String>)| match &elsewhere {
            Some(elsewhere) => root == elsewhere,
            None => its_branch.as_deref() == branch,
        };
        match self.worktrees().into_iter().find(is_meant) {
            Some((root, _)) => Self { root, ..self },
            None => self,
        }
    }
}
