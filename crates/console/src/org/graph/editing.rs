//! The forms that add, correct and remove entities and relationships.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    graph::{
        CreateEntity, DeleteEntity, Entity, EntityDetail, ListEntities, MergeEntities, Relate,
        Relationship, Unrelate, UpdateEntity,
    },
    limits,
};

use super::entity_url;
use crate::{
    layout::hidden,
    org::{OrgRequest, notices::NEW_ID},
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
        div.row {
            (required("Name", "name"))
            (required("Type, such as service or team", "type"))
            (input("Other names, with commas between", "aliases", ""))
        }
    };
    let action = org.action::<CreateEntity>(&[("back", &entity_url(org, NEW_ID))]);
    html! { div.row { (expandable("New entity", &action, fields, "Add it")) } }
}

fn relate_form(org: &OrgRequest, entity: &Entity, choices: &[Entity]) -> Markup {
    let mut options = vec![option(entity)];
    options.extend(choices.iter().filter(|other| other.id != entity.id).map(option));
    let fields = html! {
        div.row {
            (picker("From", "from", options.clone(), entity.id.as_str()))
            (required("Relationship, such as depends on", "type"))
            (required_picker("To", "to", options))
        }
        @if choices.len() == limits::PAGE_ITEMS as usize {
            p.muted { "If the one that you want is not listed, use “Find an entity” first." }
        }
    };
    let action = org.action::<Relate>(&[("back", &entity_url(org, entity.id.as_str()))]);
    expandable("Add a relationship", &action, fields, "Add it")
}

fn edit_form(org: &OrgRequest, entity: &Entity) -> Markup {
    let aliases = joined(&entity.aliases);
    let fields = html! {
        div.row.filters {
            (input("Name", "name", &entity.name))
            (input("Type", "type", &entity.kind))
            (input("Other names, with commas between", "aliases", &aliases))
        }
        (optional_text_area("Notes", "notes", entity.notes.as_deref().unwrap_or_default(), 3))
        // The list is split at commas when it is saved, which would break up an alias that holds
        // one, so it is saved only if it was edited. The other fields come back as they are, and
        // `version` already refuses an old page.
        (as_shown("aliases", &aliases))
    };
    let action = org.action::<UpdateEntity>(&[
        ("entity", entity.id.as_str()),
        ("version", &entity.version.to_string()),
        ("back", &entity_url(org, entity.id.as_str())),
    ]);
    expandable("Edit", &action, fields, "Save")
}

fn merge_form(org: &OrgRequest, entity: &Entity, choices: &[Entity]) -> Markup {
    let others = choices.iter().filter(|other| other.id != entity.id).map(option);
    let fields = html! {
        // forms.js replaces `{into}` with the entity that is chosen.
        div data-ask={ "Merge “" (entity.name) "” into {into}? This cannot be undone." } {
            (required_picker("Into", "into", others))
        }
    };
    let back = entity_url(org, NEW_ID);
    let action = org.action::<MergeEntities>(&[("entity", entity.id.as_str()), ("back", &back)]);
    expandable("Merge", &action, fields, "Merge them")
}

fn remove_button(org: &OrgRequest, entity: &Entity) -> Markup {
    let fields = [("entity", entity.id.as_str()), ("back", &org.url("graph"))];
    let ask = question("Remove", &entity.name, "Its relationships go too, and its memories stay.");
    org.button::<DeleteEntity>("Remove", &fields, Some(&ask))
}

pub fn entity_controls(org: &OrgRequest, entity: &Entity, choices: &[Entity]) -> Markup {
    html! {
        div.row {
            (relate_form(org, entity, choices))
            (edit_form(org, entity))
            @if entity.author == org.actor.member || org.can(Scope::Review) {
                (merge_form(org, entity, choices))
                (remove_button(org, entity))
            }
        }
    }
}

/// `back` is the page to return to once it is removed.
fn relationship_row(org: &OrgRequest, relationship: &Relationship, back: &str) -> Markup {
    let Relationship { from, from_name, kind, to, to_name, .. } = relationship;
    let verb = kind.replace('_', " ");
    let fields = [("from", from.as_str()), ("type", kind), ("to", to.as_str()), ("back", back)];
    let ask = question("Remove", &format!("{from_name} {verb} {to_name}"), "");
    html! {
        div.inline.spread {
            span {
                a href=(entity_url(org, from.as_str())) { (from_name) }
                " " (verb) " "
                a href=(entity_url(org, to.as_str())) { (to_name) }
            }
            @if org.can(Scope::Write) { (org.button::<Unrelate>("Remove", &fields, Some(&ask))) }
        }
    }
}

pub fn relationships(org: &OrgRequest, details: &EntityDetail) -> Markup {
    let here = entity_url(org, details.entity.id.as_str());
    let is_cut_short = details.relationships.len() == limits::LIST_ITEMS;
    html! {
        section {
            h2 {
                "Relationships "
                @if is_cut_short { small { "the " (limits::LIST_ITEMS) " strongest" } }
            }
            @if details.relationships.is_empty() { (empty("It has none.")) }
            @for relationship in &details.relationships {
                (relationship_row(org, relationship, &here))
            }
        }
    }
}
