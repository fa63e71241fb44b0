//! Operations on entities.

use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    activity::events::EventKind,
    graph::{
        CreateEntity, DeleteEntity, Entity, EntityDetail, GetEntity, LinkEntity, ListEntities,
        MergeEntities, UpdateEntity, names::respelt,
    },
    id::{EntityId, ProjectId},
    limits,
    memories::{Filter, Preview, ProjectScope, WholeMemory},
    page::{Page, PageRequest},
    projects::{ProjectRef, ProjectStatus},
    require_version,
    text::{quote, tidy},
};
use teamlore_store::{OrgTx, WriteTx};

use crate::{app::context::Context, projects};

const NEWEST_MEMORIES: usize = 20;

/// Finds an entity by its id, name or alias. If several share the name, the one in the caller's
/// project wins.
pub(crate) async fn named(cx: &Context, tx: &mut OrgTx, name: &str) -> Result<Entity> {
    if let Ok(id) = name.parse() {
        return tx.entities().get(&id).await;
    }
    let mut found = tx.entities().called(name).await?;
    if found.len() > 1
        && let ProjectScope::Project(here) = projects::scope_to_list(cx, tx, &None).await?
        && found.iter().any(|entity| entity.project_ids.contains(&here))
    {
        found.retain(|entity| entity.project_ids.contains(&here));
    }
    let name = quote(name);
    if found.len() > 1 {
        let each: Vec<String> =
            found.iter().map(|entity| format!("{} ({})", entity.id, entity.kind)).collect();
        return Err(Error::invalid(format!(
            "`{name}` could be {}. Name one by its id.",
            each.join(" or ")
        )));
    }
    found.pop().ok_or_else(|| {
        Error::not_found(format!("No entity is called `{name}`. Search with `list_entities`."))
    })
}

/// Finds an entity as [`named`] does, and checks that the caller may change it.
pub(super) async fn writable(cx: &Context, tx: &mut OrgTx, name: &str) -> Result<Entity> {
    let entity = named(cx, tx, name).await?;
    if entity.project_ids.is_empty() {
        cx.actor.require_whole_org()?;
    }
    require_not_archived(tx, &entity).await?;
    Ok(entity)
}

/// Returns the entity's projects that the caller cannot change: the archived ones, and those hidden from them.
async fn closed_projects(tx: &mut OrgTx, entity: &Entity) -> Result<Vec<ProjectId>> {
    let mut closed = Vec::new();
    for id in &entity.project_ids {
        let project = tx.projects().named(id.as_str()).await?;
        if project.is_none_or(|project| project.status == ProjectStatus::Archived) {
            closed.push(id.clone());
        }
    }
    Ok(closed)
}

/// An entity that an active project shares with an archived one can still change.
pub(super) async fn require_not_archived(tx: &mut OrgTx, entity: &Entity) -> Result<()> {
    let closed = closed_projects(tx, entity).await?;
    if !closed.is_empty() && closed.len() == entity.project_ids.len() {
        return Err(Error::invalid_state(format!(
            "The project of {} is archived. An admin can make it active again.",
            entity.id
        )));
    }
    Ok(())
}

/// Whether only the members of restricted projects can see the entity.
pub(super) async fn is_restricted(tx: &mut OrgTx, entity: &Entity) -> Result<bool> {
    for id in &entity.project_ids {
        if tx.projects().named(id.as_str()).await?.is_some_and(|project| !project.restricted) {
            return Ok(false);
        }
    }
    Ok(!entity.project_ids.is_empty())
}

/// Finds an entity as [`writable`] does, and checks that the caller may remove it.
async fn removable(cx: &Context, tx: &mut OrgTx, name: &str) -> Result<Entity> {
    let entity = writable(cx, tx, name).await?;
    if entity.author != cx.actor.member && !cx.actor.can(Scope::Review) {
        return Err(Error::forbidden(format!(
            "Only its author or a reviewer removes {}.",
            entity.id
        )));
    }
    Ok(entity)
}

async fn project_ids(cx: &Context, tx: &mut OrgTx, names: &[ProjectRef]) -> Result<Vec<ProjectId>> {
    let mut ids = Vec::new();
    // Naming no project means the whole org, which `project_for_write` checks when it is given `None`.
    let names = if names.is_empty() { vec![None] } else { names.iter().map(Some).collect() };
    for name in names {
        ids.extend(projects::project_for_write(cx, tx, name).await?.map(|project| project.id));
    }
    Ok(ids)
}

