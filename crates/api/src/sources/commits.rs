//! Operations on a project's commit messages.

use itertools::Itertools;
use teamlore_core::{
    Code, Error, Result,
    memories::ProjectScope,
    page::{Page, PageRequest},
    projects::{Project, ProjectRef},
    search::recall::Commit,
    sources::commits::{
        CommitSummary, Evidence, ForgetCommits, ForgottenCommits, LearnCommits, Learned,
        ListCommits, MAX_COMMITS, SiftCommits, Sifted, SummariseCommits,
    },
    text::paths,
};
use teamlore_store::OrgTx;

use crate::{
    app::{context::Context, indexer::commit_terms},
    projects,
};

const PAGE: u32 = 20;

fn name_a_project() -> Error {
    Error::invalid("Commits belong to one repository. Name its `project`.")
}

async fn project(cx: &Context, tx: &mut OrgTx, named: &Option<ProjectRef>) -> Result<Project> {
    let named = cx.project_or_default(named).filter(|named| !matches!(named, ProjectRef::WholeOrg));
    projects::existing(tx, named.ok_or_else(name_a_project)?).await
}

pub(crate) async fn learn(cx: Context, input: LearnCommits) -> Result<Learned> {
    let LearnCommits { project, commits } = input;
    let read = move || {
        let kept =
            commits.into_iter().unique_by(|commit| commit.commit.clone()).filter_map(Evidence::of);
        let with_terms = |evidence: Evidence| {
            let terms = commit_terms(&evidence.commit.message, &evidence.commit.paths);
            (evidence, terms)
        };
        Vec::from_iter(kept.map(with_terms))
    };
    let mut commits = tokio::task::spawn_blocking(read).await.map_err(Error::internal)?;

    let mut tx = cx.begin_write().await?;
    let project =
        projects::project_for_write(&cx, &mut tx, cx.project_or_default(&project)).await?;
    let project = project.ok_or_else(name_a_project)?.id;
    let hashes = Vec::from_iter(commits.iter().map(|(it, _)| it.commit.commit.clone()));
    let unknown = tx.unknown_commits(&project, &hashes).await?;
    commits.retain(|(it, _)| unknown.contains(&it.commit.commit));
    if commits.is_empty() {
        tx.commit().await?;
        return Ok(Learned { learned: 0 });
    }

    if tx.count_commits(Some(&project)).await? as usize + commits.len() > MAX_COMMITS {
        return Err(Error::new(
            Code::LimitExceeded,
            format!("A project may hold {MAX_COMMITS} commits."),
        ));
    }
    if let Some(quota) = cx.actor.memory_quota
        && tx.count_commits(None).await? + commits.len() as i64 > quota
    {
        let detail = format!(
            "This org may hold {quota} commits, as many as memories. Ask the server's operator for more."
        );
        return Err(Error::new(Code::QuotaExceeded, detail));
    }
    tx.insert_commits(&project, &commits).await?;
    tx.commit().await?;
    Ok(Learned { learned: commits.len() })
}

pub(crate) async fn sift(cx: Context, input: SiftCommits) -> Result<Sifted> {
    let mut tx = cx.begin().await?;
    let ProjectScope::Project(project) =
        projects::scope_to_list(&cx, &mut tx, &input.project).await?
    else {
        return Ok(Sifted { unknown: input.commits, stored: 0 });
    };
    Ok(Sifted {
        unknown: tx.unknown_commits(&project, &input.commits).await?,
        stored: tx.count_commits(Some(&project)).await?,
    })
}

pub(crate) async fn list(cx: Context, input: ListCommits) -> Result<Page<Commit>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit.or(Some(PAGE)))?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let paths = input.path.as_deref().map(paths::readings).unwrap_or_default();
    tx.commits(&project_scope, input.kind, &paths, page_request).await
}

pub(crate) async fn summarise(cx: Context, input: SummariseCommits) -> Result<CommitSummary> {
    let mut tx = cx.begin().await?;
    let project = project(&cx, &mut tx, &input.project).await?;
    tx.commit_summary(&project.id).await
}

/// Works in an archived project too: a leak there is still a leak.
pub(crate) async fn forget(cx: Context, input: ForgetCommits) -> Result<ForgottenCommits> {
    let mut tx = cx.begin_write().await?;
    let project = project(&cx, &mut tx, &input.project).await?;
    let forgotten =
        tx.forget_commits(&project.id, (!input.all).then_some(&input.commits[..])).await?;
    tx.commit().await?;
    Ok(ForgottenCommits { forgotten })
}
