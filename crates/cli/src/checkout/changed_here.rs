//! Marks what this checkout has changed, in a reply. Nothing that is stored changes.

use std::collections::HashMap;

use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    code::anchors::ListAnchors,
    id::MemoryId,
    limits,
    memories::{Anchor, Missing},
};

use super::Checkout;

/// Returns the first anchor whose code this checkout has changed. `seen` are the keys of those that the default branch has had.
pub fn first_changed<'a>(
    checkout: &Checkout,
    anchors: &'a [Anchor],
    seen: &[String],
) -> Option<(&'a Anchor, Missing)> {
    anchors.iter().find_map(|anchor| {
        let missing = checkout.missing_part(anchor)?;
        // A path that never existed is a slip of the writer's, and says nothing of the code.
        let has_existed = anchor.is_within_a_file()
            || seen.contains(&anchor.key())
            || checkout.has_ever_had(&anchor.file());
        has_existed.then_some((anchor, missing))
    })
}

pub fn difference(checkout: &Checkout, anchors: &[Anchor], seen: &[String]) -> Option<String> {
    let (anchor, missing) = first_changed(checkout, anchors, seen)?;
    let file = anchor.file();
    Some(match (missing, anchor.name()) {
        (Missing::File, _) => format!("{file} is not here"),
        (Missing::Quote, Some(name)) => format!("{file} does not have `{name}`"),
        (Missing::Quote, None) => format!("{file} does not have the quoted lines"),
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

/// Adds `changed_here` to a recall's hits. It works on JSON, so that a newer server's fields are kept.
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
