//! Who uses the memory, through which agents, and what they ask.

use maud::html;
use teamlore_core::{
    access::Scope,
    activity::usage::{ListUsage, SumUsage},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{author, one_line, optional, table, text, when},
};

pub async fn show(org: OrgRequest) -> Page {
    let (rows, next) = if org.query.get("view").is_empty() {
        let page = org.call_with_filters::<SumUsage>().await?;
        let rows = html! {
            @for total in &page.items {
                tr {
                    td { (total.member) div.muted { (optional(total.credential.as_ref())) } } td { (optional(total.client.as_ref())) }
                    td { (total.recalls) } td { (total.unanswered) } td { (total.stored) } td { (total.confirmed) } td { (when(total.last_at)) }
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
        let page = org.call_with_filters::<ListUsage>().await?;
        let rows = html! {
            @for entry in &page.items {
                tr { td { (one_line(&entry.query, 200)) } td { (author(Some(&entry.asker))) } td { (entry.memory_ids.len()) } td { (when(entry.created_at)) } }
            }
        };
        (table("Questions", &["Question", "Asked by", "Results", "When"], rows), page.next_cursor)
    };
    let body = html! {
        (org.tabs(&[(text("By agent and client"), org.url("usage")), (text("Questions"), org.url_with("usage", &[("view", "questions")]))]))
        p.muted { @if org.can(Scope::Admin) { "Everyone's use" } @else { "Your own use" } " in the last " (org.actor.policy.usage_days) " days." }
        section { (rows) (org.pager(next.as_ref())) }
    };
    org.page("usage", "Usage", body).await
}
