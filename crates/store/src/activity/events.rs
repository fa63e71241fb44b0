//! Reads the event log.

use teamlore_core::{
    Error, Result,
    activity::events::{Event, ListEvents},
    memories::ProjectScope,
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
};

from_columns!(Event {
    seq,
    kind,
    subject,
    about,
    version,
    project,
    actor,
    actor_name,
    credential,
    credential_name,
    created_at
});

/// How much of its subject's words describe an event.
const DESCRIPTION_CHARS: usize = 200;

/// Each table that an event's subject can be in, with the SQL for the words that name it.
const SUBJECT_TABLES: [(&str, &str); 9] = [
    ("memories", "content"),
    ("proposals", "targets->0->>'content'"),
    ("tasks", "title"),
    ("plans", "title"),
    ("failures", "message"),
    ("entities", "name"),
    ("members", "name"),
    ("credentials", "name"),
    ("projects", "slug"),
];

subject!(EventStore, OrgTx::events);

impl EventStore<'_> {
    pub async fn last_seq(&mut self) -> Result<i64> {
        let last = sqlx::query_scalar!(
            "SELECT last_seq FROM event_counters WHERE org_id = $1",
            self.tx.org.0
        );
        Ok(last.fetch_one(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        wanted: &ListEvents,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Event>> {
        let look_up = |(table, words)| {
            format!(
                "(SELECT substr({words}, 1, {DESCRIPTION_CHARS}) FROM {table} it
                    WHERE it.org_id = $1 AND it.id = e.subject)"
            )
        };
        let credential_name =
            "(SELECT name FROM credentials c WHERE c.org_id = $1 AND c.id = e.credential_id)";
        let (about, credential_name) = if wanted.describe {
            (format!("coalesce({})", SUBJECT_TABLES.map(look_up).join(", ")), credential_name)
        } else {
            ("NULL".into(), "NULL")
        };
        let select = format!(
            "SELECT seq, kind, subject, version, actor_id AS actor, credential_id AS credential, created_at,
                (SELECT slug FROM projects WHERE org_id = $1 AND id = e.project_id) AS project,
                (SELECT name FROM members WHERE org_id = $1 AND id = e.actor_id) AS actor_name,
                {about} AS about, {credential_name} AS credential_name
            FROM events e"
        );
        let mut sql = Sql::new(self.tx.org, select);
        sql.in_org("e").in_scope("e", project_scope).and("subject = ", wanted.subject.as_ref());
        sql.and("actor_id = ", wanted.actor.as_ref())
            .and("credential_id = ", wanted.credential.as_ref());
        let order = if wanted.newest_first { Order::Descending } else { Order::Ascending };
        sql.paged("seq", order, page_request);
        let events: Vec<Event> = sql.fetch_all(self.tx).await?;
        if events.is_empty()
            && !wanted.newest_first
            && let Some(cursor) = page_request.after
            && cursor > self.last_seq().await?
        {
            return Err(Error::invalid_state(
                "`cursor` is past the end of the log, so it is from before a restore or from another server. Start again without it.",
            ));
        }
        Ok(page_request.page(events, |event: &Event| event.seq))
    }
}
