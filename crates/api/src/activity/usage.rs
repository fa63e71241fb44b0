//! The usage log. Recalls are buffered, and written off the request path.

use teamlore_core::{
    Result,
    access::Scope,
    activity::hooks::{HookReport, HookUsage, LogSent, Logged},
    activity::usage::{ClientUsage, ListUsage, SumUsage, Usage},
    limits,
    page::{Page, PageRequest},
};

use crate::{
    app::{
        context::Context,
        usage_log::{SentByHook, Use},
    },
    projects,
};

pub(crate) async fn list(cx: Context, input: ListUsage) -> Result<Page<Usage>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    tx.usage().list(&project_scope, &input, page_request).await
}

pub(crate) async fn sum(cx: Context, input: SumUsage) -> Result<Page<ClientUsage>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let only_member = if cx.actor.can(Scope::Admin) { None } else { Some(&cx.actor.member) };
    tx.usage().by_client(&project_scope, only_member, page_request).await
}

pub(crate) async fn log_sent(cx: Context, input: LogSent) -> Result<Logged> {
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_search(&cx, &mut tx, &input.project).await?;
    let visible =
        tx.memories().by_id(&Vec::from_iter(&input.memory_ids), limits::NO_CONTENT).await?;
    let mut memory_ids = input.memory_ids;
    memory_ids.retain(|id| visible.contains_key(id));
    let used = Use {
        query: &format!("Briefing: {}", input.moment.in_words()),
        session: &Some(input.session),
        memory_ids,
        matched_ids: Vec::new(),
        is_unanswered: false,
        // Being sent unasked says nothing of whether it was of use.
        counts_as_use: false,
        sent: Some(SentByHook { moment: input.moment, tokens: input.tokens }),
    };
    cx.log_use(&project_scope, used);
    Ok(Logged {})
}

pub(crate) async fn hook_report(cx: Context, input: HookReport) -> Result<HookUsage> {
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    tx.usage().of_hooks(&project_scope, input.days()).await
}
