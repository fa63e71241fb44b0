//! Merging several memories into one, and undoing that.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::{
        Memory, State, Status, WholeMemory,
        changes::{Action, ChangeSet, Changed, Step},
        check_note,
    },
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
};

/// Works out a merge, in which `into`, or else a new memory, supersedes the `sources`. Its text is
/// `content`, or else all of their texts one after another.
pub fn change_set(
    sources: Vec<WholeMemory>,
    into: Option<WholeMemory>,
    content: Option<String>,
    title: Option<String>,
) -> Result<ChangeSet> {
    let all: Vec<&Memory> = into.iter().chain(&sources).map(|whole| &**whole).collect();
    let [first, _, ..] = all[..] else {
        return Err(Error::invalid("A merge needs at least two different memories."));
    };
    for memory in &all {
        memory.require_live()?;
        if content.is_none()
            && let Some(other) = all.iter().find(|other| memory.conflicts_with.contains(&other.id))
        {
            return Err(Error::invalid(format!(
                "{} and {} conflict. Give the merged `content`, or settle that first.",
                memory.id, other.id
            )));
        }
        if memory.state.project_id != first.state.project_id
            || memory.state.visibility != first.state.visibility
        {
            return Err(Error::invalid(format!(
                "{} and {} differ in project or visibility. \
                 Move or share one first, or name one project.",
                first.id, memory.id
            )));
        }
    }
    let mut merged = combined(&all);
    merged.content = content.unwrap_or(merged.content);
    merged.title = title.or(merged.title);
    merged.check()?;
    let id = into.as_ref().map_or_else(MemoryId::random, |memory| memory.id.clone());
    let mut steps = vec![Step { id: id.clone(), before: into, after: merged }];
    steps.extend(sources.into_iter().map(|source| Step::supersede(source, &id)));
    Ok(ChangeSet { action: Action::Merge, steps })
}

/// The first memory's fields, widened by the others'.
fn combined(memories: &[&Memory]) -> State {
    let mut merged = memories[0].state.clone();
    for (index, Memory { state, .. }) in memories.iter().enumerate().skip(1) {
        let text = match &state.title {
            Some(title) if state.title != merged.title => {
                format!("## {title}\n\n{}", state.content.trim())
            }
            _ => state.content.trim().to_owned(),
        };
        let is_repeat =
            memories[..index].iter().any(|earlier| earlier.state.content.trim() == text);
        if !is_repeat {
            merged.content = format!("{}\n\n{text}", merged.content.trim_end());
        }
        add_new(&mut merged.tags, &state.tags);
        add_new(&mut merged.anchors, &state.anchors);
        merged.source_ref = merged.source_ref.or(state.source_ref.clone());
        merged.context = merged.context.or(state.context.clone());
        for (name, value) in &state.attributes {
            merged.attributes.entry(name).or_insert_with(|| value.clone());
        }
        merged.importance = merged.importance.max(state.importance);
        merged.pinned |= state.pinned;
        add_new(&mut merged.when, &state.when);
        merged.when.truncate(limits::WHEN_LINES);
        merged.warn_on = merged.warn_on.or(state.warn_on.clone());
        // The merged memory lasts as long as any of its parts would have.
        merged.expires_at = match (merged.expires_at, state.expires_at) {
            (Some(one), Some(other)) => Some(one.max(other)),
            _ => None,
        };
        // Confirmed knowledge never gives way to a draft.
        if state.status == Status::Confirmed {
            merged.status = Status::Confirmed;
        }
    }
    if merged.is_private() {
        merged.status = Status::Draft;
    }
    merged
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

/// Merge memories of one project and visibility into a new one, or add them to one with `into`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Merge {
    pub ids: Vec<MemoryId>,
    /// The versions you read, in the same order. Needed unless `content` is left to the server.
    pub versions: Option<Vec<i32>>,
    /// An existing memory, such as an earlier merge, that takes them in.
    pub into: Option<MemoryId>,
    /// The version of `into` that you read.
    pub into_version: Option<i32>,
    /// The merged text; by default, theirs one after another.
    pub content: Option<String>,
    pub title: Option<String>,
    pub reason: Option<String>,
}

impl Operation for Merge {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "merge",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/merges",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        limits::items("ids", &self.ids, limits::LIST_ITEMS)?;
        let mut named: Vec<&MemoryId> = self.ids.iter().chain(&self.into).collect();
        named.sort();
        if let Some([twice, _]) = named.array_windows().find(|[a, b]| a == b) {
            return Err(Error::invalid(format!("{twice} is named twice.")));
        }
        if self.versions.as_ref().is_some_and(|versions| versions.len() != self.ids.len()) {
            return Err(Error::invalid("`versions` needs one number for each of `ids`."));
        }
        // Text written from an older version would silently drop the edits made since.
        let lacks_versions =
            self.versions.is_none() || self.into.is_some() != self.into_version.is_some();
        if self.content.is_some() && lacks_versions {
            return Err(Error::invalid(
                "`content` needs the `versions` you read, and with `into` its `into_version`.",
            ));
        }
        check_note("title", &mut self.title)?;
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}

/// Merge all the team's live memories that came from one `source_ref`, such as a pull request.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Consolidate {
    pub source_ref: String,
    pub project: Option<ProjectRef>,
    pub title: Option<String>,
    pub reason: Option<String>,
}

impl Operation for Consolidate {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "consolidate",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/merges/consolidate",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        self.source_ref = self.source_ref.trim().to_owned();
        limits::filled("source_ref", &self.source_ref, limits::NOTE_CHARS)?;
        check_note("title", &mut self.title)?;
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}

/// Undo a merge: its sources come back, and the merged memory goes, or returns to its earlier text.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unmerge {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub reason: Option<String>,
}

impl Operation for Unmerge {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "unmerge",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/memories/{id}/unmerge",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}
