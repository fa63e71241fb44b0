//! What an org with no memories is shown.

use maud::{Markup, html};
use teamlore_core::{Result, memories::BrowseMemory};

use super::OrgRequest;
use crate::parts::{copyable, empty};

/// Fills an empty list: with `words` if the org has memories, and otherwise with how to add some.
pub async fn or_empty(org: &OrgRequest, words: &str) -> Result<Markup> {
    let any_memory = BrowseMemory { all: true, limit: Some(1), ..Default::default() };
    if !org.call(any_memory).await?.items.is_empty() {
        return Ok(empty(words));
    }
    let base = org.visitor.app.settings.link_base();
    Ok(html! {
        section {
            h2 { "1. Connect an agent" }
            p { "It stores what it learns as drafts, which wait here for you. For Claude Code:" }
            (copyable(&format!("claude mcp add --transport http teamlore {base}/mcp")))
            p { "Or, in a repository, set up every editor that your team uses:" }
            (copyable(&format!("teamlore login {base}\nteamlore init")))
        }
        section {
            h2 { "2. Bring in what you have written" }
            p {
                "Agents load a CLAUDE.md by themselves, but not your decision records. Each \
                 becomes a draft."
            }
            (copyable("teamlore md import docs/adr --apply"))
        }
    })
}
