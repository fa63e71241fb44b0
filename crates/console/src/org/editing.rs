//! Writing and editing a memory. A refusal shows the form again, with what was typed.

use axum::{body::Bytes, response::IntoResponse};
use maud::{Markup, html};
use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    memories::{
        Anchor, DEFAULT_IMPORTANCE, GetMemory, Memory, Remember, Revise, Status,
        changes::{self, Changed},
    },
    projects::Project,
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
    let paths: Vec<&str> = state.anchors.iter().map(|anchor| anchor.path.as_str()).collect();
    Fields::default()
        .with("content", &state.content)
        .with("title", state.title.as_deref().unwrap_or_default())
        .with("kind", &state.kind.to_string())
        .with("tags", &joined(&state.tags))
        .with("importance", &state.importance.to_string())
        .with("when", &state.when.join("\n"))
        .with("warn_on", state.warn_on.as_deref().unwrap_or_default())
        .with("anchors", &paths.join("\n"))
        .with("project", state.project.as_ref().map_or("*", |it| it.as_str()))
}

/// Returns the anchors that the form lists by their paths. One that the memory has already keeps its quote.
fn anchors_of(entered: &Fields, mut earlier: Vec<Anchor>) -> Vec<Anchor> {
    let mut anchors = Vec::new();
    for path in entered.lines("anchors") {
        match earlier.iter().position(|anchor| anchor.path == path) {
            Some(at) => anchors.push(earlier.remove(at)),
            None => anchors.push(Anchor { path, quote: None }),
        }
    }
    anchors
}

/// `when` and `anchors` are typed as lines, which may hold commas.
fn without_lines(entered: &Fields) -> Fields {
    entered.clone().without(&["when", "anchors"])
}

/// The fields that a new memory and an edit have in common.
fn common_fields(entered: &Fields, projects: &[Project]) -> Markup {
    let mut places = vec![("*", "The whole org")];
    places.extend(projects.iter().map(|project| (project.slug.as_str(), project.slug.as_str())));
    let field = |label, name| input(label, name, entered.get(name));
    let lines = |label, name| optional_text_area(label, name, entered.get(name), 3);
    html! {
        (field("Title (optional)", "title"))
        (text_area("Text, in Markdown", "content", entered.get("content"), 12))
        div.row {
            (one_of("Kind", "kind", &choices::<Remember>("kind"), entered.get("kind")))
            (picker("Belongs to", "project", places, entered.get("project")))
            (field("Tags", "tags"))
            (field("Importance, 1 to 10", "importance"))
        }
        div.row {
            (lines("Needed when, up to three lines", "when"))
            (lines("Anchors, a path on each line", "anchors"))
        }
        div.row { (field("Warns on a line that matches", "warn_on")) }
    }
}

/// The page that edits `memory`, or writes a new one. `above` is shown above the form.
async fn form(
    org: &OrgRequest,
    memory: Option<&Memory>,
    entered: &Fields,
    above: Markup,
) -> Result<Markup> {
    let projects = org.projects().await?;
    let (title, page, step) = match memory {
        Some(memory) => ("Edit a memory", format!("memories/{}", memory.id), "edit"),
        None => ("New memory", "memories".into(), "new"),
    };
    let action = org
        .url_with(&format!("{page}/{step}"), &[("project", ""), ("back", org.query.get("back"))]);
    let is_confirmed =
        memory.is_some_and(|it| it.state.status == Status::Confirmed && !it.state.is_private());
    let body = html! {
        section {
            (above)
            form method="post" action=(action) {
                (common_fields(entered, &projects))
                div.row {
                    @if let Some(memory) = memory {
                        (hidden("version", &memory.version.to_string()))
                        (input("Why it changes", "reason", entered.get("reason")))
                    } @else {
                        @let is_private = entered.get("visibility") == "private";
                        (checkbox("Only for me", "visibility", "private", is_private))
                    }
                }
                div.row {
                    button { @if is_confirmed { "Propose the change" } @else { "Save" } }
                    @if memory.is_some() && org.can(Scope::Review) {
                        button.quiet name="confirm" value="true" { "Save and confirm" }
                    }
                    a href=(org.url(&page)) { "Cancel" }
                }
            }
        }
    };
    org.with_navigation("memories", title, body).await
}

pub async fn blank(org: OrgRequest) -> Result<Markup, PageError> {
    org.actor.require(Scope::Write)?;
    let fields = org.query.clone().with("importance", &DEFAULT_IMPORTANCE.to_string());
    Ok(form(&org, None, &fields, html! {}).await?)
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
        Ok(stored) => {
            let words =
                if stored.existed { "This text was already stored." } else { "Stored as a draft." };
            let url = org.url(&format!("memories/{}", stored.id));
            Ok(org.redirect_with(Notice::new(words), &url).await)
        }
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
    let changed = entered.clone().changed_from(&fields_of(&read));
    let revising = async {
        let others = without_lines(&changed).with("id", &org.id).to_input()?;
        let when = changed.has("when").then(|| changed.lines("when"));
        let anchors =
            changed.has("anchors").then(|| anchors_of(&changed, read.state.anchors.clone()));
        org.call(Revise { when, anchors, ..others }).await
    };
    let reply = match revising.await {
        Ok(reply) => reply,
        Err(error) => return show_refused_edit(&org, &read, &changed, error).await,
    };
    let was_vote = !entered.get("confirm").is_empty();
    let back = match entered.get("back") {
        "" => org.url(&format!("memories/{}", org.id)),
        url => url.into(),
    };
    Ok(org.redirect_with(saved(&org.id, &reply, was_vote), &back).await)
}

/// Shows the form for the current version with the `changed` fields in it, and how that version
/// differs from the one that was `read`.
async fn show_refused_edit(
    org: &OrgRequest,
    read: &Memory,
    changed: &Fields,
    error: Error,
) -> Page {
    let current = org.call(GetMemory { id: org.path_id()?, as_of: None, version: None }).await?;
    let meanwhile = html! {
        @if current.version != read.version {
            (diff(&changes::diff(Some(&read.state), &current.state)))
        }
    };
    let error = match error.code {
        Code::StaleVersion => Error::new(
            error.code,
            "Someone changed this while you were editing, as shown here. \
             Your text is kept below; saving again replaces theirs.",
        ),
        _ => error,
    };
    let entered = fields_of(&current).overlaid(changed);
    show_with_error(org, Some(&current), &entered, error, meanwhile).await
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
