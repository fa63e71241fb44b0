//! Operations on a project's commit messages and pull requests.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use teamlore_core::{
    Code, Error, Result,
    id::ProjectId,
    memories::ProjectScope,
    page::{Page, PageRequest},
    projects::{Project, ProjectRef},
    search::recall::Commit,
    sources::commits::{
        CommitSummary, Evidence, ForgetCommits, ForgottenCommits, LearnCommits, Learned,
        ListCommits, MAX_COMMITS, SiftCommits, Sifted, SummariseCommits,
        pull_requests::{LearnPullRequests, ListThreads, MAX_PASSAGES, NewPullRequest, Threads},
        reverts,
    },
    text::paths,
};
use teamlore_store::{OrgTx, Part, WriteTx};

use crate::{
    app::{context::Context, indexer::commit_terms, threads::off_thread},
    projects,
};

const DEFAULT_LIMIT: u32 = 20;

fn name_a_project() -> Error {
    Error::invalid("Commits belong to one repository. Name its `project`.")
}

async fn project(cx: &Context, tx: &mut OrgTx, named: &Option<ProjectRef>) -> Result<Project> {
    match cx.project_or_default(named) {
        None | Some(ProjectRef::WholeOrg) => Err(name_a_project()),
        Some(name) => projects::existing(tx, name).await,
    }
}

pub(crate) async fn learn(cx: Context, input: LearnCommits) -> Result<Learned> {
    let commits = input.commits.into_iter().unique_by(|commit| commit.commit.clone());
    store(&cx, &input.project, Part::Message, commits.filter_map(Evidence::of)).await
}

pub(crate) async fn learn_pull_requests(cx: Context, input: LearnPullRequests) -> Result<Learned> {
    let pull_requests = input.pull_requests.into_iter().unique_by(|merged| merged.commit.clone());
    let evidence = pull_requests.flat_map(NewPullRequest::into_parts);
    store(&cx, &input.project, Part::PullRequest, evidence).await
}

/// Stores those of `evidence` whose commits are new, and counts the commits.
async fn store(
    cx: &Context,
    project: &Option<ProjectRef>,
    part: Part,
    evidence: impl Iterator<Item = Evidence> + Send + 'static,
) -> Result<Learned> {
    let with_terms = |evidence: Evidence| {
        let terms =
            commit_terms(&evidence.heading, &evidence.commit.message, &evidence.commit.paths);
        (evidence, terms)
    };
    let read = tokio::task::spawn_blocking(move || Vec::from_iter(evidence.map(with_terms)));
    let mut passages = read.await.map_err(Error::internal)?;

    let mut tx = cx.begin_write().await?;
    let project = projects::project_for_write(cx, &mut tx, cx.project_or_default(project)).await?;
    let project = project.ok_or_else(name_a_project)?.id;
    let hashes =
        Vec::from_iter(passages.iter().map(|(evidence, _)| evidence.commit.commit.clone()).dedup());
    let unknown = tx.commits().unknown(&project, &hashes, part).await?;
    passages.retain(|(evidence, _)| unknown.contains(&evidence.commit.commit));
    if !passages.is_empty() {
        require_room(cx, &mut tx, &project, part, passages.len()).await?;
        tx.commit_writer().insert(&project, &passages).await?;
    }
    let times = passages.iter().map(|(evidence, _)| evidence.commit.committed_at);
    if part == Part::Message
        && let Some((earliest, latest)) = times.minmax().into_option()
    {
        match_reverts(&mut tx, &project, earliest, latest).await?;
    }
    tx.commit().await?;
    Ok(Learned { learned: unknown.len() })
}

async fn require_room(
    cx: &Context,
    tx: &mut OrgTx,
    project: &ProjectId,
    part: Part,
    added: usize,
) -> Result<()> {
    let (most, noun) = match part {
        Part::Message => (MAX_COMMITS, "commits"),
        Part::PullRequest => (MAX_PASSAGES, "passages of pull requests"),
    };
    if tx.commits().count(Some(project), part).await? as usize + added > most {
        return Err(Error::new(Code::LimitExceeded, format!("A project may hold {most} {noun}.")));
    }
    if let Some(quota) = cx.actor.memory_quota
        && tx.commits().count(None, part).await? + added as i64 > quota
    {
        let detail = format!(
            "This org may hold {quota} {noun}, as many as memories. \
             Ask the server's operator for more."
        );
        return Err(Error::new(Code::QuotaExceeded, detail));
    }
    Ok(())
}

/// Pairs the reverts that name no hash with their commits. Either may be among those just stored, which span these times.
async fn match_reverts(
    tx: &mut WriteTx,
    project: &ProjectId,
    earliest: DateTime<Utc>,
    latest: DateTime<Utc>,
) -> Result<()> {
    let unmatched = tx.commit_writer().unmatched_reverts(project, earliest).await?;
    if unmatched.is_empty() {
        return Ok(());
    }
    let earlier = tx.commit_writer().up_to(project, latest).await?;
    for (revert, reverted) in off_thread(move |_| reverts::pairs(&unmatched, &earlier)).await? {
        tx.commit_writer().set_reverted(project, &revert, &reverted).await?;
    }
    Ok(())
}

pub(crate) async fn list_threads(cx: Context, input: ListThreads) -> Result<Threads> {
    let after = input.after.as_deref().map(|position| position.trim().parse()).transpose();
    let after =
        after.map_err(|_| Error::invalid("`after` is not a `read_up_to` that this list gave."))?;
    let mut tx = cx.begin().await?;
    let project = project(&cx, &mut tx, &input.project).await?;
    tx.commits().threads(&project.id, after, input.since).await
}

pub(crate) async fn sift(cx: Context, input: SiftCommits) -> Result<Sifted> {
    let mut tx = cx.begin().await?;
    let ProjectScope::Project(project) =
        projects::scope_to_list(&cx, &mut tx, &input.project).await?
    else {
        return Ok(Sifted { unknown: input.commits, stored: 0 });
    };
    let part = if input.pull_requests { Part::PullRequest } else { Part::Message };
    Ok(Sifted {
        unknown: tx.commits().unknown(&project, &input.commits, part).await?,
        stored: tx.commits().count(Some(&project), part).await?,
    })
}

pub(crate) async fn list(cx: Context, input: ListCommits) -> Result<Page<Commit>> {
    let page_request =
        PageRequest::new(input.cursor.as_deref(), input.limit.or(Some(DEFAULT_LIMIT)))?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let paths = input.path.as_deref().map(paths::relative_candidates).unwrap_or_default();
    tx.commits().list(&project_scope, input.kind, &paths, page_request).await
}

pub(crate) async fn summarise(cx: Context, input: SummariseCommits) -> Result<CommitSummary> {
    let mut tx = cx.begin().await?;
    let project = project(&cx, &mut tx, &input.project).await?;
    tx.commits().summary(&project.id).await
}

/// Works in an archived project too: a leak there is still a leak.
pub(crate) async fn forget(cx: Context, input: ForgetCommits) -> Result<ForgottenCommits> {
    let mut tx = cx.begin_write().await?;
    let project = project(&cx, &mut tx, &input.project).await?;
    let only = if input.all { None } else { Some(&input.commits[..]) };
    let forgotten = tx.commit_writer().forget(&project.id, only).await?;
    tx.commit().await?;
    Ok(ForgottenCommits { forgotten })
}
