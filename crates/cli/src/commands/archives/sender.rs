//! Sends what a reader finds to `import_memories`, in batches, and notes what came of each item.

use std::{
    collections::{HashMap, HashSet},
    mem::take,
};

use anyhow::Result;
use teamlore_client::Client;
use teamlore_core::{
    graph::{LinkEntity, Relate},
    limits,
    memories::links::{CreateLink, LinkKind},
    sources::bulk_import::{ImportItem, ImportMemories, ImportResult},
};

use super::report::Report;

pub struct Sender<'a> {
    client: &'a Client,
    /// Its `items` are the batch that has not been sent yet.
    request: ImportMemories,
    /// The same items, each with its key in the source.
    batch: Vec<(String, ImportItem)>,
    batch_bytes: usize,
    /// The live items that have been sent, by key.
    arrived: HashMap<String, Arrived>,
    /// Notes often link to each other twice, or both ways.
    links_added: HashSet<(String, [String; 2])>,
    report: Report,
}

struct Arrived {
    id: String,
    /// False for what a dry run would have stored.
    is_stored: bool,
}

impl<'a> Sender<'a> {
    pub fn new(client: &'a Client, request: ImportMemories, report: Report) -> Self {
        Self {
            client,
            request,
            batch: Vec::new(),
            batch_bytes: 0,
            arrived: HashMap::new(),
            links_added: HashSet::new(),
            report,
        }
    }

    pub async fn add(&mut self, key: &str, item: ImportItem) -> Result<()> {
        let json = serde_json::to_value(&item)?;
        self.batch_bytes += json.to_string().len();
        self.request.items.push(json);
        self.batch.push((key.into(), item));
        if self.batch.len() == limits::BATCH_ITEMS || self.batch_bytes > limits::BODY_BYTES / 4 {
            self.flush().await?;
        }
        Ok(())
    }

    /// Sends the batch. Call it before adding anything that refers to the items in it.
    pub async fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let reply = self.client.call_patiently(&self.request).await?;
        self.request.items.clear();
        self.batch_bytes = 0;
        self.report.note_new_projects(reply.new_projects);
        for ((key, item), result) in take(&mut self.batch).into_iter().zip(reply.results) {
            self.report.note(&self.request, &key, &item, &result)?;
            if let ImportResult::Stored { id, existed, live: true, .. } = result {
                let arrived = Arrived { id, is_stored: existed || !self.request.dry_run };
                // A link is added under the key of its first end.
                self.arrived.entry(key).or_insert(arrived);
            }
        }
        Ok(())
    }

    pub fn has_arrived(&self, key: &str) -> bool {
        self.arrived.contains_key(key)
    }

    pub fn id_of(&self, key: &str) -> Option<&str> {
        let stored = self.arrived.get(key).filter(|arrived| arrived.is_stored)?;
        Some(&stored.id)
    }

    /// Returns the ids of two items, if both have arrived and have not become one.
    fn ends(&self, from: &str, to: &str) -> Option<(String, String)> {
        let from = &self.arrived.get(from)?.id;
        let to = &self.arrived.get(to)?.id;
        (from != to).then(|| (from.clone(), to.clone()))
    }

    /// Links two memories, by their keys.
    pub async fn link(
        &mut self,
        from: &str,
        kind: LinkKind,
        to: &str,
        note: Option<String>,
    ) -> Result<()> {
        let Some((id, to)) = self.ends(from, to) else { return Ok(()) };
        if !self
            .links_added
            .insert((kind.to_string(), kind.in_usual_order([id.clone(), to.clone()])))
        {
            return Ok(());
        }
        let link = CreateLink { id: id.parse()?, kind, to: to.parse()?, note };
        self.add(from, ImportItem { link: Some(link), ..ImportItem::default() }).await
    }

    /// Links an entity to a memory, by their keys, or says that a mention does not link them.
    pub async fn link_entity(&mut self, entity: &str, memory: &str, linked: bool) -> Result<()> {
        let Some((id, memory)) = self.ends(entity, memory) else { return Ok(()) };
        let link = LinkEntity { entity: id, memory: memory.parse()?, linked: Some(linked) };
        self.add(entity, ImportItem { entity_link: Some(link), ..ImportItem::default() }).await
    }

    /// Relates two entities, whose keys are the ends of `by_keys`.
    pub async fn relate(&mut self, by_keys: Relate) -> Result<()> {
        let Some((from, to)) = self.ends(&by_keys.from, &by_keys.to) else {
            return Ok(());
        };
        let key = by_keys.from.clone();
        let relationship = Some(Relate { from, to, ..by_keys });
        self.add(&key, ImportItem { relationship, ..ImportItem::default() }).await
    }

    pub async fn finish(mut self) -> Result<Report> {
        self.flush().await?;
        Ok(self.report)
    }
}
