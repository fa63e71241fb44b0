//! The pages of one org, under `/orgs/SLUG`.

mod actions;
mod briefing;
mod editing;
mod failures;
mod graph;
mod memories;
mod memory;
mod notices;
mod overview;
mod plans;
mod projects;
mod request;
mod review;
mod settings;
mod timeline;
mod usage;
mod welcome;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    response::{IntoResponse, Redirect},
    routing::get,
};
use teamlore_api::App;
use teamlore_core::limits;

use self::request::OrgRequest;
use crate::{
    layout::Page,
    visitor::{LAST_ORG, Visitor},
};

pub fn routes() -> Router<Arc<App>> {
    let pages = Router::new()
        .route("/", get(async |org: OrgRequest| Redirect::to(&org.url("review"))))
        .merge(actions::routes())
        .route("/review", get(review::queue).post(review::decide_selected))
        .route("/proposals/{id}", get(review::proposal))
        .route("/memories", get(memories::list))
        .route("/memories/new", get(editing::blank).post(editing::store))
        .route("/memories/{id}", get(memory::show))
        .route("/memories/{id}/edit", get(editing::show).post(editing::save))
        .route("/memories/{id}/versions", get(memory::version))
        .route("/briefing", get(briefing::preview))
        .route("/overview", get(overview::show))
        .route("/projects", get(projects::list))
        .route("/projects/{id}", get(projects::show))
        .route("/graph", get(graph::show))
        .route("/plans", get(plans::list).post(plans::create))
        .route("/plans/{id}", get(plans::board::show).post(plans::tasks::add))
        .route("/tasks/stuck", get(plans::tasks::list_stuck))
        .route("/tasks/{id}", get(plans::tasks::show).post(plans::tasks::save))
        .route("/failures", get(failures::list))
        .route("/failures/{id}", get(failures::show))
        .route("/timeline", get(timeline::show))
        .route("/timeline/stream", get(timeline::stream))
        .route("/usage", get(usage::show))
        .route("/settings", get(settings::members::list).post(settings::members::add))
        .route("/settings/keys", get(settings::keys::keys))
        .route("/settings/trusts", get(settings::keys::trusts).post(settings::keys::add_trust))
        .route("/settings/policy", get(settings::policy::show))
        .route("/settings/digest", get(settings::policy::digest))
        .route("/settings/server", get(settings::server::show));
    Router::new().nest("/orgs/{org}", pages).layer(DefaultBodyLimit::max(limits::BODY_BYTES))
}

/// Redirects to the org last visited, or else to the person's first org.
pub async fn home(visitor: Visitor) -> Page {
    let person = visitor.signed_in("/")?;
    let last_visited = visitor.cookie(LAST_ORG).and_then(|slug| person.in_org(slug).ok());
    let url = match last_visited.or(person.members.first()) {
        Some(member) => format!("/orgs/{}/review", member.org_slug),
        None => "/account".into(),
    };
    Ok(Redirect::to(&url).into_response())
}
