//! A team's git repository: a default branch that CI reports on, and a worktree for each task.

use serde_json::{Value, json};

use super::{Caller, Terminal, column, text};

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

    /// Has the repository keep its memories in files.
    pub fn with_files(self) -> Self {
        self.main.write(".teamlore/memory/.gitkeep", "");
        self.main.commit();
        self
    }

    /// Commits to the default branch and reports it. Returns each file's outcome and change, which the preview must have foretold.
    pub async fn land(&self) -> Vec<String> {
        self.main.commit();
        let told = |results: &Value| {
            let words = |file: &Value| {
                let parts = ["outcome", "change", "detail"].map(|field| file[field].as_str());
                Vec::from_iter(parts.into_iter().flatten()).join(" ")
            };
            Vec::from_iter(results.as_array().unwrap().iter().map(words))
        };
        let preview = self.main.json(&["check", "--base", "HEAD~"]).await["preview"].take();
        let merged = self.report().await;
        assert_eq!(
            (told(&preview), column(&preview, "path")),
            (told(&merged), column(&merged, "path"))
        );
        told(&merged)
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

    /// Stores a memory, and returns its id and its file's path.
    pub async fn remember_in_file(&self, arguments: &[&str]) -> (String, String) {
        let reply = self.json(&[&["remember"], arguments].concat()).await;
        (text(&reply["id"]).into(), text(&reply["file"]).into())
    }

    pub fn has(&self, file: &str) -> bool {
        self.path().join(file).exists()
    }

    pub fn delete(&self, file: &str) {
        std::fs::remove_file(self.path().join(file)).unwrap();
    }

    /// Returns what the hook says when an agent opens a file, in a new session.
    pub async fn opening(&self, file: &str) -> String {
        let event = json!({ "hook_event_name": "PreToolUse", "session_id": super::unique("s"), "tool_name": "Read", "tool_input": { "file_path": file } });
        self.typing(&["hook", "--wait"], &event.to_string()).await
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
