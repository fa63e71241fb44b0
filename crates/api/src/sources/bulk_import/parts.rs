//! What comes with the memories. Each part comes once, so importing again brings back none that was removed.

use serde_json::{Value, json};
use teamlore_core::{
    Code, Result,
    graph::{CreateEntity, LinkEntity, Relate},
    id::{EntityId, PlanId},
    memories::{Visibility, links::CreateLink},
    sources::bulk_import::{ImportResult, SourceProject},
    tasks::CreatePlan,
    text::sha256,
};

use super::{ItemImport, placing::Counterpart};
use crate::{graph, memories::links, projects, tasks};

fn stored(id: &impl ToString, existed: bool, live: bool) -> ImportResult {
    ImportResult::Stored { id: id.to_string(), existed, visibility: Visibility::Team, live }
}

fn added(id: &impl ToString) -> ImportResult {
    stored(id, false, true)
}

/// For a part that an import has brought, or that is here by another way.
fn known(id: &impl ToString, is_here: bool) -> ImportResult {
    stored(id, true, is_here)
}

fn is_found<T>(lookup: Result<T>) -> Result<bool> {
    match lookup {
        Ok(_) => Ok(true),
        Err(error) if error.code == Code::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

impl ItemImport<'_, '_> {
    /// Notes that the part with this identity has come, and returns whether it had not before.
    /// The identity holds ids that the caller sees, so the answer tells of nothing hidden.
    async fn is_first_time(&mut self, identity: Value) -> Result<bool> {
        self.changes.tx.imported_parts().note(&sha256(identity.to_string()), None).await
    }

    /// The fingerprint by which the caller's later imports know an entity or plan, wherever it went.
    fn own_fingerprint(&self, identity: Value) -> Vec<u8> {
        let member = &self.changes.cx.actor.member;
        sha256(json!([member, self.request.source, self.item.source_slugs(), identity]).to_string())
    }

    pub(super) async fn project(&mut self, source: &SourceProject) -> Result<ImportResult> {
        let here = self.counterpart(source).await?;
        let existed = matches!(here, Counterpart::Visible(_));
        Ok(stored(&self.existing_or_new(here, source).await?.id, existed, true))
    }

    pub(super) async fn entity(&mut self, input: &CreateEntity) -> Result<ImportResult> {
        let fingerprint = self.own_fingerprint(json!(["entity", input.kind, input.name]));
        if let Some(id) = self.changes.tx.imported_parts().id_of(&fingerprint).await? {
            let id: EntityId = id.parse()?;
            return Ok(known(&id, is_found(self.changes.tx.entities().get(&id).await)?));
        }
        let homes = self.homes().await?;
        let projects = if homes.is_empty() { input.projects.clone() } else { homes };
        let input = CreateEntity { projects, ..input.clone() };
        let entity = graph::new_entity(self.changes.cx, &mut self.changes.tx, input).await?;
        let identity = json!(["entity", entity.kind, entity.name, entity.project_ids]);
        let is_first_time = self.is_first_time(identity).await?;

        let tx = &mut self.changes.tx;
        let (id, existed) = match graph::namesake(tx, &entity).await? {
            Some((other, _)) => (other.id, true),
            None if is_first_time => (graph::insert(tx, entity).await?.id, false),
            None => {
                let skipped = "it was removed or renamed here after a teammate imported it".into();
                return Ok(ImportResult::Skipped { skipped });
            }
        };
        tx.imported_parts().note(&fingerprint, Some(id.as_str())).await?;
        Ok(stored(&id, existed, true))
    }

    pub(super) async fn plan(&mut self, input: &CreatePlan) -> Result<ImportResult> {
        let reference = input.external_ref.as_deref().map(str::trim);
        let fingerprint = self.own_fingerprint(json!(["plan", reference.unwrap_or(&input.title)]));
        if let Some(id) = self.changes.tx.imported_parts().id_of(&fingerprint).await? {
            return Ok(known(&id, true));
        }
        // This org's own export refers to a plan by its id.
        if let Some(id) = reference.and_then(|reference| reference.parse::<PlanId>().ok())
            && is_found(self.changes.tx.plans().get(&id).await)?
        {
            return Ok(known(&id, true));
        }

        let cx = self.changes.cx;
        let home = self.home().await?.or(input.project.clone());
        let tx = &mut self.changes.tx;
        let project = projects::project_for_write(cx, tx, cx.project_or_default(&home)).await?;
        let project = project.map(|project| project.id);
        let same = match reference {
            Some(reference) => tx.plans().referring_to(project.as_ref(), reference).await?,
            None => None,
        };
        let existed = same.is_some();
        let id = match same {
            Some(id) => id,
            None => tasks::insert_plan(cx, tx, project, input.clone()).await?,
        };
        tx.imported_parts().note(&fingerprint, Some(id.as_str())).await?;
        Ok(stored(&id, existed, true))
    }

    pub(super) async fn link(&mut self, input: &CreateLink) -> Result<ImportResult> {
        let (from, to) = links::ends(self.changes, input).await?;
        let ends = input.kind.in_usual_order([from.id.as_str(), to.id.as_str()]);
        let is_first_time = self.is_first_time(json!(["link", input.kind, ends])).await?;
        let is_here = self.changes.tx.links().find(&from.id, input.kind, &to.id).await?.is_some();
        if is_here || !is_first_time {
            return Ok(known(&from.id, is_here));
        }
        links::insert(self.changes, input, &from, &to).await?;
        Ok(added(&from.id))
    }

    /// The link keeps a member's word, also that the two are not linked, so it needs no note.
    pub(super) async fn entity_link(&mut self, input: &LinkEntity) -> Result<ImportResult> {
        let tx = &mut self.changes.tx;
        let (entity, memory) = graph::ends_of_link(self.changes.cx, tx, input).await?;
        if let Some(is_linked) = tx.mentions().stated_link(&entity.id, &memory.id).await? {
            return Ok(known(&entity.id, is_linked));
        }
        tx.mentions().link(&entity, &memory, input.linked.unwrap_or(true)).await?;
        Ok(added(&entity.id))
    }

    pub(super) async fn relationship(&mut self, input: &Relate) -> Result<ImportResult> {
        let cx = self.changes.cx;
        let (from, to) = graph::ends(cx, &mut self.changes.tx, &input.from, &input.to).await?;
        let identity = json!(["relationship", from.id, input.kind, to.id]);
        let is_first_time = self.is_first_time(identity).await?;
        let tx = &mut self.changes.tx;
        let is_here = tx.relationships().find(&from.id, &input.kind, &to.id).await?.is_some();
        if is_here || !is_first_time {
            return Ok(known(&from.id, is_here));
        }
        graph::save_relationship(tx, &from, &to, input.clone()).await?;
        Ok(added(&from.id))
    }
}
