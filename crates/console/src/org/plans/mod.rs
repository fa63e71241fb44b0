//! Listing and making plans.

pub mod board;
pub mod tasks;

use axum::body::Bytes;
use maud::html;
use teamlore_core::{
    access::Scope,
    operation::fit,
    tasks::{CreatePlan, ListPlans},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    org::notices::Notice,
    parts::{
        badge, empty,
        forms::{Fields, input, optional_text_area, picker, required},
        place, table, when,
    },
};

pub async fn list(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListPlans>().await?;
    let projects = org.projects().await?;
    let projects = [("*", "The whole org")]
        .into_iter()
        .chain(projects.iter().map(|it| (it.slug.as_str(), it.slug.as_str())));
    let rows = html! {
        @for plan in &page.items {
            @let counts = plan.counts;
            @let wanted = counts.all() - counts.cancelled;
            tr {
                td { a href=(org.url(&format!("plans/{}", plan.id))) { (plan.title) } }
                td { (place(plan.project.as_ref())) }
                td { (badge(plan.status)) }
                td {
                    progress value=(counts.done) max=(wanted.max(1)) aria-label="Progress" {} " "
                    (counts.done) " of " (wanted)
                }
                td { (when(plan.updated_at)) }
            }
        }
    };
    let body = html! {
        @if page.items.is_empty() {
            (empty("No plans here. A plan shares out tasks between agents."))
        } @else {
            section {
                (table("Plans", &["Plan", "Project", "Status", "Done", "Changed"], rows))
                (org.pager(page.next_cursor.as_ref()))
            }
        }
        @if org.can(Scope::Write) {
            section {
                h2 { "New plan" }
                form method="post" action=(org.url("plans")) {
                    div.row.filters {
                        (required("Title", "title"))
                        (picker("Belongs to", "project", projects, org.query.get("project")))
                    }
                    (input("Goal", "goal", ""))
                    (optional_text_area("Tasks, one a line", "tasks", "", 4))
                    button { "Create" }
                }
            }
        }
    };
    org.page("plans", "Plans", body).await
}

pub async fn create(org: OrgRequest, body: Bytes) -> Page {
    let fields = Fields::parse(&body);
    let operation = teamlore_api::operation("create_plan")?;
    let mut input = fields.to_untyped_input(operation);
    input["tasks"] = fields
        .lines("tasks")
        .into_iter()
        .map(|title| serde_json::json!({ "title": title }))
        .collect();
    let created = org.call(fit::<CreatePlan>(input, &operation.input)?).await?;
    let url = org.url(&format!("plans/{}", created.plan.id));
    Ok(org.redirect_with(Notice::new("Created."), &url).await)
}
