//! The list of operations. Routes, OpenAPI, MCP tools and `teamlore call` are loops over it.

pub(crate) mod catalog;

use std::sync::LazyLock;

use serde_json::Value;
use teamlore_core::{
    Error, Result,
    operation::Operation,
    text::{nearest, quote},
};

use crate::{
    Endpoint,
    activity::{events, status, usage},
    app::context::Context,
    code::{anchors, failures, files, mending},
    graph,
    identity::{keys, members, trusts},
    memories,
    memories::{feedback, history, links, merges, purge, reconcile},
    projects, review,
    review::{curator, digest, edits, policy, proposals, undo},
    search::{briefing, recall},
    sources::{commits, conversations, imports, other_products},
    tasks,
};

static OPERATIONS: LazyLock<Vec<Endpoint>> = LazyLock::new(|| {
    vec![
        Endpoint::new(memories::remember),
        Endpoint::new(memories::remember_batch),
        Endpoint::new(recall::recall),
        Endpoint::new(briefing::context),
        Endpoint::new(conversations::extract),
        Endpoint::new(conversations::prepare),
        Endpoint::new(conversations::list_sessions),
        Endpoint::new(conversations::get_session),
        Endpoint::new(memories::get),
        Endpoint::new(memories::browse),
        Endpoint::new(memories::summary),
        Endpoint::new(memories::templates),
        Endpoint::new(edits::revise),
        Endpoint::new(memories::forget),
        Endpoint::new(memories::forget_by_id),
        Endpoint::new(memories::restore),
        Endpoint::new(memories::deprecate),
        Endpoint::new(memories::supersede),
        Endpoint::new(reconcile::reconcile),
        Endpoint::new(memories::share),
        Endpoint::new(history::list),
        Endpoint::new(history::revert),
        Endpoint::new(purge::purge),
        Endpoint::new(merges::merge),
        Endpoint::new(merges::consolidate),
        Endpoint::new(merges::unmerge),
        Endpoint::new(links::similar),
        Endpoint::new(links::list),
        Endpoint::new(links::create),
        Endpoint::new(links::remove),
        Endpoint::new(imports::import_file),
        Endpoint::new(other_products::import_memories),
        Endpoint::new(imports::progress),
        Endpoint::new(imports::export_markdown),
        Endpoint::new(imports::export_skills),
        Endpoint::new(commits::learn),
        Endpoint::new(commits::sift),
        Endpoint::new(commits::list),
        Endpoint::new(commits::summarise),
        Endpoint::new(commits::forget),
        Endpoint::new(graph::create),
        Endpoint::new(graph::get),
        Endpoint::new(graph::list),
        Endpoint::new(graph::update),
        Endpoint::new(graph::delete),
        Endpoint::new(graph::merge),
        Endpoint::new(graph::link),
        Endpoint::new(graph::relate),
        Endpoint::new(graph::unrelate),
        Endpoint::new(graph::subgraph),
        Endpoint::new(feedback::give),
        Endpoint::new(review::review),
        Endpoint::new(review::confirm_private),
        Endpoint::new(review::queue),
        Endpoint::new(review::review_batch),
        Endpoint::new(review::settle),
        Endpoint::new(undo::undo),
        Endpoint::new(proposals::list),
        Endpoint::new(proposals::get),
        Endpoint::new(proposals::review),
        Endpoint::new(proposals::withdraw),
        Endpoint::new(tasks::create_plan),
        Endpoint::new(tasks::get_plan),
        Endpoint::new(tasks::list_plans),
        Endpoint::new(tasks::update_plan),
        Endpoint::new(tasks::add),
        Endpoint::new(tasks::get),
        Endpoint::new(tasks::list),
        Endpoint::new(tasks::update),
        Endpoint::new(tasks::change_dependencies),
        Endpoint::new(tasks::note),
        Endpoint::new(tasks::claim_next),
        Endpoint::new(tasks::claim),
        Endpoint::new(tasks::heartbeat),
        Endpoint::new(tasks::release),
        Endpoint::new(tasks::meet_criteria),
        Endpoint::new(tasks::transition),
        Endpoint::new(anchors::list),
        Endpoint::new(anchors::report),
        Endpoint::new(mending::mend),
        Endpoint::new(files::notes::write),
        Endpoint::new(files::notes::record),
        Endpoint::new(files::list),
        Endpoint::new(files::preview),
        Endpoint::new(files::report),
        Endpoint::new(failures::look_up),
        Endpoint::new(failures::report),
        Endpoint::new(failures::get),
        Endpoint::new(failures::list),
        Endpoint::new(failures::resolve),
        Endpoint::new(failures::reopen),
        Endpoint::new(trusts::create),
        Endpoint::new(trusts::list),
        Endpoint::new(curator::curate),
        Endpoint::new(usage::health),
        Endpoint::new(usage::failure_health),
        Endpoint::new(usage::list),
        Endpoint::new(policy::get),
        Endpoint::new(policy::update),
        Endpoint::new(events::list),
        Endpoint::new(projects::create),
        Endpoint::new(projects::list),
        Endpoint::new(projects::get),
        Endpoint::new(projects::update),
        Endpoint::new(projects::merge),
        Endpoint::new(members::whoami),
        Endpoint::new(members::create),
        Endpoint::new(members::list),
        Endpoint::new(members::update),
        Endpoint::new(members::remove),
        Endpoint::new(members::invite),
        Endpoint::new(keys::narrow),
        Endpoint::new(keys::create),
        Endpoint::new(keys::list),
        Endpoint::new(keys::revoke),
        Endpoint::new(review::count),
        Endpoint::new(usage::sum),
        Endpoint::new(usage::hook_report),
        Endpoint::new(usage::log_sent),
        Endpoint::new(digest::get),
        Endpoint::new(digest::set),
        Endpoint::new(digest::send_now),
        Endpoint::new(status::get),
        Endpoint::new(status::storage),
        Endpoint::new(memories::checksum),
        Endpoint::new(catalog::discover),
    ]
});

pub fn all() -> &'static [Endpoint] {
    &OPERATIONS
}

/// Calls `O` through the dispatcher, as any other way in does.
pub(crate) async fn call<O: Operation>(cx: Context, input: Value) -> Result<O::Output> {
    Ok(serde_json::from_value(named(O::SPEC.name)?.call(cx, input).await?.body)?)
}

pub fn named(name: &str) -> Result<&'static Endpoint> {
    all().iter().find(|entry| entry.spec.name == name.trim()).ok_or_else(|| {
        let close = nearest(name, all().iter().map(|entry| entry.spec.name));
        Error::not_found(format!(
            "No operation is named `{}`. The nearest are: {}.",
            quote(name),
            close[..3].join(", ")
        ))
    })
}
