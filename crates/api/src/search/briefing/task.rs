//! Searches for what bears on a briefing's task and files.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet, VecDeque},
};

use futures::future::join_all;
use itertools::Itertools;
use teamlore_core::{
    Result,
    id::MemoryId,
    limits,
    memories::{Filter, Memory, ProjectScope},
    page::PageRequest,
    search::{
        briefing::{self, Brief, Document, Occasion},
        ranking::{self, Ranked},
        recall::{Commit, Embedding, SearchMethod},
    },
    text::{
        paths::{self, Cover},
        terms::Terms,
    },
};
use teamlore_store::{NeighbourQuery, OrgTx};

use crate::{
    app::context::Context,
    search::{
        anchored::{Anchored, anchored},
        commits,
        retrieval::Retrieval,
    },
};

const MAX_FOR_TASK: usize = 20;
const MAX_DOCUMENTS: usize = 4;
const MAX_COMMITS: usize = 3;
/// A commit that changed more files than this says little about any one of them.
const MAX_COMMIT_FILES: usize = 5;
/// How many of the latest commits to the task's files are looked at.
const LATEST_COMMITS: u32 = 10;

pub(super) struct Task<'a> {
    pub cx: &'a Context,
    pub input: &'a Brief,
    pub terms: Terms,
    pub embedding: Option<Embedding>,
    /// A prompt's sentences, which are searched if the whole finds nothing.
    pub sentences: Vec<(&'a str, Option<Embedding>)>,
}

pub(super) struct TaskMatches {
    /// In the order that they are offered.
    pub ids: Vec<MemoryId>,
    /// Those that match the task's words.
    pub ranked: Vec<Ranked>,
}

impl<'a> Task<'a> {
    /// Call it before a transaction begins, since it waits for the embedder.
    pub async fn embed(cx: &'a Context, input: &'a Brief, terms: Terms) -> Self {
        let mut task = Self { cx, input, terms, embedding: None, sentences: Vec::new() };
        let Some(text) = &input.task else { return task };
        let indexer = cx.indexer();
        task.embedding = indexer.query(text).await;
        if input.occasion == Some(Occasion::Prompt) {
            let parts =
                briefing::requests_in(text).into_iter().filter(|part| part.len() < text.len());
            task.sentences =
                join_all(parts.map(async |part| (part, indexer.query(part).await))).await;
        }
        task
    }

    async fn rank(&self, tx: &mut OrgTx, filter: &Filter, limit: usize) -> Result<Vec<Ranked>> {
        let Some(text) = &self.input.task else { return Ok(Vec::new()) };
        self.rank_for(text, &self.terms, self.embedding.as_ref(), tx, filter, limit).await
    }

