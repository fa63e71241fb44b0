//! Searches for what bears on a briefing's task and files.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    future::ready,
};

use itertools::Itertools;
use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{Filter, ProjectScope},
    page::PageRequest,
    search::{
        briefing::{self, Brief, Document},
        recall::{Commit, Embedding, SearchMethod, ranking::Ranked},
    },
    text::{
        paths::{self, Cover},
        terms::Terms,
    },
};
use teamlore_store::OrgTx;

use crate::{
    app::context::Context,
    search::{commits, retrieval::Retrieval},
};

const MAX_FOR_TASK: usize = 20;
const MAX_COMMITS: usize = 3;
/// A commit that changed more files than this says little about any one of them.
const FOCUSED_COMMIT: usize = 5;

pub(super) struct Task<'a> {
    pub cx: &'a Context,
    pub input: &'a Brief,
    pub terms: Terms,
    pub embedding: Option<Embedding>,
}

pub(super) struct Found {
    /// In the order that they are offered.
    pub ids: Vec<MemoryId>,
    /// Those that match the task's words.
    pub ranked: Vec<Ranked>,
}

impl Task<'_> {
    async fn rank(&self, tx: OrgTx, filter: &Filter, limit: usize) -> Result<(OrgTx, Vec<Ranked>)> {
        let Some(text) = &self.input.task else { return Ok((tx, Vec::new())) };
        let method = SearchMethod::Hybrid;
        let retrieval = Retrieval {
            filter,
            text,
            terms: &self.terms,
            method,
            follows_graph: false,
            as_of: None,
        };
        let (mut tx, shortlist) =
            retrieval.shortlist(self.cx, tx, ready(self.embedding.clone())).await?;
        let ranked = shortlist.rank(self.cx, &mut tx, limit).await?;
        Ok((tx, ranked))
    }

    /// Finds what is anchored to one of the files, then what bears on the task, then the rules for those folders.
    pub async fn search(&self, mut tx: OrgTx, filter: &Filter) -> Result<(OrgTx, Found)> {
        let input = self.input;
        let mut covered = Vec::new();
        let mut elsewhere = HashSet::new();
        if !input.paths.is_empty() {
            let mut covers = HashMap::new();
            for (id, paths) in tx.anchored(filter).await? {
                let mut cover = |path: &String| {
                    *covers.entry(path.clone()).or_insert_with(|| paths::cover(path, &input.paths))
                };
                match paths.iter().filter_map(&mut cover).max() {
                    Some(cover) => covered.push((cover, id)),
                    None if paths.iter().all(|path| paths::is_scope(path)) => {
                        elsewhere.insert(id);
                    }
                    None => {}
                }
            }
        }

        let (tx, mut ranked) = self.rank(tx, filter, MAX_FOR_TASK + elsewhere.len()).await?;
        ranked.retain(|it| !elsewhere.contains(&it.memory));
        ranked.truncate(MAX_FOR_TASK);
        ranked = match input.occasion {
            Some(_) => briefing::strong_matches(ranked),
            None => briefing::bearing_on_task(ranked),
        };

        covered.sort_by_key(|(cover, _)| Reverse(*cover));
        let exact = covered.partition_point(|(cover, _)| *cover == Cover::Exact);
        let mut ids: Vec<MemoryId> = covered.into_iter().map(|(_, id)| id).collect();
        ids.splice(exact..exact, ranked.iter().map(|it| it.memory.clone()));
        Ok((tx, Found { ids: ids.into_iter().unique().collect(), ranked }))
    }

    /// `filter` must pass only documents.
    pub async fn documents(
        &self,
        mut tx: OrgTx,
        filter: &Filter,
    ) -> Result<(OrgTx, Vec<Document>)> {
        if self.input.task.is_none() || !tx.has_any(filter).await? {
            return Ok((tx, Vec::new()));
        }
        let (mut tx, ranked) = self.rank(tx, filter, MAX_FOR_TASK).await?;
        let mut ranked = match self.input.occasion {
            Some(_) => briefing::strong_matches(ranked),
            None => briefing::best_sources(ranked),
        };
        ranked.retain(|it| !self.input.except.contains(&it.memory));
        let mut memories =
            tx.memories_by_id(&Vec::from_iter(ranked.iter().map(|it| &it.memory)), 0).await?;
        let mut documents = Vec::new();
        for found in &ranked {
            let all =
                tx.passages_around(&found.memory, found.passage, Document::REACH as i64).await?;
            let matched = all.iter().position(|(id, _)| *id == found.passage);
            let Some((memory, matched)) = memories.remove(&found.memory).zip(matched) else {
                continue;
            };
            let total = all.len();
            let passages =
                all.into_iter().enumerate().filter_map(|(place, (_, text))| Some((place, text?)));
            documents.push(Document { memory, passages: passages.collect(), matched, total });
        }
        Ok((tx, documents))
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
            let paths =
                Vec::from_iter(self.input.paths.iter().flat_map(|path| paths::readings(path)));
            let latest = tx
                .commits(project_scope, None, &paths, PageRequest::new(None, Some(10))?)
                .await?
                .items;
            found.extend(
                latest
                    .into_iter()
                    .filter(|it| it.paths.len() <= FOCUSED_COMMIT && it.message.contains('\n')),
            );
        }
        let usable =
            found.into_iter().filter(|commit| !commit.flagged && commit.reverted_by.is_none());
        Ok(usable.unique_by(|commit| commit.commit.clone()).take(MAX_COMMITS).collect())
    }
}
