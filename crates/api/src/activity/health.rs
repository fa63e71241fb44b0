//! The health report. It adds no counting of its own to that of the queue, the memories and the failures.

use futures::future::try_join_all;
use teamlore_core::{
    Result,
    activity::health::{FailureReport, FailuresByProject, Health, HealthReport, Unanswered},
    memories::ProjectScope,
    projects::ProjectRef,
    review::ReviewQueue,
    search::recall::{Hit, Recall},
};
use teamlore_store::OrgTx;

use crate::{app::context::Context, projects, search::recall::recall};

pub(crate) async fn report(cx: Context, input: HealthReport) -> Result<Health> {
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let conflicts = tx.links().count_conflicts(&project_scope).await?;
    let tiers = tx.counts().tiers(&project_scope).await?;
    let growth = tx.counts().growth(&project_scope).await?;
    let once_unanswered = tx.usage().unanswered(&project_scope).await?;
    let FailuresByProject { failures, projects } = count_failures(&mut tx, &project_scope).await?;
    let queue = tx.queue().count(&ReviewQueue::default(), project_scope).await?;
    // Each recall takes a connection of its own.
    drop(tx);
    let unanswered = still_unanswered(&cx, once_unanswered, &input.project).await?;
    Ok(Health { queue, conflicts, tiers, growth, unanswered, failures, projects })
}

pub(crate) async fn report_failures(
    cx: Context,
    input: FailureReport,
) -> Result<FailuresByProject> {
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    count_failures(&mut tx, &project_scope).await
}

async fn count_failures(tx: &mut OrgTx, project_scope: &ProjectScope) -> Result<FailuresByProject> {
    Ok(FailuresByProject {
        failures: tx.failures().health(project_scope).await?,
        projects: tx.failures().project_health(project_scope).await?,
    })
}

/// What has been stored since may answer a question that nobody has asked again.
async fn still_unanswered(
    cx: &Context,
    questions: Vec<Unanswered>,
    project: &Option<ProjectRef>,
) -> Result<Vec<Unanswered>> {
    let ask = async |question: Unanswered| -> Result<Option<Unanswered>> {
        let mut cx = cx.clone();
        cx.is_looking_only = true;
        let input =
            Recall { query: question.query.clone(), project: project.clone(), ..Recall::default() };
        let is_answered = recall(cx, input).await?.results.iter().any(Hit::is_strong);
        if is_answered { Ok(None) } else { Ok(Some(question)) }
    };
    let unanswered = try_join_all(questions.into_iter().map(ask)).await?;
    Ok(unanswered.into_iter().flatten().collect())
}
