//! Marks what this checkout has changed, in a reply. Nothing that is stored changes.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    code::anchors::ListAnchors,
    id::MemoryId,
    limits,
    memories::{Anchor, Missing},
    search::briefing::{Briefing, Entry},
};

use super::Checkout;

/// Returns how the checkout differs from the code that `anchors` name. `seen` are the keys of those
/// that the default branch has had.
pub fn difference(checkout: &Checkout, anchors: &[Anchor], seen: &[String]) -> Option<String> {
    anchors.iter().find_map(|anchor| {
        let path = &anchor.path;
        // A path that never existed is a slip of the writer's, and says nothing of the code.
        let existed = || {
            anchor.quote.is_some() || seen.contains(&anchor.key()) || checkout.has_ever_had(path)
        };
        match checkout.lacks(anchor)? {
            Missing::Quote => Some(format!("{path} does not have the quoted lines")),
            Missing::File => existed().then(|| format!("{path} is not here")),
        }
    })
}

/// Returns how the checkout differs, for each memory of the client's project where it does. If the
/// server does not give the anchors, the reply is still worth having unchecked.
pub async fn differences(
    client: &Client,
    checkout: &Checkout,
    ids: &[MemoryId],
) -> HashMap<MemoryId, String> {
    let mut differences = HashMap::new();
    for ids in ids.chunks(limits::LIST_ITEMS) {
        let input = ListAnchors {
            ids: ids.to_vec(),
            limit: Some(limits::PAGE_ITEMS),
            ..ListAnchors::default()
        };
        for memory in client.call(&input).await.unwrap_or_default().items {
            if let Some(difference) = difference(checkout, &memory.anchors, &memory.seen) {
                differences.insert(memory.id, difference);
            }
        }
    }
    differences
}

/// It works on JSON, so that fields which a newer server adds are kept.
pub async fn mark_recalled(client: &Client, checkout: &Checkout, reply: &mut Value) {
    let Some(hits) = reply.get_mut("results").and_then(Value::as_array_mut) else { return };
    let id = |hit: &Value| hit["id"].as_str()?.parse::<MemoryId>().ok();
    let anchored = Vec::from_iter(hits.iter().filter(|hit| hit["paths"].is_array()).filter_map(id));
    let differences = differences(client, checkout, &anchored).await;
    for hit in hits {
        if let Some(difference) = id(hit).and_then(|id| differences.get(&id)) {
            hit["changed_here"] = json!(difference);
        }
    }
}

/// Whether this checkout has the work that another branch's memory is about.
fn has_its_work(checkout: &Checkout, entry: &Entry) -> bool {
    !entry.anchors.is_empty()
        && entry.anchors.iter().all(|anchor| checkout.lacks(anchor).is_none())
        && entry.commit.iter().any(|commit| checkout.is_ancestor(commit, "HEAD"))
}

/// Tests a briefing's entries against the checkout, and words it again from those that remain.
pub fn test_briefing(checkout: &Checkout, briefing: &mut Briefing) {
    let Some(mut parts) = briefing.parts.take() else { return };
    parts.entries.retain(|entry| !entry.is_from_other_branch || has_its_work(checkout, entry));
    let is_changed = |entry: &mut Entry| difference(checkout, &entry.anchors, &[]).is_some();
    briefing.changed_here =
        parts.entries.extract_if(.., is_changed).map(|entry| entry.id).collect();
    if !briefing.changed_here.is_empty() {
        let ids = briefing.changed_here.iter().join(", ");
        parts.rest += &format!("Left out, since their code differs here: {ids}\n");
    }
    briefing.memory_ids = parts.ids();
    briefing.text = if parts.is_empty() { String::new() } else { parts.text() };
}