/// Returns another entity of that type in one of its projects, and the name that the two share.
pub(crate) async fn namesake(tx: &mut OrgTx, entity: &Entity) -> Result<Option<(Entity, String)>> {
    let is_namesake = |other: &Entity| {
        let shares_a_project = other.project_ids == entity.project_ids
            || other.project_ids.iter().any(|id| entity.project_ids.contains(id));
        other.id != entity.id && other.kind == entity.kind && shares_a_project
    };
    for name in [&entity.name].into_iter().chain(&entity.aliases) {
        if let Some(other) = tx.entities().called(name).await?.into_iter().find(is_namesake) {
            return Ok(Some((other, name.clone())));
        }
    }
    Ok(None)
}

/// Saves the entity. Fails if its projects already have another of that type and name.
async fn save(tx: &mut WriteTx, mut entity: Entity, kind: EventKind) -> Result<Entity> {
    entity.tidy()?;
    if let Some((other, name)) = namesake(tx, &entity).await? {
        let detail =
            format!("The {} `{}` already exists, as {}.", other.kind, quote(&name), other.id);
        return Err(Error::new(Code::AlreadyExists, detail));
    }
    tx.entities().save(&entity, kind).await
}

pub(crate) async fn create(cx: Context, input: CreateEntity) -> Result<Entity> {
    let mut tx = cx.begin_write().await?;
    let entity = new_entity(&cx, &mut tx, input).await?;
    let entity = insert(&mut tx, entity).await?;
    tx.commit().await?;
    Ok(entity)
}

/// Creates an entity whose name came out of a memory, so that purging that memory erases it too.
pub(crate) async fn create_extracted(cx: &Context, input: CreateEntity) -> Result<Entity> {
    let mut tx = cx.begin_write().await?;
    let entity = new_entity(cx, &mut tx, input).await?;
    let entity = insert(&mut tx, entity).await?;
    tx.entities().mark_extracted(&entity.id).await?;
    tx.commit().await?;
    Ok(entity)
}

pub(crate) async fn insert(tx: &mut WriteTx, entity: Entity) -> Result<Entity> {
    save(tx, entity, EventKind::EntityCreated).await
}

/// Returns the entity that `input` describes, not yet saved.
pub(crate) async fn new_entity(
    cx: &Context,
    tx: &mut OrgTx,
    mut input: CreateEntity,
) -> Result<Entity> {
    if input.projects.is_empty() {
        input.projects.extend(cx.default_project.clone());
    }
    let mut entity = Entity {
        id: EntityId::random(),
        version: 1,
        name: input.name,
        kind: input.kind,
        aliases: input.aliases,
        notes: tidy(input.notes),
        tags: input.tags,
        projects: Vec::new(),
        project_ids: project_ids(cx, tx, &input.projects).await?,
        author: cx.actor.member.clone(),
        created_at: tx.now(),
    };
    entity.tidy()?;
    Ok(entity)
}

pub(crate) async fn update(cx: Context, input: UpdateEntity) -> Result<Entity> {
    let mut tx = cx.begin_write().await?;
    let old = writable(&cx, &mut tx, &input.entity).await?;
    require_version(old.id.as_str(), old.version, input.version, &old)?;
    let mut entity = Entity {
        name: input.name.unwrap_or(old.name),
        kind: input.kind.unwrap_or(old.kind),
        aliases: input.aliases.unwrap_or(old.aliases),
        notes: tidy(input.notes.or(old.notes)),
        tags: input.tags.unwrap_or(old.tags),
        ..old
    };
    if let Some(names) = &input.projects {
        entity.project_ids = projects_after_update(&cx, &mut tx, &entity, names).await?;
    }
    let entity = save(&mut tx, entity, EventKind::EntityUpdated).await?;
    tx.commit().await?;
    Ok(entity)
}

/// The entity stays in its closed projects, whether or not `names` has them.
async fn projects_after_update(
    cx: &Context,
    tx: &mut OrgTx,
    entity: &Entity,
    names: &[ProjectRef],
) -> Result<Vec<ProjectId>> {
    let closed = closed_projects(tx, entity).await?;
    let mut open_names = Vec::new();
    for name in names {
        let project = match name {
            ProjectRef::Slug(slug) => tx.projects().named(slug.as_str()).await?,
            _ => None,
        };
        if !project.is_some_and(|project| closed.contains(&project.id)) {
            open_names.push(name.clone());
        }
    }
    let names_only_closed = open_names.is_empty() && !names.is_empty();
    if names_only_closed {
        return Ok(closed);
    }
    let open = project_ids(cx, tx, &open_names).await?;
    if open.is_empty() {
        // An org-wide entity is in every project already.
        return Ok(Vec::new());
    }
    Ok([open, closed].concat())
}

