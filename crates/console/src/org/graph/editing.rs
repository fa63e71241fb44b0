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
        forms::{as_shown, expandable, input, optional_text_area, required},
        joined,
    },
};

/// Returns the names that a field for an entity suggests. Any other can be typed.
pub async fn names(org: &OrgRequest) -> Result<Vec<String>> {
    let page =
        org.call(ListEntities { limit: Some(limits::PAGE_ITEMS), ..Default::default() }).await?;
    Ok(page.items.into_iter().map(|it| it.name).collect())
}

fn entity_field(label: &str, name: &str, value: &str) -> Markup {
    html! { label { (label) input name=(name) value=(value) list="entities" autocomplete="off" required; } }
}

pub fn new_entity(org: &OrgRequest) -> Markup {
    let fields = html! {
        (hidden("projects", org.query.get("project")))
        div.row { (required("Name", "name")) (required("Type, such as service or team", "type")) (input("Other names, with commas between", "aliases", "")) }
    };
    html! { div.row { (expandable("New entity", &org.action::<CreateEntity>(&[("back", &entity_url(org, "NEW_ID"))]), fields, "Add it")) } }
}

pub fn entity_controls(org: &OrgRequest, entity: &Entity, names: &[String]) -> Markup {
    let this = ("entity", entity.id.as_str());
    let here = entity_url(org, entity.id.as_str());
    let (aliases, notes) = (joined(&entity.aliases), entity.notes.as_deref().unwrap_or_default());
    let edit = html! {
        div.row.filters { (input("Name", "name", &entity.name)) (input("Type", "type", &entity.kind)) (input("Other names, with commas between", "aliases", &aliases)) }
        (optional_text_area("Notes", "notes", notes, 3)) (as_shown("aliases", &aliases))
    };
    let relate = html! { div.row { (entity_field("From", "from", &entity.name)) (required("Relationship, such as depends on", "type")) (entity_field("To", "to", "")) } };
    html! {
        datalist #entities { @for name in names { option value=(name) {} } }
        div.row {
            (expandable("Add a relationship", &org.action::<Relate>(&[("back", &here)]), relate, "Add it"))
            (expandable("Edit", &org.action::<UpdateEntity>(&[this, ("version", &entity.version.to_string()), ("back", &here)]), edit, "Save"))
            @if entity.author == org.actor.member || org.can(Scope::Review) {
                (expandable("Merge", &org.action::<MergeEntities>(&[this, ("back", &entity_url(org, "NEW_ID"))]), entity_field("Into", "into", ""), "Merge them"))
                (org.button::<DeleteEntity>("Remove", &[this, ("back", &org.url("graph"))], Some("Remove it, and its relationships? Its memories stay.")))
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
                    (org.button::<Unrelate>("Remove", &[("from", it.from.as_str()), ("type", &it.kind), ("to", it.to.as_str()), ("back", &here)], Some("Remove this relationship?")))
                }
            }
        }
    }
}
