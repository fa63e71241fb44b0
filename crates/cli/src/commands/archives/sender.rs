//! Sends what an import has read through the everyday operations, and keeps count.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use teamlore_client::Client;
use teamlore_core::{
    Code,
    graph::{CreateEntity, GetEntity},
    id::EntityId,
    operation::Operation,
};

pub struct Sender<'a> {
    pub client: &'a Client,
    pub imported: BTreeMap<&'static str, usize>,
    pub refused: Vec<String>,
    /// Things are counted, and not created.
    pub dry_run: bool,
}

impl<'a> Sender<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, imported: BTreeMap::new(), refused: Vec::new(), dry_run: false }
    }

    pub fn count(&mut self, noun: &'static str, is_new: bool) {
        *self.imported.entry(noun).or_default() += usize::from(is_new);
    }

    /// Creates one thing, and counts it or notes why it was refused. One that exists is left as it is.
    pub async fn create<O: Operation>(
        &mut self,
        noun: &'static str,
        name: impl ToString,
        input: O,
    ) -> Result<Option<O::Output>> {
        if self.dry_run {
            self.count(noun, true);
            return Ok(None);
        }
        match self.client.call_patiently(&input).await {
            Ok(reply) => {
                self.count(noun, true);
                return Ok(Some(reply));
            }
            Err(error) if error.is_outage() => return Err(error.into()),
            // A project that exists here was not in the list, so it is closed to this member.
            Err(error) if error.code() == Some(Code::AlreadyExists) && noun != "projects" => {}
            Err(error) => self.refused.push(format!("{}: {error}", name.to_string())),
        }
        Ok(None)
    }

    /// Returns the new entity, or the one of that name that exists.
    pub async fn create_entity(&mut self, input: CreateEntity) -> Result<Option<EntityId>> {
        let entity = input.name.clone();
        Ok(match self.create("entities", &entity, input).await? {
            Some(made) => Some(made.id),
            None => self
                .client
                .call_patiently(&GetEntity { entity })
                .await
                .ok()
                .map(|found| found.entity.id),
        })
    }

    pub fn counts(&self) -> String {
        self.imported.iter().map(|(noun, count)| format!("{noun}: {count}\n")).collect()
    }

    pub fn fail_if_any_was_refused(&self) -> Result<()> {
        ensure!(
            self.refused.is_empty(),
            "{} refused; the rest is imported, and importing again adds nothing twice",
            self.refused.len()
        );
        Ok(())
    }
}
