//! An agent may start in one worktree of a repository, and then work in another.

use std::path::{Path, PathBuf};

use teamlore_core::text::paths;

use super::{Checkout, root_above};

struct Worktree {
    root: PathBuf,
    branch: Option<String>,
}

impl Checkout {
    fn worktrees(&self) -> Vec<Worktree> {
        let listed = self.git(&["worktree", "list", "--porcelain"]).unwrap_or_default();
        let worktree = |lines: &str| {
            let field = |name: &str| lines.lines().find_map(|line| line.strip_prefix(name));
            let root = Path::new(field("worktree ")?).canonicalize().ok()?;
            Some(Worktree { root, branch: field("branch refs/heads/").map(String::from) })
        };
        listed.split("\n\n").filter_map(worktree).collect()
    }

    pub fn is_in_another_worktree(&self, path: &str) -> bool {
        self.worktrees()
            .iter()
            .any(|Worktree { root, .. }| *root != self.root && root.join(path).exists())
    }

    pub fn is_same_repository(&self, other: &Self) -> bool {
        self.worktrees().iter().any(|Worktree { root, .. }| *root == other.root)
    }

    /// Returns the worktree that these paths lead into, or else the one that has `branch`, or else this one.
    pub fn worktree_for(self, typed_paths: &[&str], branch: Option<&str>) -> Self {
        let root_of = |typed: &&str| {
            let (path, _lines) = paths::split_lines(typed);
            let (path, _name) = paths::split_name(path);
            root_above(&std::path::absolute(path).ok()?)
        };
        let elsewhere = typed_paths.iter().filter_map(root_of).find(|root| *root != self.root);
        if elsewhere.is_none() && branch.is_none() {
            return self;
        }
        let is_meant = |worktree: &Worktree| match &elsewhere {
            Some(elsewhere) => worktree.root == *elsewhere,
            None => worktree.branch.as_deref() == branch,
        };
        match self.worktrees().into_iter().find(is_meant) {
            Some(Worktree { root, .. }) => Self { root, ..self },
            None => self,
        }
    }
}
