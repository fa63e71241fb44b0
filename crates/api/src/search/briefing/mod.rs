//! Gathers what a briefing may hold, in the order that it should be offered.

mod task;

use std::collections::HashSet;

use teamlore_core::{
    Error, Result,
    activity::hooks::SentAt,
    code::anchors::BrokenAnchor,
    id::{MemoryId, ProjectId},
    limits,
    memories::{Filter, Kind, Memory, ProjectScope, Status},
    search::{
        briefing::{self, Brief, Briefing, GUIDANCE, Occasion, Offer, Section},
        recall::Hit,
    },
    text::terms::Terms,
};
use teamlore_models::count_tokens;
use teamlore_store::OrgTx;

use self::task::{Task, TaskMatches};
use crate::{
    app::{context::Context, usage_log::Use},
    projects,
};

/// The most memories that are read for one section. The rest are only counted.
const MAX_FETCHED: usize = 100;
const MAX_FAILURES: usize = 3;
/// How many open failures are compared with a task.
const FAILURES_COMPARED: usize = 50;

/// With no task, a plain fact is offered only if someone marked it as important.
const IMPORTANT: i16 = 7;

pub(crate) async fn context(cx: Context, input: Brief) -> Result<Briefing> {
    context_with(cx, input, &[]).await
}

/// For a task that is the last turn of someone's conversation. They did not choose to send that as a
/// query, so the usage log does not keep it.
pub(crate) async fn context_for_prompt(cx: Context, input: Brief) -> Result<Briefing> {
    brief(cx, input, &[], SentAt::Prompt.in_words()).await
}

/// Those of `linked` that are confirmed lead the task's section.
pub(crate) async fn context_with(
    cx: Context,
    input: Brief,
    linked: &[MemoryId],
) -> Result<Briefing> {
    brief(cx, input.clone(), linked, input.task.as_deref().unwrap_or("no task")).await
}

/// `logged` is what the usage log calls the task.
async fn brief(cx: Context, input: Brief, linked: &[MemoryId], logged: &str) -> Result<Briefing> {
    let terms = Terms::of(input.task.as_deref().unwrap_or_default());
    if input.occasion == Some(Occasion::Prompt) && briefing::is_idle(&terms) {
        return Ok(Briefing::default());
    }
    let task = Task::embed(&cx, &input, terms).await;

    let mut tx = cx.begin().await?;
    let confirmed = confirmed_filter(&cx, &mut tx, &input).await?;
    let mut offer = Offer {
        is_unasked: input.occasion.is_some(),
        branch: confirmed.branch.clone(),
        ..Offer::default()
    };
    if input.for_checkout
        && let ProjectScope::ProjectAndOrgWide(project) = &confirmed.project_scope
        && is_checkouts_project(&cx, &mut tx, &input, project).await
    {
        offer.project = Some(project.clone());
    }
    let builder = OfferBuilder { tx, seen: input.except.iter().cloned().collect(), offer };
    let offer = builder.build(&task, &confirmed, linked).await?;

    let max_tokens = input.max_tokens.unwrap_or(briefing::DEFAULT_MAX_TOKENS) as usize;
    let drafts = offer.drafts.clone();
    let compose =
        tokio::task::spawn_blocking(move || briefing::compose(&offer, max_tokens, count_tokens));
    let mut reply = compose.await.map_err(Error::internal)?;
    if !input.for_checkout {
        reply.parts = None;
    }
    // A hook logs what it goes on to send.
    if input.occasion.is_some() {
        return Ok(reply);
    }
    let used = Use {
        query: &format!("Briefing: {logged}"),
        session: &input.session,
        matched_ids: [&reply.memory_ids[..], &drafts].concat(),
        memory_ids: reply.memory_ids.clone(),
        is_unanswered: false,
        counts_as_use: true,
        sent: None,
    };
    cx.log_use(&confirmed.project_scope, used);
    Ok(reply)
}

