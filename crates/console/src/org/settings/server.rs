//! How the server runs, and what each project stores.

use maud::html;
use teamlore_core::{
    access::Scope,
    activity::status::{GetStatus, ListStorage},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{badge, facts, joined, place, table, text},
};

pub async fn show(org: OrgRequest) -> Page {
    let status = org.call_with_filters::<GetStatus>().await?;
    let storage = if org.can(Scope::Admin) {
        Some(org.call_with_filters::<ListStorage>().await?)
    } else {
        None
    };
    let or_none = |value: Option<String>| {
        text(value.filter(|it| !it.is_empty()).as_deref().unwrap_or("none"))
    };
    let body = html! {
        section {
            h2 { "Configuration " small { "set by the server's operator" } }
            (facts(&[
                ("Version", text(&status.version)),
                ("Public URL", text(&status.public_url)),
                ("Database", text(format!("PostgreSQL {}, pgvector {}, migration {}", status.database.postgresql, status.database.pgvector, status.database.migration))),
                ("Embedder", html! { (status.embedder) " " @if !status.embedder_works { (badge("down")) } }),
                ("To embed", text(format!("{} passages", status.database.embedding_backlog))),
                ("Chat model", or_none(status.chat_model)),
                ("Single sign-on", or_none(Some(joined(&status.sign_on)))),
                ("Org's limit", or_none(status.org_rate_limit.map(|it| format!("{it} requests a minute")))),
                ("Quota", or_none(status.memory_quota.map(|it| format!("{it} memories")))),
                ("Rate limit", or_none(status.rate_limit.map(|it| format!("{it} requests a minute for one credential")))),
            ]))
        }
        @if let Some(page) = storage {
            section {
                h2 { "Storage" }
                (table("Storage", &["Project", "Memories", "Versions", "Text and vectors"], html! { @for row in &page.items {
                    tr { td { (place(row.project.as_ref())) } td { (row.memories) } td { (row.versions) } td { ((row.bytes + 999) / 1_000) " kB" } }
                } }))
                (org.pager(page.next_cursor.as_ref()))
            }
        }
    };
    super::page(&org, body).await
}