pub(crate) async fn get(cx: Context, input: GetEntity) -> Result<EntityDetail> {
    let mut tx = cx.begin().await?;
    let entity = named(&cx, &mut tx, &input.entity).await?;
    let relationships = tx
        .relationships()
        .around(&[&entity.id], &ProjectScope::Everywhere, limits::PAGE_ITEMS)
        .await?;
    let linked = tx.mentions().memories_of(&[&entity.id], &Filter::default()).await?;
    let ids = Vec::from_iter(linked.iter().take(NEWEST_MEMORIES).map(|(_, id)| id));
    let newest = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;
    let memories = ids.iter().filter_map(|id| newest.get(id)).map(Preview::from).collect();
    Ok(EntityDetail { entity, relationships, memories })
}

pub(crate) async fn list(cx: Context, input: ListEntities) -> Result<Page<Entity>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_search(&cx, &mut tx, &input.project).await?;
    let page = tx.entities().list(&input, &project_scope, page_request).await?;
    let Some(query) = input.query.as_deref() else { return Ok(page) };
    if !page.items.is_empty() {
        return Ok(page);
    }
    // Nothing matches, so the query may have a typo.
    let known_names = tx.entities().name_keys(&project_scope).await?;
    let Some(corrected) = respelt(query, &known_names) else { return Ok(page) };
    let input = ListEntities { query: Some(corrected), ..input };
    tx.entities().list(&input, &project_scope, page_request).await
}

pub(crate) async fn delete(cx: Context, input: DeleteEntity) -> Result<Entity> {
    let mut tx = cx.begin_write().await?;
    let entity = removable(&cx, &mut tx, &input.entity).await?;
    let closed = closed_projects(&mut tx, &entity).await?;
    if closed.is_empty() {
        tx.entities().delete(&entity, None).await?;
    } else {
        // It stays in the projects that the caller cannot change.
        tx.entities().withdraw(&entity, &closed).await?;
    }
    tx.commit().await?;
    Ok(entity)
}

pub(crate) async fn merge(cx: Context, input: MergeEntities) -> Result<Entity> {
    let mut tx = cx.begin_write().await?;
    let from = removable(&cx, &mut tx, &input.entity).await?;
    let mut into = writable(&cx, &mut tx, &input.into).await?;
    if from.id == into.id {
        return Err(Error::invalid("Name two different entities."));
    }
    let covers = |a: &Entity, b: &Entity| b.project_ids.iter().all(|id| a.project_ids.contains(id));
    if !covers(&from, &into) || !covers(&into, &from) {
        return Err(Error::invalid(
            "These two belong to different projects. Give them the same ones first.",
        ));
    }
    if !closed_projects(&mut tx, &from).await?.is_empty() {
        return Err(Error::invalid_state(
            "These two also belong to a project that you cannot change.",
        ));
    }
    into.absorb(&from);
    tx.entities().delete(&from, Some(&into.id)).await?;
    let merged = save(&mut tx, into, EventKind::EntityMerged).await?;
    tx.commit().await?;
    Ok(merged)
}

pub(crate) async fn link(cx: Context, input: LinkEntity) -> Result<Entity> {
    let mut tx = cx.begin_write().await?;
    let (entity, memory) = ends_of_link(&cx, &mut tx, &input).await?;
    tx.mentions().link(&entity, &memory, input.linked.unwrap_or(true)).await?;
    tx.commit().await?;
    Ok(entity)
}

/// Returns the entity and the memory, if the caller may link them.
pub(crate) async fn ends_of_link(
    cx: &Context,
    tx: &mut OrgTx,
    input: &LinkEntity,
) -> Result<(Entity, WholeMemory)> {
    let entity = named(cx, tx, &input.entity).await?;
    require_not_archived(tx, &entity).await?;
    let memory = tx.memories().get(&input.memory).await?;
    memory.require_live()?;
    projects::require_writable(cx, tx, memory.state.project_id.as_ref()).await?;
    Ok((entity, memory))
}