/// Passes the confirmed memories, except those that the agent has already or that the project overrules.
async fn confirmed_filter(cx: &Context, tx: &mut OrgTx, input: &Brief) -> Result<Filter> {
    let project_scope = projects::scope_to_search(cx, tx, &input.project).await?;
    let mut left_out = tx.briefing().memories_saying(&input.known_blocks).await?;
    left_out
        .extend(tx.briefing().memories_unchanged_from(&input.already_read, &project_scope).await?);
    if let ProjectScope::ProjectAndOrgWide(project) = &project_scope {
        left_out.extend(tx.links().overruled_in(project).await?);
    }
    Ok(Filter {
        project_scope,
        status: Some(Status::Confirmed),
        without_ids: left_out,
        without_other_branches: true,
        branch: cx.branch_or_default(&input.branch),
        ..Filter::default()
    })
}

/// The request's header names the checkout's project, and the input may ask about another.
async fn is_checkouts_project(
    cx: &Context,
    tx: &mut OrgTx,
    input: &Brief,
    project: &ProjectId,
) -> bool {
    if input.project.is_none() {
        return true;
    }
    match projects::scope_to_list(cx, tx, &None).await {
        Ok(ProjectScope::Project(own)) => own == *project,
        Ok(ProjectScope::Everywhere) => true,
        _ => false,
    }
}

fn of_kinds(kinds: &[Kind], filter: &Filter) -> Filter {
    Filter { kinds: Some(kinds.to_vec()), ..filter.clone() }
}

fn guidance_and_facts(filter: &Filter) -> Filter {
    of_kinds(&[&GUIDANCE[..], &[Kind::Fact]].concat(), filter)
}

/// Fills an [`Offer`], section by section.
struct OfferBuilder {
    tx: OrgTx,
    /// These are not offered again.
    seen: HashSet<MemoryId>,
    offer: Offer,
}

impl OfferBuilder {
    /// Fills each section that the occasion calls for, and ends the transaction.
    async fn build(
        mut self,
        task: &Task<'_>,
        confirmed: &Filter,
        linked: &[MemoryId],
    ) -> Result<Offer> {
        let Task { cx, input, .. } = *task;
        // With no project named, one project's persona and pins would mislead in another.
        let mut general = confirmed.clone();
        if general.project_scope == ProjectScope::Active {
            general.project_scope = ProjectScope::OrgWide;
        }
        if matches!(input.occasion, None | Some(Occasion::Start)) {
            self.persona(&general).await?;
            let pinned = Filter { pinned: Some(true), ..general.clone() };
            self.most_important(Section::Pinned, pinned).await?;
            let own = Filter {
                author: Some(cx.actor.member.clone()),
                ..of_kinds(&[Kind::Preference], &general)
            };
            self.most_important(Section::Preferences, own).await?;
        }

        let has_subject = input.task.is_some() || !input.paths.is_empty();
        if !has_subject && input.occasion.is_none() {
            let marked = Filter { min_importance: Some(IMPORTANT), ..guidance_and_facts(&general) };
            self.most_important(Section::Important, marked).await?;
            self.most_important(Section::Important, of_kinds(&GUIDANCE, &general)).await?;
        } else if has_subject && input.occasion != Some(Occasion::Start) {
            self.linked_to_task(linked, confirmed.branch.as_deref()).await?;
            let filter = guidance_and_facts(confirmed);
            self.for_task(task, &filter).await?;
            self.on_other_branches(task, &filter).await?;
            if input.occasion != Some(Occasion::File) || cx.actor.policy.drafts_in_briefings {
                self.drafts(task, Filter { status: Some(Status::Draft), ..filter }).await?;
            }
        }
        self.describe_stale_code().await?;
        self.name_memory_files().await?;

        if input.occasion.is_none()
            && let ProjectScope::ProjectAndOrgWide(project) = &confirmed.project_scope
        {
            let mut failures =
                self.tx.failures().most_frequent_open(project, FAILURES_COMPARED).await?;
            if has_subject {
                failures.retain(|failure| {
                    briefing::failure_bears_on(failure, &task.terms, &input.paths)
                });
            }
            failures.truncate(MAX_FAILURES);
            self.offer.failures = failures;
        }
        Ok(self.offer)
    }

