//! Rebuilds the keyword index, for passages whose terms another version of the tokenizer made.

use teamlore_core::{Result, id::MemoryId, text::terms::Terms};
use tracing::instrument;

use crate::{Job, OrgTx, db::subject::subject};

pub struct OutdatedPassage {
    pub id: i64,
    /// `None` for a commit's message.
    pub memory_id: Option<MemoryId>,
    /// The last version of the memory that has this text. `None` unless this is its first passage.
    pub version: Option<i32>,
    /// A commit's files.
    pub paths: Option<Vec<String>>,
    pub heading: String,
    pub body: String,
}

subject!(ReindexingStore, OrgTx::reindexing);

impl ReindexingStore<'_> {
    /// Asks for a background job to rebuild all of the org's terms.
    #[instrument(level = "debug", skip_all)]
    pub async fn request(&mut self) -> Result<()> {
        sqlx::query!("UPDATE passages SET terms_version = 0 WHERE org_id = $1", self.tx.org.0)
            .execute(self.tx.db())
            .await?;
        self.tx.schedule_now(Job::Reindex);
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn outdated(&mut self, limit: i64) -> Result<Vec<OutdatedPassage>> {
        let outdated = sqlx::query_as!(
            OutdatedPassage,
            r#"SELECT id, memory_id AS "memory_id: _", heading, body,
                (
                    SELECT max(version) FROM memory_versions v
                    WHERE v.org_id = $1 AND v.id = p.memory_id AND v.indexed_version = p.version
                        AND NOT EXISTS (
                            SELECT FROM passages e
                            WHERE e.org_id = $1 AND e.memory_id = p.memory_id AND e.version = p.version
                                AND e.id < p.id
                        )
                ) AS version,
                (SELECT paths FROM commits c WHERE c.org_id = $1 AND c.passage_id = p.id) AS paths
            FROM passages p WHERE org_id = $1 AND terms_version < $2 LIMIT $3"#,
            self.tx.org.0,
            Terms::VERSION,
            limit
        );
        Ok(outdated.fetch_all(self.tx.db()).await?)
    }
}
