//! Stores what a conversation taught.

use std::collections::HashMap;

use serde_json::json;
use teamlore_core::{
    Code, Error, Result,
    graph::{Entity, Relate, names},
    id::MemoryId,
    limits,
    memories::{Filter, Kind, Liveness, ProjectScope, Remember, Status, Visibility},
    operation::Parser,
    review::conflicts::Wording,
    search::{briefing::Document, recall::Passage},
    sources::conversations::{
        DropReason, Dropped, Extract, Extracted, Lesson, NamedEntity, NamedRelationship, Reader,
        gate, keeping, named, rules,
    },
};
use teamlore_models::Priority;

use super::reading::{self, Reading};
use crate::{
    app::{context::Context, threads::off_thread},
    graph,
    memories::{self, neighbours, rejections::require_not_purged},
    projects,
};

const NEAR: f32 = 0.75;
/// The most drafts that one call stores, so that the review queue stays manageable.
const MAX_STORED: usize = 30;
const MAX_ENTITIES: usize = 20;
const PURGED: &str = "[purged]";

pub(crate) async fn extract(mut cx: Context, mut input: Extract) -> Result<Extracted> {
    cx.default_project = input.project.take().or(cx.default_project.take());
    let chat = cx.chat().filter(|_| input.by != Some(Reader::Rules));
    if chat.is_none() && input.by == Some(Reader::Model) {
        return Err(Error::invalid_state(
            "This server has no chat model. Leave out `by`, or ask its operator.",
        ));
    }
    // The project is checked before any model call is paid for. It is created only when a memory is
    // stored.
    let project =
        projects::project_for_write(&cx, &mut cx.begin().await?, cx.default_project.as_ref())
            .await?;
    let project_scope = project
        .as_ref()
        .map_or(ProjectScope::OrgWide, |it| ProjectScope::ProjectAndOrgWide(it.id.clone()));

    let messages = std::mem::take(&mut input.messages);
    let by_model = match chat {
        Some(chat) => Some(reading::read(chat, &messages).await?),
        None => None,
    };
    let is_kept = input.keep;
    let sift = move || {
        let mut dropped = Vec::new();
        let mut reading = by_model.unwrap_or_else(|| Reading {
            lessons: rules::lessons(&messages, &mut dropped),
            ..Reading::default()
        });
        reading.lessons = gate::pass(reading.lessons, &messages, &mut dropped);
        let whole = if is_kept { keeping::as_document(&messages) } else { None };
        (reading, dropped, whole)
    };
    let (mut reading, mut dropped, mut whole) = off_thread(move |_| sift()).await?;
    for lesson in take_purged(&cx, &mut reading.lessons).await? {
        dropped.push(Dropped::new(PURGED, DropReason::Rejected, lesson.message));
        if let Some((title, content)) = &mut whole {
            *content = content.replace(&lesson.content, PURGED);
            // It quotes the first request, which may be that text.
            *title = "Conversation".into();
        }
    }
    let document = if is_kept { keep(&cx, &input, whole).await? } else { None };

    let mut results = Vec::new();
    for lesson in reading.lessons {
        let outcome = if results.len() < MAX_STORED {
            store(&cx, &input, &project_scope, &lesson, &document).await?
        } else {
            Err((DropReason::TooMany, None))
        };
        match outcome {
            Ok(stored) => results.push(stored),
            Err((why, id)) => {
                dropped.push(Dropped { id, ..Dropped::new(&lesson.content, why, lesson.message) })
            }
        }
    }
    let (mut entities, mut relationships) = match chat {
        Some(_) => (reading.entities, reading.relationships),
        None => named::find(results.iter().map(|it| it.content.as_str())),
    };
    // Only entities that a kept memory names are stored, so that nothing else of the conversation
    // stays behind.
    let kept =
        names::key(&results.iter().map(|it| format!("{}\n", it.content)).collect::<String>());
    entities.retain(|entity| {
        !names::key(&entity.name).is_empty() && names::mentions(&kept, &names::key(&entity.name))
    });
    entities.truncate(MAX_ENTITIES);
    relationships.retain(|relationship| {
        [&relationship.from, &relationship.to]
            .iter()
            .all(|&end| entities.iter().any(|entity| names::key(&entity.name) == names::key(end)))
    });
    relationships.truncate(MAX_ENTITIES);
    if !input.dry_run && input.visibility != Some(Visibility::Private) {
        let is_restricted = project.as_ref().is_some_and(|project| project.restricted);
        add_to_graph(&cx, is_restricted, &mut entities, &mut relationships).await?;
    }

    let dropped_in_all = dropped.len();
    dropped.sort_by_key(|dropped| {
        (
            dropped.why == DropReason::Chatter,
            dropped.why == DropReason::PassingState,
            dropped.message,
        )
    });
    dropped.truncate(limits::LIST_ITEMS);
    let by = if chat.is_some() { Reader::Model } else { Reader::Rules };
    Ok(Extracted {
        by,
        project: project.map(|it| it.slug),
        results,
        document,
        warnings: input.warnings,
        dropped,
        dropped_in_all,
        entities,
        relationships,
    })
}

