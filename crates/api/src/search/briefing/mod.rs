//! Gathers what a briefing may hold, in the order that it should be offered.

mod task;

use std::collections::HashSet;

use futures::future::join_all;
use teamlore_core::{
    Error, Result,
    activity::hooks::SentAt,
    code::anchors::BrokenAnchor,
    id::MemoryId,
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

/// Of each section; the rest are only counted.
const MAX_FETCHED: usize = 100;
const MAX_FAILURES: usize = 3;
/// How many open failures are compared with a task.
const FAILURES_COMPARED: usize = 50;

/// With no task, a plain fact is offered only if someone marked it as important.
const IMPORTANT: i16 = 7;

pub(crate) async fn context(cx: Context, input: Brief) -> Result<Briefing> {
    context_with(cx, input, &[]).await
}

/// For a task that is the last turn of someone's conversation. That is no query that they chose to send, so it is not kept.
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
    let embedding = match &input.task {
        Some(task) => cx.indexer().query(task).await,
        None => None,
    };
    let mut sentences = Vec::new();
    if let (Some(prompt), Some(Occasion::Prompt)) = (&input.task, input.occasion) {
        let indexer = cx.indexer();
        let parts =
            briefing::requests_in(prompt).into_iter().filter(|part| part.len() < prompt.len());
        sentences = join_all(parts.map(async |part| (part, indexer.query(part).await))).await;
    }
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_search(&cx, &mut tx, &input.project).await?;
    let mut known = tx.briefing().memories_saying(&input.known_blocks).await?;
    known.extend(tx.briefing().memories_unchanged_from(&input.already_read, &project_scope).await?);
    if let ProjectScope::ProjectAndOrgWide(project) = &project_scope {
        known.extend(tx.links().overruled_in(project).await?);
    }
    let confirmed = Filter {
        project_scope,
        status: Some(Status::Confirmed),
        without_ids: known,

        without_other_branches: true,
        branch: cx.branch_or_default(&input.branch),
        ..Filter::default()
    };
    // With no project named, one project's persona and pins would mislead in another.
    let standing = match confirmed.project_scope {
        ProjectScope::Active => {
            Filter { project_scope: ProjectScope::OrgWide, ..confirmed.clone() }
        }
        _ => confirmed.clone(),
    };
    let mut offer =
        OfferBuilder { tx, seen: input.except.iter().cloned().collect(), offer: Offer::default() };
    offer.offer.is_unasked = input.occasion.is_some();
    offer.offer.branch.clone_from(&confirmed.branch);
    if let (ProjectScope::ProjectAndOrgWide(project), true) =
        (&confirmed.project_scope, input.for_checkout)
    {
        // The header names the checkout's project, and the input may ask about another.
        let is_own = input.project.is_none()
            || match projects::scope_to_list(&cx, &mut offer.tx, &None).await {
                Ok(ProjectScope::Project(own)) => own == *project,
                other => matches!(other, Ok(ProjectScope::Everywhere)),
            };
        offer.offer.project = is_own.then(|| project.clone());
    }
    if matches!(input.occasion, None | Some(Occasion::Start)) {
        offer.persona(&standing).await?;
        offer
            .most_important(Section::Pinned, Filter { pinned: Some(true), ..standing.clone() })
            .await?;
        let own = Filter {
            author: Some(cx.actor.member.clone()),
            ..of_kinds(&[Kind::Preference], &standing)
        };
        offer.most_important(Section::Preferences, own).await?;
    }
    let task = Task { cx: &cx, input: &input, terms, embedding, sentences };
    let has_subject = input.task.is_some() || !input.paths.is_empty();
    if !has_subject && input.occasion.is_none() {
        let marked = Filter { min_importance: Some(IMPORTANT), ..guidance_and_facts(&standing) };
        offer.most_important(Section::Important, marked).await?;
        offer.most_important(Section::Important, of_kinds(&GUIDANCE, &standing)).await?;
    } else if has_subject && input.occasion != Some(Occasion::Start) {
        let mut memories = offer.tx.memories().by_id(&Vec::from_iter(linked), 0).await?;
        memories.retain(|_, it| {
            it.state.is_live()
                && it.state.status == Status::Confirmed
                && it.other_branch(confirmed.branch.as_deref()).is_none()
        });
        offer
            .add(
                Section::Task,
                linked.iter().filter(|id| memories.contains_key(id)).cloned().collect(),
            )
            .await?;
        let filter = guidance_and_facts(&confirmed);
        offer.for_task(&task, &filter).await?;
        offer.on_other_branches(&task, &filter).await?;
        if input.occasion != Some(Occasion::File) || cx.actor.policy.drafts_in_briefings {
            offer.drafts(&task, Filter { status: Some(Status::Draft), ..filter }).await?;
        }
    }
    offer.describe_code().await?;
    let OfferBuilder { mut tx, mut offer, .. } = offer;
    if let (ProjectScope::ProjectAndOrgWide(project), None) =
        (&confirmed.project_scope, input.occasion)
    {
        offer.failures = tx.failures().most_frequent_open(project, FAILURES_COMPARED).await?;
        offer.failures.retain(|failure| {
            !has_subject || briefing::failure_bears_on(failure, &task.terms, &input.paths)
        });
        offer.failures.truncate(MAX_FAILURES);
    }
    drop(tx);

    let max_tokens = input.max_tokens.unwrap_or(briefing::DEFAULT_MAX_TOKENS) as usize;
    let drafts = offer.drafts.clone();
    let compose =
        tokio::task::spawn_blocking(move || briefing::compose(&offer, max_tokens, count_tokens));
    let mut reply = compose.await.map_err(Error::internal)?;
    reply.parts.take_if(|_| !input.for_checkout);
    // A hook logs what it goes on to send.
    if input.occasion.is_some() {
        return Ok(reply);
    }
    let query = &format!("Briefing: {logged}");
    let memory_ids = reply.memory_ids.clone();

    cx.log_use(
        &confirmed.project_scope,
        Use {
            query,
            session: &input.session,
            matched_ids: [&memory_ids[..], &drafts].concat(),
            memory_ids,
            is_unanswered: false,
            counts_as_use: true,
            sent: None,
        },
    );
    Ok(reply)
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
    seen: HashSet<MemoryId>,
    offer: Offer,
}

