//! Who uses the memory, through which agents, and what they ask.

use maud::html;
use teamlore_core::{
    access::Scope,
    activity::usage::{ListUsage, SumUsage},
};

use super::Org;
use crate::{
    layout::Page,
    parts::{author, one_line, optional, table, text, when},
};

pub async fn show(org: Org) -> Page {
    let (rows, next) = if org.query.get("view").is_empty() {
        let page = org.ask::<SumUsage>().await?;
        let rows = html! {
            @for it in &page.items {
                tr {
                    td { (it.member) div.muted { (optional(it.credential.as_ref())) } } td { (optional(it.client.as_ref())) }
                    td { (it.recalls) } td { (it.unanswered) } td { (it.stored) } td { (it.confirmed) } td { (when(it.last_at)) }
                }
            }
        };
        (
            table(
                "Use",
                &[
                    "Member and key",
                    "Client",
                    "Recalls",
                    "Unanswered",
                    "Stored",
                    "Confirmed",
                    "Last",
                ],
                rows,
            ),
            page.next_cursor,
        )
    } else {
        let page = org.ask::<ListUsage>().await?;
        let rows = html! {
            @for it in &page.items {
                tr { td { (one_line(&it.query, 200)) } td { (author(Some(&it.asker))) } td { (it.memory_ids.len()) } td { (when(it.created_at)) } }
            }
        };
        (table("Questions", &["Question", "Asked by", "Results", "When"], rows), page.next_cursor)
    };
    let body = html! {
        (org.tabs(&[(text("By agent and client"), org.to("usage")), (text("Questions"), org.to_with("usage", &[("view", "questions")]))]))
        p.muted { @if org.can(Scope::Admin) { "Everyone's use" } @else { "Your own use" } " in the last " (org.actor.policy.usage_days) " days." }
        section { (rows) (org.pager(next.as_ref())) }
    };
    org.page("usage", "Usage", body).await
}