    /// Adds those of `linked` that are live, confirmed, and not only on another branch.
    async fn linked_to_task(&mut self, linked: &[MemoryId], branch: Option<&str>) -> Result<()> {
        let mut memories =
            self.tx.memories().by_id(&Vec::from_iter(linked), limits::NO_CONTENT).await?;
        memories.retain(|_, memory| {
            memory.state.is_live()
                && memory.state.status == Status::Confirmed
                && memory.other_branch(branch).is_none()
        });
        let ids = linked.iter().filter(|id| memories.contains_key(id)).cloned().collect();
        self.add(Section::Task, ids).await
    }

    /// Adds those of `ids` that have not been seen yet.
    async fn add(&mut self, section: Section, mut ids: Vec<MemoryId>) -> Result<()> {
        ids.retain(|id| self.seen.insert(id.clone()));
        self.offer.more += ids.len().saturating_sub(MAX_FETCHED);
        ids.truncate(MAX_FETCHED);
        let mut memories =
            self.tx.memories().by_id(&Vec::from_iter(&ids), Hit::WHOLE_CHARS).await?;
        for id in &ids {
            if let Some(memory) = memories.remove(id) {
                self.offer.candidates.push((section, memory));
            }
        }
        Ok(())
    }

    async fn persona(&mut self, filter: &Filter) -> Result<()> {
        let filter = of_kinds(&[Kind::Persona], filter);
        if !self.tx.search().may_find_any(&filter).await? {
            return Ok(());
        }
        let (ids, _) = self.tx.briefing().most_important(&filter, MAX_FETCHED).await?;
        let personas =
            self.tx.memories().by_id(&Vec::from_iter(&ids), limits::CONTENT_CHARS).await?;
        if let Some(persona) = briefing::persona(personas.into_values().collect())
            && !self.seen.contains(&persona.id)
        {
            self.offer.candidates.push((Section::Persona, persona));
        }
        self.seen.extend(ids);
        Ok(())
    }

    async fn most_important(&mut self, section: Section, filter: Filter) -> Result<()> {
        if !self.tx.search().may_find_any(&filter).await? {
            return Ok(());
        }
        let (ids, total) = self.tx.briefing().most_important(&filter, MAX_FETCHED).await?;
        self.offer.more += total - ids.len();
        self.add(section, ids).await
    }

    async fn add_found(
        &mut self,
        section: Section,
        TaskMatches { ids, ranked }: TaskMatches,
    ) -> Result<()> {
        self.add(section, ids).await?;
        // A long memory is shown by the passage that matched.
        let passage = |memory: &Memory| {
            if !memory.excerpt {
                return None;
            }
            ranked.iter().find(|found| found.memory == memory.id).map(|found| found.passage)
        };
        let candidates = &mut self.offer.candidates;
        let passages: Vec<i64> =
            candidates.iter().filter_map(|(_, memory)| passage(memory)).collect();
        let mut bodies = self.tx.passages().bodies(&passages).await?;
        for (_, memory) in candidates {
            if let Some(body) = passage(memory).and_then(|id| bodies.remove(&id)) {
                memory.state.content = body;
            }
        }
        Ok(())
    }

