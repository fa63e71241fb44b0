//! Who uses the memory, through which agents, what they ask, and what they get.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    activity::usage::{ClientUsage, ListUsage, SumUsage, Usage},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{empty, one_line, optional, table, text, when},
};

const QUESTIONS_A_PAGE: u32 = 25;

async fn totals(org: &OrgRequest) -> Result<Markup> {
    let page = org.call_with_filters::<SumUsage>().await?;
    let questions = |total: &ClientUsage, answered| {
        let key = total.credential_id.as_ref().map_or("", |id| id.as_str());
        let client = total.client.as_deref().unwrap_or_default();
        org.url_with(
            "usage",
            &[
                ("view", "questions"),
                ("credential", key),
                ("client", client),
                ("answered", answered),
            ],
        )
    };
    let rows = html! {
        @for total in &page.items {
            tr {
                td { (total.member) div.muted { (optional(total.credential.as_ref())) } }
                td { (optional(total.client.as_ref())) }
                td { a href=(questions(total, "")) { (total.recalls) } }
                td { a href=(questions(total, "false")) { (total.unanswered) } }
                td { (total.stored) } td { (total.confirmed) } td { (when(total.last_at)) }
            }
        }
    };
    let headings =
        ["Member and key", "Client", "Recalls", "Unanswered", "Stored", "Confirmed", "Last"];
    Ok(html! { section { (table("Use", &headings, rows)) (org.pager(page.next_cursor.as_ref())) } })
}

fn question_row(org: &OrgRequest, entry: &Usage) -> Markup {
    let asker = &entry.asker;
    html! {
        li {
            @if entry.query.is_empty() {
                span.muted { "A briefing with no task" }
            } @else {
                (one_line(&entry.query, 200))
            }
            p.meta {
                a href=(org.here_with("member", asker.member.as_str())) { (asker.name) }
                @if let (Some(id), Some(name)) = (&asker.credential, &entry.credential_name) {
                    a href=(org.here_with("credential", id.as_str())) { (one_line(name, 40)) }
                }
                @if let Some(client) = &asker.client {
                    a href=(org.here_with("client", client)) { "via " (one_line(client, 30)) }
                }
                span { (optional(entry.project.as_ref())) }
                span.end { (when(entry.created_at)) }
            }
            (results(org, entry))
        }
    }
}

/// The memories that a question got, each linked to the version that was returned.
fn results(org: &OrgRequest, entry: &Usage) -> Markup {
    if entry.memory_ids.is_empty() {
        return html! { p.meta { "It got nothing." } };
    }
    let unlisted = entry.memory_ids.len().saturating_sub(entry.results.len());
    html! {
        details {
            summary.muted { "It got " (entry.memory_ids.len()) }
            ol {
                @for used in &entry.results {
                    @let page = format!("memories/{}/versions", used.id);
                    @let url = org.url_with(&page, &[("version", &used.version.to_string())]);
                    li { a href=(url) { (one_line(&used.content, 200)) } }
                }
            }
            @if unlisted > 0 { p.muted { "And " (unlisted) " more." } }
        }
    }
}

async fn questions(org: &OrgRequest) -> Result<Markup> {
    let page =
        org.call(ListUsage { limit: Some(QUESTIONS_A_PAGE), ..org.query.to_input()? }).await?;

    // The query string holds ids. Every row passes the filters, so the first one has their names.
    let first = page.items.first();
    let filters = [
        ("member", first.map_or("One member".into(), |it| it.asker.name.clone())),
        ("credential", first.and_then(|it| it.credential_name.clone()).unwrap_or("One key".into())),
        ("client", org.query.get("client").into()),
        ("session", org.query.get("session").into()),
        ("answered", "No good answer".into()),
    ];
    Ok(html! {
        (org.active_filters(&filters))
        @if page.items.is_empty() { (empty("Nothing was asked.")) }
        ul.list { @for entry in &page.items { (question_row(org, entry)) } }
        (org.pager(page.next_cursor.as_ref()))
    })
}

pub async fn show(org: OrgRequest) -> Page {
    let (list, questions_url) = match org.query.get("view") {
        "" => (totals(&org).await?, org.url_with("usage", &[("view", "questions")])),
        _ => (questions(&org).await?, org.here_with("cursor", "")),
    };
    let tabs =
        [(text("By agent and client"), org.url("usage")), (text("Questions"), questions_url)];
    let body = html! {
        (org.tabs(&tabs))
        p.muted {
            @if org.can(Scope::Admin) { "Everyone's use" } @else { "Your own use" }
            " in the last " (org.actor.policy.usage_days) " days."
        }
        (list)
    };
    org.page("usage", "Usage", body).await
}
