//! `teamlore history`.

use anyhow::Result;
use clap::Args;
use teamlore_core::{
    id::MemoryId,
    memories::{
        changes::{by_words, diff},
        history::{self, Version},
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

fn changed_by(version: &Version) -> String {
    if let Some(proposal) = &version.proposal {
        let proposer = version.proposed_by.as_ref().map_or("the curator", |author| &author.name);
        return format!("{proposer}, as {proposal}");
    }
    version.actor.as_ref().map_or("the server", |actor| &actor.name).to_owned()
}

fn render(page: Page<Version>) -> String {
    let mut text = String::new();
    for (index, version) in page.items.iter().enumerate() {
        let heading = format!(
            "Version {}  {} by {}  {}",
            version.version,
            version.change,
            changed_by(version),
            output::minute(version.changed_at)
        );
        text += &format!("{}\n", heading.replace('\n', " "));
        text += &output::field("Reason", version.reason.as_deref());
        text += &output::votes(&version.approvals);
        // The newest version comes first, so the next in the page is the one before this.
        let change = match page.items.get(index + 1) {
            Some(earlier) => by_words(&diff(Some(&earlier.state), &version.state)),
            None => version.state.content.clone(),
        };
        text += &output::indented(&change);
        text += &output::votes(&version.votes);
        text += "\n";
    }
    text + &output::more(page.next_cursor)
}