/// Removes the lessons whose text was purged, and returns them.
async fn take_purged(cx: &Context, lessons: &mut Vec<Lesson>) -> Result<Vec<Lesson>> {
    let mut tx = cx.begin().await?;
    let mut purged = Vec::new();
    for lesson in std::mem::take(lessons) {
        let memory = Remember { content: lesson.content.clone(), ..Remember::default() };
        if tx.purges().was_purged(&memory.draft()).await? {
            purged.push(lesson);
        } else {
            lessons.push(lesson);
        }
    }
    Ok(purged)
}

/// Stores the conversation's title and text as a draft document, and returns its id unless this is a dry run.
async fn keep(
    cx: &Context,
    input: &Extract,
    whole: Option<(String, String)>,
) -> Result<Option<MemoryId>> {
    let (title, content) = whole.ok_or_else(|| {
        Error::invalid(
            "There is nothing to keep: neither the user nor the assistant says anything.",
        )
    })?;
    let document = Remember {
        content,
        title: Some(title),
        kind: Some(Kind::Document),
        tags: vec![Document::CONVERSATION.into()],
        session: input.session.clone(),
        source_ref: input.source_ref.clone(),
        visibility: input.visibility,
        ..Remember::default()
    };
    let document = Parser::<Remember>::default().parse(json!(document))?;
    require_not_purged(&mut cx.begin().await?, &document.draft()).await?;
    if input.dry_run {
        return Ok(None);
    }
    let passages = cx.indexer().passages(&document.draft(), Priority::Bulk).await?;
    Ok(Some(memories::store(cx, &document, &passages).await?.id))
}

type Refusal = (DropReason, Option<MemoryId>);

async fn store(
    cx: &Context,
    input: &Extract,
    project_scope: &ProjectScope,
    lesson: &Lesson,
    document: &Option<MemoryId>,
) -> Result<Result<Lesson, Refusal>> {
    let memory = Remember {
        content: lesson.content.clone(),
        kind: Some(lesson.kind),
        derived_from: document.clone(),
        file: Some(teamlore_core::memories::FileWish::OnRequest),
        session: input.session.clone(),
        source_ref: Some(
            input
                .source_ref
                .clone()
                .unwrap_or_else(|| format!("conversation, message {}", lesson.message)),
        ),
        visibility: input.visibility,
        ..Remember::default()
    };
    let memory = match Parser::<Remember>::default().parse(json!(memory)) {
        Err(error) if error.code == Code::SecretDetected => {
            return Ok(Err((DropReason::Secret, None)));
        }
        Err(_) => return Ok(Err((DropReason::Chatter, None))),
        Ok(memory) => memory,
    };
    let passages = cx.indexer().passages(&memory.draft(), Priority::Bulk).await?;
    if let Some(refusal) = said_before(cx, &memory, project_scope, &passages).await? {
        return Ok(Err(refusal));
    }
    if input.dry_run {
        return Ok(Ok(lesson.clone()));
    }
    Ok(match memories::store(cx, &memory, &passages).await {
        Err(error) if error.code == Code::AlreadyRejected => Err((DropReason::Rejected, None)),
        Ok(stored) if stored.existed => Err((DropReason::Duplicate, Some(stored.id))),
        stored => {
            let stored = stored?;
            let conflicts_with = stored.conflicts.into_iter().map(|it| it.id).collect();
            Ok(Lesson { id: Some(stored.id), conflicts_with, ..lesson.clone() })
        }
    })
}

