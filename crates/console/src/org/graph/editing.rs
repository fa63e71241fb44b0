//! The forms that add, correct and remove entities and relationships.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    graph::{
        CreateEntity, DeleteEntity, Entity, EntityDetail, ListEntities, MergeEntities, Relate,
        Unrelate, UpdateEntity,
    },
    limits,
};

use super::entity_url;
use crate::{
    layout::hidden,
    org::OrgRequest,
    parts::{
        empty,
        forms::{
            as_shown, expandable, input, optional_text_area, picker, required, required_picker,
        },
        joined, question,
    },
};

/// Returns the entities that a form offers. If there are too many, the page's search narrows them.
pub async fn choices(org: &OrgRequest) -> Result<Vec<Entity>> {
    let mut input = ListEntities { limit: Some(limits::PAGE_ITEMS), ..Default::default() };
    let all = org.call(input.clone()).await?;
    input.query = org.query.optional("query")?;
    if all.next_cursor.is_none() || input.query.is_none() {
        return Ok(all.items);
    }
    Ok(org.call(input).await?.items)
}

/// Two entities may have one name, so the label also has the type and the projects.
fn option(entity: &Entity) -> (&str, String) {
    let projects = if entity.projects.is_empty() {
        String::new()
    } else {
        format!(" in {}", joined(&entity.projects))
    };
    (entity.id.as_str(), format!("{} ({}{projects})", entity.name, entity.kind.replace('_', " ")))
}

pub fn new_entity(org: &OrgRequest) -> Markup {
    let fields = html! {
        (hidden("projects", org.query.get("project")))
        div.row { (required("Name", "name")) (required("Type, such as service or team", "type")) (input("Other names, with commas between", "aliases", "")) }
    };
    html! { div.row { (expandable("New entity", &org.action::<CreateEntity>(&[("back", &entity_url(org, "NEW_ID"))]), fields, "Add it")) } }
}

pub fn entity_controls(org: &OrgRequest, entity: &Entity, choices: &[Entity]) -> Markup {
    let this = ("entity", entity.id.as_str());
    let here = entity_url(org, entity.id.as_str());
    let (aliases, notes) = (joined(&entity.aliases), entity.notes.as_deref().unwrap_or_default());
    let edit = html! {
        div.row.filters { (input("Name", "name", &entity.name)) (input("Type", "type", &entity.kind)) (input("Other names, with commas between", "aliases", &aliases)) }
        (optional_text_area("Notes", "notes", notes, 3)) (as_shown("aliases", &aliases))
    };
    let others = || choices.iter().filter(|other| other.id != entity.id).map(option);
    let every = || std::iter::once(option(entity)).chain(others());
    let relate = html! {
        div.row {
            (picker("From", "from", every(), entity.id.as_str()))
            (required("Relationship, such as depends on", "type"))
            (required_picker("To", "to", every()))
        }
        @if choices.len() == limits::PAGE_ITEMS as usize { p.muted { "If the one that you want is not listed, use “Find an entity” first." } }
    };
    let merge = html! { div data-ask={ "Merge “" (entity.name) "” into {into}? This cannot be undone." } { (required_picker("Into", "into", others())) } };
    html! {
        div.row {
            (expandable("Add a relationship", &org.action::<Relate>(&[("back", &here)]), relate, "Add it"))
            (expandable("Edit", &org.action::<UpdateEntity>(&[this, ("version", &entity.version.to_string()), ("back", &here)]), edit, "Save"))
            @if entity.author == org.actor.member || org.can(Scope::Review) {
                (expandable("Merge", &org.action::<MergeEntities>(&[this, ("back", &entity_url(org, "NEW_ID"))]), merge, "Merge them"))
                (org.button::<DeleteEntity>("Remove", &[this, ("back", &org.url("graph"))], Some(&question("Remove", &entity.name, "Its relationships go too, and its memories stay."))))
            }
        }
    }
}

pub fn relationships(org: &OrgRequest, details: &EntityDetail) -> Markup {
    let here = entity_url(org, details.entity.id.as_str());
    html! {
        @if details.relationships.is_empty() { (empty("It has none.")) }
        @for it in &details.relationships {
            div.inline.spread {
                span { a href=(entity_url(org, it.from.as_str())) { (it.from_name) } " " (it.kind.replace('_', " ")) " " a href=(entity_url(org, it.to.as_str())) { (it.to_name) } }
                @if org.can(Scope::Write) {
                    (org.button::<Unrelate>("Remove", &[("from", it.from.as_str()), ("type", &it.kind), ("to", it.to.as_str()), ("back", &here)], Some(&question("Remove", &format!("{} {} {}", it.from_name, it.kind.replace('_', " "), it.to_name), ""))))
                }
            }
        }
    }
}
