//! Writing and editing a memory. A refusal shows the form again, with what was typed.

use axum::{body::Bytes, response::IntoResponse};
use maud::{Markup, html};
use serde_json::json;
use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    memories::{GetMemory, Memory, Remember, Revise, Status, changes},
};

use super::{Org, actions::outcome};
use crate::{
    layout::{Page, Stop, hidden, refusal},
    parts::{
        diff,
        forms::{Fields, checkbox, choices, input, one_of, select, text_area},
        joined,
    },
};

fn fields_of(memory: &Memory) -> Fields {
    let state = &memory.state;
    Fields::default()
        .with("content", &state.content)
        .with("title", state.title.as_deref().unwrap_or_default())
        .with("kind", &state.kind.to_string())
        .with("tags", &joined(&state.tags))
        .with("importance", &state.importance.to_string())
        .with("project", state.project.as_ref().map_or("*", |it| it.as_str()))
}

async fn form(org: &Org, memory: Option<&Memory>, typed: &Fields, above: Markup) -> Result<Markup> {
    let mut slugs = Vec::from_iter(org.projects().await?.into_iter().map(|it| it.slug.to_string()));
    // The list is one page, and saving must not move a memory whose project is beyond it.
    slugs.extend(
        Some(typed.get("project").to_owned())
            .filter(|it| !["", "*"].contains(&it.as_str()) && !slugs.contains(it)),
    );
    let projects = [("*", "The whole org")]
        .into_iter()
        .chain(slugs.iter().map(|it| (it.as_str(), it.as_str())));
    let page = memory.map_or("memories".into(), |it| format!("memories/{}", it.id));
    let action = org.to_with(
        &format!("{page}/{}", if memory.is_some() { "edit" } else { "new" }),
        &[("project", ""), ("back", org.query.get("back"))],
    );
    let is_confirmed =
        memory.is_some_and(|it| it.state.status == Status::Confirmed && !it.state.is_private());
    let body = html! {
        section {
            (above)
            form method="post" action=(action) data-plain {
                (input("Title (optional)", "title", typed.get("title")))
                (text_area("Text, in Markdown", "content", typed.get("content"), 12))
                div.row {
                    (one_of("Kind", "kind", &choices::<Remember>("kind"), typed.get("kind")))
                    (select("Belongs to", "project", projects, typed.get("project")))
                    (input("Tags", "tags", typed.get("tags")))
                    (input("Importance, 1 to 10", "importance", typed.get("importance")))
                }
                div.row {
                    @if let Some(memory) = memory {
                        (hidden("version", &memory.version.to_string()))
                        (input("Why it changes", "reason", typed.get("reason")))
                    } @else { (checkbox("Only for me", "visibility", "private", typed.get("visibility") == "private")) }
                }
                div.row {
                    button { @if is_confirmed { "Propose the change" } @else { "Save" } }
                    @if memory.is_some() && org.can(Scope::Review) { button.quiet name="confirm" value="true" { "Save and confirm" } }
                    a href=(org.to(&page)) { "Cancel" }
                }
            }
        }
    };
    org.framed("memories", if memory.is_some() { "Edit a memory" } else { "New memory" }, body)
        .await
}

pub async fn blank(org: Org) -> Result<Markup, Stop> {
    org.actor.require(Scope::Write)?;
    Ok(form(&org, None, &org.query.clone().with("importance", "5"), html! {}).await?)
}

pub async fn store(org: Org, body: Bytes) -> Page {
    let typed = Fields::parse(&body);
    match org.submit::<Remember>(&typed, &[]).await {
        Ok(it) => Ok(org.done(
            if it.existed { "This text was already stored." } else { "Stored as a draft." },
            &org.to(&format!("memories/{}", it.id)),
        )),
        Err(error) => again(&org, None, &typed, error, html! {}).await,
    }
}

pub async fn show(org: Org) -> Result<Markup, Stop> {
    org.actor.require(Scope::Write)?;
    let memory = org.call::<GetMemory>(json!({ "id": org.id })).await?;
    Ok(form(&org, Some(&memory), &fields_of(&memory), html! {}).await?)
}

pub async fn save(org: Org, body: Bytes) -> Page {
    let typed = org.query.clone().overlaid(&Fields::parse(&body));
    let read =
        org.call::<GetMemory>(json!({ "id": org.id, "version": typed.get("version") })).await?;
    // Only what was changed, so that a form's way of writing a field never counts as an edit.
    let changed = typed.clone().without_those_in(&fields_of(&read));
    let error = match org.submit::<Revise>(&changed, &[("id", json!(org.id))]).await {
        Ok(reply) => {
            let here = org.to(&format!("memories/{}", org.id));
            return Ok(org.done(
                &outcome("revise", &json!(reply)),
                Some(typed.get("back")).filter(|it| !it.is_empty()).unwrap_or(&here),
            ));
        }
        Err(error) => error,
    };
    let current = org.call::<GetMemory>(json!({ "id": org.id })).await?;
    let meanwhile = html! { @if current.version != read.version { (diff(&changes::diff(Some(&read.state), &current.state))) } };
    let error = match error.code {
        Code::StaleVersion => Error::new(
            error.code,
            "Someone changed this while you were editing, as shown here. Your text is kept below; saving again replaces theirs.",
        ),
        _ => error,
    };
    again(&org, Some(&current), &fields_of(&current).overlaid(&changed), error, meanwhile).await
}

async fn again(
    org: &Org,
    memory: Option<&Memory>,
    typed: &Fields,
    error: Error,
    more: Markup,
) -> Page {
    let (status, alert) = refusal(error);
    Ok((status, form(org, memory, typed, html! { (alert) (more) }).await?).into_response())
}
