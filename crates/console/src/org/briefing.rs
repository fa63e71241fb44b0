//! A preview of what an agent is told before a task.

use maud::html;
use teamlore_core::search::briefing::Brief;

use super::OrgRequest;
use crate::{
    layout::{Page, status_and_alert},
    parts::{copyable, empty, forms::input},
};

pub async fn preview(org: OrgRequest) -> Page {
    let query = &org.query;
    // A briefing counts as use, so one is made only when asked for.
    let briefing =
        if query.has("task") { Some(org.call_with_filters::<Brief>().await) } else { None };
    let body = html! {
        p.muted { "What an agent is told before a task: confirmed memories only." }
        form.filters {
            (org.project_field())
            (input("Task", "task", query.get("task")))
            div.row {
                (input("Files it touches, with commas between", "paths", query.get("paths")))
                (input("Most tokens (2,000 if empty)", "max_tokens", query.get("max_tokens")))
                button { "Preview" }
            }
        }
        @match briefing {
            Some(Err(error)) => {
                @let (_, alert) = status_and_alert(error);
                (alert)
            }
            Some(Ok(brief)) if brief.text.is_empty() => (empty("The agent would be told nothing.")),
            Some(Ok(brief)) => section {
                p.meta { span { (brief.tokens) " tokens" } span { (brief.left_out) " left out" } }
                (copyable(&brief.text))
            },
            None => {}
        }
    };
    org.page("briefing", "Briefing", body).await
}
