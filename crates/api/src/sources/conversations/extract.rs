//! Stores what a conversation taught.

use std::collections::HashMap;

use serde_json::json;
use teamlore_core::{
    Code, Error, Result,
    graph::{Entity, Relate, names},
    id::MemoryId,
    limits,
    memories::{FileWish, Filter, Kind, Liveness, ProjectScope, Remember, Status, Visibility},
    operation::Parser,
    review::conflicts::Wording,
    search::{briefing::Document, recall::Passage},
    sources::conversations::{
        DropReason, Dropped, Extract, Extracted, Lesson, Message, NamedEntity, NamedRelationship,
        Reader, gate, keeping, named, rules,
    },
};
use teamlore_models::{ChatModel, Priority};

use super::reading::{self, Reading};
use crate::{
    app::{context::Context, threads::off_thread},
    graph,
    memories::{self, neighbours, rejections::require_not_purged},
    projects,
};

/// A lesson's wording is compared with the closest few memories that are at least this similar.
const MIN_SIMILARITY: f32 = 0.75;
const MAX_COMPARED: usize = 5;
/// The most drafts that one call stores, so that the review queue stays manageable.
const MAX_STORED: usize = 30;
const MAX_ENTITIES: usize = 20;
const PURGED: &str = "[purged]";

pub(crate) async fn extract(mut cx: Context, mut input: Extract) -> Result<Extracted> {
    if let Some(project) = input.project.take() {
        cx.default_project = Some(project);
    }
    let chat = if input.by == Some(Reader::Rules) { None } else { cx.chat() };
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
    let project_scope = match &project {
        Some(project) => ProjectScope::ProjectAndOrgWide(project.id.clone()),
        None => ProjectScope::OrgWide,
    };

    let messages = std::mem::take(&mut input.messages);
    let Sifted { reading, mut dropped, transcript } = sift(&cx, chat, messages, input.keep).await?;
    let document = if input.keep { keep(&cx, &input, transcript).await? } else { None };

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
        None => named::find(results.iter().map(|lesson| lesson.content.as_str())),
    };
    retain_named_in(&results, &mut entities, &mut relationships);
    if !input.dry_run && input.visibility != Some(Visibility::Private) {
        let is_restricted = project.as_ref().is_some_and(|project| project.restricted);
        add_to_graph(&cx, is_restricted, &mut entities, &mut relationships).await?;
    }

    let dropped_in_all = dropped.len();
    // Chatter sorts last, and passing state before it, so that they are the first to be cut.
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
        project: project.map(|project| project.slug),
        results,
        document,
        warnings: input.warnings,
        dropped,
        dropped_in_all,
        entities,
        relationships,
    })
}

struct Sifted {
    reading: Reading,
    dropped: Vec<Dropped>,
    /// The conversation's title and text, if it is to be kept.
    transcript: Option<(String, String)>,
}

/// Finds the lessons, by the chat model or else by the rules, and drops those that must not be stored.
async fn sift(
    cx: &Context,
    chat: Option<&ChatModel>,
    messages: Vec<Message>,
    with_transcript: bool,
) -> Result<Sifted> {
    let by_model = match chat {
        Some(chat) => Some(reading::read(chat, &messages).await?),
        None => None,
    };
    let apply_rules = move || {
        let mut dropped = Vec::new();
        let mut reading = match by_model {
            Some(reading) => reading,
            None => {
                Reading { lessons: rules::lessons(&messages, &mut dropped), ..Reading::default() }
            }
        };
        reading.lessons = gate::pass(reading.lessons, &messages, &mut dropped);
        let transcript = if with_transcript { keeping::as_document(&messages) } else { None };
        Sifted { reading, dropped, transcript }
    };
    let mut sifted = off_thread(move |_| apply_rules()).await?;
    for lesson in take_purged(cx, &mut sifted.reading.lessons).await? {
        sifted.dropped.push(Dropped::new(PURGED, DropReason::Rejected, lesson.message));
        if let Some((title, content)) = &mut sifted.transcript {
            *content = content.replace(&lesson.content, PURGED);
            // The title quotes the first request, which may be that text.
            *title = "Conversation".into();
        }
    }
    Ok(sifted)
}

