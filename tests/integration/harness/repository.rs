//! A team's git repository: a default branch that CI reports on, and a worktree for each task.

use serde_json::{Value, json};

use super::{Caller, Terminal, text};

pub const RETRY: &str = "pub fn retry() {\n    let attempts = 3;\n    let pause_seconds = 30;\n}\n";

pub struct Repository {
    /// On `main`, with the pipeline's key.
    pub main: Terminal,
    pub engineer: Caller,
    pub pipeline: Caller,
}

impl Repository {
    pub async fn new(owner: &Caller, confirm_on_merge: bool) -> Self {
        owner
            .ok("create_project", json!({ "slug": "shop", "remotes": ["example.com/acme/shop"] }))
            .await;
        owner
            .ok(
                "update_project",
                json!({ "project": "shop", "confirm_on_merge": confirm_on_merge }),
            )
            .await;
        let service = owner
            .ok("create_member", json!({ "name": "ci", "role": "member", "kind": "service" }))
            .await;
        let pipeline =
            owner.key(json!({ "member": service["id"], "scopes": ["read", "report"] })).await;
        let main = Terminal::of(&pipeline).in_checkout();
        main.write("src/retry.rs", RETRY);
        main.commit();
        Self { main, engineer: owner.person("member").await, pipeline }
    }

    /// A new worktree on a new branch, with the engineer's key.
    pub fn branch(&self, name: &str) -> Terminal {
        let worktree = Terminal::of(&self.engineer);
        self.main.git(&[
            "worktree",
            "add",
            "--quiet",
            "-b",
            name,
            worktree.path().to_str().unwrap(),
        ]);
        worktree
    }

    pub fn squash(&self, branch: &str) -> String {
        self.main.git(&["merge", "--quiet", "--squash", branch]);
        self.main.commit()
    }

    /// Runs the pipeline, and returns what it took in.
    pub async fn report(&self) -> Value {
        self.main.json(&["check", "--report"]).await["merged"].take()
    }
}

impl Terminal {
    pub async fn remember(&self, arguments: &[&str]) -> String {
        text(&self.json(&[&["remember"], arguments].concat()).await["id"]).into()
    }

    /// Writes the branch's notes, commits everything, and returns the notes' path.
    pub async fn commit_notes(&self) -> String {
        let path = text(&self.json(&["notes"]).await["path"]).to_owned();
        self.commit();
        path
    }

    pub fn replace_in(&self, file: &str, old: &str, new: &str) {
        let before = self.read(file);
        assert!(before.contains(old), "{before}");
        self.write(file, before.replace(old, new) + "\n");
    }

    pub async fn briefing(&self, task: &str) -> String {
        text(&self.json(&["context", task]).await["text"]).into()
    }
}