    /// Adds the memories, documents and commits that bear on the task.
    async fn for_task(&mut self, task: &Task<'_>, filter: &Filter) -> Result<()> {
        let is_asked = task.input.occasion.is_none();
        let found = task.search(&mut self.tx, filter).await?;
        self.add_found(Section::Task, found).await?;

        self.offer.documents =
            task.documents(&mut self.tx, &of_kinds(&[Kind::Document], filter)).await?;
        if is_asked {
            self.offer.commits = task.commits(&mut self.tx, &filter.project_scope).await?;
        }

        let for_task =
            self.offer.candidates.iter().filter(|(section, _)| *section == Section::Task);
        let documents = self.offer.documents.iter().map(|document| &document.memory.id);
        let ids = Vec::from_iter(for_task.map(|(_, memory)| &memory.id).chain(documents));
        if ids.len() > 1 {
            self.offer.embeddings = task.cx.indexer().stored(&mut self.tx, &ids).await?;
        }
        Ok(())
    }

    /// Adds how the code of each stale candidate has changed.
    async fn describe_stale_code(&mut self) -> Result<()> {
        let memories = Vec::from_iter(self.offer.candidates.iter().map(|(_, memory)| memory));
        let stale_ids = Vec::from_iter(
            memories.iter().filter(|memory| memory.stale.is_some()).map(|memory| &memory.id),
        );
        if stale_ids.is_empty() {
            return Ok(());
        }
        let all_details = self.tx.queue().details_of_each(&stale_ids).await?;
        for memory in memories {
            let Some(stale) = &memory.stale else { continue };
            let Some(details) = all_details.get(&memory.id) else { continue };
            let broken =
                details.broken_anchors.iter().find(|broken| broken.anchor.path == stale.path);
            if let Some(BrokenAnchor { anchor, now }) = broken {
                let change = briefing::describe_change(anchor, stale.missing, now.as_deref());
                self.offer.changes.insert(memory.id.clone(), change);
            }
        }
        Ok(())
    }

    /// For a checkout, adds the path of each anchored candidate's memory file.
    async fn name_memory_files(&mut self) -> Result<()> {
        let Some(project) = &self.offer.project else { return Ok(()) };
        let mut anchored = Vec::new();
        for (_, memory) in &self.offer.candidates {
            if !memory.state.anchors.is_empty() {
                anchored.push(&memory.id);
            }
        }
        if anchored.is_empty() {
            return Ok(());
        }
        for file in self.tx.reported_files().matching(project, None, &anchored).await? {
            if file.blob.is_some()
                && let (Some(id), Some(path)) = (file.memory_id, file.path)
            {
                self.offer.files.insert(id, path);
            }
        }
        Ok(())
    }

    /// Offers a checkout what may be its own work under another branch's name. It is searched apart, so
    /// that it crowds nothing out.
    async fn on_other_branches(&mut self, task: &Task<'_>, filter: &Filter) -> Result<()> {
        let Some(project) = self.offer.project.clone() else { return Ok(()) };
        let branch = filter.branch.as_deref();
        let ids = self.tx.branches().confirmed_on_others(&project, branch).await?;
        if ids.is_empty() {
            return Ok(());
        }
        let filter = Filter { only: Some(ids), without_other_branches: false, ..filter.clone() };
        let found = task.search(&mut self.tx, &filter).await?;
        self.add_found(Section::Task, found).await
    }

    /// Counts the drafts that bear on the task, and offers those that the org's policy lets in.
    async fn drafts(&mut self, task: &Task<'_>, filter: Filter) -> Result<()> {
        if !self.tx.search().may_find_any(&filter).await? {
            return Ok(());
        }
        let mut found = task.search(&mut self.tx, &filter).await?;
        self.offer.drafts.clone_from(&found.ids);
        let actor = &task.cx.actor;
        if actor.policy.drafts_in_briefings {
            let holding = self.tx.briefing().with_holding_quotes(&found.ids).await?;
            let drafts =
                self.tx.memories().by_id(&Vec::from_iter(&found.ids), limits::NO_CONTENT).await?;
            let is_let_in = |draft: &Memory| {
                !draft.flagged
                    && (draft.author.member == actor.member || holding.contains(&draft.id))
            };
            found.ids.retain(|id| drafts.get(id).is_some_and(is_let_in));
            self.add_found(Section::Drafts, found).await?;
        }
        Ok(())
    }
}
