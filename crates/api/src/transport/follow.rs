//! Follows the event log as it grows.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::TimeDelta;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;
use teamlore_core::{
    Result,
    activity::events::{Event, ListEvents},
    id::OrgId,
    page::Page,
};

use crate::{
    App,
    app::{context::Context, work::LogEnd},
    operations,
};

/// The log is polled, because PostgreSQL's `LISTEN` does not work through a connection pooler.
const POLL: Duration = Duration::from_secs(1);
/// An idle follower is checked this often, since a credential expires without an event.
const RECHECK: TimeDelta = TimeDelta::seconds(30);

/// Returns the number of the org's last event, as it was at most half a poll ago.
async fn log_end(app: &App, org: OrgId) -> Result<i64> {
    let shared = app.log_ends.get_with(org, Arc::default);
    let mut known = shared.lock().await;
    if let Some(end) = *known
        && end.read_at.elapsed() < POLL / 2
    {
        return Ok(end.seq);
    }
    let seq = app.begin(org).await?.events().last_seq().await?;
    *known = Some(LogEnd { seq, read_at: Instant::now() });
    Ok(seq)
}

/// Waits until the log has grown past `known`, or it is time to check the follower. Returns its end.
async fn wait_for_more(app: &App, org: OrgId, known: i64) -> Result<i64> {
    let deadline = app.clock.now() + RECHECK;
    loop {
        tokio::time::sleep(POLL).await;
        let end = log_end(app, org).await?;
        if end != known || app.clock.now() >= deadline {
            return Ok(end);
        }
    }
}

/// Streams new events in batches. The caller's access is checked again for each, so that losing it
/// takes effect at once.
pub(crate) async fn follow<F>(
    app: Arc<App>,
    mut input: Value,
    authenticate: impl Fn(Arc<App>) -> F + Send + Sync + 'static,
) -> Result<BoxStream<'static, Vec<Event>>>
where
    F: Future<Output = Result<Context>> + Send,
{
    input["newest_first"] = false.into();
    let cx = authenticate(Arc::clone(&app)).await?;
    let org = cx.actor.org;
    let first = operations::call::<ListEvents>(cx, input.clone()).await?;
    let closing = app.closing.clone().cancelled_owned();
    // `unfold` hands this from one batch to the next. Returning `None`, on any error, ends the stream.
    let state = (app, authenticate, input, Some(first));
    let batches =
        stream::unfold(state, move |(app, authenticate, mut input, mut first)| async move {
            let mut end = 0;
            loop {
                let Page { items, .. } = match first.take() {
                    Some(page) => page,
                    None => {
                        let cx = authenticate(Arc::clone(&app)).await.ok()?;
                        operations::call::<ListEvents>(cx, input.clone()).await.ok()?
                    }
                };
                if let Some(last) = items.last() {
                    input["cursor"] = last.seq.into();
                    return Some((items, (app, authenticate, input, None)));
                }
                end = wait_for_more(&app, org, end).await.ok()?;
            }
        });
    Ok(batches.take_until(closing).boxed())
}