/// Keeps only the entities that a stored lesson names, and the relationships among those, so that nothing
/// else of the conversation stays behind.
fn retain_named_in(
    lessons: &[Lesson],
    entities: &mut Vec<NamedEntity>,
    relationships: &mut Vec<NamedRelationship>,
) {
    let text: String = lessons.iter().map(|lesson| format!("{}\n", lesson.content)).collect();
    let text = names::key(&text);
    entities.retain(|entity| {
        let name = names::key(&entity.name);
        !name.is_empty() && names::mentions(&text, &name)
    });
    entities.truncate(MAX_ENTITIES);
    let is_kept =
        |name: &str| entities.iter().any(|entity| names::key(&entity.name) == names::key(name));
    relationships.retain(|relationship| is_kept(&relationship.from) && is_kept(&relationship.to));
    relationships.truncate(MAX_ENTITIES);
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
    transcript: Option<(String, String)>,
) -> Result<Option<MemoryId>> {
    let (title, content) = transcript.ok_or_else(|| {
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

/// Why a lesson is not stored, and the memory that already says it, if there is one.
type Refusal = (DropReason, Option<MemoryId>);

/// The outer error ends the request. The inner one drops only this lesson.
async fn store(
    cx: &Context,
    input: &Extract,
    project_scope: &ProjectScope,
    lesson: &Lesson,
    document: &Option<MemoryId>,
) -> Result<Result<Lesson, Refusal>> {
    let source_ref = match &input.source_ref {
        Some(source_ref) => source_ref.clone(),
        None => format!("conversation, message {}", lesson.message),
    };
    let memory = Remember {
        content: lesson.content.clone(),
        kind: Some(lesson.kind),
        derived_from: document.clone(),
        file: Some(FileWish::OnRequest),
        session: input.session.clone(),
        source_ref: Some(source_ref),
        visibility: input.visibility,
        ..Remember::default()
    };
    // Parsing it runs the checks that a `remember` request gets.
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
    match memories::store(cx, &memory, &passages).await {
        Err(error) if error.code == Code::AlreadyRejected => Ok(Err((DropReason::Rejected, None))),
        Err(error) => Err(error),
        Ok(stored) if stored.existed => Ok(Err((DropReason::Duplicate, Some(stored.id)))),
        Ok(stored) => {
            let conflicts_with = stored.conflicts.into_iter().map(|conflict| conflict.id).collect();
            Ok(Ok(Lesson { id: Some(stored.id), conflicts_with, ..lesson.clone() }))
        }
    }
}

/// A retired memory counts too: extraction is automatic, and must not bring back what people removed.
async fn said_before(
    cx: &Context,
    memory: &Remember,
    project_scope: &ProjectScope,
    passages: &[Passage],
) -> Result<Option<Refusal>> {
    let Some(embedding) = passages.first().and_then(|passage| passage.embedding.as_ref()) else {
        return Ok(None);
    };
    let is_private = memory.visibility == Some(Visibility::Private);
    let visibility = if is_private { None } else { Some(Visibility::Team) };
    let filter = Filter {
        project_scope: project_scope.clone(),
        liveness: Liveness::Any,
        visibility,
        ..Filter::default()
    };
    let wording = Wording::of(&memory.content);
    let closest = neighbours::closest(
        &mut cx.begin().await?,
        &filter,
        embedding,
        MIN_SIMILARITY,
        MAX_COMPARED,
    )
    .await?;
    let same = closest
        .into_iter()
        .map(|(stored, _)| stored)
        // A short conversation that is kept says little more than its one lesson.
        .filter(|stored| Some(&stored.id) != memory.derived_from.as_ref())
        .find(|stored| wording.repeats(&Wording::of(&stored.state.content)));
    let Some(same) = same else { return Ok(None) };
    let why = if same.state.status == Status::Rejected {
        DropReason::Rejected
    } else {
        DropReason::Duplicate
    };
    Ok(Some((why, Some(same.id))))
}

/// Returns `None` for a refusal, such as a name that is ambiguous or too long. Other errors pass
/// through.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_refusal() => Ok(None),
        Err(error) => Err(error),
    }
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
        let is_here = |candidate: &Entity| match &here {
            ProjectScope::ProjectAndOrgWide(id) => candidate.project_ids.contains(id),
            _ => false,
        };
        known.retain(|candidate| candidate.project_ids.is_empty() || is_here(candidate));
        let input = Parser::default().parse(json!(entity));
        let create = async { graph::create_extracted(cx, input?).await };
        let found = if known.is_empty() { unless_refused(create.await)? } else { known.pop() };
        if let Some(found) = found {
            stored.insert(names::key(&entity.name), found);
            entities.push(entity);
        }
    }
    for relationship in std::mem::take(relationships) {
        let Some(from) = stored.get(&names::key(&relationship.from)) else { continue };
        let Some(to) = stored.get(&names::key(&relationship.to)) else { continue };
        // Whoever sees both ends sees a relationship, so one end must be hidden as the project is.
        let is_only_here = |end: &Entity| end.project_ids.len() == 1;
        if is_restricted && !is_only_here(from) && !is_only_here(to) {
            continue;
        }
        let input = json!({ "from": from.id, "type": relationship.kind, "to": to.id });
        let relate =
            async { graph::relate(cx.clone(), Parser::<Relate>::default().parse(input)?).await };
        if unless_refused(relate.await)?.is_some() {
            relationships.push(relationship);
        }
    }
    Ok(())
}