/// A retired memory counts too: extraction is automatic, and must not bring back what people removed.
async fn said_before(
    cx: &Context,
    memory: &Remember,
    project_scope: &ProjectScope,
    passages: &[Passage],
) -> Result<Option<Refusal>> {
    let Some(embedding) = passages.first().and_then(|it| it.embedding.as_ref()) else {
        return Ok(None);
    };
    let visibility =
        Some(Visibility::Team).filter(|_| memory.visibility != Some(Visibility::Private));
    let filter = Filter {
        project_scope: project_scope.clone(),
        liveness: Liveness::Any,
        visibility,
        ..Filter::default()
    };
    let wording = Wording::of(&memory.content);
    let closest = neighbours::closest(&mut cx.begin().await?, &filter, embedding, NEAR, 5).await?;
    let same = closest
        .into_iter()
        .map(|(stored, _)| stored)
        // A short conversation that is kept says little more than its one lesson.
        .filter(|stored| Some(&stored.id) != memory.derived_from.as_ref())
        .find(|stored| wording.repeats(&Wording::of(&stored.state.content)));
    Ok(same.map(|stored| {
        (
            if stored.state.status == Status::Rejected {
                DropReason::Rejected
            } else {
                DropReason::Duplicate
            },
            Some(stored.id),
        )
    }))
}

/// Returns `None` for a refusal, such as a name that is ambiguous or too long. Other errors pass
/// through.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.is_refusal() { Ok(None) } else { Err(error) })
}

/// Adds entities and relationships to the graph, and removes from the lists those that it could not
/// add.
async fn add_to_graph(
    cx: &Context,
    is_restricted: bool,
    entities: &mut Vec<NamedEntity>,
    relationships: &mut Vec<NamedRelationship>,
) -> Result<()> {
    let mut stored = HashMap::<String, Entity>::new();
    for entity in std::mem::take(entities) {
        let mut tx = cx.begin().await?;
        let here = projects::scope_to_search(cx, &mut tx, &None).await?;
        let mut known = tx.entities().called(&entity.name).await?;
        drop(tx);
        known.retain(|candidate| {
            candidate.project_ids.is_empty()
                || matches!(&here, ProjectScope::ProjectAndOrgWide(id) if candidate.project_ids.contains(id))
        });
        let input = Parser::default().parse(json!(entity));
        let create = async { graph::create_extracted(cx, input?).await };
        let found = if known.is_empty() { unless_refused(create.await)? } else { known.pop() };
        if let Some(found) = found {
            stored.insert(names::key(&entity.name), found);
            entities.push(entity);
        }
    }
    for it in std::mem::take(relationships) {
        let [Some(from), Some(to)] = [&it.from, &it.to].map(|name| stored.get(&names::key(name)))
        else {
            continue;
        };
        // Whoever sees both ends sees a relationship, so one end must be hidden as the project is.
        let is_only_here = |end: &Entity| end.project_ids.len() == 1;
        if is_restricted && !is_only_here(from) && !is_only_here(to) {
            continue;
        }
        let input = json!({ "from": from.id, "type": it.kind, "to": to.id });
        let relate =
            async { graph::relate(cx.clone(), Parser::<Relate>::default().parse(input)?).await };
        if unless_refused(relate.await)?.is_some() {
            relationships.push(it);
        }
    }
    Ok(())
}
