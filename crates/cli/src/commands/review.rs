//! `teamlore review`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use teamlore_core::{
    id::MemoryId,
    memories::{Memory, Status},
    page::Page,
    review::{self, ConfirmPrivate, ReviewQueue, Reviewed},
};

use super::Paging;
use crate::{output, session::Session};

#[derive(Args, Serialize)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Review {
    #[command(subcommand)]
    #[serde(skip)]
    verdict: Option<Verdict>,
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Subcommand)]
enum Verdict {
    /// Confirm a draft.
    Confirm(Decision),
    /// Make a confirmed memory a draft again.
    SendBack(Decision),
    /// Reject a memory for good.
    Reject(Decision),
}

#[derive(Args)]
struct Decision {
    id: MemoryId,
    /// The version you read. Needed to confirm a memory that has changed since it was stored.
    #[arg(long)]
    version: Option<i32>,
    #[arg(long, short = 'm')]
    note: Option<String>,
}

impl Review {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self.verdict {
            None => session.show::<ReviewQueue>(&self, render_queue).await,
            Some(Verdict::Confirm(decision)) => decision.send(session, Status::Confirmed).await,
            Some(Verdict::SendBack(decision)) => decision.send(session, Status::Draft).await,
            Some(Verdict::Reject(decision)) => decision.send(session, Status::Rejected).await,
        }
    }
}

impl Decision {
    async fn send(self, session: &Session, status: Status) -> Result<()> {
        let Self { id, version, note } = self;
        let memory = session.memory(&id).await?;
        let confirming = status == Status::Confirmed && memory.state.status == Status::Draft;
        ensure!(
            !confirming || version.is_some() || memory.version == 1,
            "{id} has changed since it was stored. Read it with `teamlore show {id}`, then add --version {}",
            memory.version
        );
        let version = version.unwrap_or(memory.version);
        let render = |it: Reviewed| format!("{id}: {} → {}", it.previous_status, it.new_status);
        if confirming && memory.state.is_private() {
            session.show::<ConfirmPrivate>(json!({ "id": id, "version": version }), render).await
        } else {
            let input = json!({ "id": id, "version": version, "status": status, "note": note });
            session.show::<review::Review>(input, render).await
        }
    }
}

fn render_queue(page: Page<Memory>) -> String {
    if page.items.is_empty() {
        return "Nothing waits for review.".into();
    }
    let items: String = page.items.iter().map(|memory| output::memory(memory) + "\n").collect();
    items + &output::more(page.next_cursor) + "Decide with: teamlore review confirm|reject ID"
}
