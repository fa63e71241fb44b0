//! Reads the review threads of learned pull requests back, whole.

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    id::ProjectId,
    sources::commits::pull_requests::{MAX_PARTS, PAGE_CHARS, Thread, Threads},
};
use tracing::instrument;

use crate::sources::commits::{CommitStore, first_position_at};

impl CommitStore<'_> {
    /// Returns a page of the threads after the position `after`. What reads like an order to an agent is left out.
    #[instrument(level = "debug", skip_all)]
    pub async fn threads(
        &mut self,
        project: &ProjectId,
        after: Option<i64>,
        since: Option<DateTime<Utc>>,
    ) -> Result<Threads> {
        let start = after.unwrap_or(0).max(since.map_or(0, first_position_at));
        let passages = sqlx::query!(
            r#"SELECT c.position, c.committed_at, c.paths, c.pull_request ->> 'url' AS "url!", p.body
            FROM commits c JOIN passages p ON p.org_id = $1 AND p.id = c.passage_id
            WHERE c.org_id = $1 AND c.project_id = $2 AND c.position > $3
                AND c.pull_request ->> 'section' = 'thread' AND NOT c.flagged
            ORDER BY c.position LIMIT $4"#,
            self.tx.org.0,
            project as _,
            start,
            MAX_PARTS as i64
        );

        let mut items = Vec::<Thread>::new();
        let mut chars = 0;
        let mut read_up_to = after;
        let mut merged_at = None;
        for passage in passages.fetch_all(self.tx.db()).await? {
            let length = passage.body.len() + passage.url.len();
            match items.last_mut() {
                Some(thread) if thread.url == passage.url => {
                    thread.text += &format!("\n\n{}", passage.body)
                }
                _ if chars >= PAGE_CHARS => break,
                _ => items.push(Thread {
                    url: passage.url,
                    path: passage.paths.into_iter().next(),
                    text: passage.body,
                }),
            }
            chars += length;
            read_up_to = Some(passage.position);
            merged_at = Some(passage.committed_at);
        }
        let left = sqlx::query_scalar!(
            r#"SELECT count(DISTINCT pull_request ->> 'url') AS "count!" FROM commits
            WHERE org_id = $1 AND project_id = $2 AND position > $3 AND pull_request ->> 'section' = 'thread'
                AND NOT flagged"#,
            self.tx.org.0,
            project as _,
            read_up_to.unwrap_or(0).max(start)
        );
        let left = left.fetch_one(self.tx.db()).await?;
        Ok(Threads {
            items,
            read_up_to: read_up_to.map(|position| position.to_string()),
            merged_at,
            left,
        })
    }
}
