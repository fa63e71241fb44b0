//! How the server runs, and what each project stores.

use maud::html;
use teamlore_core::{
    access::Scope,
    activity::status::{GetStatus, ListStorage},
};

use super::Org;
use crate::{
    layout::Page,
    parts::{badge, facts, joined, place, table, text},
};

pub async fn show(org: Org) -> Page {
    let it = org.ask::<GetStatus>().await?;
    let storage = if org.can(Scope::Admin) { Some(org.ask::<ListStorage>().await?) } else { None };
    let or_none = |value: Option<String>| {
        text(value.filter(|it| !it.is_empty()).as_deref().unwrap_or("none"))
    };
    let body = html! {
        section {
            h2 { "Configuration " small { "set by the server's operator" } }
            (facts(&[
                ("Version", text(&it.version)),
                ("Public URL", text(&it.public_url)),
                ("Database", text(format!("PostgreSQL {}, pgvector {}, migration {}", it.database.postgresql, it.database.pgvector, it.database.migration))),
                ("Embedder", html! { (it.embedder) " " @if !it.embedder_works { (badge("down")) } }),
                ("To embed", text(format!("{} passages", it.database.embedding_backlog))),
                ("Chat model", or_none(it.chat_model)),
                ("Single sign-on", or_none(Some(joined(&it.sign_on)))),
                ("Org's limit", or_none(it.org_rate_limit.map(|it| format!("{it} requests a minute")))),
                ("Quota", or_none(it.memory_quota.map(|it| format!("{it} memories")))),
                ("Rate limit", or_none(it.rate_limit.map(|it| format!("{it} requests a minute for one credential")))),
            ]))
        }
        @if let Some(page) = storage {
            section {
                h2 { "Storage" }
                (table("Storage", &["Project", "Memories", "Versions", "Text and vectors"], html! { @for it in &page.items {
                    tr { td { (place(it.project.as_ref())) } td { (it.memories) } td { (it.versions) } td { ((it.bytes + 999) / 1_000) " kB" } }
                } }))
                (org.pager(page.next_cursor.as_ref()))
            }
        }
    };
    super::page(&org, body).await
}
