//! Writing and editing a memory. A refusal shows the form again, with what was typed.

use axum::{body::Bytes, response::IntoResponse};
use maud::{Markup, html};
use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    memories::{
        Anchor, GetMemory, Memory, Remember, Revise, Status,
        changes::{self, Changed},
    },
};

use super::{OrgRequest, notices};
use crate::{
    layout::{Page, PageError, hidden, status_and_alert},
    org::notices::Notice,
    parts::{
        diff,
        forms::{Fields, checkbox, choices, input, one_of, optional_text_area, picker, text_area},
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
        .with("when", &state.when.join("\n"))
        .with("warn_on", state.warn_on.as_deref().unwrap_or_default())
        .with(
            "anchors",
            &Vec::from_iter(state.anchors.iter().map(|anchor| anchor.path.as_str())).join("\n"),
        )
        .with("project", state.project.as_ref().map_or("*", |it| it.as_str()))
}

/// Returns the anchors that the form lists by their paths. One that the memory has already keeps its quote.
fn anchors_of(entered: &Fields, mut earlier: Vec<Anchor>) -> Vec<Anchor> {
    let anchor = |path: String| match earlier.iter().position(|anchor| anchor.path == path) {
        Some(at) => earlier.remove(at),
        None => Anchor { path, quote: None },
    };
    entered.lines("anchors").into_iter().map(anchor).collect()
}

/// `when` and `anchors` are typed as lines, which may hold commas.
fn without_lines(entered: &Fields) -> Fields {
    entered.clone().with("when", "").with("anchors", "")
}

async fn form(
    org: &OrgRequest,
    memory: Option<&Memory>,
    entered: &Fields,
    above: Markup,
) -> Result<Markup> {
    let slugs = Vec::from_iter(org.projects().await?.into_iter().map(|it| it.slug.to_string()));
    let projects = [("*", "The whole org")]
        .into_iter()
        .chain(slugs.iter().map(|it| (it.as_str(), it.as_str())));
    let page = memory.map_or("memories".into(), |it| format!("memories/{}", it.id));
    let action = org.url_with(
        &format!("{page}/{}", if memory.is_some() { "edit" } else { "new" }),
        &[("project", ""), ("back", org.query.get("back"))],
    );
    let is_confirmed =
        memory.is_some_and(|it| it.state.status == Status::Confirmed && !it.state.is_private());
    let body = html! {
        section {
            (above)
            form method="post" action=(action) {
                (input("Title (optional)", "title", entered.get("title")))
                (text_area("Text, in Markdown", "content", entered.get("content"), 12))
                div.row {
                    (one_of("Kind", "kind", &choices::<Remember>("kind"), entered.get("kind")))
                    (picker("Belongs to", "project", projects, entered.get("project")))
                    (input("Tags", "tags", entered.get("tags")))
                    (input("Importance, 1 to 10", "importance", entered.get("importance")))
                }
                div.row {
                    (optional_text_area("Needed when, up to three lines", "when", entered.get("when"), 3))
                    (optional_text_area("Anchors, a path on each line", "anchors", entered.get("anchors"), 3))
                }
                div.row { (input("Warns on a line that matches", "warn_on", entered.get("warn_on"))) }
                div.row {
                    @if let Some(memory) = memory {
                        (hidden("version", &memory.version.to_string()))
                        (input("Why it changes", "reason", entered.get("reason")))
                    } @else { (checkbox("Only for me", "visibility", "private", entered.get("visibility") == "private")) }
                }
                div.row {
                    button { @if is_confirmed { "Propose the change" } @else { "Save" } }
                    @if memory.is_some() && org.can(Scope::Review) { button.quiet name="confirm" value="true" { "Save and confirm" } }
                    a href=(org.url(&page)) { "Cancel" }
                }
            }
        }
    };
    org.with_navigation(
        "memories",
        if memory.is_some() { "Edit a memory" } else { "New memory" },
        body,
    )
    .await
}

pub async fn blank(org: OrgRequest) -> Result<Markup, PageError> {
    org.actor.require(Scope::Write)?;
    Ok(form(&org, None, &org.query.clone().with("importance", "5"), html! {}).await?)
}

pub async fn store(org: OrgRequest, body: Bytes) -> Page {
    let entered = Fields::parse(&body);
    let storing = async {
        let others = without_lines(&entered).to_input()?;
        org.call(Remember {
            when: entered.lines("when"),
            anchors: anchors_of(&entered, Vec::new()),
            ..others
        })
        .await
    };
    match storing.await {
        Ok(it) => Ok(org
            .redirect_with(
                Notice::new(if it.existed {
                    "This text was already stored."
                } else {
                    "Stored as a draft."
                }),
                &org.url(&format!("memories/{}", it.id)),
            )
            .await),
        Err(error) => show_with_error(&org, None, &entered, error, html! {}).await,
    }
}

pub async fn show(org: OrgRequest) -> Result<Markup, PageError> {
    org.actor.require(Scope::Write)?;
    let memory = org.call(GetMemory { id: org.path_id()?, as_of: None, version: None }).await?;
    Ok(form(&org, Some(&memory), &fields_of(&memory), html! {}).await?)
}

fn saved(id: &str, reply: &Changed, was_vote: bool) -> Notice {
    let words = match reply {
        Changed::Done(memory) if memory.state.status == Status::Confirmed => "Saved and confirmed.",
        _ if was_vote => "Saved. Your vote is counted, and it needs another reviewer.",
        _ => "Saved as a draft.",
    };
    let notice = notices::changed(words, reply);
    if was_vote { notice.undoable(&id) } else { notice }
}

pub async fn save(org: OrgRequest, body: Bytes) -> Page {
    let entered = org.query.clone().overlaid(&Fields::parse(&body));
    let read = org
        .call(GetMemory { id: org.path_id()?, as_of: None, version: entered.optional("version")? })
        .await?;
    // Only the changed fields are sent, so that a form's way of writing a field never counts as an edit.
    let changed = entered.clone().without_those_in(&fields_of(&read));
    let has = |name| changed.all(name).next().is_some();
    let revising = async {
        let others = without_lines(&changed).with("id", &org.id).to_input()?;
        let anchors = has("anchors").then(|| anchors_of(&changed, read.state.anchors.clone()));
        org.call(Revise { when: has("when").then(|| changed.lines("when")), anchors, ..others })
            .await
    };
    let error = match revising.await {
        Ok(reply) => {
            let here = org.url(&format!("memories/{}", org.id));
            let back = Some(entered.get("back")).filter(|url| !url.is_empty()).unwrap_or(&here);
            return Ok(org
                .redirect_with(saved(&org.id, &reply, !entered.get("confirm").is_empty()), back)
                .await);
        }
        Err(error) => error,
    };
    let current = org.call(GetMemory { id: org.path_id()?, as_of: None, version: None }).await?;
    let meanwhile = html! { @if current.version != read.version { (diff(&changes::diff(Some(&read.state), &current.state))) } };
    let error = match error.code {
        Code::StaleVersion => Error::new(
            error.code,
            "Someone changed this while you were editing, as shown here. Your text is kept below; saving again replaces theirs.",
        ),
        _ => error,
    };
    show_with_error(&org, Some(&current), &fields_of(&current).overlaid(&changed), error, meanwhile)
        .await
}

async fn show_with_error(
    org: &OrgRequest,
    memory: Option<&Memory>,
    entered: &Fields,
    error: Error,
    more: Markup,
) -> Page {
    let (status, alert) = status_and_alert(error);
    Ok((status, form(org, memory, entered, html! { (alert) (more) }).await?).into_response())
}
