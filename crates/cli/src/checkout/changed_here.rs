//! Marks what this checkout has changed, in a reply. Nothing that is stored changes.

use std::collections::HashMap;

use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    code::anchors::ListAnchors,
    id::MemoryId,
    limits,
    memories::{Anchor, Missing},
    projects::ProjectRef,
    search::briefing::{Briefing, ids_in},
};

use super::Checkout;

/// Tests the memories of one project against the checkout of its repository.
pub struct ChangedHere {
    client: Client,
    checkout: Checkout,
    project: ProjectRef,
}

impl ChangedHere {
    pub fn new(
        client: &Client,
        checkout: Option<Checkout>,
        project: Option<ProjectRef>,
    ) -> Option<Self> {
        Some(Self { client: client.clone(), checkout: checkout?, project: project? })
    }

    /// For a command that may search any project, but stands in one checkout.
    pub fn here(client: &Client, named: &Option<ProjectRef>) -> Option<Self> {
        let checkout = Checkout::here()?;
        let project = checkout.project().or(named.clone());
        Self::new(client, Some(checkout), project)
    }

    /// Returns how the checkout differs, for each memory where it does. If the server does not give
    /// the anchors, the reply is still worth having unchecked.
    pub async fn differences(&self, ids: &[MemoryId]) -> HashMap<MemoryId, String> {
        let mut differences = HashMap::new();
        for ids in ids.chunks(limits::LIST_ITEMS) {
            let project = Some(self.project.clone());
            let input = ListAnchors {
                project,
                ids: ids.to_vec(),
                cursor: None,
                limit: Some(limits::PAGE_ITEMS),
            };
            for memory in self.client.call(&input).await.unwrap_or_default().items {
                let difference = |anchor: &Anchor| {
                    let path = &anchor.path;
                    // A path that never existed is a slip of the writer's, and says nothing of the code.
                    let existed = || {
                        anchor.quote.is_some()
                            || memory.seen.contains(&anchor.key())
                            || self.checkout.has_ever_had(path)
                    };
                    match self.checkout.lacks(anchor)? {
                        Missing::Quote => Some(format!("{path} does not have the quoted lines")),
                        Missing::File => existed().then(|| format!("{path} is not here")),
                    }
                };
                if let Some(difference) = memory.anchors.iter().find_map(difference) {
                    differences.insert(memory.id, difference);
                }
            }
        }
        differences
    }

    /// These work on JSON, so that fields which a newer server adds are kept.
    pub async fn mark_recalled(&self, reply: &mut Value) {
        let Some(hits) = reply.get_mut("results").and_then(Value::as_array_mut) else { return };
        let id = |hit: &Value| hit["id"].as_str()?.parse::<MemoryId>().ok();
        let anchored =
            Vec::from_iter(hits.iter().filter(|hit| hit["paths"].is_array()).filter_map(id));
        let differences = self.differences(&anchored).await;
        for hit in hits {
            if let Some(difference) = id(hit).and_then(|id| differences.get(&id)) {
                hit["changed_here"] = json!(difference);
            }
        }
    }

    pub async fn trim_briefing(&self, reply: &mut Value) {
        let memory_ids = ids_in(reply["text"].as_str().unwrap_or_default());
        let differences = self.differences(&memory_ids).await;
        if differences.is_empty() {
            return;
        }
        let text = reply["text"].as_str().unwrap_or_default().into();
        let mut briefing = Briefing { text, memory_ids, ..Briefing::default() };
        briefing.leave_out(&Vec::from_iter(differences.keys()));
        reply["text"] = briefing.text.into();
        if let Some(ids) = reply.get_mut("memory_ids") {
            *ids = json!(briefing.memory_ids);
        }
        reply["changed_here"] = json!(briefing.changed_here);
    }
}