impl OfferBuilder {
    async fn add(&mut self, section: Section, mut ids: Vec<MemoryId>) -> Result<()> {
        ids.retain(|id| self.seen.insert(id.clone()));
        self.offer.more += ids.len().saturating_sub(MAX_FETCHED);
        ids.truncate(MAX_FETCHED);
        let mut memories =
            self.tx.memories().by_id(&Vec::from_iter(&ids), Hit::WHOLE_CHARS).await?;
        self.offer
            .candidates
            .extend(ids.iter().filter_map(|id| Some((section, memories.remove(id)?))));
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
        let chosen = briefing::persona(personas.into_values().collect())
            .filter(|it| !self.seen.contains(&it.id));
        self.offer.candidates.extend(chosen.map(|persona| (Section::Persona, persona)));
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
            ranked.iter().find(|it| memory.excerpt && it.memory == memory.id).map(|it| it.passage)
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

    /// Adds how the code of stale candidates has changed, and for a checkout the files of anchored ones.
    async fn describe_code(&mut self) -> Result<()> {
        let memories = Vec::from_iter(self.offer.candidates.iter().map(|(_, memory)| memory));
        let stale = Vec::from_iter(
            memories.iter().filter(|memory| memory.stale.is_some()).map(|memory| &memory.id),
        );
        if !stale.is_empty() {
            let details = self.tx.queue().details_of_each(&stale).await?;
            for (memory, stale) in
                memories.iter().filter_map(|memory| Some((memory, memory.stale.as_ref()?)))
            {
                let mut broken =
                    details.get(&memory.id).into_iter().flat_map(|details| &details.broken_anchors);
                if let Some(BrokenAnchor { anchor, now }) =
                    broken.find(|broken| broken.anchor.path == stale.path)
                {
                    self.offer.changes.insert(
                        memory.id.clone(),
                        briefing::describe_change(anchor, stale.missing, now.as_deref()),
                    );
                }
            }
        }
        let anchored = Vec::from_iter(
            memories
                .iter()
                .filter(|memory| !memory.state.anchors.is_empty())
                .map(|memory| &memory.id),
        );
        if let Some(project) = self.offer.project.as_ref().filter(|_| !anchored.is_empty()) {
            let files = self
                .tx
                .reported_files()
                .matching(project, None, &anchored)
                .await?
                .into_iter()
                .filter(|file| file.blob.is_some());
            self.offer.files = files.filter_map(|file| file.memory_id.zip(file.path)).collect();
        }
        Ok(())
    }

    /// Offers a checkout what may be its own work under another branch's name. It is searched apart, so that it crowds nothing out.
    async fn on_other_branches(&mut self, task: &Task<'_>, filter: &Filter) -> Result<()> {
        let Some(project) = self.offer.project.clone() else { return Ok(()) };
        let ids = self
            .tx
            .anchors()
            .confirmed_on_other_branches(&project, filter.branch.as_deref())
            .await?;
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
            let drafts = self.tx.memories().by_id(&Vec::from_iter(&found.ids), 0).await?;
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
