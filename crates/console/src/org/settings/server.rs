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
    let database = &status.database;
    let versions = format!(
        "PostgreSQL {}, pgvector {}, migration {}",
        database.postgresql, database.pgvector, database.migration
    );
    let embedder = html! { (status.embedder) " " @if !status.embedder_works { (badge("down")) } };
    let org_limit = status.org_rate_limit.map(|limit| format!("{limit} requests a minute"));
    let rate_limit =
        status.rate_limit.map(|limit| format!("{limit} requests a minute for one credential"));
    let configuration = facts(&[
        ("Version", text(&status.version)),
        ("Public URL", text(&status.public_url)),
        ("Database", text(versions)),
        ("Embedder", embedder),
        ("To embed", text(format!("{} passages", database.embedding_backlog))),
        ("Chat model", or_none(status.chat_model)),
        ("Single sign-on", or_none(Some(joined(&status.sign_on)))),
        ("Org's limit", or_none(org_limit)),
        ("Quota", or_none(status.memory_quota.map(|quota| format!("{quota} memories")))),
        ("Rate limit", or_none(rate_limit)),
    ]);
    let body = html! {
        section {
            h2 { "Configuration " small { "set by the server's operator" } }
            (configuration)
        }
        @if let Some(page) = storage {
            @let rows = html! {
                @for row in &page.items {
                    @let kilobytes_rounded_up = (row.bytes + 999) / 1_000;
                    tr {
                        td { (place(row.project.as_ref())) }
                        td { (row.memories) }
                        td { (row.versions) }
                        td { (kilobytes_rounded_up) " kB" }
                    }
                }
            };
            section {
                h2 { "Storage" }
                (table("Storage", &["Project", "Memories", "Versions", "Text and vectors"], rows))
                (org.pager(page.next_cursor.as_ref()))
            }
        }
    };
    super::page(&org, body).await
}