    async fn rank_for(
        &self,
        text: &str,
        terms: &Terms,
        embedding: Option<&Embedding>,
        tx: &mut OrgTx,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Ranked>> {
        if !tx.search().may_find_any(filter).await? {
            return Ok(Vec::new());
        }
        let retrieval = Retrieval {
            filter,
            text,
            terms,
            embedding,
            method: SearchMethod::Hybrid,
            reached: &HashMap::new(),
        };
        retrieval.rank(self.cx, tx, limit).await
    }

    /// Returns the strong matches of the prompt, or else of its first sentence that has any.
    async fn strong_for_prompt(&self, tx: &mut OrgTx, filter: &Filter) -> Result<Vec<Ranked>> {
        let mut strong = briefing::strong_matches(self.rank(tx, filter, MAX_FOR_TASK).await?);
        for (sentence, embedding) in &self.sentences {
            if !strong.is_empty() {
                break;
            }
            let terms = Terms::of(sentence);
            let ranked = self
                .rank_for(sentence, &terms, embedding.as_ref(), tx, filter, MAX_FOR_TASK)
                .await?;
            strong = briefing::strong_matches(ranked);
        }
        Ok(strong)
    }

    /// Returns what is anchored to the opened files, the closest to the session's task first.
    async fn at_files(&self, tx: &mut OrgTx, filter: &Filter) -> Result<TaskMatches> {
        let Anchored { here, warning, .. } = anchored(tx, filter, &self.input.paths).await?;
        let mut ranked = Vec::new();
        if !here.is_empty() {
            let only = Some(here.iter().map(|(_, id)| id.clone()).collect());
            ranked = self.rank(tx, &Filter { only, ..filter.clone() }, MAX_FOR_TASK).await?;
        }
        Ok(TaskMatches {
            ids: briefing::for_file(here, &ranked, |id| warning.contains(id)),
            ranked,
        })
    }

    /// Finds what is anchored to one of the files, then what bears on the task, then the rules for those folders.
    pub async fn search(&self, tx: &mut OrgTx, filter: &Filter) -> Result<TaskMatches> {
        let input = self.input;
        match input.occasion {
            Some(Occasion::File) => return self.at_files(tx, filter).await,
            Some(Occasion::Prompt) if input.paths.is_empty() => {
                let ranked = self.strong_for_prompt(tx, filter).await?;
                return Ok(TaskMatches {
                    ids: ranked.iter().map(|found| found.memory.clone()).collect(),
                    ranked,
                });
            }
            _ => {}
        }
        let Anchored { here: mut covered, elsewhere, .. } = if input.paths.is_empty() {
            Anchored::default()
        } else {
            anchored(tx, filter, &input.paths).await?
        };
        let elsewhere = HashSet::<MemoryId>::from_iter(elsewhere);

        let mut ranked = self.rank(tx, filter, MAX_FOR_TASK + elsewhere.len()).await?;
        ranked.retain(|found| !elsewhere.contains(&found.memory));
        ranked.truncate(MAX_FOR_TASK);
        ranked = match input.occasion {
            Some(_) => briefing::strong_matches(ranked),
            None => briefing::bearing_on_task(ranked),
        };

        covered.sort_by_key(|(cover, _)| Reverse(*cover));
        let exact_count = covered.partition_point(|(cover, _)| *cover == Cover::Exact);
        let mut ids: Vec<MemoryId> = covered.into_iter().map(|(_, id)| id).collect();
        let folder_rules = ids.split_off(exact_count);
        ids.extend(ranked.iter().map(|found| found.memory.clone()));
        ids.extend(folder_rules);
        Ok(TaskMatches { ids: ids.into_iter().unique().collect(), ranked })
    }

    /// Returns the documents that bear on the task or name its files, each with the id of the passage to show.
    async fn wanted_documents(
        &self,
        tx: &mut OrgTx,
        filter: &Filter,
    ) -> Result<VecDeque<(MemoryId, Option<i64>)>> {
        let ranked = match self.input.occasion {
            Some(Occasion::File) => Vec::new(),
            Some(_) => briefing::strong_matches(self.rank(tx, filter, MAX_FOR_TASK).await?),
            None => {
                briefing::best_sources(self.rank(tx, filter, MAX_FOR_TASK).await?, ranking::STRONG)
            }
        };
        let mut wanted = VecDeque::from_iter(
            ranked.into_iter().map(|found| (found.memory, Some(found.passage))),
        );
        if !self.input.paths.is_empty() && tx.search().may_find_any(filter).await? {
            // A document that is anchored to one of the files is shown where it names that file.
            let here = anchored(tx, filter, &self.input.paths).await?.here.into_iter();
            let only =
                Vec::from_iter(here.filter(|(cover, _)| *cover == Cover::Exact).map(|(_, id)| id));
            let naming = tx.passages().naming(&only, &self.input.paths).await?;
            wanted.extend(naming.into_iter().map(|(id, passage)| (id, Some(passage))));
        }
        Ok(wanted)
    }

    /// `filter` must pass only documents.
    pub async fn documents(&self, tx: &mut OrgTx, filter: &Filter) -> Result<Vec<Document>> {
        let mut wanted = self.wanted_documents(tx, filter).await?;
        let mut documents = Vec::<Document>::new();
        while documents.len() < MAX_DOCUMENTS
            && let Some((id, passage)) = wanted.pop_front()
        {
            if self.input.except.contains(&id)
                || documents.iter().any(|shown| shown.memory.id == id)
            {
                continue;
            }
            let memory = tx.memories().by_id(&[&id], limits::NO_CONTENT).await?.remove(&id);
            let Some(memory) = memory else { continue };
            if let Some(later) = self.later_on_its_subject(tx, &memory, filter).await? {
                let matched = wanted
                    .iter()
                    .find(|(other, _)| *other == later)
                    .and_then(|(_, passage)| *passage);
                wanted.push_front((later, matched));
            }
            if let Some(document) = read_around(tx, memory, passage).await? {
                documents.push(document);
            }
        }
        Ok(documents)
    }

    /// An amendment is worded like the decision that it amends, and seldom like the task.
    async fn later_on_its_subject(
        &self,
        tx: &mut OrgTx,
        document: &Memory,
        filter: &Filter,
    ) -> Result<Option<MemoryId>> {
        let Some(embedding) =
            self.cx.indexer().stored(tx, &[&document.id]).await?.remove(&document.id)
        else {
            return Ok(None);
        };
        let filter = Filter {
            since: Some(document.created_at),
            except: Some(document.id.clone()),
            ..filter.clone()
        };
        let closest =
            tx.search().nearest(&NeighbourQuery { filter, embedding, limit: 1 }).await?.pop();
        Ok(closest
            .filter(|(_, similarity)| *similarity >= Document::SAME_SUBJECT)
            .map(|(id, _)| id))
    }

    /// Returns the commits that match the task, and then the latest that explain a change to its files.
    pub async fn commits(
        &self,
        tx: &mut OrgTx,
        project_scope: &ProjectScope,
    ) -> Result<Vec<Commit>> {
        let mut found = Vec::new();
        if self.input.task.is_some() {
            found =
                commits::matching(self.cx, tx, project_scope, &self.terms, self.embedding.as_ref())
                    .await?;
        }
        if matches!(project_scope, ProjectScope::ProjectAndOrgWide(_))
            && !self.input.paths.is_empty()
        {
            let paths = Vec::from_iter(
                self.input.paths.iter().flat_map(|path| paths::relative_candidates(path)),
            );
            let page_request = PageRequest::new(None, Some(LATEST_COMMITS))?;
            for commit in tx.commits().list(project_scope, None, &paths, page_request).await?.items
            {
                let has_body = commit.message.contains('\n');
                if has_body && commit.paths.len() <= MAX_COMMIT_FILES {
                    found.push(commit);
                }
            }
        }
        let usable =
            found.into_iter().filter(|commit| !commit.flagged && commit.reverted_by.is_none());
        Ok(usable.unique_by(Commit::source).take(MAX_COMMITS).collect())
    }
}

/// Reads a document around `passage`, or else at its end. Returns `None` if it has no passages.
async fn read_around(
    tx: &mut OrgTx,
    memory: Memory,
    passage: Option<i64>,
) -> Result<Option<Document>> {
    let reach = Document::REACH as i64;
    let all = tx.passages().around(&memory.id, passage.unwrap_or_default(), reach).await?;
    if all.is_empty() {
        return Ok(None);
    }
    let total = all.len();
    let matched = all.iter().position(|(id, _)| Some(*id) == passage).unwrap_or(total - 1);
    let passages =
        all.into_iter().enumerate().filter_map(|(place, (_, text))| Some((place, text?)));
    Ok(Some(Document { memory, passages: passages.collect(), matched, total }))
}
