//! Follows the event log as it grows.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;
use teamlore_core::{
    Result,
    activity::events::{Event, ListEvents},
    page::Page,
};

use crate::{App, app::context::Context, operations};

/// The log is polled, because PostgreSQL's `LISTEN` does not work through a connection pooler.
const POLL: Duration = Duration::from_secs(1);

/// Streams new events in batches. The caller's access is checked again for each, so that losing it
/// takes effect at once.
pub(crate) async fn follow<F>(
    app: Arc<App>,
    mut input: Value,
    who: impl Fn(Arc<App>) -> F + Send + Sync + 'static,
) -> Result<BoxStream<'static, Vec<Event>>>
where
    F: Future<Output = Result<Context>> + Send,
{
    input["newest_first"] = false.into();
    let first = operations::call::<ListEvents>(who(Arc::clone(&app)).await?, input.clone()).await?;
    let closing = app.closing.clone().cancelled_owned();
    let batches = stream::unfold(
        (app, who, input, Some(first)),
        |(app, who, mut input, mut page)| async move {
            loop {
                let Page { items, .. } = match page.take() {
                    Some(page) => page,
                    None => operations::call::<ListEvents>(
                        who(Arc::clone(&app)).await.ok()?,
                        input.clone(),
                    )
                    .await
                    .ok()?,
                };
                if let Some(last) = items.last() {
                    input["cursor"] = last.seq.into();
                    return Some((items, (app, who, input, None)));
                }
                tokio::time::sleep(POLL).await;
            }
        },
    );
    Ok(batches.take_until(closing).boxed())
}
