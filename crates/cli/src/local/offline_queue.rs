//! Memories that wait to be sent, a file for each.

use std::fs;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use teamlore_core::{id::random_text, memories::Remember, operation::Parser, projects::ProjectRef};

use super::OfflineStore;
use crate::settings::setting;

#[derive(Serialize, Deserialize)]
pub struct Queued {
    /// Also sent as the `Idempotency-Key`, so that a repeated push stores the memory once.
    pub id: String,
    queued_at: DateTime<Utc>,
    pub credential: String,
    pub memory: Remember,
}

fn queue_file(id: &str) -> String {
    format!("queue/{id}.json")
}

impl OfflineStore {
    /// Queues a memory. It is first checked as the server would, so that no credential is written
    /// to disk.
    pub fn enqueue(&self, input: Value, project: Option<ProjectRef>) -> Result<Value> {
        ensure!(
            setting("GITHUB_ACTIONS").or(setting("GITLAB_CI")).is_none(),
            "a CI job's queue would be lost with its machine, so nothing is queued"
        );
        let mut memory = Parser::<Remember>::default().parse(input)?;
        memory.project = memory.project.or(project);
        let item = Queued {
            id: format!("que_{}", random_text(12)),
            queued_at: Utc::now(),
            credential: self.credential.clone(),
            memory,
        };
        self.save_queued(&item)?;
        let notice = format!(
            "The server is down or cannot store it now, so this is queued on this machine as {}. \
             `teamlore push` sends it.",
            item.id
        );
        Ok(json!({ "queued": item.id, "notice": notice }))
    }

    /// Returns the memories queued under any credential, oldest first.
    pub fn queued(&self) -> Result<Vec<Queued>> {
        let mut queue = Vec::<Queued>::new();
        for entry in fs::read_dir(self.folder.join("queue")).into_iter().flatten() {
            if let Some(id) = entry?.file_name().to_str().and_then(|it| it.strip_suffix(".json")) {
                queue.extend(self.read(&queue_file(id))?);
            }
        }
        queue.sort_by_key(|it| it.queued_at);
        Ok(queue)
    }

    pub fn has_queued(&self, id: &str) -> bool {
        !id.contains(['/', '\\']) && self.folder.join(queue_file(id)).exists()
    }

    pub fn save_queued(&self, item: &Queued) -> Result<()> {
        self.write(&queue_file(&item.id), item)
    }

    pub fn dequeue(&self, id: &str) -> Result<()> {
        let path = self.folder.join(queue_file(id));
        // A concurrent push may have removed the file already.
        match fs::remove_file(&path) {
            Err(error) if path.exists() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
