//! `teamlore import --from`: reads another product's store into the items of a bulk import.

mod forgetful;
mod stores;

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail, ensure};
use teamlore_core::sources::{bulk_import::ImportMemories, other_products::Note};

pub use self::stores::Product;
use super::{report::Report, sender::Sender};
use crate::{output, session::Session};

pub async fn import(
    session: &Session,
    product: Product,
    path: &Path,
    request: ImportMemories,
) -> Result<()> {
    let store = stores::read(product, path)?;
    let mut notes = store.reading.notes;
    require_known_owners(&request, &notes)?;
    // The team's come first and create their projects, so that the private ones find those.
    notes.sort_by_cached_key(|note| !request.shares(&note.to_item()));

    let mut report = Report::new(&request);
    report.skipped = store.reading.skipped;
    let mut sender = Sender::new(&session.client, request, report);
    for note in &notes {
        sender.add(&note.key, note.to_item()).await?;
    }
    for (key, item) in store.entities_and_plans {
        sender.add(&key, item).await?;
    }
    sender.flush().await?;

    for note in notes {
        for link in note.links {
            sender.link(&note.key, link.kind, &link.to, link.note).await?;
        }
    }
    for link in store.entity_links {
        sender.link_entity(&link.entity, &link.note, true).await?;
    }
    for relationship in store.relationships {
        sender.relate(relationship).await?;
    }
    let report = sender.finish().await?;
    report.print(session, &product.to_string(), advice_on_sharing(product, &report))
}

/// A misspelt user would otherwise share nothing, in silence.
fn require_known_owners(request: &ImportMemories, notes: &[Note]) -> Result<()> {
    let owners = BTreeSet::from_iter(notes.iter().filter_map(|note| note.owner.as_ref()));
    let mut named = request.shared_owners.iter().flatten();
    let Some(unknown) = named.find(|user| !owners.contains(user)) else { return Ok(()) };
    ensure!(!owners.is_empty(), "it has no users; give --share alone to share all of it");
    bail!("it has no user {unknown}; its users are: {}", output::joined(owners))
}

fn advice_on_sharing(product: Product, report: &Report) -> Vec<String> {
    let mut advice = Vec::new();
    if report.imported.contains_key("private memories") {
        advice.push(format!(
            "Only you see the private ones. Give the team all of them with --share, or some with `teamlore share --from {product} --tag TAG`."
        ));
    }
    if !report.private_users.is_empty() {
        let users = output::joined(&report.private_users);
        advice.push(format!("With --share USER, the team gets those of one user: {users}."));
    }
    advice
}
