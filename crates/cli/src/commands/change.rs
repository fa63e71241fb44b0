//! `teamlore forget` and `restore`.

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use teamlore_core::{
    id::MemoryId,
    memories::{self, Forgetting},
};

use crate::{output, session::Session};

#[derive(Args, Serialize)]
pub struct Forget {
    /// The memory's id. Other text only shows the closest memory.
    #[arg(value_name = "ID_OR_QUERY")]
    query: String,
    /// The version you read [default: the current one].
    #[arg(long)]
    version: Option<i32>,
    #[arg(long)]
    reason: Option<String>,
    /// How close a match must be, from 0 to 1 [default: 0.3].
    #[arg(long)]
    min_score: Option<f32>,
    /// Where to look: a slug or git remote, or '*' for all [default: this checkout's, else all].
    #[arg(long, short)]
    project: Option<String>,
}

impl Forget {
    pub async fn run(self, session: &Session) -> Result<()> {
        let input = if self.query.trim().starts_with("mem_") {
            let id = self.query.parse()?;
            let version = session.version_or_current(&id, self.version).await?;
            json!({ "id": id, "version": version, "reason": self.reason })
        } else {
            json!(self)
        };
        let render = |outcome| match outcome {
            Forgetting::Done(memory) => {
                format!("Forgot {0}. To undo that: teamlore restore {0}", memory.id)
            }
            Forgetting::Preview { closest: Some(it), .. } => format!(
                "The closest memory:\n{}To forget it: teamlore forget {} --version {}",
                output::neighbour(&it),
                it.id,
                it.version
            ),
            Forgetting::Preview { next_step, .. } => next_step,
        };
        session.show::<memories::Forget>(input, render).await
    }
}

#[derive(Args, Serialize)]
pub struct Restore {
    id: MemoryId,
    /// The version you read [default: the current one].
    #[arg(long)]
    version: Option<i32>,
    #[arg(long)]
    reason: Option<String>,
}

impl Restore {
    pub async fn run(mut self, session: &Session) -> Result<()> {
        self.version = Some(session.version_or_current(&self.id, self.version).await?);
        session.show::<memories::Restore>(self, |memory| format!("Restored {}.", memory.id)).await
    }
}
