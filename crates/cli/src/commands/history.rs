//! `teamlore history`.

use anyhow::Result;
use clap::Args;
use teamlore_core::{
    id::MemoryId,
    memories::{
        changes::{by_words, diff},
        history::{
            Version, {self},
        },
    },
    page::Page,
};

use super::Paging;
use crate::{output, session::Session};

#[derive(Args)]
pub struct History {
    id: MemoryId,
    #[command(flatten)]
    paging: Paging,
}

impl History {
    pub async fn run(self, session: &Session) -> Result<()> {
        let input =
            history::History { id: self.id, cursor: self.paging.cursor, limit: self.paging.limit };
        session.show(&input, render).await
    }
}

fn render(page: Page<Version>) -> String {
    let mut text = String::new();
    for (index, version) in page.items.iter().enumerate() {
        let by = version.actor.as_ref().map_or("the server", |actor| &actor.name);
        let proposer = version.proposed_by.as_ref().map_or("the curator", |author| &author.name);
        let by =
            version.proposal.as_ref().map_or(by.to_owned(), |id| format!("{proposer}, as {id}"));
        let heading = format!(
            "Version {}  {} by {by}  {}",
            version.version,
            version.change,
            output::minute(version.changed_at)
        );
        text += &format!("{}\n", heading.replace('\n', " "));
        text += &output::field("Reason", version.reason.as_deref());
        text += &output::votes(&version.approvals);
        text += &output::indented(&match page.items.get(index + 1) {
            Some(earlier) => by_words(&diff(Some(&earlier.state), &version.state)),
            None => version.state.content.clone(),
        });
        text += &output::votes(&version.votes);
        text += "\n";
    }
    text + &output::more(page.next_cursor)
}
