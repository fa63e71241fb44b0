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
    Entry,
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

static OPERATIONS: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    vec![
        Entry::new(memories::remember),
        Entry::new(memories::remember_batch),
        Entry::new(recall::recall),
        Entry::new(briefing::context),
        Entry::new(conversations::extract),
        Entry::new(conversations::prepare),
        Entry::new(conversations::list_sessions),
        Entry::new(conversations::get_session),
        Entry::new(memories::get),
        Entry::new(memories::browse),
        Entry::new(memories::summary),
        Entry::new(memories::templates),
        Entry::new(edits::revise),
        Entry::new(memories::forget),
        Entry::new(memories::forget_by_id),
        Entry::new(memories::restore),
        Entry::new(memories::deprecate),
        Entry::new(memories::supersede),
        Entry::new(reconcile::reconcile),
        Entry::new(memories::share),
        Entry::new(history::list),
        Entry::new(history::revert),
        Entry::new(purge::purge),
        Entry::new(merges::merge),
        Entry::new(merges::consolidate),
        Entry::new(merges::unmerge),
        Entry::new(links::similar),
        Entry::new(links::list),
        Entry::new(links::create),
        Entry::new(links::remove),
        Entry::new(imports::import_file),
        Entry::new(other_products::import_memories),
        Entry::new(imports::progress),
        Entry::new(imports::export_markdown),
        Entry::new(imports::export_skills),
        Entry::new(commits::learn),
        Entry::new(commits::sift),
        Entry::new(commits::list),
        Entry::new(commits::summarise),
        Entry::new(commits::forget),
        Entry::new(graph::create),
        Entry::new(graph::get),
        Entry::new(graph::list),
        Entry::new(graph::update),
        Entry::new(graph::delete),
        Entry::new(graph::merge),
        Entry::new(graph::link),
        Entry::new(graph::relate),
        Entry::new(graph::unrelate),
        Entry::new(graph::subgraph),
        Entry::new(feedback::give),
        Entry::new(review::review),
        Entry::new(review::confirm_private),
        Entry::new(review::queue),
        Entry::new(review::review_batch),
        Entry::new(review::settle),
        Entry::new(undo::undo),
        Entry::new(proposals::list),
        Entry::new(proposals::get),
        Entry::new(proposals::review),
        Entry::new(proposals::withdraw),
        Entry::new(tasks::create_plan),
        Entry::new(tasks::get_plan),
        Entry::new(tasks::list_plans),
        Entry::new(tasks::update_plan),
        Entry::new(tasks::add),
        Entry::new(tasks::get),
        Entry::new(tasks::list),
        Entry::new(tasks::update),
        Entry::new(tasks::change_dependencies),
        Entry::new(tasks::note),
        Entry::new(tasks::claim_next),
        Entry::new(tasks::claim),
        Entry::new(tasks::heartbeat),
        Entry::new(tasks::release),
        Entry::new(tasks::meet_criteria),
        Entry::new(tasks::transition),
        Entry::new(anchors::list),
        Entry::new(anchors::report),
        Entry::new(mending::mend),
        Entry::new(files::notes::write),
        Entry::new(files::notes::record),
        Entry::new(files::list),
        Entry::new(files::preview),
        Entry::new(files::report),
        Entry::new(failures::look_up),
        Entry::new(failures::report),
        Entry::new(failures::get),
        Entry::new(failures::list),
        Entry::new(failures::resolve),
        Entry::new(failures::reopen),
        Entry::new(trusts::create),
        Entry::new(trusts::list),
        Entry::new(curator::curate),
        Entry::new(usage::health),
        Entry::new(usage::failure_health),
        Entry::new(usage::list),
        Entry::new(policy::get),
        Entry::new(policy::update),
        Entry::new(events::list),
        Entry::new(projects::create),
        Entry::new(projects::list),
        Entry::new(projects::get),
        Entry::new(projects::update),
        Entry::new(projects::merge),
        Entry::new(members::whoami),
        Entry::new(members::create),
        Entry::new(members::list),
        Entry::new(members::update),
        Entry::new(members::remove),
        Entry::new(members::invite),
        Entry::new(keys::narrow),
        Entry::new(keys::create),
        Entry::new(keys::list),
        Entry::new(keys::revoke),
        Entry::new(review::count),
        Entry::new(usage::sum),
        Entry::new(usage::hook_report),
        Entry::new(usage::log_sent),
        Entry::new(digest::get),
        Entry::new(digest::set),
        Entry::new(digest::send_now),
        Entry::new(status::get),
        Entry::new(status::storage),
        Entry::new(memories::checksum),
        Entry::new(catalog::discover),
    ]
});

pub fn all() -> &'static [Entry] {
    &OPERATIONS
}

/// Calls `O` through the dispatcher, as any other way in does.
pub(crate) async fn call<O: Operation>(cx: Context, input: Value) -> Result<O::Output> {
    Ok(serde_json::from_value(named(O::SPEC.name)?.call(cx, input).await?.body)?)
}

pub fn named(name: &str) -> Result<&'static Entry> {
    all().iter().find(|entry| entry.spec.name == name.trim()).ok_or_else(|| {
        let close = nearest(name, all().iter().map(|entry| entry.spec.name));
        Error::not_found(format!(
            "No operation is named `{}`. The nearest are: {}.",
            quote(name),
            close[..3].join(", ")
        ))
    })
}
